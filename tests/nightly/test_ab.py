import json
import os
import shlex
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

from nightly.project import BRIEF, Project
from support.runner import COMMAND, benchrun, records, wait_until, write_suite


def ab(project, *words, against="HEAD", **more):
    out = project.root.parent / "out"
    words = [project.suite, "--against", against, "--out", out, "--format", "json", *BRIEF, *words]
    done = benchrun("ab", *words, **more)
    return done, json.loads(done.stdout or "null")


def verdicts(document):
    return {cell["params"]["n"]: cell["verdict"] for cell in document["cells"]}


def test_a_slowdown_and_a_crash_are_confirmed_and_the_checkout_is_untouched(tmp_path):
    project = Project(tmp_path / "repo", sizes="[1, 2]")
    project.write("time.sleep(0.06) if n == 1 else os.abort()")
    before = project.snapshot()
    done, document = ab(project, env={"GIT_INDEX_FILE": str(project.root / ".git/index")})
    assert (done.returncode, verdicts(document)) == (1, {1: "slower", 2: "broke"}), done.stderr
    assert [cell["fresh_pairs"] for cell in document["cells"]] in ([1, 4], [1, 8], [1, 16])
    assert project.snapshot() == before
    (differing,) = (file for file in document["imports"] if file["relation"] == "differs")
    assert differing["new"] == str(project.root / "src/lib.py")
    assert not Path(differing["old"]).exists()

    old, new = tmp_path / "out/old", tmp_path / "out/new"
    assert json.loads((old / "run.json").read_text())["git"]["dirty"] is False
    assert benchrun("report", old).returncode == 0
    assert benchrun("compare", old, new).returncode == 1
    assert {record["speedup"] for record in records(new)} == {1.0, None}


def test_each_side_is_prepared_and_a_tree_equals_itself(tmp_path):
    prepare = """prepare = 'echo "$BENCHRUN_SIDE" > src/built; echo "$BENCHRUN_TREE"'"""
    project = Project(tmp_path / "repo", run=f'pythonpath = ["src"]\n{prepare}')
    project.write("assert open(__file__[:-6] + 'built').read()[:3] == os.environ['BENCHRUN_SIDE']")
    (project.root / "src/lib.py").rename(project.root / "linked.py")
    (project.root / "src/lib.py").symlink_to("../linked.py")
    project.commit()
    done, document = ab(project, "--threshold", "1e6")
    assert (done.returncode, verdicts(document)) == (0, {1: "same"}), done.stderr
    assert "Both sides ran the same code" in document["notes"][0]
    assert (tmp_path / "out/new/prepare.log").read_text() == f"{project.root}\n"


def test_a_path_into_the_working_tree_is_moved_for_the_old_side(tmp_path):
    project = Project(tmp_path / "repo", run="")
    project.write("raise ValueError('new code')")
    done, document = ab(project, env={"PYTHONPATH": str(project.root / "src")})
    assert (done.returncode, verdicts(document)) == (1, {1: "broke"}), done.stderr


def test_an_editable_installs_import_hook_is_overruled_for_the_old_side(tmp_path):
    project, site = Project(tmp_path / "repo", run=""), tmp_path / "site"
    (info := site / "lib-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: lib\nVersion: 1.0\n")
    (info / "direct_url.json").write_text('{"dir_info": {"editable": true}}')
    (site / "sitecustomize.py").write_text(
        "import sys, importlib.util\n"
        "class Hook:\n"
        "    def find_spec(name, *_):\n"
        f"        path = {str(project.root / 'src/lib.py')!r}\n"
        "        if name == 'lib': return importlib.util.spec_from_file_location(name, path)\n"
        "sys.meta_path.append(Hook)\n"
    )
    project.write("raise ValueError('new code')")
    done, document = ab(project, env={"PYTHONPATH": str(site)})
    assert (done.returncode, verdicts(document)) == (1, {1: "broke"}), done.stderr
    assert "new code" in document["cells"][0]["new"]["failure"]["message"]


def test_each_side_is_tuned_once_and_its_winner_is_tried_again(tmp_path):
    project = Project(tmp_path / "repo")
    (project.root / "suite_workload.py").write_text(
        "import importlib, benchrun\n"
        "def build(n, config):\n"
        "    work = importlib.import_module('lib').work\n"
        "    return benchrun.Case(lambda: work(n), candidates=[{'block': 1}])\n"
    )
    project.commit()
    project.write("os.abort()")
    assert ab(project, "--tune")[0].returncode == 1
    tries = [(cell["config"], bool(cell["candidates"])) for cell in records(tmp_path / "out/old")]
    assert tries == [({"block": 1}, True), ({"block": 1}, False)]


def test_an_old_side_that_imports_new_code_is_refused(tmp_path):
    project = Project(tmp_path / "repo")
    with (project.root / "suite_workload.py").open("a") as workload:
        workload.write(f"import sys\nsys.path.insert(0, {str(project.root / 'src')!r})\n")
    project.commit()
    project.write("time.sleep(0.004)")
    done, _ = ab(project)
    assert done.returncode == 2
    assert f"the old side imported {project.root}/src/lib.py" in done.stderr


