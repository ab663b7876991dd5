"""Run these on an idle card. They compare times only where a fault would change one severalfold."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.runner import COMMAND, benchrun, sweep, write_suite

pytestmark = pytest.mark.gpu

CASES = Path(__file__).with_name("gpu_cases.py")
STREAMS = {
    "graph": ["plain", "joined", "after_setup"],
    "events": ["plain", "unjoined", "left_out", "view"],
    "wall": ["plain", "synchronising"],
}
PLACES = {"keeps_nothing": 8, "keeps_all": 8, "keeps_the_last": 2, "refuses_others": 1}


def suite_of(folder, *benches):
    text = "".join(f'[[bench]]\nworkload = "{CASES}:{name}"\n{rest}\n' for name, rest in benches)
    (folder / "suite.toml").write_text(text)
    return folder / "suite.toml"


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    methods = [("graph", "cold"), ("graph", "warm"), ("events", "cold"), ("wall", "cold")]
    gemv = 'name = "{0}-{1}"\ntimer = "{0}"\ncache = "{1}"\nimpls = ["args", "closure"]'
    suite = suite_of(
        tmp_path_factory.mktemp("gpu"),
        ("fault", 'impls = ["assert", "illegal", "oom", "spin", "sound"]\ntimeout = 4'),
        *(("streams", f'name = "{name}"\nimpls = {impls}') for name, impls in STREAMS.items()),
        ("streams", 'impls = ["host_only"]'),
        # In a row that another cell has taken off graphs, nothing would find this one out.
        ("streams", 'name = "middle"\nimpls = ["plain", "left_out_of_the_middle"]'),
        ("crowd", 'impls = ["baseline", "small", "small_too", "third", "large"]'),
        ("short", f"impls = {list(PLACES)}"),
        ("dressed", 'impls = ["dressed", "reads_attribute"]\ntimer = "wall"'),
        ("chase", 'impls = ["evict_normal", "evict_last"]'),
        *(("gemv", gemv.format(*method)) for method in methods),
    )
    return sweep(suite, "--quick", "--confine", device="cuda")


@pytest.mark.parametrize(
    ("impl", "status", "message"),
    [
        ("assert", "error", "device-side assert"),
        ("illegal", "error", "illegal memory access"),
        ("oom", "oom", "out of memory"),
        ("spin", "timeout", "4 s"),
    ],
)
def test_a_gpu_fault_fails_alone_with_its_cause(swept, impl, status, message):
    cell = swept[impl]
    assert (cell["status"], cell["failure"]["phase"]) == (status, "first call")
    assert message in cell["failure"]["message"]
    assert (swept["sound"]["status"], swept["sound"]["check"]["max_abs"]) == ("ok", 0)


@pytest.mark.parametrize(
    ("impl", "timer", "warning"),
    [
        ("joined", "graph", ""),
        ("after_setup", "graph", ""),
        ("unjoined", "events", "side stream"),
        ("left_out", "events", "timed by events"),
        ("left_out_of_the_middle", "events", "does not recompute"),
        ("synchronising", "wall", "the capture failed"),
    ],
)
def test_all_of_a_calls_work_is_counted_and_no_more(swept, impl, timer, warning):
    cell = swept[impl]
    assert (cell["status"], cell["timer"]) == ("ok", timer), (cell["failure"], cell["warnings"])
    assert warning in " ".join(cell["warnings"])
    assert 0.6 < cell["speedup"] < 1.4


def test_a_row_has_the_one_timer_that_suits_all_its_cells(swept):
    for timer, impls in STREAMS.items():
        assert [c["timer"] for c in swept.cells if c["bench"] == timer] == [timer] * len(impls)


def test_a_call_with_no_device_work_is_not_ranked(swept):
    assert swept["host_only"]["timer"] == "wall"
    assert swept["view"]["speedup"] is None
    assert "the time is zero" in " ".join(swept["view"]["warnings"])


def test_a_short_call_is_timed_at_several_addresses_unless_that_adds_work(swept):
    for impl, places in PLACES.items():
        assert (swept[impl]["status"], swept[impl]["timer"]) == ("ok", "graph")
        assert swept[impl]["metrics"]["places"] == places


def test_a_full_run_takes_a_tiny_kernel_round_more_and_still_checks_it(tmp_path):
    places = {"keeps_nothing": 31, "shares_its_output": 31, "wants_a_workspace": 8}
    places |= {"keeps_sixteen": 1 + 8, "keeps_the_last": 2 + 1}  # an abandoned try captures one
    suite = suite_of(tmp_path, ("short", f"impls = {list(places)}"))
    cells = sweep(suite, "--full", device="cuda").cells
    found = [(cell["status"], cell["timer"], cell["metrics"]["places"]) for cell in cells]
    assert found == [("ok", "graph", count) for count in places.values()]


def test_cells_that_do_not_fit_together_are_paired_or_run_alone(swept):
    cells = [swept[impl] for impl in ("small", "small_too", "third", "large")]
    assert [(c["status"], c["paired"]) for c in cells] == [("ok", True)] * 3 + [("ok", False)]


def test_cold_is_cold_for_weights_in_a_closure_too(swept):
    cells = {(c["bench"], c["impl"]): c for c in swept.cells if "weight_bytes" in c["metrics"]}
    for (bench, impl), cell in cells.items():
        assert f"{cell['timer']}-{cell['cache']}" == bench
        if cell["cache"] == "cold":
            assert cell["metrics"]["memory_ceiling_share"] < 1
            assert cell["median_s"] > 1.15 * cells["graph-warm", impl]["median_s"]
    assert len(cells) == 8


def test_the_copies_that_wall_rotates_are_like_the_originals(swept):
    cell = swept["dressed"]
    assert cell["status"] == "ok", cell["failure"]
    assert cell["metrics"]["places"] > 1
    assert cell["metrics"]["plain"] == 0


def test_wall_flushes_each_call_that_fails_on_a_copy(swept):
    cell = swept["reads_attribute"]
    assert (cell["status"], cell["metrics"]["places"]) == ("ok", 1), cell["failure"]
    assert "fails on copies" in " ".join(cell["warnings"])


def test_cold_is_cold_for_loads_that_ask_to_stay_in_the_cache(swept):
    assert swept["evict_last"]["speedup"] < 1.2  # from the cache it is 1.6


def test_the_device_peak_leaves_out_the_reference_and_the_copies(swept):
    """cuBLAS's workspace is the impl's own, and takes up to 33 MiB."""
    weighed = [cell for cell in swept.cells if "weight_bytes" in cell["metrics"]]
    assert weighed
    for cell in weighed:
        assert 0 < cell["peak_device_bytes"] - cell["metrics"]["weight_bytes"] < 34 << 20


def test_a_call_that_fits_only_without_graphs_is_timed_by_events(tmp_path):
    cell = sweep(suite_of(tmp_path, ("tight", "")), "--quick", device="cuda")["default"]
    assert (cell["status"], cell["timer"]) == ("ok", "events"), cell["failure"]
    assert "no room" in " ".join(cell["warnings"])


def test_clocks_are_recorded(swept):
    assert swept["sound"]["clocks"]["sm_min_mhz"] > 0


def test_a_stranger_on_the_card_is_noticed(tmp_path):
    import torch

    torch.ones(1, device="cuda")
    cell = sweep(suite_of(tmp_path, ("fault", "")), "--quick", device="cuda")["default"]
    assert cell["clocks"]["other_processes"] > 0
    assert "another process" in " ".join(cell["warnings"])


def test_a_card_that_stops_answering_stops_the_sweep(tmp_path):
    """No test may break a real card. Once the cell has failed, CUDA refuses to start instead."""
    (tmp_path / "sitecustomize.py").write_text(
        "import os\n"
        "def hide():\n"
        f"    if os.path.exists({str(tmp_path / 'dead')!r}):\n"
        "        os.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
        "os.register_at_fork(after_in_child=hide)\n"
    )
    workload = """
        import os, torch
        def build(device, n):
            if n == 1:
                open(os.path.dirname(__file__) + "/dead", "w").close()
            return Case(torch.neg, (torch.ones(1, device=device),))
    """
    suite = write_suite(tmp_path, workload, f"axes.n = {[*range(1, 100)]}")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    swept = sweep(suite, "--quick", device="cuda", env={"PYTHONPATH": path})
    assert (swept.status, {cell["status"] for cell in swept.cells}) == (2, {"ok"})
    assert len(swept.cells) <= 6  # those that overlapped the first
    assert "has stopped answering" in swept.stderr


def test_row_falls_back_to_events_in_the_same_process(tmp_path):
    suite = suite_of(tmp_path, ("streams", 'impls = ["synchronising"]'))
    done = benchrun("--row", suite, "--device=cuda", "--format=json")
    assert json.loads(done.stdout)["cells"][0]["timer"] == "events", done.stderr


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_profile_brackets_exactly_one_call_for_ncu(tmp_path):
    ncu = [
        "ncu",
        "--clock-control=none",
        "--profile-from-start=off",
        "--metrics=gpu__time_duration.sum",
    ]
    row = ["--row", suite_of(tmp_path, ("fault", "")), "--device=cuda", "--profile"]
    done = subprocess.run([*ncu, *COMMAND, *row], capture_output=True, text=True)
    assert done.stdout.count("gpu__time_duration.sum") == 1, done.stdout + done.stderr
