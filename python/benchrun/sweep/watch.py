"""`--watch`: a sweep that resumes itself whenever a file that it depends on changes."""

import contextlib
import glob
import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

from benchrun.cell.sources import current_digest
from benchrun.errors import BenchrunError
from benchrun.model.events import Listener, Note
from benchrun.model.suite import Suite
from benchrun.store.read import imported
from benchrun.suite.spelling import listed
from benchrun.sweep.options import Options
from benchrun.sweep.run import sweep
from benchrun.sweep.warmth import Warmth

_LOOK_GAP_S = 0.02

Digests = Mapping[str, str | None]


def watch(
    load: Callable[[], Sequence[Suite]], names: Sequence[str], options: Options, listener: Listener
) -> NoReturn:
    """Ends only by a signal, or by trouble in the first round that no edit of `names` could mend.

    Each round calls `load`, which reads the suites of these `names`.
    """
    # Always from before a file was read, so that an edit during a round starts another.
    digests: Digests = _now(map(os.path.realpath, names) if all(map(os.path.isfile, names)) else ())
    is_first = True
    with contextlib.closing(Warmth()) as warmth:
        while True:
            suites = None
            try:
                suites = load()
                digests = {**_now(str(suite.path) for suite in suites), **digests}
                run = sweep(suites, options, listener, warmth)
                # Where two cells met two versions of a file, the one that has gone counts.
                found = sorted(imported(run), key=lambda each: each[1] != current_digest(each[0]))
                digests = {**digests, **dict(found)}
                digests = {**_now(_folders(digests)), **digests}
                options = replace(options, out=run.folder, resume=True)
            except BenchrunError as error:
                if is_first and (suites or not digests):
                    raise
                listener(Note(str(error), is_warning=True))
                # A script may have failed in a module that no cell has imported yet.
                folders = _folders(digests)
                beside = (os.path.join(each, name) for each in folders for name in _modules(each))
                digests = {**_now([*folders, *beside]), **digests}
            is_first = False
            listener(Note("watching for an edit; Ctrl-C ends it"))
            before, digests = digests, _next_change(digests)
            changed = [path for path in digests if digests[path] != before[path]]
            listener(Note(f"{listed(changed)} changed"))
            # A module that was missing is among no cell's sources.
            options = replace(options, retry_failed=any(map(os.path.isdir, changed)))


def _folders(paths: Iterable[str]) -> set[str]:
    return {
        os.path.dirname(p) for p in paths if p.endswith((".py", ".toml")) and "-packages/" not in p
    }


def _now(paths: Iterable[str]) -> dict[str, str | None]:
    """The digest of each file. A folder's is the names of its modules."""
    return {
        path: " ".join(_modules(path)) if os.path.isdir(path) else current_digest(path)
        for path in paths
    }


def _modules(folder: str) -> list[str]:
    return sorted(glob.glob("*.py", root_dir=folder))


def _next_change(digests: Digests) -> Digests:
    """Waits until they differ and are at rest, since an editor may save in several steps."""
    last = digests
    while (now := _now(digests)) == digests or now != last:
        last = now
        time.sleep(_LOOK_GAP_S)
    return now
