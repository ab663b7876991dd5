import io
import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from nightly.made_up import cell, write_run
from report.runs import decoded
from support.runner import benchrun

from benchrun import _core
from benchrun.compare import comparison_report
from benchrun.compare.findings import ImportedFile
from benchrun.compare.two_runs import compare
from benchrun.model.result import Status


def compared(old, new, threshold=0.05):
    return compare(decoded({}, old), decoded({}, new), threshold)


def written(comparison, form):
    comparison_report.write(comparison, form, stream := io.StringIO())
    return stream.getvalue()


def command(tmp_path, old, new, *words, **environment):
    folders = write_run(tmp_path / "old", old), write_run(tmp_path / "new", new, **environment)
    return benchrun("compare", *folders, *words)


def test_every_kind_of_change_is_listed_worst_first(tmp_path):
    same = [cell(n) for n in range(10, 30)]
    old = [*map(cell, range(1, 6)), cell(6, status="oom"), cell(7, status="wrong"), *same]
    new = [cell(1, 1.2e-3), cell(2, 2e-3), cell(3, 5e-4), cell(4, status="timeout"), cell(6)]
    new += [cell(7, status="wrong"), cell(8), *same]
    done = command(tmp_path, old, new, "--format", "json", torch="2.12.0")
    document = json.loads(done.stdout)
    assert done.returncode == 1
    assert [(c["verdict"], c["params"]["n"]) for c in document["cells"][:8]] == [
        *[("broke", 4), ("slower", 2), ("slower", 1), ("missing", 5)],
        *[("failing", 7), ("fixed", 6), ("faster", 3), ("added", 8)],
    ]
    assert document["environment_changes"] == ["torch 2.11.0 to 2.12.0"]


def test_gains_and_old_failures_are_no_regression(tmp_path):
    failing = cell(2, status="crash")
    done = command(tmp_path, [cell(1), failing], [cell(1, 5e-4), failing])
    assert done.returncode == 0
    assert "Nothing got worse" in done.stdout


@settings(max_examples=40)
@given(st.sampled_from([None, *map(str, Status)]), st.sampled_from([None, *map(str, Status)]))
def test_a_failure_is_a_regression_exactly_when_it_is_new(before, after):
    old, new = ([cell(0), *([cell(status=s)] if s else [])] for s in (before, after))
    sound = (None, "ok", "skipped")
    assert compared(old, new).is_worse == (before in sound and after not in sound)


def test_a_slowdown_must_pass_both_the_threshold_and_the_noise():
    old, new = [cell()], [cell(time_s=1.08e-3, seed=1)]
    assert compared(old, new).is_worse
    assert not compared(old, new, threshold=0.1).is_worse
    (noisy,) = compared([cell(noise=0.5)], [cell(time_s=1.08e-3, noise=0.5)]).findings
    assert noisy.kind == "unsure"


def test_processes_that_disagree_widen_the_noise():
    def three(times_s):
        samples_s = [s for time_s in times_s for s in cell(time_s=time_s)["samples_s"]]
        return [cell(samples_s=samples_s, samples_per_repeat=[24] * 3)]

    assert compared(three([1, 1, 1]), three([1.1, 1.1, 1.1])).is_worse
    assert not compared(three([0.8, 1, 1.2]), three([0.9, 1.1, 1.3])).is_worse


def short_call(n, time_s, allowance):
    """As a GPU's timer leaves it: its interval is wider than its samples make it."""
    made = cell(n, time_s, noise=0.001)
    median_s, (_, high), _ = _core.summarize(made["samples_s"])
    factor = math.exp(math.hypot(math.log(high / median_s), allowance))
    return made | {"median_ci": [median_s / factor, median_s * factor]}


@pytest.mark.parametrize("others", [0, 30])
@pytest.mark.parametrize(
    ("ratio", "allowances", "kind"),
    [
        (1.06, (0, 0), "slower"),
        (1.06, (0.07, 0.07), "unsure"),
        (0.94, (0, 0.07), "unsure"),
        (1.06, (0.07, 0), "unsure"),
        (1.2, (0.07, 0.07), "slower"),
    ],
)
def test_a_short_call_must_pass_what_its_processes_differ_by(others, ratio, allowances, kind):
    old, new = (
        [short_call(0, time_s, allowance), *(cell(1 + n, seed=seed) for n in range(others))]
        for seed, (time_s, allowance) in enumerate(
            zip((3e-6, ratio * 3e-6), allowances, strict=True)
        )
    )
    (found,) = (f for f in compared(old, new).findings if f.cell.params == {"n": 0})
    assert found.kind == kind
    if any(allowances):
        assert math.log(found.interval[1] / found.ratio) == pytest.approx(0.07, rel=0.1)


def test_a_whole_sweep_that_slows_is_a_regression_with_a_caution():
    found = compared([cell(n) for n in range(20)], [cell(n, 1.2e-3, seed=1) for n in range(20)])
    assert len(found.of_kind("slower")) == 20
    assert "The whole sweep moved" in found.notes[0]


