"""The types that readers rely on in a run's files. Any field may be null, and others may exist."""

from collections.abc import Callable
from typing import Any, TypeAlias

Shape: TypeAlias = "type | Callable[[Any], bool] | list[Shape] | dict[str, Shape]"


def _samples(values: Any) -> bool:
    """Samples are most of a run, so this stays out of Python's loop."""
    if not isinstance(values, list) or not set(map(type, values)) <= {int, float}:
        return False
    return sum(map(abs, values)) < 1e90  # false for NaN


def _amount(value: Any) -> bool:
    """Within these bounds, no ratio of three amounts overflows."""
    return type(value) in (int, float) and (value == 0 or 1e-90 < value < 1e90)


def _number(value: Any) -> bool:
    return type(value) in (int, float)


def _interval(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_amount, value))


def _all(shape: Shape, names: str) -> dict[str, Shape]:
    return dict.fromkeys(names.split(), shape)


RECORD: dict[str, Shape] = {
    **_all(str, "suite bench impl status baseline device timer cache log sources"),
    **_all(int, "position inner peak_rss_bytes rss_delta_bytes peak_device_bytes"),
    **_all(_amount, "median_s p90_s speedup flops bytes units build_s first_call_s"),
    **_all(_amount, "ceiling_bytes_per_s ceiling_flops_per_s"),
    **_all(_interval, "median_ci speedup_ci"),
    **_all(dict, "params metrics config clocks fingerprint"),
    "paired": bool,
    "samples_s": _samples,
    "samples_per_repeat": [int],
    "warnings": [str],
    "check": {**_all(_number, "max_abs relative_l2"), "argmax_equal": bool, "against": str},
    "failure": {**_all(str, "phase message signal stack rerun"), "exit_code": int},
    "candidates": [{"config": dict, "status": str, "median_s": _amount}],
}

HEADER: dict[str, Shape] = {
    **_all(str, "benchrun id started_at"),
    "command": [str],
    "git": _all(str, "commit branch"),
    "environment": {**_all(str, "device driver python torch triton cuda"), "variables": dict},
    "selection": {"cells": int, "shard": [int]},
    "suites": [{**_all(str, "name path text"), "benches": [_all(str, "name spread summarize")]}],
    "cells_of_other_grids": int,
    "earlier_starts": [dict],
}


def misfit(value: Any, shape: Shape) -> str | None:
    """The path, such as ".check.max_abs", of the first part of `value` that lacks its shape."""
    if isinstance(shape, dict):
        if not isinstance(value, dict):
            return ""
        for name, inner in shape.items():
            if value.get(name) is not None and (path := misfit(value[name], inner)) is not None:
                return f".{name}{path}"
        return None
    if isinstance(shape, list):
        if not isinstance(value, list):
            return ""
        return next((p for each in value if (p := misfit(each, shape[0])) is not None), None)
    fits = type(value) is shape if isinstance(shape, type) else shape(value)
    return None if fits else ""
