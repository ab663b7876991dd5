"""The suite's cases, checked by their own references."""

from pathlib import Path

import pytest
import torch
from support.kda_engine import relative_l2
from support.runner import sweep

from benchrun.suites import kda as suite

ROW = {"batch": 3, "width": 3, "acceptance": "partial", "layers": 2, "heads": 1, "rounds": 5}


def errors(case):
    """Each part's error, as a share of its tolerance."""
    case.setup(*case.args)
    observed, expected = case.observe(case.fn(*case.args)), case.reference(*case.args)
    assert {k: x.shape for k, x in observed.items()} == {k: x.shape for k, x in expected.items()}
    return {
        part: relative_l2(observed[part], expected[part].cpu()) / (bound or 1.6e-2)
        for part, bound in case.tolerance.items()
    }


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("impl", ["native", "compact", "inline", "precompute"])
def test_each_mode_passes_its_check_on_every_call(target, impl, dtype):
    case = suite.cycle(impl, target, dtype=dtype, **ROW | {"layers": 1})
    for _ in range(2):
        assert max(errors(case).values()) < 1
        case.refill(*case.args)


def test_the_small_grid_passes_with_a_seed_that_is_hard_on_a_bf16_state(tmp_path):
    sets = ["--set=impl=native", "--set=dtype=bfloat16", "--seed=1"]
    swept = sweep(Path("kda"), *sets, out=tmp_path / "out")
    assert [cell["status"] for cell in swept.cells] == ["ok"] * 3, swept.stdout


def test_the_check_notices_one_layer_that_is_left_out(monkeypatch):
    forward = suite.kda.Pool.forward

    def last_only(pool, step, layer, *tokens, **options):
        return forward(pool, step, layer, *tokens, **options) if layer else None

    monkeypatch.setattr(suite.kda.Pool, "forward", last_only)
    shares = errors(suite.cycle("inline", torch.device("cpu"), dtype="bfloat16", **ROW))
    assert shares["outputs"] < 1 < shares["norms"]


@pytest.mark.parametrize(
    ("impl", "matrices", "records"),
    [("native", 32, 0), ("compact", 24, 48), ("inline", 8 + 1 + 2, 48 + 24 + 12)],
)
def test_least_bytes_count_each_matrix_and_record_of_a_cycle(impl, matrices, records):
    row = ROW | {"batch": 1, "layers": 1, "acceptance": "full", "rounds": 8}
    case = suite.cycle(impl, torch.device("cpu"), dtype="bfloat16", **row)
    assert case.bytes == (matrices + 2) * 32768 + records * 768  # the snapshot moves two


@pytest.mark.gpu
@pytest.mark.parametrize("impl", ["native", "compact", "inline"])
def test_every_candidate_passes_the_check(impl):
    row = ROW | {"device": torch.device("cuda"), "dtype": "bfloat16"}
    candidates = suite.cycle(impl, **row).candidates
    assert candidates
    for config in candidates:
        assert max(errors(suite.cycle(impl, config=config, **row)).values()) < 1, config
