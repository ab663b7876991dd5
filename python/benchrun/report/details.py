"""All that the page tells of one cell when its row is clicked."""

from collections.abc import Callable, Iterator
from typing import Any

from benchrun.report import figures, notes
from benchrun.report.chart import Axis, Chart, Series
from benchrun.report.page import Detail
from benchrun.store.run import Record
from benchrun.text import cell_name, counted, duration

_SAMPLE, _SECONDS = Axis("sample"), Axis(unit="seconds")


def detail(cell: Record) -> Detail:
    facts = {name: text for name, text in _facts(cell) if text}
    rerun = (cell.get("failure") or {}).get("rerun") or ""
    return Detail(cell_name(cell), facts, _samples(cell), rerun)


def _facts(cell: Record) -> Iterator[tuple[str, str]]:
    if cell["status"] != "ok":
        yield cell["status"], notes.reason(cell)
    yield "median", _estimate(cell.get("median_s"), cell.get("median_ci"), duration)
    yield "p90", _estimate(cell.get("p90_s"), None, duration)
    if cell["impl"] != cell.get("baseline") and cell.get("speedup"):
        speedup = _estimate(cell["speedup"], cell.get("speedup_ci"), figures.ratio)
        yield "speedup", f"{speedup}, {'paired' if cell.get('paired') else 'unpaired'}"
    if check := cell.get("check"):
        errors = {
            k: figures.error(v)
            for k in ("max_abs", "relative_l2")
            if (v := check.get(k)) is not None
        }
        parts = [f"{name} {text}" for name, text in errors.items()]
        if check.get("argmax_equal") is not None:
            parts.append("argmax equal" if check["argmax_equal"] else "argmax differs")
        yield f"against {check.get('against') or 'reference'}", ", ".join(parts)
    if cell.get("inner"):
        calls = counted(cell["inner"], "call")
        yield "method", f"{cell.get('timer')} timer, {cell.get('cache')} cache, {calls} a sample"
    yield "build", _estimate(cell.get("build_s"), None, duration)
    yield "first call", _estimate(cell.get("first_call_s"), None, duration)
    yield "clocks", figures.assignments(cell.get("clocks") or {})
    yield "candidates", "\n".join(map(_candidate, cell.get("candidates") or ()))
    yield "warnings", "\n".join(cell.get("warnings") or ())
    yield "log", cell.get("log") or ""


def _estimate(value: float | None, interval: Any, show: Callable[[float], str]) -> str:
    if value is None:
        return ""
    return show(value) + (f" (95%: {show(interval[0])} to {show(interval[1])})" if interval else "")


def _candidate(candidate: Record) -> str:
    outcome = _estimate(candidate.get("median_s"), None, duration) or candidate.get("status")
    return f"{figures.assignments(candidate.get('config') or {}) or 'default'}: {outcome}"


def _samples(cell: Record) -> Chart | None:
    samples = cell.get("samples_s")
    if not samples:
        return None
    counts = cell.get("samples_per_repeat") or ()
    series, start = [], 0
    if len(counts) < 2 or sum(counts) != len(samples):
        series.append(Series("samples", samples, style="points"))
    else:
        for number, count in enumerate(counts, start=1):
            places = range(start + 1, start + count + 1)
            series.append(Series(f"process {number}", samples[start:][:count], places, "points"))
            start += count
    series.append(Series("median", [cell.get("median_s")] * 2, [1, len(samples)], "guide"))
    return Chart("", series, _SAMPLE, _SECONDS)
