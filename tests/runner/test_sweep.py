import itertools
import json
import math
import re
import statistics
import subprocess
import sys

import pytest
from support.runner import benchrun, sweep, write_suite

NOTHING = "def build(): return Case(int)"


def test_a_run_holds_the_contracts_fields_as_strict_json(tmp_path):
    workload = """
        import time
        def build(impl, n):
            if impl == "gpu":
                raise benchrun.Skip("needs a GPU")
            def metrics():
                return {"nan": float("nan"), "n": n}
            return Case(lambda: time.sleep(1e-4), metrics=metrics, units=4)
    """
    suite = write_suite(tmp_path, workload, 'impls = ["b", "a", "gpu"]\nbaseline = "a"\naxes.n = 7')
    swept = sweep(suite, "--samples=11")
    assert swept.status == 0
    assert "NaN" not in (swept.folder / "results.jsonl").read_text()
    a, b, gpu = swept["a"], swept["b"], swept["gpu"]
    assert (b["suite"], b["bench"], b["params"]) == ("suite", "build", {"n": 7})
    assert (b["timer"], b["cache"], b["paired"], b["check"]) == ("wall", "warm", True, None)
    assert b["metrics"] == {"nan": None, "n": 7}
    assert b["median_s"] == statistics.median(b["samples_s"]) >= 1e-4 / 4
    assert b["p90_s"] == sorted(b["samples_s"])[math.ceil(0.9 * 11) - 1]
    ratios = [x / y for x, y in zip(a["samples_s"], b["samples_s"], strict=True)]
    assert b["speedup_ci"][0] < b["speedup"] == statistics.median(ratios) < b["speedup_ci"][1]
    assert (gpu["status"], gpu["failure"]["message"]) == ("skipped", "needs a GPU")
    header = json.loads((swept.folder / "run.json").read_text())
    assert (header["format_version"], header["suites"][0]["text"]) == (1, suite.read_text())
    assert header["command"][1] == str(suite)
    assert header["environment"]["device"] == b["device"]


def test_cells_take_turns_in_an_order_that_reverses_and_idle_ones_are_still(tmp_path):
    workload = """
        import os, threading, time
        def build(impl):
            path = os.path.dirname(__file__) + "/calls"
            fd = os.open(path, os.O_CREAT | os.O_WRONLY | os.O_APPEND)
            def chatter():
                while True:
                    os.write(fd, impl.encode())
                    time.sleep(0.001)
            def fn():
                if threading.active_count() == 1:
                    threading.Thread(target=chatter).start()
                os.write(fd, impl.encode())
                time.sleep(0.05)
            return Case(fn, check=False)
    """
    swept = sweep(write_suite(tmp_path, workload, 'impls = ["a", "b", "c"]'), "--samples=4")
    calls = (tmp_path / "calls").read_text()
    turns = [impl for impl, run in itertools.groupby(calls) if len(list(run)) > 1]
    order = "".join(impl for impl, _ in itertools.groupby(turns))
    assert swept.status == 0
    assert order.startswith("abc" + "abc" + "ba" + "bc" + "ba")


def test_waiting_for_a_turn_is_not_charged_to_a_cell(tmp_path):
    workload = """
        import time
        def build():
            calls = []
            return Case(lambda: calls or calls.append(time.sleep(1)), check=False)
    """
    suite = write_suite(tmp_path, workload, 'impls = ["a", "b", "c", "d"]')
    swept = sweep(suite, "--timeout=3", "--samples=2")
    assert swept.status == 0
    assert all(cell["first_call_s"] >= 1 > max(cell["samples_s"]) for cell in swept.cells)


def test_counts_can_be_fixed_and_setup_runs_before_every_call_untimed(tmp_path):
    workload = """
        import time
        now = [0.0]
        time.perf_counter = lambda: now[0]
        def build():
            log = []
            def step(name, seconds):
                log.append(name)
                now[0] += seconds
            return Case(
                lambda token: step(token, 2**-8),
                setup=lambda: (step("s", 2**-4) or "c",),
                metrics=lambda: {"log": "".join(log)},
            )
    """
    suite = write_suite(tmp_path, workload)
    few, many = (
        sweep(suite, f"--warmup={w}", f"--samples={s}", "--inner=3", out=tmp_path / str(w)).cells[0]
        for w, s in ((0, 2), (5, 4))
    )
    assert (few["samples_s"], many["samples_s"]) == ([2**-8] * 2, [2**-8] * 4)
    added = many["metrics"]["log"].removeprefix(few["metrics"]["log"])
    assert added == "sc" * (5 + 2 * (1 + 3))


def test_one_stall_does_not_decide_how_many_calls_a_sample_has(tmp_path):
    workload = """
        import sys, time
        now, stalls = [0.0], [2**-7]
        time.perf_counter = lambda: now[0]
        def call():
            is_timer = sys._getframe(1).f_code.co_filename.endswith("wall.py")
            now[0] += 2**-16 + (stalls.pop() if is_timer and stalls else 0)
        def build():
            return Case(call, check=False, metrics=lambda: {"stalls_left": len(stalls)})
    """
    (cell,) = sweep(write_suite(tmp_path, workload), "--full", "--samples=2").cells
    assert (cell["inner"], cell["metrics"]["stalls_left"]) == (int(6e-3 * 2**16), 0)


