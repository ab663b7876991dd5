"""The GEMV itself: it runs the kernel or raises."""

import torch

from .. import _device
from . import _operands
from ._kernels import MAX_M
from ._plan import plan


def gemv(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """Returns x·weightᵀ + bias, summed in float32 and rounded once. Never falls back to torch.

    Args:
        x: (K,), or (M, K) with 1 ≤ M ≤ 8. The result has its rank and dtype.
        weight: (N, K).
        bias: (N,), or None.

    Raises:
        TypeError: The operands are not all bfloat16 or all float16.
        ValueError: They have other shapes, need gradients, are not contiguous, or are not on one
            GPU of compute capability 8.0 or more.
    """
    return multiply("gemv", x, weight, bias)


def multiply(
    op: str, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """`gemv`, with errors in the name of `op`."""
    device = _operands.check(op, x=x, weight=weight, bias=bias)
    _operands.check_half(op, x=x, weight=weight, bias=bias)
    _operands.check_contiguous(op, x=x, weight=weight, bias=bias)
    if weight.ndim != 2 or weight.numel() == 0:
        raise ValueError(f"{op}: weight has shape {tuple(weight.shape)}; expected (N, K), both > 0")
    n, k = weight.shape
    if x.ndim not in (1, 2) or x.shape[-1] != k:
        raise ValueError(
            f"{op}: x has shape {tuple(x.shape)}, but weight is ({n}, {k}); "
            f"expected ({k},) or (M, {k})"
        )
    if not k <= x.numel() <= MAX_M * k:
        raise ValueError(
            f"{op}: x has {len(x)} rows, but the kernel takes 1 to {MAX_M}; use linear() instead"
        )
    if bias is not None and bias.shape != (n,):
        raise ValueError(f"{op}: bias has shape {tuple(bias.shape)}; expected ({n},)")
    if _device.capability(device) < 80:
        raise ValueError(f"{op}: {device} is below compute capability 8.0; use linear() instead")
    return plan(x.shape, n, device, x.dtype, bias is not None).run(x, weight, bias)
