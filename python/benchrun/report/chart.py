"""What a chart shows. assets/chart.js draws it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Series:
    label: str
    y: Sequence[float | None]
    """None leaves a gap."""
    x: Sequence[float] | None = None
    """Without it, points stand at the chart's `labels`, or else at 1, 2, 3…"""
    style: Literal["line", "points", "guide"] = "line"
    """A guide is a dashed line with no points, such as a ceiling or a median."""
    notes: Sequence[str] | None = None
    """Each point's tooltip."""


@dataclass(frozen=True)
class Axis:
    title: str = ""
    unit: Literal["", "seconds", "ratio"] = ""
    log: bool = False


@dataclass(frozen=True)
class Chart:
    title: str
    series: Sequence[Series]
    x: Axis = Axis()
    y: Axis = Axis()
    labels: Sequence[str] | None = None
    """Names for the places along x. Charts that share these store them once."""
