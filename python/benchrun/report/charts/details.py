"""All that the page tells of one cell when its row is clicked."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from benchrun.model.cell import Cell, Key
from benchrun.model.codec import encode
from benchrun.model.result import Candidate, Interval, Result, Status
from benchrun.report import figures, kernels, notes
from benchrun.report.diagnosis import diagnose
from benchrun.report.document import Axis, Chart, Detail, Series
from benchrun.text import cell_name, counted, duration

_SAMPLE, _SECONDS = Axis("sample"), Axis(unit="seconds")
_MOST_KERNELS = 5


def details(cell: Result, explained: Mapping[Key, Result]) -> Iterator[Detail]:
    """`explained` has the bench's cells that list kernels, by their keys."""
    if cell.kernels:
        baseline = explained.get(Cell(cell.suite, cell.bench, cell.baseline or "", cell.params).key)
        sides = [cell, baseline] if baseline and baseline is not cell else [cell]
        chart = launch_bars([(side.impl, side) for side in sides])
        yield Detail(f"What {cell_name(cell)} launches", dict(diagnose(cell)), chart)
    facts = {name: text for name, text in _facts(cell) if text}
    rerun = cell.failure.rerun if cell.failure else ""
    yield Detail(cell_name(cell), facts, _samples(cell), rerun)


def launch_bars(sides: Sequence[tuple[str, Result]]) -> Chart:
    """A bar for each named cell, in parts: one for each of its kernels."""
    parts: dict[str, list[float]] = {}
    for at, (_, cell) in enumerate(sides):
        for kernel in kernels.longest(cell.kernels or (), _MOST_KERNELS):
            parts.setdefault(kernels.short_name(kernel), [0.0] * len(sides))[at] += kernel.time_s
    series = [Series(name, times_s, style="stack") for name, times_s in parts.items()]
    return Chart("", series, y=_SECONDS, labels=[name for name, _ in sides])


def _facts(cell: Result) -> Iterator[tuple[str, str]]:
    if cell.status != Status.OK:
        yield cell.status, notes.reason(cell)
    yield "median", _estimate(cell.median_s, cell.median_ci, duration)
    yield "p90", _estimate(cell.p90_s, None, duration)
    if cell.impl != cell.baseline and cell.speedup:
        speedup = _estimate(cell.speedup, cell.speedup_ci, figures.ratio)
        yield "speedup", f"{speedup}, {'paired' if cell.paired else 'unpaired'}"
    if check := cell.check:
        errors = {"max_abs": check.max_abs, "relative_l2": check.relative_l2}
        parts = [f"{name} {figures.error(v)}" for name, v in errors.items() if v is not None]
        if check.argmax_equal is not None:
            parts.append("argmax equal" if check.argmax_equal else "argmax differs")
        yield f"against {check.against or 'reference'}", ", ".join(parts)
    if cell.inner:
        calls = counted(cell.inner, "call")
        yield "method", f"{cell.timer} timer, {cell.cache} cache, {calls} a sample"
    yield "host", _estimate(cell.host_s, None, duration)
    yield "computes in", cell.compute_type or ""
    yield "build", _estimate(cell.build_s, None, duration)
    yield "first call", _estimate(cell.first_call_s, None, duration)
    yield "clocks", figures.assignments(encode(cell.clocks)) if cell.clocks else ""
    yield "candidates", "\n".join(map(_candidate, cell.candidates or ()))
    yield "warnings", "\n".join(cell.warnings)
    yield "log", cell.log or ""


def _estimate(value: float | None, interval: Interval | None, show: Callable[[float], str]) -> str:
    if value is None:
        return ""
    return show(value) + (f" (95%: {show(interval[0])} to {show(interval[1])})" if interval else "")


def _candidate(candidate: Candidate) -> str:
    outcome = _estimate(candidate.median_s, None, duration) or candidate.status
    return f"{figures.assignments(candidate.config or {}) or 'default'}: {outcome}"


def _samples(cell: Result) -> Chart | None:
    samples = cell.samples_s
    if not samples:
        return None
    counts = cell.samples_per_repeat or ()
    series, start = [], 0
    if len(counts) < 2 or sum(counts) != len(samples):
        series.append(Series("samples", samples, style="points"))
    else:
        for number, count in enumerate(counts, start=1):
            places = range(start + 1, start + count + 1)
            series.append(Series(f"process {number}", samples[start:][:count], places, "points"))
            start += count
    series.append(Series("median", [cell.median_s] * 2, [1, len(samples)], "guide"))
    return Chart("", series, _SAMPLE, _SECONDS)
