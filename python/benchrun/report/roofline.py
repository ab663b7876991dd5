"""Each cell's arithmetic rate against its intensity, under the ceilings that the run measured."""

import statistics
from collections.abc import Iterator, Sequence

from benchrun.report import figures
from benchrun.report.chart import Axis, Chart, Series
from benchrun.store.run import Record

_MOST_SERIES = 14  # beyond which a legend is no help, and each bench gets one colour


def rooflines(cells: Sequence[Record]) -> Iterator[Chart]:
    """One for each kind of device."""
    by_device: dict[str, list[Record]] = {}
    for cell in cells:
        if cell["status"] == "ok" and all(cell.get(k) for k in ("flops", "bytes", "median_s")):
            by_device.setdefault(cell.get("device") or "", []).append(cell)
    for device, own in by_device.items():
        series = [*_points(own), *_roof(own)]
        yield Chart(device, series, Axis("FLOP per byte", log=True), Axis("TFLOP/s", log=True))


def _intensity(cell: Record) -> float:
    return float(cell["flops"] / cell["bytes"])


def _tflop_per_s(cell: Record) -> float:
    return float(cell["flops"] / (cell["median_s"] * (cell.get("units") or 1)) / 1e12)


def _points(cells: Sequence[Record]) -> Iterator[Series]:
    few = len({(cell["suite"], cell["bench"], cell["impl"]) for cell in cells}) <= _MOST_SERIES
    grouped: dict[str, list[Record]] = {}
    for cell in cells:
        label = f"{cell['suite']}/{cell['bench']}" + f" {cell['impl']}" * few
        grouped.setdefault(label, []).append(cell)
    for label, own in grouped.items():
        notes = [f"{cell['impl']} {figures.assignments(cell['params'])}" for cell in own]
        yield Series(label, [*map(_tflop_per_s, own)], [*map(_intensity, own)], "points", notes)


def _roof(cells: Sequence[Record]) -> Iterator[Series]:
    bandwidths = [cell["ceiling_bytes_per_s"] for cell in cells if cell.get("ceiling_bytes_per_s")]
    peaks = [cell["ceiling_flops_per_s"] for cell in cells if cell.get("ceiling_flops_per_s")]
    if not bandwidths or not peaks:
        return
    bandwidth, peak = statistics.median(bandwidths), statistics.median(peaks)
    ridge = peak / bandwidth
    span = [ridge, *map(_intensity, cells)]
    x = [min(span) / 2, ridge, max(span) * 2]
    gb, tflop = figures.number(bandwidth / 1e9), figures.number(peak / 1e12)
    label = f"measured ceilings: {gb} GB/s, {tflop} TFLOP/s"
    yield Series(label, [min(peak, at * bandwidth) / 1e12 for at in x], x, "guide")
