"""Claims a folder for a run, and writes the files in it that are not the journal."""

import contextlib
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from benchrun import _core
from benchrun.errors import BenchrunError
from benchrun.store.run import HEADER, JOURNAL, read_header

_RESULTS = Path("results")


def slug(text: str) -> str:
    """A piece of a file name that needs no quoting."""
    return re.sub(r"[^\w=.+-]+", "_", text, flags=re.ASCII).strip("._-")[:120] or "_"


def new_folder(name: str) -> Path:
    """An empty one under results/. Their names sort by age."""
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(name)}"
    with _explained(_RESULTS):
        os.makedirs(os.path.realpath(_RESULTS), exist_ok=True)  # it may be a dangling link
    for count in itertools.count(1):
        folder = _RESULTS / (stem if count == 1 else f"{stem}-{count}")
        with _explained(folder), contextlib.suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def latest_folder(suite_paths: list[str]) -> Path:
    """The newest run of exactly these suites under results/."""
    for folder in sorted(_RESULTS.glob("*"), reverse=True):
        with contextlib.suppress(BenchrunError, KeyError, TypeError):
            if {suite["path"] for suite in read_header(folder)["suites"]} == set(suite_paths):
                return folder
    raise BenchrunError(f"--resume: {_RESULTS}/ holds no run of these suites; name one with --out")


def holds_run(folder: Path) -> bool:
    journal = folder / JOURNAL
    return (folder / HEADER).exists() or (journal.is_file() and journal.stat().st_size > 0)


@contextlib.contextmanager
def claim(folder: Path) -> Iterator[_core.Journal]:
    """Creates the folder if it is missing, and keeps other runners out of it."""
    with _explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(_core.Journal(folder)) as journal:
        yield journal


def write_json(path: Path, content: object) -> None:
    """A reader sees the old file or the new one, whatever happens meanwhile."""
    partial = path.with_name(f".{path.name}.partial")
    with _explained(path):
        try:
            with partial.open("w", encoding="ascii") as file:
                json.dump(content, file, indent=1, allow_nan=False)
                file.write("\n")
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BenchrunError(f"cannot write {path}: {error.strerror}") from None
