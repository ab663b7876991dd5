"""Launchers as torch operators, which torch.compile calls without looking inside."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch

_P = ParamSpec("_P")
_R = TypeVar("_R")


def operator(name: str, run: Callable[_P, _R], allocate: Callable[_P, _R]) -> Callable[_P, _R]:
    """Registers `run` as `benchrun::name`. `allocate` makes its results, and launches nothing.

    Call the operator only while compiling: `run` alone is spared the dispatcher's microseconds.
    This is not `custom_op` for a like reason, as its Python wrappers run on every call.
    """
    torch.library.define(f"benchrun::{name}", torch.library.infer_schema(run, mutates_args=()))
    torch.library.impl(f"benchrun::{name}", "CUDA", run)
    torch.library.register_fake(f"benchrun::{name}", allocate)
    registered: Callable[_P, _R] = getattr(torch.ops.benchrun, name).default
    return registered
