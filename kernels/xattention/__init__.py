"""XAttention's estimate of which blocks of attention matter, from antidiagonal sums of Q·Kᵀ."""

from . import reference
from ._block_sums import block_sums
from ._estimate import estimate
from ._scores import scores
from ._selection import select_blocks

__all__ = ["block_sums", "estimate", "reference", "scores", "select_blocks"]
