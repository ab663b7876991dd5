import json
import shutil
import subprocess

import pytest
from support.runner import benchrun, records, sweep, write_suite

BRIEF = ["--samples=2", "--inner=1"]
WORKLOAD = """
__import__("beside")  # an import statement would have the fork server load torch

def build(impl, n):
    print("building", impl, n)
    return Case(lambda: 1 // (n != 5 or impl == "a"))
"""
GRID = 'impls = ["a", "b"]\naxes.n = [1, 2, 3, 4, 5]'


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["commit", "--allow-empty", "--no-gpg-sign", "--message=."]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def make_suite(folder, grid=GRID, **more):
    suite = write_suite(folder, WORKLOAD, grid, **more)
    (folder / "beside.py").write_text("")
    return suite


def run_shard(suite, shard, out, *words, **more):
    swept = sweep(suite, "--shard", shard, *BRIEF, *words, out=out, **more)
    assert swept.status in (0, 1), swept.stderr
    return out


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    suite = make_suite(tmp_path_factory.mktemp("sharded"))
    commit(suite.parent)
    for index in (1, 2, 3):
        run_shard(suite, f"{index}/3", suite.parent / "shards" / str(index))
    return suite


@pytest.fixture
def shards(suite, tmp_path):
    return sorted(shutil.copytree(suite.parent / "shards", tmp_path / "shards").iterdir())


@pytest.fixture
def merge(tmp_path):
    return lambda *words: benchrun("merge", *words, "--out", tmp_path / "merged")


def refusal(done):
    assert (done.returncode, done.stdout) == (2, ""), done.stderr
    return done.stderr


def header(folder):
    return json.loads((folder / "run.json").read_text())


def edit_header(folder, change):
    change(content := header(folder))
    (folder / "run.json").write_text(json.dumps(content))


def test_shards_merge_into_a_run_that_stands_without_them(suite, shards, merge, tmp_path):
    expected = sorted((cell for s in shards for cell in records(s)), key=lambda c: c["position"])
    merged = tmp_path / "merged"
    assert merge(*reversed(shards)).returncode == 1
    shutil.rmtree(tmp_path / "shards")
    assert records(merged) == expected
    assert [cell["position"] for cell in expected] == list(range(10))
    for cell in expected:
        assert (
            f"building {cell['impl']} {cell['params']['n']}" in (merged / cell["log"]).read_text()
        )
    assert header(merged)["selection"]["shard"] is None
    assert [shard["shard"] for shard in header(merged)["shards"]] == [[1, 3], [2, 3], [3, 3]]
    assert json.loads(benchrun("report", merged, "--format=json").stdout)["cells"] == expected
    resumed = sweep(suite, "--resume", *BRIEF, out=merged)
    assert "10 cells kept, 0 missing" in resumed.stderr
    assert resumed.cells == expected


def test_a_missing_shard_is_named_and_nothing_is_written(shards, merge, tmp_path):
    assert "shard 2/3 is missing" in refusal(merge(shards[0], shards[2]))
    assert "shards 1/3, 3/3 are missing" in refusal(merge(shards[1]))
    assert not (tmp_path / "merged").exists()


def test_a_partial_merge_is_completed_by_resume_and_then_kept_safe(suite, shards, merge, tmp_path):
    assert "2/3 is missing" in merge(shards[0], shards[2], "--allow-missing").stderr
    resumed = sweep(suite, "--resume", *BRIEF, out=tmp_path / "merged")
    assert sorted(cell["position"] for cell in resumed.cells) == list(range(10))
    assert "already holds another run" in refusal(merge(*shards))


def test_a_merge_replaces_only_an_earlier_one_of_the_same_shards(shards, merge, tmp_path):
    merge(shards[0], "--allow-missing")
    first_id = header(tmp_path / "merged")["id"]
    merge(*shards)
    assert (len(records(tmp_path / "merged")), header(tmp_path / "merged")["id"]) == (10, first_id)
    assert "already holds another run" in refusal(merge(shards[0], "--allow-missing"))
    assert "already holds another run" in refusal(benchrun("merge", *shards, "--out", shards[0]))


def test_doubled_and_torn_shards_are_named_together(shards, merge, tmp_path):
    twin = shutil.copytree(shards[1], tmp_path / "twin")
    journal = shards[0] / "results.jsonl"
    journal.write_bytes(journal.read_bytes()[:-20])
    message = refusal(merge(*shards, twin))
    assert f"shard 2/3 is doubled ({shards[1]}, {twin})" in message
    assert f"shard 1/3 ({shards[0]}) is unfinished" in message


