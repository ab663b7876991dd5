import json

import pytest
from support.runner import benchrun, records, sweep, write_suite

WORKLOAD = """
import importlib, os
def build(impl, n, size=1):
    if impl == "flaky" and not os.path.exists(os.path.join(os.path.dirname(__file__), "mended")):
        raise OSError("not yet")
    kernel = importlib.import_module("kernel_b" if impl == "b" else "kernel_a")
    return Case(kernel.run)
"""


@pytest.fixture
def suite(tmp_path):
    for name in "ab":
        (tmp_path / f"kernel_{name}.py").write_text("def run(): return 1\n")
    path = write_suite(tmp_path, WORKLOAD, 'impls = ["a", "b"]\nparams.size = 1\naxes.n = [1, 2]')
    assert sweep(path).status == 0
    return path


def resumed(suite, *words, **more):
    """The sweep, with only the cells that it added."""
    before = len(records(suite.parent / "out"))
    swept = sweep(suite, "--resume", *words, **more)
    swept.written = swept.written[before:]
    return swept


def names(swept):
    return [f"{cell['impl']}{cell['params']['n']}" for cell in swept.cells]


def test_a_finished_run_runs_nothing_and_still_prints_its_results(suite):
    swept = resumed(suite, "--format=json", "--timeout=5min")
    assert (swept.status, swept.written) == (0, [])
    assert len(json.loads(swept.stdout)["cells"]) == 4


def test_a_torn_line_is_cut_and_its_row_is_still_paired(suite):
    journal = suite.parent / "out" / "results.jsonl"
    whole = records(journal.parent)
    journal.write_bytes(journal.read_bytes()[:-200])
    swept = sweep(suite, "--resume")
    assert swept.cells[:3] == whole[:3]
    assert names(swept) == ["a1", "b1", "a2", "b2"]
    assert swept.cells[3]["paired"] is True
    assert swept.cells[3]["speedup"] > 0


def test_a_changed_kernel_reruns_only_the_cells_that_imported_it(suite):
    (suite.parent / "kernel_b.py").write_text("def run(): return 0 + 1\n")
    swept = resumed(suite)
    assert names(swept) == ["b1", "b2"]
    assert "kernel_b.py changed" in swept.stderr
    assert resumed(suite).written == []


def test_a_changed_baseline_reruns_its_whole_row(suite):
    (suite.parent / "kernel_a.py").write_text("def run(): return 0 + 1\n")
    assert names(resumed(suite)) == ["a1", "b1", "a2", "b2"]


def test_a_changed_source_of_a_native_extension_counts(tmp_path):
    (tmp_path / "kernel.cu").write_text("// one")
    suite = write_suite(tmp_path, "def build(): return Case(int)")
    sweep(suite)
    (tmp_path / "kernel.cu").write_text("// two")
    assert "kernel.cu changed" in resumed(suite).stderr


@pytest.mark.parametrize(
    ("file", "edit", "words", "env", "why"),
    [
        ("suite_workload.py", ("not yet", "never"), [], {}, "the workload changed"),
        ("suite.toml", ("size = 1", "size = 2"), [], {}, "the parameters changed (size)"),
        ("suite.toml", ("[run]", "[run]\nenv.FAST = 1"), [], {}, "environment variables"),
        (None, None, [], {"TRITON_DEBUG": "1"}, "environment variables"),
        (None, None, ["--seed=5"], {}, "the seed"),
    ],
)
def test_any_change_reruns_and_says_why(suite, file, edit, words, env, why):
    if file:
        (suite.parent / file).write_text((suite.parent / file).read_text().replace(*edit))
    swept = resumed(suite, *words, env=env)
    assert len(swept.cells) == 4
    assert why in swept.stderr


def test_another_version_of_torch_reruns_and_is_named(suite):
    info = suite.parent / "site" / "torch-9.9.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: torch\nVersion: 9.9\n")
    swept = resumed(suite, cwd=info.parent)
    assert len(swept.cells) == 4
    assert " to 9.9)" in swept.stderr


