"""The GEMV in plain torch."""

import torch

__all__ = ["gemv"]

_BLOCK_ELEMENTS = 1 << 25  # of weight, widened at a time: 256 MiB


def gemv(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """x·weightᵀ + bias, summed in float64 and rounded to x's dtype at the end."""
    blocks = weight.split(max(1, _BLOCK_ELEMENTS // weight.shape[1]))
    y = torch.cat([x.double() @ block.double().T for block in blocks], dim=-1)
    return (y if bias is None else y + bias.double()).to(x.dtype)
