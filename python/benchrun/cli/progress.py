"""Shows a sweep as it goes, on stderr: live on a terminal, and as plain lines anywhere else."""

import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from benchrun.cli import streams
from benchrun.report.figures import ratio
from benchrun.store.run import Record, could_not_start, has_failed
from benchrun.sweep.plan import PlannedRow
from benchrun.text import cell_name, duration, printable

_REDRAWS_PER_S = 2  # drawing takes a core from a cell that is being timed on the CPU


class Progress:
    def __init__(self, rows: Sequence[PlannedRow]) -> None:
        self._rows = rows
        self._total = sum(not cell.get("is_partner") for row in rows for cell in row["cells"])
        self._done = self._failed = 0
        self._running: dict[str, str] = {}
        self._said: set[tuple[str, ...]] = set()
        self._start = self._last_finish = time.monotonic()
        self._live = None
        console = Console(stderr=True, highlight=False)
        if sys.stderr.isatty() and console.is_interactive:
            self._live = Live(
                console=console,
                get_renderable=self._draw,
                refresh_per_second=_REDRAWS_PER_S,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )

    def __enter__(self) -> Self:
        if self._live:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def started(self, slot: str, row: int) -> None:
        self._running[slot] = cell_name({**self._rows[row], "impl": "*"})

    def finished(self, slot: str, records: list[Record]) -> None:
        self._running.pop(slot, None)
        self._last_finish = time.monotonic()
        for record in records:
            self._done += 1
            self._failed += has_failed(record)
            if could_not_start(record) and not self._is_news(record["failure"]["message"]):
                continue
            if has_failed(record) or not self._live:
                line = f"[{self._done}/{self._total}] {record['status']:<7} {cell_name(record)}"
                self._say(line + self._detail(record), "red")
            for warning in record["warnings"]:
                if self._is_news(record["suite"], record["bench"], warning):
                    self._say(f"benchrun: warning: {cell_name(record)}: {warning}", "yellow")

    def retired(self, slot: str, reason: str) -> None:
        self._running.pop(slot, None)
        self._say(f"benchrun: warning: {reason}; it gets no more rows", "yellow")

    def stopping(self) -> None:
        streams.hurry()

    def _detail(self, record: Record) -> str:
        if record["status"] == "ok":
            speedup = record["speedup"] if record["impl"] != record["baseline"] else None
            return f": {duration(record['median_s'])}" + (f", {ratio(speedup)}" if speedup else "")
        phase, message = record["failure"]["phase"], record["failure"]["message"]
        headline = message.partition("\n")[0]
        return f": {headline}" if record["status"] == "skipped" else f": in {phase}: {headline}"

    def _is_news(self, *key: str) -> bool:
        is_news = key not in self._said
        self._said.add(key)
        return is_news

    def _say(self, line: str, style: str) -> None:
        if self._live:
            self._live.console.print(Text(printable(line), style), soft_wrap=True)
        else:
            print(printable(line), file=sys.stderr)

    def _draw(self) -> Group:
        line = Table.grid(padding=(0, 2))
        line.add_row(
            ProgressBar(total=max(self._total, 1), completed=self._done, width=30),
            Text(f"{self._done}/{self._total} cells"),
            Text(f"{self._failed} failed", "red" if self._failed else "dim"),
            Text(self._time_left()),
        )
        running = (f"{slot}  {name}" for slot, name in list(self._running.items()))
        return Group(line, *(Text(t, "dim", no_wrap=True, overflow="ellipsis") for t in running))

    def _time_left(self) -> str:
        if not self._done:
            return "time left not yet known"
        each_s = (self._last_finish - self._start) / self._done
        left_s = each_s * (self._total - self._done) - (time.monotonic() - self._last_finish)
        minutes, seconds = divmod(max(round(left_s), 0), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02} left"
