"""One HTML file that works offline: text, tables that sort and filter, and charts.

Users' text reaches the page in two ways only: through the template, which escapes it, and as JSON
that the scripts show with `textContent`. The page's own policy forbids any other script, and any
request.
"""

import base64
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, TextIO

import jinja2

from benchrun.report.chart import Chart, Series
from benchrun.report.escaping import one_line
from benchrun.report.table import Entry, Table, Tone
from benchrun.text import printable

_SCRIPTS = ("vendor/chart.min.js", "dom.js", "chart.js", "table.js", "explorer.js", "main.js")


@dataclass(frozen=True)
class Detail:
    """What a click on a table's row shows."""

    title: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    chart: Chart | None = None
    code: str = ""


class Page:
    """Each method adds to the end of the page."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._blocks: list[dict[str, Any]] = []
        self._labels: dict[tuple[str, ...], int] = {}

    def heading(self, text: str, *, minor: bool = False, tone: Tone = "") -> None:
        """Those that are not minor are listed at the top of the page."""
        self._add("subheading" if minor else "heading", text=text, tone=tone)

    def text(self, text: str, tone: Tone = "") -> None:
        if text:
            self._add("text", text=text, tone=tone)

    def code(self, text: str, *, command: bool = False) -> None:
        """One click selects all of a command."""
        if text:
            self._add("code", text=text, command=command)

    def facts(self, facts: Mapping[str, str]) -> None:
        self._add("facts", facts=facts)

    def tiles(self, tiles: Sequence[tuple[str, str, Tone]]) -> None:
        """Large figures: each one's text, caption and tone."""
        self._add("tiles", tiles=tiles)

    def table(self, table: Table, details: Sequence[Sequence[Detail]] | None = None) -> None:
        """`details` has an item for each row."""
        data = {
            "columns": [[one_line(c.title), c.numeric, one_line(c.group)] for c in table.columns],
            "keys": table.keys,
            "rows": [list(map(_entry, row)) for row in table.rows],
        }
        more = [list(map(self._detail, row)) for row in details or ()]
        self._add("widget", name="table", data=data, more=more)

    def chart(self, chart: Chart) -> None:
        self.widget("chart", self._chart(chart))

    def widget(self, name: str, data: Any) -> None:
        """One of those that assets/main.js knows."""
        self._add("widget", name=name, data=data, more=None)

    def write(self, stream: TextIO) -> None:
        licence = f"/*\n{_asset('vendor/LICENSE.txt')}*/"
        script = _in_ascii("\n;".join([licence, *map(_asset, _SCRIPTS)]))
        templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
        templates.filters |= {"printable": printable, "data": _data}
        html = templates.from_string(_asset("page.html")).render(
            title=self._title,
            blocks=self._blocks,
            labels=[list(map(one_line, labels)) for labels in self._labels],
            style=_asset("page.css"),
            script=script,
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        # ASCII is right whatever the stream's encoding.
        stream.write(html.encode("ascii", "xmlcharrefreplace").decode() + "\n")

    def _add(self, kind: str, **content: Any) -> None:
        self._blocks.append({"kind": kind, **content})

    def _detail(self, detail: Detail) -> list[Any]:
        facts = [[one_line(name), printable(text)] for name, text in detail.facts.items()]
        chart = detail.chart and self._chart(detail.chart)
        return [one_line(detail.title), facts, chart, printable(detail.code)]

    def _chart(self, chart: Chart) -> dict[str, Any]:
        data: dict[str, Any] = {
            "title": one_line(chart.title),
            "series": list(map(_series, chart.series)),
            "x": [one_line(chart.x.title), chart.x.unit, chart.x.log],
            "y": [one_line(chart.y.title), chart.y.unit, chart.y.log],
        }
        if chart.labels is not None:
            data["shared"] = self._labels.setdefault(tuple(chart.labels), len(self._labels))
        return data


def rounded(value: float | None) -> float | None:
    """Five figures are finer than any chart, and a third as long as all of them."""
    return None if value is None else float(f"{value:.5g}")


def _series(series: Series) -> dict[str, Any]:
    data: dict[str, Any] = {
        "label": one_line(series.label),
        "style": series.style,
        "y": [*map(rounded, series.y)],
    }
    if series.x is not None:
        data["x"] = list(series.x)
    if series.notes is not None:
        data["notes"] = list(map(one_line, series.notes))
    return data


def _entry(entry: Entry) -> Any:
    text = one_line(entry.text)
    if entry.tone:
        return [text, entry.value, entry.tone]
    return text if entry.value is None else [text, entry.value]


def _data(value: Any) -> str:
    """With no `<`, nothing in it can end its element."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")


def _in_ascii(script: str) -> str:
    return "".join(c if c.isascii() else json.dumps(c)[1:-1] for c in script)


def _asset(name: str) -> str:
    return resources.files("benchrun.report").joinpath("assets", name).read_text("utf-8")
