"""One side's results, kept as an ordinary run."""

import json
import os
import shutil
from collections.abc import Hashable
from pathlib import Path

from benchrun import _core
from benchrun.ab.sides import Side
from benchrun.errors import BenchrunError
from benchrun.store.folder import write_json
from benchrun.store.run import HEADER, JOURNAL, Record, Run, cell_key, standing


class Ledger:
    def __init__(self, side: Side, folder: Path) -> None:
        self.folder, self._header = folder, side.header
        self._records: dict[Hashable, Record] = {}
        self._baselines = {(s.name, b.name): b.baseline for s in side.suites for b in s.benches}
        folder.mkdir(exist_ok=True)
        write_json(folder / HEADER, side.header)
        (folder / JOURNAL).touch()

    def enter(self, record: Record, written_in: Path) -> None:
        """Takes a record as the core wrote it, whose baseline was the other side."""
        own: Record = {
            **record,
            "baseline": None,
            "speedup": None,
            "speedup_ci": None,
            "paired": None,
        }
        own["log"] = record["log"] and os.path.relpath(record["log"], self.folder)
        impl = self._baselines[own["suite"], own["bench"]]
        self._records[cell_key(own)] = own
        if baseline := self._records.get(cell_key({**own, "impl": impl})):
            own["baseline"] = impl
            if own is baseline and own["median_s"]:
                own |= {"speedup": 1.0, "speedup_ci": [1.0, 1.0], "paired": False}
            elif own["median_s"] and baseline["median_s"]:
                speedup, interval = _core.unpaired_speedup(baseline["samples_s"], own["samples_s"])
                own |= {"speedup": speedup, "speedup_ci": interval, "paired": False}
        try:
            if sources := own["sources"]:
                (self.folder / sources).parent.mkdir(exist_ok=True)
                shutil.copyfile(written_in / sources, self.folder / sources)
            with (self.folder / JOURNAL).open("a", encoding="ascii") as journal:
                journal.write(json.dumps(own, separators=(",", ":")) + "\n")
        except OSError as error:
            raise BenchrunError(f"cannot write in {self.folder}: {error.strerror}") from None

    def run(self) -> Run:
        return Run(self._header, standing(self._records.values()), self.folder)

    def imported(self) -> dict[str, str]:
        """The digest of each file that any of its cells imported."""
        lists = sorted((self.folder / "sources").glob("*.json"))
        return {path: d for each in lists for path, d in json.loads(each.read_bytes()).items()}