def test_failed_cells_run_again_only_when_asked(suite):
    suite.write_text(suite.read_text().replace('"b"]', '"b", "flaky"]'))
    assert names(resumed(suite)) == ["flaky1", "flaky2"]
    (suite.parent / "mended").touch()
    kept = resumed(suite)
    assert (kept.status, kept.written) == (1, [])
    retried = resumed(suite, "--retry-failed")
    assert (retried.status, names(retried)) == (0, ["flaky1", "flaky2"])
    assert all(cell["paired"] for cell in retried.cells)


def test_with_no_out_it_resumes_the_newest_run_of_that_suite(tmp_path):
    suite, other = (write_suite(tmp_path, "def build(): return Case(int)", name=n) for n in "ab")
    assert benchrun(suite, "--device=cpu", "--resume", cwd=tmp_path).returncode == 2
    for each in (suite, other):
        benchrun(each, "--device=cpu", cwd=tmp_path)
    assert "1 cell kept" in benchrun(suite, "--device=cpu", "--resume", cwd=tmp_path).stderr
    assert len(list((tmp_path / "results").iterdir())) == 2


def test_the_run_of_another_suite_is_not_resumed(suite):
    other = write_suite(suite.parent, "def build(): return Case(int)", name="other")
    swept = resumed(other)
    assert (swept.status, swept.written) == (2, [])
    assert "holds a run of suite" in swept.stderr


@pytest.mark.parametrize("broken", ["def (", "import os; os.abort()"])
def test_a_kernel_that_could_not_be_imported_runs_again_once_it_is_mended(tmp_path, broken):
    (tmp_path / "kernel.py").write_text(broken)
    suite = write_suite(tmp_path, "__import__('kernel')\ndef build(): return Case(int)")
    assert sweep(suite).status == 1
    (tmp_path / "kernel.py").write_text("")
    swept = resumed(suite)
    assert swept.status == 0
    assert "kernel.py changed" in swept.stderr


def test_a_speedup_over_a_baseline_that_was_since_replaced_is_not_kept(suite):
    (suite.parent / "kernel_a.py").write_text("def run(): return 0 + 1\n")
    assert names(resumed(suite, "--set=impl=a")) == ["a1", "a2"]
    swept = resumed(suite)
    assert names(swept) == ["b1", "b2"]
    assert all(cell["paired"] for cell in swept.cells)


def test_a_cell_that_ran_alone_since_its_baseline_fails_is_kept(tmp_path):
    suite = write_suite(
        tmp_path, "def build(impl): return Case(int if impl == 'b' else 0)", "impls = ['a', 'b']"
    )
    sweep(suite, "--set=impl=a")
    assert [cell["status"] for cell in resumed(suite).cells] == ["ok"]
    assert resumed(suite).written == []


def test_lines_with_impossible_values_run_again_whatever_the_header_has_lost(suite):
    out = suite.parent / "out"
    cells = records(out)
    cells[1]["median_s"], cells[3]["fingerprint"] = float("nan"), "none"
    (out / "results.jsonl").write_text("".join(json.dumps(cell) + "\n" for cell in cells))
    lost = {"format_version": 1, "suites": 7, "selection": None, "earlier_starts": "x"}
    (out / "run.json").write_text(json.dumps(lost))
    swept = resumed(suite)
    assert (swept.status, names(swept)) == (0, ["b1", "b2"])
    assert '"median_s" has an impossible value' in swept.stderr


def test_cells_of_an_earlier_grid_do_not_make_a_stopped_run_look_finished(suite):
    folder = resumed(suite, "--set=n=7").folder
    assert "Unfinished" not in benchrun("report", folder).stdout
    journal = folder / "results.jsonl"
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-1]))
    assert "Unfinished: no result for 1 of 2 cells" in benchrun("report", folder).stdout
    assert "Unfinished" not in resumed(suite, "--set=n=7").stdout


def test_a_rows_cells_stay_together_when_two_grids_share_a_folder(tmp_path):
    bench = 'impls = ["a", "b"]\naxes.k = [1, 2, 3]'
    suite = write_suite(tmp_path, "def build(impl, k): return Case(int)", bench)
    sweep(suite, "--set=k=1,2")
    folder = sweep(suite, "--set=k=3", "--resume").folder
    cells = json.loads(benchrun("report", folder, "--format=json").stdout)["cells"]
    assert [f"{c['params']['k']}{c['impl']}" for c in cells] == ["1a", "1b", "3a", "3b", "2a", "2b"]