def test_repeats_use_fresh_processes_and_their_spread_widens_the_interval(tmp_path):
    workload = """
        import os, time
        now = [0.0]
        time.perf_counter = lambda: now[0]
        def build(impl):
            with open(f"{os.path.dirname(__file__)}/{impl}", "a") as seen:
                cost = 1 + 0.1 * seen.tell() * (impl == "b")
                seen.write(".")
            return Case(lambda: now.append(now.pop() + cost))
    """
    cell = sweep(
        write_suite(tmp_path, workload, 'impls = ["a", "b"]'), "--repeats=3", "--samples=4"
    )["b"]
    assert cell["samples_per_repeat"] == [4, 4, 4]
    assert cell["speedup"] == pytest.approx(1 / 1.1)
    assert cell["speedup_ci"][0] < 1 / 1.2 < 1 < cell["speedup_ci"][1]


def test_generators_are_seeded_alike_for_each_impl(tmp_path):
    workload = """
        import random, numpy, torch
        def build(device):
            drawn = [random.random(), numpy.random.rand(), torch.rand(1, device=device).item()]
            return Case(int, metrics={**dict(zip("rnt", drawn)), "grad": torch.is_grad_enabled()})
    """
    bench = """
        impls = ["a", "b"]
        [[bench]]
        name = "other"
        workload = "suite_workload.py:build"
        seed = 1
    """
    a, b, other = (cell["metrics"] for cell in sweep(write_suite(tmp_path, workload, bench)).cells)
    assert a == b
    assert [name for name in a if a[name] == other[name]] == ["grad"]
    assert a["grad"] is True


def test_prepare_pythonpath_env_and_neighbours_reach_the_cell(tmp_path):
    workload = """
        import importlib, os
        built, beside = map(importlib.import_module, ["built", "beside"])
        def build():
            environment = open("/proc/self/environ").read().split("\\0")
            mode = [entry for entry in environment if entry.startswith("MODE=")][0]
            return Case(int, metrics={"sum": built.VALUE + beside.VALUE, "mode": mode})
    """
    run = """
        prepare = "mkdir -p lib && echo VALUE = $BASE >> lib/built.py"
        pythonpath = "lib"
        env = { MODE = "plain", BASE = 40 }
    """
    (tmp_path / "beside.py").write_text("VALUE = 2")
    bench = 'impls = ["a", "b"]\nimpl_env.b.MODE = "fast"'
    swept = sweep(write_suite(tmp_path, workload, bench, run=run), cwd="/")
    assert swept["a"]["metrics"] == {"sum": 42, "mode": "MODE=plain"}
    assert swept["b"]["metrics"] == {"sum": 42, "mode": "MODE=fast"}
    assert (tmp_path / "lib" / "built.py").read_text().count("VALUE") == 1


def test_a_failed_prepare_stops_the_sweep_and_leaves_the_folder_free(tmp_path):
    suite = write_suite(
        tmp_path, NOTHING, run='prepare = "test -e ready || { echo no nvcc; exit 3; }"'
    )
    swept = sweep(suite)
    assert (swept.status, swept.written) == (2, [])
    assert "status 3" in swept.stderr
    assert swept.stderr.endswith("\nno nvcc\n")
    (tmp_path / "ready").touch()
    assert sweep(suite).status == 0


def test_memory_figures_are_the_impls_own(tmp_path):
    workload = """
        import subprocess, sys, numpy
        def block(megabytes):
            return numpy.ones(megabytes << 20, numpy.uint8)
        def build(impl):
            def fn(held):
                if impl == "child":
                    code = "import time; x = bytearray(b'x') * (100 << 20); time.sleep(0.3)"
                    subprocess.run([sys.executable, "-c", code])
                return int(block(100 if impl == "temporary" else 1)[0])
            held = block(50 if impl == "holder" else 1)
            return Case(fn, (held,), reference=lambda held: int(block(300)[0]))
    """
    suite = write_suite(tmp_path, workload, 'impls = ["lean", "temporary", "holder", "child"]')
    swept = sweep(suite, "--samples=1")

    def megabytes(impl, name):
        return (swept[impl][name] - swept["lean"][name]) / 2**20

    assert swept["lean"]["peak_rss_bytes"] < 100 << 20
    assert megabytes("temporary", "rss_delta_bytes") == pytest.approx(99, abs=6)
    assert megabytes("temporary", "peak_rss_bytes") == pytest.approx(99, abs=6)
    assert megabytes("holder", "peak_rss_bytes") == pytest.approx(49, abs=6)
    assert megabytes("holder", "rss_delta_bytes") == pytest.approx(0, abs=6)
    assert megabytes("child", "peak_rss_bytes") == pytest.approx(100, abs=30)
    assert swept["lean"]["peak_device_bytes"] is None


