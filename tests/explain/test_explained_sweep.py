"""`--explain` and `--counters` through the real command, on a CPU."""

import json

import pytest
from support.runner import benchrun as command
from support.runner import sweep, write_suite

import benchrun

WORKLOAD = """
    import os, signal, torch
    from torch.autograd import profiler

    def build(impl):
        def fn(x):
            if profiler._is_profiler_enabled:
                with open(f"{__file__}.traced", "a") as file:
                    print(os.getpid(), file=file)
                if impl == "dies":
                    os.kill(os.getpid(), signal.SIGSEGV)
            x = x.T.contiguous().T.reshape(-1) if impl == "copies" else x.type_as(x).flatten()
            return x.neg().neg().sum(0)

        def setup(x):
            x.abs()

        x = torch.randn(512, 512)
        return Case(fn, (x,), setup=setup, check=False, metrics={"pid": os.getpid()})
"""


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    impls = 'impls = ["plain", "dies", "copies"]'
    return sweep(write_suite(tmp_path_factory.mktemp("explain"), WORKLOAD, impls), "--counters")


def test_a_calls_ops_are_listed_in_order_without_views_inner_ops_or_those_of_setup(swept):
    listed = [(op["name"], op["calls"]) for op in swept["copies"]["kernels"]]
    copies = [("aten::contiguous", 1), ("aten::reshape", 1)]
    assert listed == [*copies, ("aten::neg", 2), ("aten::sum", 1)]
    assert [op["name"] for op in swept["plain"]["kernels"]] == ["aten::neg", "aten::sum"]
    assert all(op["time_s"] > 0 for op in swept["plain"]["kernels"])
    assert "aten::contiguous" in swept.stdout
    assert not (swept.folder / "logs").exists()


def test_no_process_that_is_traced_takes_a_sample(swept):
    traced = set(map(int, (swept.folder.parent / "suite_workload.py.traced").read_text().split()))
    assert len(traced) == 3
    assert traced.isdisjoint(cell["metrics"]["pid"] for cell in swept.cells)


def test_a_crash_under_the_profiler_costs_no_result(swept):
    cell = swept["dies"]
    assert (swept.status, cell["status"], cell["kernels"]) == (0, "ok", None)
    assert cell["speedup"]
    assert "--explain failed, and the time stands: killed by SIGSEGV" in cell["warnings"]


def test_the_lack_of_counters_is_told_once(swept):
    warnings = [text for cell in swept.cells for text in cell["warnings"] if "counters" in text]
    assert len(warnings) == swept.stdout.count("no counters") == 1


def test_resuming_explains_what_was_not_and_keeps_what_was(tmp_path):
    suite = write_suite(tmp_path, "def build(): return Case(int, check=False)")
    assert [cell["kernels"] for cell in sweep(suite).cells] == [None]
    assert "it was not explained" in sweep(suite, "--resume", "--explain").stderr
    assert [cell["kernels"] for cell in sweep(suite, "--resume").cells] == [None, []]


def test_a_word_that_is_no_metric_is_refused_by_name(tmp_path):
    suite = write_suite(tmp_path, "def build(): return Case(int)")
    done = command("--counters", suite)
    assert done.returncode == 2
    assert "is not a metric of ncu's" in done.stderr
    with pytest.raises(benchrun.Error, match="'bytes' is not a metric"):
        benchrun.run(suite, counters=["dram__bytes.sum", "bytes"])


def test_a_program_asks_for_the_default_counters_with_true(tmp_path):
    suite = write_suite(tmp_path, "def build(): return Case(int, check=False)")
    run = benchrun.run(suite, counters=True, device="cpu", out=tmp_path / "out")
    assert run.results[0].kernels == []
    assert "no counters" in json.dumps(run.results[0].warnings)


def test_each_type_is_held_to_a_ceiling_of_its_own(tmp_path):
    workload = """
        import numpy
        def build(impl):
            x = numpy.ones((8, 8), impl)
            return Case(numpy.dot, (x, x), check=False, flops=1024)
    """
    swept = sweep(write_suite(tmp_path, workload, 'impls = ["float32", "float64", "int32"]'))
    assert [cell["compute_type"] for cell in swept.cells] == ["float32", "float64", "float32"]
    single, double, other = (cell["ceiling_flops_per_s"] for cell in swept.cells)
    assert other == single != double


def test_ops_that_tracing_slows_are_listed_within_the_calls_own_time(tmp_path):
    workload = """
        import torch
        from torch.autograd import profiler

        def build():
            x = torch.ones(1 << 22)

            def fn():
                return (x if profiler._is_profiler_enabled else x[:8]).sin().cos()

            return Case(fn, check=False, units=4)
    """
    (cell,) = sweep(write_suite(tmp_path, workload), "--explain").cells
    assert [op["name"] for op in cell["kernels"]] == ["aten::sin", "aten::cos"]
    assert sum(op["time_s"] for op in cell["kernels"]) == pytest.approx(4 * cell["median_s"])
