import json
import subprocess
import sys

from support.runner import COMMAND, benchrun, sweep, write_suite

WORKLOAD = """
import os
def build(impl, n):
    if impl == "broken":
        secret = 41
        raise ValueError(n)
    return Case(int, reference=int, metrics={"pid": os.getpid(), "mode": os.environ["MODE"]})
"""


def suite_in(folder):
    bench = 'impls = ["sound", "broken"]\naxes.n = [1, 2]'
    return write_suite(folder, WORKLOAD, bench, run='env.MODE = "fast"\ndevice = "cpu"')


def test_one_cell_runs_in_the_calling_process(tmp_path):
    command = [*COMMAND, "--row", suite_in(tmp_path), "impl=sound", "n=2", "--format=json"]
    process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE)
    (cell,) = json.loads(process.communicate()[0])["cells"]
    assert (process.returncode, cell["status"], cell["params"]) == (0, "ok", {"n": 2})
    assert cell["metrics"] == {"pid": process.pid, "mode": "fast"}
    assert cell["check"]["max_abs"] == 0
    assert not (tmp_path / "results").exists()


def test_it_says_what_is_left_to_choose(tmp_path):
    done = benchrun("--row", suite_in(tmp_path), "impl=sound")
    assert done.returncode == 2
    assert "n: 1, 2" in done.stderr


def test_pdb_stops_in_the_workloads_own_frame(tmp_path):
    command = [sys.executable, "-m", "pdb", *COMMAND[1:], "--row", suite_in(tmp_path)]
    typed = "continue\np secret + 1\nquit\nquit\n"
    done = subprocess.run(
        [*command, "impl=broken", "n=1"], input=typed, capture_output=True, text=True
    )
    assert "(Pdb) 42" in done.stdout


def test_a_trace_holds_exactly_one_call(tmp_path):
    workload = """
        import torch
        def build(device):
            return Case(torch.sin, (torch.ones(9, device=device),), setup=lambda x: x.cos())
    """
    trace = tmp_path / "trace.json"
    done = benchrun("--row", write_suite(tmp_path, workload), "--device=cpu", "--trace", trace)
    assert done.returncode == 0, done.stderr
    names = [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]
    assert (names.count("aten::sin"), names.count("aten::cos")) == (1, 0)


def test_a_rerun_imports_what_the_sweep_did_and_no_more(tmp_path):
    library = tmp_path / "l'été $x"
    library.mkdir()
    (library / "found.py").touch()
    (tmp_path / "beside_the_shell.py").touch()
    workload = "import found\ndef build(text): import beside_the_shell"
    suite = write_suite(tmp_path / 'a "b"', workload, 'axes.text = ["a"]')
    swept = sweep(suite, '--set=text="é, $y"', env={"PYTHONPATH": library.name}, cwd=tmp_path)
    failure = swept["default"]["failure"]
    done = subprocess.run(failure["rerun"], shell=True, cwd=tmp_path, capture_output=True)
    assert "beside_the_shell" in failure["message"]
    assert done.stderr.decode().splitlines()[-1] == failure["message"]
