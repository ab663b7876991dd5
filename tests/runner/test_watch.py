import contextlib
import os
import re
import signal
import subprocess

import pytest
from support.processes import marked, new_mark
from support.runner import COMMAND, records, write_suite

import benchrun

WORKLOAD = """
import importlib, os
def build(impl):
    with open(f"/proc/{os.getppid()}/stat") as keeper:
        server = keeper.read().split()[3]
    return Case(importlib.import_module(impl).call, bytes=8, metrics={"server": server})
"""
SLEEPS = "import time\ndef call(): time.sleep(0.0{})"


@contextlib.contextmanager
def watching(suite):
    env = {**os.environ, **new_mark(), "PYTHONDONTWRITEBYTECODE": ""}
    command = [*COMMAND, suite, "--watch", "--device=cpu", "--samples=6", "--out=out"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=env, cwd=suite.parent, **pipes) as watcher:

        def after(path=None, text=""):
            """All that the next round shows."""
            if path:
                path.write_text(text)
            shown = ""
            while "Ctrl-C ends it" not in shown:
                shown += (line := watcher.stdout.readline())
                assert line, shown
            return shown

        try:
            yield after
        finally:
            watcher.send_signal(signal.SIGINT)
    assert (watcher.returncode, marked(env)) == (130, [])


def test_each_edit_reruns_its_cells_whatever_it_breaks(tmp_path):
    suite, mine = write_suite(tmp_path, WORKLOAD, 'impls = ["base", "mine"]'), tmp_path / "mine.py"
    (tmp_path / "base.py").write_text("def call(): pass")
    mine.write_text(SLEEPS.format("01"))
    with watching(suite) as after:
        assert "under --watch the default is --quick" in after()
        assert re.search(r"mine: .* -> .* ms, .*× slower", after(mine, SLEEPS.format("50")))
        assert "SyntaxError" in after(mine, "def call(")
        assert " ms -> crash" in after(mine, "import os\ncall = os.abort")
        assert "No module named" in after(mine, "from later import call")
        (tmp_path / "later.txt").write_text("call = lambda: None")
        (tmp_path / "later.txt").rename(tmp_path / "later.py")
        assert "ok      suite/build mine" in after()
        after(mine, SLEEPS.format("50"))
        text = suite.read_text()
        assert "suite.toml:" in after(suite, text + "\n[")
        assert "mine:" not in after(suite, text)
        assert re.search(r"mine: .* ms -> .*× faster", after(mine, SLEEPS.format("01")))
    lines = records(tmp_path / "out")
    assert [cell["impl"] for cell in lines] == ["base"] + ["mine"] * 8
    assert lines[0]["metrics"]["server"] == lines[-1]["metrics"]["server"]
    assert lines[0]["ceiling_bytes_per_s"] == lines[-1]["ceiling_bytes_per_s"] > 0
    assert benchrun.Run.open(tmp_path / "out").ok


def test_a_script_may_be_broken_from_the_start_and_in_a_module_that_no_cell_has_met(tmp_path):
    script, helper = tmp_path / "script.py", tmp_path / "helper.py"
    script.write_text("perf_report(")
    helper.write_text("1 / 0")
    with watching(script) as after:
        assert "SyntaxError" in after()
        assert "ZeroDivisionError" in after(script, "import helper  # and perf_report")
        assert "NameError" in after(helper, "absent")


@pytest.mark.parametrize("editor", ["a", "b"])
def test_an_edit_while_a_cell_runs_the_old_code_starts_another_round(tmp_path, editor):
    workload = f"""
    def build(row):
        size = __import__("size")
        if (row, size.N) == ({editor!r}, 1):
            with open(size.__file__, "w") as file:
                file.write("N = 22")
        return Case(int, metrics={{"n": size.N}})
    """
    (tmp_path / "size.py").write_text("N = 1")
    with watching(write_suite(tmp_path, workload, 'axes.row = ["a", "b"]')) as after:
        after()
        after()
    assert [each.metrics for each in benchrun.Run.open(tmp_path / "out").results] == [{"n": 22}] * 2


def test_bytecode_does_not_outlive_an_edit_within_its_second(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    workload = "def build(): return Case(int, metrics={'n': __import__('size').N})"
    suite, size = write_suite(tmp_path, workload), tmp_path / "size.py"
    for n in (1, 2):
        size.write_text(f"N = {n}")
        os.utime(size, (second := 4e9, second + n / 10))
        run = benchrun.run(suite, device="cpu", samples=1, out=tmp_path / str(n))
        assert run.results[0].metrics == {"n": n}


@pytest.mark.parametrize(("words", "cells"), [([], 1), (["--full"], 3), (["--resume"], 3)])
def test_a_card_gets_the_small_grid_unless_it_is_asked_for_more(tmp_path, words, cells):
    suite = write_suite(tmp_path, "def build(n): ...", "axes.n = [1, 2, 3]\nquick.n = [1]")
    command = [*COMMAND, suite, "--watch", "--list", "--device=cuda", *words]
    assert subprocess.check_output(command, text=True).count(" n=") == cells
