"""Calls that launch one kernel each, from about 2 µs to 10 ms on an H100."""

from collections.abc import Callable
from typing import Any

import torch

import benchrun


def _normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=dtype)


def _call(op: str, n: int) -> tuple[Callable[..., Any], tuple[Any, ...]]:
    match op:
        case "add":
            return torch.add, (_normal(n), _normal(n))
        case "softmax":
            return torch.softmax, (_normal(n, 2048), -1)
        case "row_sum":
            return torch.sum, (_normal(n, 1024), -1)
        case "gemv":
            return torch.nn.functional.linear, (_normal(1, 1536), _normal(n, 1536))
        case "gemm":
            return torch.mm, (_normal(n, n), _normal(n, n).T)
        case "gemm_fp64":
            return torch.mm, (_normal(n, n, dtype=torch.float64),) * 2
    raise ValueError(f"there is no op {op}")


def build(op: str, n: int) -> benchrun.Case:
    return benchrun.Case(*_call(op, n), check=False)
