"""The five primitives: eager torch, the same code under torch.compile, and one Triton launch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

import benchrun
from benchrun.kernels import primitives
from benchrun.kernels.primitives import reference

Op = Callable[..., Any]

_ONE_BFLOAT16_STEP = 2**-7


def product(impl: str, device: torch.device, n: int, k: int, m: int = 0) -> benchrun.Case:
    """`smallm_matmul`, or `matvec` for a row with no `m`."""
    op = _choose(impl, device, F.linear, primitives.smallm_matmul if m else primitives.matvec)
    x = 0.05 * _normal(device, *((m, k) if m else (k,)))
    weight = 0.05 * _normal(device, n, k)
    rows = max(m, 1)
    return benchrun.Case(
        op,
        args=(x, weight),
        reference=reference.smallm_matmul if m else reference.matvec,
        flops=2 * rows * n * k,
        bytes=2 * (n * k + rows * k + rows * n),
    )


def split(
    impl: str, device: torch.device, rows: int, q_heads: int, k_heads: int, v_heads: int, dim: int
) -> benchrun.Case:
    heads: dict[str, Any] = {"q_heads": q_heads, "k_heads": k_heads, "v_heads": v_heads}
    op = _choose(impl, device, reference.split_qkv_broadcast, primitives.split_qkv_broadcast)
    return benchrun.Case(
        functools.partial(op, **heads),
        args=(_normal(device, rows, (q_heads + k_heads + v_heads) * dim),),
        reference=functools.partial(reference.split_qkv_broadcast, **heads),
        tolerance=0,
        bytes=2 * rows * dim * (q_heads + k_heads + 4 * v_heads),
    )


def rope(
    impl: str, device: torch.device, rows: int, q_heads: int, k_heads: int, dim: int, rotary: int
) -> benchrun.Case:
    op = _choose(impl, device, reference.partial_rope_qk, primitives.partial_rope_qk)
    shapes = [(rows, q_heads, dim), (rows, k_heads, dim), (rows, rotary), (rows, rotary)]
    return benchrun.Case(
        op,
        args=[_normal(device, *shape) for shape in shapes],
        reference=reference.partial_rope_qk,
        # torch.compile keeps the sine product in float32, so its last bit may differ.
        tolerance=_ONE_BFLOAT16_STEP if impl == "compiled" else 0,
        flops=3 * rows * rotary * (q_heads + k_heads),
        bytes=4 * rows * (dim * (q_heads + k_heads) + rotary),
    )


def gate(impl: str, device: torch.device, rows: int, heads: int, stride: int) -> benchrun.Case:
    op = _choose(impl, device, reference.gated_delta_prepare, primitives.gated_delta_prepare)
    a, b = _normal(device, rows, stride), _normal(device, rows, stride)
    neg_exp_a_log, bias = (0.1 * torch.randn(heads, device=device) for _ in range(2))
    return benchrun.Case(
        op,
        args=(a, b, neg_exp_a_log, bias),
        reference=reference.gated_delta_prepare,
        tolerance=_ONE_BFLOAT16_STEP,
        flops=8 * rows * heads,
        bytes=8 * rows * heads + 8 * heads,
    )


def _choose(impl: str, device: torch.device, eager: Op, kernel: Op) -> Op:
    if impl == "eager":
        return eager
    if impl == "compiled":
        # The lambda gives Dynamo a Python frame to trace, which F.linear lacks.
        return torch.compile(lambda *a, **kw: eager(*a, **kw), fullgraph=True, dynamic=False)
    if impl != "triton":
        raise ValueError(f"unknown impl {impl!r}; choose eager, compiled or triton")
    if device.type != "cuda":
        raise benchrun.Skip("the Triton kernel needs a CUDA GPU")
    return kernel


def _normal(device: torch.device, *shape: int) -> torch.Tensor:
    return torch.randn(shape, device=device, dtype=torch.bfloat16)
