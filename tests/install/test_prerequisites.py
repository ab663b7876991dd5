"""`make`, on machines that lack something. It must stop before it builds anything."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOUND = {
    "python3": f'exec "{sys.executable}" "$@"',
    "cargo": "echo cargo 1.100.0",
    **dict.fromkeys(("cc", "c++", "git"), ""),
}


def make(folder, *words, **changes):
    """In a copy of the set-up, with only these programs on PATH; None takes one away."""
    programs = folder / "programs"
    programs.mkdir()
    for name in ("sh", "uname", "sed", "cut", "sort", "dirname", "find"):
        (programs / name).symlink_to(shutil.which(name))
    for name, body in (SOUND | changes).items():
        if body is not None:
            (programs / name).write_text(f"#!/bin/sh\n{body}\n")
            (programs / name).chmod(0o755)
    shutil.copytree(ROOT / "scripts", folder / "scripts")
    (folder / "rust/core/src").mkdir(parents=True)
    for name in ("Makefile", "Cargo.toml", "Cargo.lock", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    command = [shutil.which("make"), *words]
    return subprocess.run(
        command, cwd=folder, env={"PATH": programs}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("words", "changes", "named"),
    [
        (["run"], {"python3": "exit 1"}, ["Python 3.11 or later"]),
        (["run", "PYTHON=/absent"], {}, ["Python 3.11 or later at /absent"]),
        (["run"], {"python3": 'case $2 in *venv*) exit 1;; esac; echo "$0"'}, ["the venv module"]),
        (["run"], {"cargo": "echo cargo 1.9.0"}, ["(this is 1.9.0)"]),
        (["run"], {"cargo": None, "cc": None, "c++": None}, ["cargo", "a C compiler"]),
        (["test"], {"c++": None, "git": None}, ["a C++ compiler", "git"]),
        (["test"], {"cargo": '[ "$1" = --version ] && echo cargo 1.100.0'}, ["clippy", "rustfmt"]),
    ],
)
def test_each_missing_prerequisite_is_named_with_a_remedy(tmp_path, words, changes, named):
    done = make(tmp_path, *words, **changes)
    *lines, _ = done.stderr.splitlines()
    assert done.returncode
    assert not (tmp_path / ".venv").exists()
    for name, missing, remedy in zip(named, lines[::2], lines[1::2], strict=True):
        assert missing.startswith("missing: ")
        assert name in missing
        assert remedy.startswith("  remedy: ")


def test_a_newer_python_beside_an_old_default_is_found(tmp_path):
    done = make(tmp_path, "can-test", python3="exit 1", **{"python3.12": SOUND["python3"]})
    assert (done.returncode, done.stderr) == (0, "")
