"""What keeps the time of a short call on a GPU true: a companion, and a wider interval."""

import json
import math
import re
import subprocess
import sys

import pytest
from support.runner import benchrun, records, sweep, write_suite

from benchrun.sweep.plan import companion

# The wall timer passes for the graph timer, and reads `us` for a call of `launches` kernels.
WORKLOAD = """
import dataclasses, os, sys

def build(impl, us=2, launches=1, flush=None):
    def sample(self, watch):
        with open(os.environ.get("FAKE_LAUNCHES", os.devnull), "a") as launched:
            print(impl, file=launched)
        return us * 1e-6
    for name, module in list(sys.modules.items()):
        if name.endswith("cell.timers.wall"):
            timer = module.WallTimer
            timer.name, timer.launches, timer.sample = "graph", launches, sample
            if flush:
                timer.has_fixed_flush = flush == "fixed"
                timer._make_cold, start = lambda *_: None, timer.__init__
                timer.__init__ = lambda self, call, method, *rest: start(
                    self, call, dataclasses.replace(method, is_cold=True), *rest
                )
    if impl == "absent":
        raise benchrun.Skip("not here")
    return Case(int, check=False)
"""
IN_TURNS = ["launch", "a"] * 3


@pytest.fixture
def card(fake_cuda, tmp_path):
    own = {"FAKE_LAUNCHES": str(tmp_path / "launches"), "FAKE_STATE": str(tmp_path)}
    return fake_cuda.env(["Model A"]) | own


def last_turns(folder):
    return re.sub("(launch\n)+", "launch ", (folder / "launches").read_text()).split()[-6:]


@pytest.mark.parametrize(
    ("impls", "attributes", "turns"),
    [
        (["a"], "", IN_TURNS),
        (["a", "absent"], "", IN_TURNS),
        (["a", "b"], "", list("abbaab")),
        (["a"], "20=3", ["a"] * 3),  # exclusive-process mode
    ],
)
def test_a_lone_cell_takes_turns_with_another_context(tmp_path, card, impls, attributes, turns):
    suite = write_suite(tmp_path, WORKLOAD, f"impls = {impls}")
    swept = sweep(suite, "--samples=3", device="cuda", env=card | {"FAKE_ATTRIBUTES": attributes})
    assert [cell["impl"] for cell in swept.cells] == impls
    assert last_turns(tmp_path) == turns
    assert "take turns" not in str(swept["a"]["warnings"])


@pytest.mark.parametrize(
    ("tool", "turns"), [({}, IN_TURNS), ({"NV_SANITIZER_INJECTION_PORT_BASE": "49152"}, ["a"] * 3)]
)
def test_so_does_the_cell_of_row_unless_a_tool_watches_it(tmp_path, card, tool, turns):
    suite = write_suite(tmp_path, WORKLOAD, 'impls = ["a"]')
    words = ["--device=cuda", "--samples=3", "--format=json"]
    (cell,) = json.loads(benchrun("--row", suite, *words, env=card | tool).stdout)["cells"]
    assert (cell["status"], last_turns(tmp_path)) == ("ok", turns)


def test_a_companion_that_fails_costs_only_a_warning(tmp_path, card):
    del card["FAKE_LAUNCHES"]
    (cell,) = sweep(write_suite(tmp_path, WORKLOAD), "--samples=3", device="cuda", env=card).cells
    assert (cell["status"], cell["median_s"]) == ("ok", 2e-6)
    assert "could take turns with it (RuntimeError: CUDA error 1 in cuLaunchKernel)" in str(
        cell["warnings"]
    )


@pytest.mark.parametrize("target", ["sm_75", "sm_90", "sm_120"])
def test_the_companions_kernel_assembles(tmp_path, target):
    from triton import knobs

    (tmp_path / "kernel.ptx").write_bytes(companion._PTX)
    subprocess.run([knobs.nvidia.ptxas.path, f"-arch={target}", "kernel.ptx"], cwd=tmp_path)
    assert b".text.nothing" in (tmp_path / "elf.o").read_bytes()


def test_an_interval_allows_for_each_launch(tmp_path):
    calls = "{us=2, launches=1}, {us=200, launches=100}, {us=200, launches=1}, {us=2, launches=0}"
    suite = write_suite(tmp_path, WORKLOAD, f'impls = ["a", "b"]\naxes.call = [{calls}]')
    cells = sweep(suite, "--samples=6").cells[1::2]
    expected = [math.hypot(0.003, share) for share in (0.025, 0.025, 0.00025, 0)]
    assert [math.log(cell["speedup_ci"][1]) for cell in cells] == pytest.approx(expected)
    times = [math.log(cell["median_ci"][1] / cell["median_s"]) for cell in cells]
    assert times == pytest.approx(expected)


def test_and_for_each_call_from_a_cold_cache(tmp_path):
    shares = {
        'us=5, flush="fixed"': 0.2 / 5,
        'us=5, flush="fixed", launches=6': 0.3 / 5,
        'us=5, flush="fixed", launches=0': 0,
        'us=2, flush="moving"': 0.05 / 2,
        'us=10, flush="moving"': 0.01,
        'us=100, flush="moving"': 0.2 / 100,
    }
    calls = ", ".join(f"{{{call}}}" for call in shares)
    bench = f'impls = ["a", "b"]\naxes.call = [{calls}]'
    cells = sweep(write_suite(tmp_path, WORKLOAD, bench), "--samples=6").cells[1::2]
    expected = [math.hypot(0.003, share) for share in shares.values()]
    assert [math.log(cell["speedup_ci"][1]) for cell in cells] == pytest.approx(expected)


def test_and_so_does_compare(tmp_path):
    for name, us in {"old": 2, "new": 2.12}.items():
        bench = 'impls = ["a"]\nparams = {flush="fixed"}\naxes.launches = [1, 0]'
        suite = write_suite(tmp_path, WORKLOAD.replace("us=2,", f"us={us},"), bench)
        benchrun(suite, "--device=cpu", "--samples=6", "--out", tmp_path / name)
    done = benchrun("compare", tmp_path / "old", tmp_path / "new", "--format=json")
    verdicts = {c["params"]["launches"]: c["verdict"] for c in json.loads(done.stdout)["cells"]}
    assert verdicts == {1: "unsure", 0: "slower"}


def test_so_does_the_interval_between_two_impls_of_one_side_of_ab(tmp_path):
    suite, out = write_suite(tmp_path, WORKLOAD, 'impls = ["a", "b"]'), tmp_path / "out"
    benchrun("ab", suite, "--against", sys.executable, "--device=cpu", "--samples=6", "--out", out)
    high = records(out / "new")[1]["speedup_ci"][1]
    assert math.log(high) == pytest.approx(math.sqrt(2) * math.hypot(0.003, 0.025))
