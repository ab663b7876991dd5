"""A shell or a notebook whose working folder has been deleted under it."""

import pytest
from nightly.made_up import cell, write_run
from support.runner import benchrun as command
from support.runner import write_suite

import benchrun

CAUSE = "the working folder has been deleted"


@pytest.fixture(autouse=True)
def deleted(tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    folder.rmdir()


@pytest.mark.parametrize(
    "words", ["kda", "SUITE", "SUITE --watch", "--row SUITE", "ab SUITE --against main", "doctor"]
)
def test_a_command_names_the_cause(tmp_path, words):
    suite = write_suite(tmp_path, "def build(): return Case(int)")
    done = command(*(suite if word == "SUITE" else word for word in words.split()))
    assert done.returncode == 2
    assert CAUSE in done.stderr
    assert "Traceback" not in done.stderr


def test_so_do_the_functions():
    for call in (lambda: benchrun.run("kda"), lambda: benchrun.bench({"a": int})):
        with pytest.raises(benchrun.Error, match=CAUSE):
            call()


def test_what_needs_no_working_folder_still_works(tmp_path):
    done = command("report", write_run(tmp_path / "run", [cell()]))
    assert (done.returncode, "1 ok" in done.stdout) == (0, True)