@pytest.mark.parametrize(
    ("written", "shard", "words", "reason"),
    [
        ({"name": "other"}, "1/3", [], "is from another suite: it has other, where 2/3 has suite"),
        ({"grid": "axes.n = [1]"}, "1/3", [], "is from another version of the suite"),
        ({}, "1/9", [], "is from another split: it has 9 shards"),
        ({}, "1/3", ["--set=n=1"], "ran with other options: it has --quick --set n=1"),
    ],
)
def test_a_shard_of_another_sweep_is_named(shards, merge, tmp_path, written, shard, words, reason):
    stray = run_shard(make_suite(tmp_path, **written), shard, tmp_path / "stray", *words)
    message = refusal(merge(stray, *shards[1:]))
    assert f"shard {shard} ({stray}) {reason}" in message
    assert "1/3 is missing" in message


def test_a_shard_of_another_commit_needs_leave_and_makes_the_run_dirty(shards, merge, tmp_path):
    edit_header(shards[1], lambda content: content["git"].update(commit="f" * 40))
    assert f"2/3 ({shards[1]}) is from another commit: it has ffff" in refusal(merge(*shards))
    assert merge(*shards, "--allow-mixed-commits").returncode == 1
    assert not header(shards[0])["git"]["dirty"]
    assert header(tmp_path / "merged")["git"]["dirty"]


@pytest.mark.parametrize(
    ("file", "name"), [("beside.py", "beside.py"), ("suite_workload.py", "the workload of")]
)
def test_an_uncommitted_edit_between_shards_is_found(merge, tmp_path, file, name):
    suite = make_suite(tmp_path, "axes.n = [1, 2]")
    first = run_shard(suite, "1/2", tmp_path / "1")
    with (tmp_path / file).open("a") as source:
        source.write("EDITED = True\n")
    message = refusal(merge(first, run_shard(suite, "2/2", tmp_path / "2")))
    assert f"shard 2/2 ({tmp_path / '2'}) ran another version of" in message
    assert name in message


def test_another_kind_of_card_needs_leave(fake_cuda, merge, tmp_path):
    suite = make_suite(tmp_path, "axes.n = [1, 2, 3]")
    shards = [
        run_shard(suite, f"{i}/3", tmp_path / str(i), device="auto", env=fake_cuda.env([model]))
        for i, model in enumerate(["Model B", "Model A", "Model A"], start=1)
    ]
    message = refusal(merge(*shards))
    assert f"1/3 ({shards[0]}) is from another kind of card" in message
    assert "it has Model B, where 2/3 has Model A" in message
    assert merge(*shards, "--allow-mixed-devices").returncode == 0
    assert header(tmp_path / "merged")["environment"]["device"] == "Model B, Model A"


def test_another_torch_is_refused_and_another_driver_is_a_warning(shards, merge):
    edit_header(shards[2], lambda content: content["environment"].update(driver="9.9"))
    assert f"warning: shard 3/3 ({shards[2]}) has driver 9.9" in merge(*shards).stderr
    edit_header(shards[2], lambda content: content["environment"].update(torch="9.9"))
    assert f"3/3 ({shards[2]}) ran with other software" in refusal(merge(*shards))


def test_a_cell_that_two_shards_hold_is_refused(shards, merge):
    with (shards[2] / "results.jsonl").open("a") as journal:
        journal.write(json.dumps(records(shards[0])[0]) + "\n")
    assert "both hold" in refusal(merge(*shards))


def test_what_is_no_shard_is_refused(shards, merge, tmp_path):
    assert "not a run's folder" in refusal(merge(*shards, tmp_path))
    edit_header(shards[0], lambda content: content["selection"].update(shard=None))
    assert "a whole run, and no shard" in refusal(merge(*shards))
    edit_header(shards[0], lambda content: content.pop("selection"))
    assert "does not describe a shard" in refusal(merge(*shards))


def test_tuned_shards_give_one_list_of_winners_and_an_empty_shard_is_whole(merge, tmp_path):
    workload = "def build(n, config): return Case(lambda: n, candidates=[{'block': n}])"
    suite = write_suite(tmp_path, workload, "axes.n = [1, 2]")
    shards = [run_shard(suite, f"{i}/3", tmp_path / str(i), "--tune") for i in (1, 2, 3)]
    assert merge(*shards).returncode == 0
    winners = json.loads((tmp_path / "merged" / "tuned.json").read_text())["winners"]
    assert [winner["config"] for winner in winners] == [{"block": 1}, {"block": 2}]
