"""Five small ops that surround a linear-attention layer, each in one launch. Forward only."""

from . import reference
from ._gate import gated_delta_prepare
from ._matmul import matvec, smallm_matmul
from ._rope import partial_rope_qk
from ._split import split_qkv_broadcast

__all__ = [
    "gated_delta_prepare",
    "matvec",
    "partial_rope_qk",
    "reference",
    "smallm_matmul",
    "split_qkv_broadcast",
]
