"""Causal linear attention with a carry, fused, with its own backward pass."""

from . import reference
from ._op import linear_attention

__all__ = ["linear_attention", "reference"]
