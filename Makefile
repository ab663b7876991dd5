# make run     build, install into .venv, and run the KDA suite; ARGS="..." adds options
# make test    every check and every test; ARGS="..." goes to pytest
# make test-newest   the tests that depend on versions, with the newest torch and Triton
# make wheel   a wheel in dist/, for a machine with no cargo; ARGS="..." goes to maturin
# PYTHON=... chooses the interpreter that .venv is made from.

BIN := .venv/bin
DIST := dist
RUST := Cargo.toml Cargo.lock $(wildcard rust/*/Cargo.toml) $(shell find rust/*/src -name '*.rs')
# One thread each, since the tests already fill the cores.
PYTEST_OPTIONS := -q -rfEs -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder $(ARGS)
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest $(PYTEST_OPTIONS)
# What leans on the inner workings of torch or Triton. For time it leaves out three cards that
# compile as sm_86 does; ARGS="-k test" takes them too.
NEWEST_CARDS := -k 'not sm_80 and not sm_89 and not sm_120'
NEWEST_TESTS := tests/kernels/test_every_card.py tests/kernels/*/test_*_compile*.py \
	tests/kernels/linear_attention/test_linear_attention_suite.py tests/runner/test_sandbox.py

export PATH := $(CURDIR)/$(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv

.PHONY: run test install wheel lint test-rust test-python test-gpu test-newest format clean \
	can-build can-test
.NOTPARALLEL:

run: install
	$(BIN)/benchrun kda $(ARGS)

test: lint test-rust test-python test-gpu

install: .venv/.benchrun

# zig links against glibc 2.28, as torch is, whatever this machine has.
wheel: install
	$(BIN)/maturin build --release --locked --zig --compatibility manylinux_2_28 --out $(DIST) $(ARGS)

lint: can-test install
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --quiet -- --deny warnings
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy
	$(BIN)/stubtest --mypy-config-file .ci/stubtest.ini benchrun._core

test-rust: can-build
	cargo test --locked --package benchrun-core --quiet

# The tests start benchrun hundreds of times, and PYTHONDONTWRITEBYTECODE may be set.
# Kernels run twice because Triton chooses its interpreter or its compiler as it defines them.
test-python: can-test install
	$(BIN)/python -m compileall -q python/benchrun kernels suites
	TRITON_INTERPRET=1 $(PYTEST) tests/kernels
	env -u TRITON_INTERPRET $(PYTEST) -m 'not gpu' tests

# One at a time, since they time the card and fill its memory. Status 5 is when ARGS selects none.
test-gpu: can-test install
	env -u TRITON_INTERPRET $(PYTEST) -n 0 -m gpu tests || test $$? = 5

# The core is built for every Python, so the one in python/ serves this environment too.
test-newest: can-test install
	sh scripts/environment newest
	env -u TRITON_INTERPRET -u PYTHONDONTWRITEBYTECODE OMP_NUM_THREADS=1 PYTHONPATH=$(CURDIR)/python \
		.venv-newest/bin/pytest $(NEWEST_CARDS) $(PYTEST_OPTIONS) $(NEWEST_TESTS)

format: can-test install
	$(BIN)/ruff check --select I --fix --quiet
	$(BIN)/ruff format
	cargo fmt --all

clean:
	rm -rf .venv .venv-newest target dist python/benchrun/_core.abi3.so

can-build can-test:
	@sh scripts/prerequisites $(@:can-%=%)

.venv/.dependencies: pyproject.toml | can-build
	sh scripts/environment
	@touch $@

.venv/.benchrun: .venv/.dependencies $(RUST)
	$(BIN)/uv pip install --offline --no-deps --no-build-isolation --reinstall --editable .
	@touch $@