@pytest.mark.parametrize("change", [{"device": "other"}, {"timer": "wall"}, {"cache": "warm"}])
def test_another_method_is_refused_until_forced(tmp_path, change):
    done = command(tmp_path, [cell()], [cell(**change)])
    assert (done.returncode, done.stdout) == (2, "")
    assert f"is {next(iter(change.values()))}, in 1 cell" in done.stderr
    forced = benchrun("compare", tmp_path / "old", tmp_path / "new", "--force")
    assert forced.returncode == 0
    assert "Not like with like" in forced.stdout


def test_what_cannot_be_compared_ends_with_status_2(tmp_path):
    assert "no cell in common" in (done := command(tmp_path, [cell(1)], [cell(2)])).stderr
    assert done.returncode == 2
    (tmp_path / "new/run.json").write_text('{"format_version": 99}')
    for words, cause in [
        ([tmp_path], "not a run's folder"),
        ([tmp_path / "new"], "new/run.json: its format version is 99"),
        ([tmp_path / "old", "--threshold", "nan"], "not a percentage"),
    ]:
        done = benchrun("compare", tmp_path / "old", *words)
        assert done.returncode == 2
        assert cause in done.stderr


def test_a_damaged_line_is_named_and_the_rest_compared(tmp_path):
    done = command(tmp_path, [cell(1), cell(2)], [cell(1, samples_s="fast"), cell(2, 2e-3)])
    assert done.returncode == 1
    assert "new/results.jsonl:1" in done.stderr


def test_markdown_fits_a_comment_and_keeps_the_worst():
    def wide(n, *args, **more):
        return cell(n, *args, params={"n": n, "label": "<b>|é" * 100}, **more)

    new = [wide(n, 2e-3 + n * 1e-6) for n in range(300)]
    for n in range(300, 600):
        new.append(
            wide(n, status="error", failure={"message": f"{n}" * 9000, "stack": "x\n" * 999})
        )
    text = written(compared([wide(n) for n in range(600)], new), "markdown")
    assert len(text.encode()) < 65_536
    assert "600 cells got worse" in text
    assert "n=299 " in text
    assert "<b>" not in text


def test_imported_files_that_are_alike_are_told_by_folder_and_json_has_each():
    comparison = compared([cell()], [cell()])
    comparison.imports = [ImportedFile("differs", "/old/k.py", "/new/k.py")]
    comparison.imports += [ImportedFile("same file", f"/lib/{n}.py", f"/lib/{n}.py") for n in "ab"]
    text = " ".join(written(comparison, "table").split())
    assert "differs old /old/k.py new /new/k.py same file (2) both /lib/ " in text
    first, *rest = json.loads(written(comparison, "json"))["imports"]
    assert (first, len(rest)) == (
        {"relation": "differs", "old": "/old/k.py", "new": "/new/k.py"},
        2,
    )


def test_no_control_character_reaches_the_terminal():
    failure = {"message": "\x1b[2J", "stack": "\x07", "rerun": "\x1b", "phase": "\x1b"}
    new = [cell(impl="\x1b[31m", status="error", failure=failure)]
    text = written(compared([cell(impl="\x1b[31m")], new), "table")
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[31m" in text


def test_an_unfinished_run_is_no_good_news(tmp_path):
    old = write_run(tmp_path / "old", [cell(n) for n in range(12)])
    new = write_run(tmp_path / "new", [cell(0)])
    (new / "run.json").write_text(json.dumps({"format_version": 1, "selection": {"cells": 12}}))
    for words, status in [([], 0), (["--complete"], 2)]:
        done = benchrun("compare", old, new, *words)
        verdict = "Nothing is known to have got worse, and the new run is unfinished: it lacks 11"
        assert (done.returncode, verdict in done.stdout) == (status, True)
    assert "--resume" in done.stderr
    done = benchrun("compare", new, old, "--complete", "--format=json")
    assert (done.returncode, json.loads(done.stdout)["complete"]) == (0, True)
    (new / "results.jsonl").write_text("")
    done = benchrun("compare", old, new)
    assert (done.returncode, "new is unfinished" in done.stderr) == (2, True)


def test_a_finished_run_of_a_part_of_the_grid_is_said_to_be_that():
    text = written(compared([cell(n) for n in range(12)], [cell(0)]), "table")
    assert "Nothing got worse, but the new run leaves out 11 cells of the old." in text


@pytest.mark.parametrize(
    "lack", [{"median_s": None}, {"median_s": None, "samples_s": None}, {"median_s": 0}]
)
def test_an_ok_cell_with_no_time_is_not_unchanged(lack):
    for old, new in [(cell(), cell(**lack)), (cell(**lack), cell(**lack))]:
        (finding,) = compared([old], [new]).findings
        assert (finding.kind, finding.remark) == ("unsure", "it has no time")