def test_rates_have_a_share_of_the_ceiling_and_the_impossible_is_flagged(tmp_path):
    workload = """
        import time
        def build(impl):
            if impl == "zero":
                time.perf_counter = lambda: 0.0
            work = 1e15 if impl == "impossible" else 1e3
            return Case(lambda: time.sleep(1e-4), flops=work, bytes=work, units=2)
    """
    bench = 'impls = ["modest", "impossible", "zero"]\ninner = 2'
    swept = sweep(write_suite(tmp_path, workload, bench))
    cell = swept["modest"]
    per_s = 1e3 / (2 * cell["median_s"])
    assert cell["metrics"] == pytest.approx(
        {
            "gb_per_s": per_s / 1e9,
            "tflop_per_s": per_s / 1e12,
            "memory_ceiling_share": per_s / cell["ceiling_bytes_per_s"],
            "compute_ceiling_share": per_s / cell["ceiling_flops_per_s"],
        }
    )
    assert cell["warnings"] == []
    assert ["impossible" in warning for warning in swept["impossible"]["warnings"]] == [True] * 2
    assert "the time is zero" in swept["zero"]["warnings"][0]
    assert swept["zero"]["speedup"] is None


MISUSES = {
    "None": "must return a benchrun.Case",
    "Case(3)": "`fn` must be a function",
    "Case(int, 3)": "write args=(x,)",
    "Case(int, (1,), mutates=[1])": "`mutates` must list positions",
    "Case(int, context=memoryview(b''))": "`context` must make a context manager",
    "Case(int, units=0)": "`units` must be a positive number",
    "Case(int, tolerance=-1)": "`tolerance` must be",
    "Case(int, candidates=[1])": "`candidates` must list dicts",
    "Case(int, candidates=[{}])": "has no `config`",
    "Case(object, reference=object)": "cannot be compared",
}


def test_a_misused_case_is_explained(tmp_path):
    suite = write_suite(tmp_path, "def build(impl): return eval(impl)", f"impls = {[*MISUSES]}")
    cells = sweep(suite).cells
    assert [cell["impl"] for cell in cells] == [*MISUSES]
    for cell in cells:
        assert cell["status"] == "error"
        assert MISUSES[cell["impl"]] in cell["failure"]["message"]


def test_a_missing_parameter_and_an_unused_axis_are_each_reported_once(tmp_path):
    suite = write_suite(tmp_path, "def build(m, k=2): return Case(int)", "axes.n = [1, 2, 3]")
    assert sweep(suite).stderr.count('needs "m"') == 1
    suite.write_text(suite.read_text() + "\nparams.m = 1")
    swept = sweep(suite, out=tmp_path / "again")
    assert swept.status == 0
    assert swept.stderr.count('never receives "n"') == 1


def test_list_prints_only_cells_and_runs_nothing(tmp_path):
    suite = write_suite(tmp_path, "raise SystemExit", "axes.n = [1, 2]\nquick.n = [3]")
    full = benchrun(suite, "--list", "--full", cwd=tmp_path)
    assert full.stdout.splitlines() == [f"suite bench=build impl=default n={n}" for n in (1, 2)]
    quick = benchrun(suite, "--list", "--device=cpu", cwd=tmp_path)
    assert quick.stdout == "suite bench=build impl=default n=3\n"
    assert "--quick" in quick.stderr
    assert not (tmp_path / "results").exists()


def test_a_pipe_gets_plain_lines_whatever_a_cell_says(tmp_path):
    swept = sweep(write_suite(tmp_path, "def build(): raise ValueError('\\x1b[2J\\udc80 [/b]')"))
    assert swept.status == 1
    assert "\x1b" not in swept.stdout + swept.stderr
    assert "[1/1] error" in swept.stderr


def test_the_runner_imports_neither_torch_nor_polars(tmp_path):
    script = (
        "import sys; from benchrun.cli import main; status = main(sys.argv[1:]); "
        "sys.exit(status or ' '.join({'torch', 'polars'} & sys.modules.keys()) or 0)"
    )
    command = [sys.executable, "-c", script, write_suite(tmp_path, NOTHING), "--device=cpu"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_syntax_error_is_shown_without_the_runners_frames(tmp_path):
    (cell,) = sweep(write_suite(tmp_path, "def build(:")).cells
    assert re.findall(r'File ".*/(.*)"', cell["failure"]["stack"]) == ["suite_workload.py"]


def test_a_missing_card_is_traced_to_the_suite_that_asks_for_it(tmp_path):
    suite = write_suite(tmp_path, "def build(): ...", run='device = "cuda"')
    for words, is_traced in ([], True), (["--device=cuda"], False):
        refused = benchrun(suite, *words, env={"CUDA_VISIBLE_DEVICES": ""}, cwd=tmp_path)
        assert (refused.returncode, "a suite's `device`" in refused.stderr) == (2, is_traced)
