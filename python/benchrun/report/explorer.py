"""The data behind a bench's charts of time and speedup. assets/explorer.js draws them."""

from collections import Counter
from typing import Any

from benchrun.report import figures
from benchrun.report.benches import Bench
from benchrun.report.escaping import one_line
from benchrun.report.page import rounded
from benchrun.store.run import Record
from benchrun.suite.values import identity


def explorer(bench: Bench) -> dict[str, Any] | None:
    timed = [cell for cell in bench.cells if cell["status"] == "ok" and cell.get("median_s")]
    if len(timed) < 2:
        return None
    impls = {impl: at for at, impl in enumerate(dict.fromkeys(cell["impl"] for cell in timed))}
    described = [_axis(names, timed) for names in bench.axes()]
    axes = [axis for axis, _ in described]
    places = [tuple(own[at] for _, own in described) for at in range(len(timed))]
    rivals = (c for c in timed if c.get("speedup") and c["impl"] != c.get("baseline"))
    baseline = next((cell.get("baseline") for cell in rivals), None)

    def interest(at: int) -> tuple[bool, int]:
        return "numbers" in axes[at] and len(axes[at]["labels"]) > 2, len(axes[at]["labels"])

    return {
        "impls": list(map(one_line, impls)),
        "baseline": baseline and one_line(baseline),
        "axes": axes,
        "along": max(range(len(axes)), key=interest, default=0),
        "held": Counter(places).most_common(1)[0][0],
        "cells": [
            [impls[cell["impl"]], own, rounded(cell["median_s"]), rounded(cell.get("speedup"))]
            for cell, own in zip(timed, places, strict=True)
        ],
    }


def _axis(names: list[str], cells: list[Record]) -> tuple[dict[str, Any], list[int]]:
    """The axis, and each cell's place on it. One parameter names a table axis, if one can."""
    settings = [[cell["params"].get(name) for name in names] for cell in cells]
    distinct = {identity(setting): setting for setting in settings}
    place = {key: at for at, key in enumerate(distinct)}
    points = list(distinct.values())
    telling = [
        at for at in range(len(names)) if len({identity(p[at]) for p in points}) == len(points)
    ]
    shown = telling[:1] or list(range(len(names)))
    axis: dict[str, Any] = {
        "name": one_line(", ".join(names[at] for at in shown)),
        "labels": [one_line(", ".join(figures.word(p[at]) for at in shown)) for p in points],
    }
    if telling and all(figures.is_number(point[telling[0]]) for point in points):
        axis["numbers"] = [point[telling[0]] for point in points]
    return axis, [place[identity(setting)] for setting in settings]
