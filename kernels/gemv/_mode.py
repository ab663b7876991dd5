"""The `BENCHRUN_GEMV` switch."""

import functools
import os
import warnings
from typing import Literal, TypeAlias

Mode: TypeAlias = Literal["off", "on", "auto"]

_MODES: dict[str, Mode] = {"0": "off", "1": "on", "auto": "auto", "": "auto"}


def current() -> Mode:
    return _parse(os.environ.get("BENCHRUN_GEMV", ""))


@functools.cache  # which also makes each bad value warn once
def _parse(text: str) -> Mode:
    mode = _MODES.get(text.strip().lower())
    if mode is None:
        warnings.warn(
            f"BENCHRUN_GEMV is {text!r}, which is not 0, 1 or auto; using auto",
            RuntimeWarning,
            stacklevel=2,
        )
    return mode or "auto"
