"""The `junit` format: a test suite for each bench, and a test case for each cell."""

from collections import Counter
from collections.abc import Sequence
from typing import TextIO
from xml.etree import ElementTree as xml

from benchrun.report import figures, notes, overview
from benchrun.report.benches import Bench, benches
from benchrun.store.run import Record, Run
from benchrun.text import duration, printable


def write(run: Run, stream: TextIO) -> None:
    totals = _totals(run.cells)
    del totals["skipped"]  # the schema has none at this level
    root = xml.Element("testsuites", name=printable(overview.title(run)), attrib=totals)
    for bench in benches(run):
        _suite(root, bench, run)
    xml.indent(root)
    stream.write('<?xml version="1.0" encoding="UTF-8"?>\n')
    stream.write(xml.tostring(root, "us-ascii").decode() + "\n")  # right in any stream's encoding


def _outcome(cell: Record) -> str | None:
    """A wrong answer fails the test. Any other trouble kept it from being made."""
    return {"ok": None, "skipped": "skipped", "wrong": "failure"}.get(cell["status"], "error")


def _seconds(cells: Sequence[Record]) -> str:
    return f"{sum(cell.get('median_s') or 0 for cell in cells):.9f}"


def _totals(cells: Sequence[Record]) -> dict[str, str]:
    counts = Counter(map(_outcome, cells))
    return {
        "tests": str(len(cells)),
        "failures": str(counts["failure"]),
        "errors": str(counts["error"]),
        "skipped": str(counts["skipped"]),
        "time": _seconds(cells),
    }


def _add(parent: xml.Element, tag: str, text: str = "", /, **attributes: str) -> xml.Element:
    child = xml.SubElement(parent, tag, {k: printable(v) for k, v in attributes.items()})
    child.text = printable(text) or None
    return child


def _suite(root: xml.Element, bench: Bench, run: Run) -> None:
    suite = _add(root, "testsuite", name=bench.title, **_totals(bench.cells))
    if started := run.header.get("started_at"):
        suite.set("timestamp", printable(started[:19]))
    environment = run.header.get("environment") or {}
    properties = _add(suite, "properties")
    for name in ("device", "driver", "torch", "triton", "cuda"):
        if environment.get(name):
            _add(properties, "property", name=name, value=environment[name])
    for cell in bench.cells:
        name = f"{cell['impl']} {figures.assignments(cell['params'])}".strip()
        classname = f"{bench.suite}.{bench.name}"
        case = _add(suite, "testcase", classname=classname, name=name, time=_seconds([cell]))
        _result(case, cell, run)
    if remarks := [overview.tally(run)] * bool(run.missing) + run.problems:
        _add(suite, "system-err", "\n".join(remarks))


def _result(case: xml.Element, cell: Record, run: Run) -> None:
    outcome = _outcome(cell)
    if outcome == "skipped":
        _add(case, outcome, message=notes.reason(cell))
    elif outcome:
        failure = notes.failure_of(cell, run)
        text = "\n\n".join(
            filter(None, (failure.headline, failure.message, failure.stack, failure.rerun))
        )
        _add(case, outcome, text, type=cell["status"], message=failure.message)
    elif cell.get("median_s") is not None:
        said = [f"median {duration(cell['median_s'])}"]
        said += [f"speedup {figures.ratio(cell['speedup'])}"] if cell.get("speedup") else []
        _add(case, "system-out", ", ".join(said + ["unchecked"] * (not cell.get("check"))))
    if cell.get("warnings"):
        _add(case, "system-err", "\n".join(cell["warnings"]))