def test_a_suite_that_the_ref_lacks_is_lent_to_it(tmp_path):
    project = Project(tmp_path / "repo")
    workload = (project.root / "suite_workload.py").read_text()
    bench, run = "[bench.axes]\nn = [1]", 'pythonpath = ["src"]'
    project.suite = write_suite(project.root, workload, bench, name="fresh", run=run)
    project.write("os.abort()")
    done, document = ab(project)
    assert (done.returncode, verdicts(document)) == (1, {1: "broke"}), done.stderr
    assert "has no fresh.toml" in document["notes"][0]


def test_cells_of_one_side_are_added_or_missing_and_an_old_failure_can_be_rerun(tmp_path):
    project = Project(tmp_path / "repo", sizes="[1, 2]")
    project.write("assert n != 2")
    project.commit()
    project.write("pass")
    project.suite.write_text(project.suite.read_text().replace("[1, 2]", "[2, 3]"))
    done, document = ab(project)
    assert (done.returncode, verdicts(document)) == (0, {1: "missing", 2: "fixed", 3: "added"})
    rerun = shlex.split(document["cells"][1]["old"]["failure"]["rerun"])
    again = subprocess.run(rerun, cwd=tmp_path, capture_output=True, text=True)
    assert "Of 1 cell: 1 fixed" in again.stdout, again.stderr


def test_an_answer_that_differs_from_the_old_sides_is_wrong_in_its_rerun_too(tmp_path):
    project = Project(tmp_path / "repo")
    project.write("return 1")
    project.commit()
    project.write("return 2")
    failure = ab(project)[1]["cells"][0]["new"]["failure"]
    again = subprocess.run(failure["rerun"], shell=True, cwd=tmp_path, capture_output=True)
    assert again.returncode == 1, again.stderr
    assert b"is 2, but expected is 1" in again.stdout


def test_the_rerun_of_a_tuned_old_side_has_its_config(tmp_path):
    project = Project(tmp_path / "repo")
    workload = "def build(config): return Case(lambda: {}, candidates=[dict(b=1)])"
    write_suite(project.root, workload.format("1 / (not config)"))
    project.commit()
    write_suite(project.root, workload.format("1.0"))
    benchrun(project.suite, "--device=cpu", "--tune", "--out", tmp_path / "tuned")
    failure = ab(project, "--tuned=tuned", cwd=tmp_path)[1]["cells"][0]["old"]["failure"]
    again = subprocess.run(failure["rerun"], shell=True, cwd=project.root, capture_output=True)
    assert b"Of 1 cell: 1 fixed" in again.stdout, again.stderr


def test_another_interpreter_brings_its_own_packages_and_needs_no_polars(tmp_path):
    project = Project(tmp_path / "repo", run="")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (site,) = (tmp_path / "venv").glob("lib/*/site-packages")
    done, _ = ab(project, against=tmp_path / "venv/bin/python")
    assert (done.returncode, "cells need numpy" in done.stderr) == (2, True)

    (site / "numpy.pth").write_text(sysconfig.get_path("purelib"))
    (site / "lib.py").write_text("def work(n): pass")
    (tmp_path / "shadow").mkdir()
    (tmp_path / "shadow/polars.py").write_text("raise ImportError")
    env = {"PYTHONPATH": str(tmp_path / "shadow")}
    done, document = ab(project, against=tmp_path / "venv/bin/python", env=env)
    assert (done.returncode, verdicts(document)) == (1, {1: "broke"}), done.stderr
    assert {"relation": "old only", "old": str(site / "lib.py"), "new": None} in document["imports"]


def test_an_old_side_that_cannot_build_is_no_fix(tmp_path):
    project = Project(tmp_path / "repo")
    project.git("rm", "--cached", "src/lib.py")
    (project.root / "src/kept").touch()
    project.git("add", "src/kept")
    project.git("commit", "-m", "a change")
    done, _ = ab(project)
    assert done.returncode == 2
    assert "No module named 'lib'" in done.stderr


def test_git_bisect_finds_the_commit_and_skips_one_that_cannot_be_tested(tmp_path):
    project = Project(tmp_path / "repo")
    good, text = project.git("rev-parse", "HEAD"), project.suite.read_text()
    project.suite.write_text("not TOML")
    project.commit()
    words = [project.suite, "--against", good, "--bisect", "failure", *BRIEF]
    assert benchrun("ab", *words).returncode == 125
    assert benchrun("ab", *words, "--no-such-option").returncode == 128
    project.suite.write_text(text)
    project.commit()
    assert benchrun("ab", *words, "--against", "no-such-ref").returncode == 128
    project.write("os.abort()")
    culprit = project.commit()
    project.git("bisect", "start", project.commit(), good)
    said = project.git("bisect", "run", *COMMAND, "ab", *words)
    assert f"{culprit} is the first bad commit" in said


def test_a_stopped_ab_keeps_its_results_and_removes_its_tree(tmp_path):
    project = Project(tmp_path / "repo", sizes="[1, 2]")
    project.write("time.sleep(600 * (n - 1))")
    (scratch := tmp_path / "scratch").mkdir()
    words = [*COMMAND, "ab", project.suite, "--against", "HEAD", "--out", tmp_path / "out", *BRIEF]
    env = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(words, env=env, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: records(tmp_path / "out/new"))
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 143
    assert len(records(tmp_path / "out/old")) == 1
    assert not list(scratch.glob("benchrun-ab-*"))
