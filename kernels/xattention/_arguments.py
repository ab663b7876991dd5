"""The checks that the kernels and their references share."""

import math
from dataclasses import dataclass

import torch

_DTYPES = (torch.bfloat16, torch.float16, torch.float32)
_MAX_RATIO = 128


def check_integer(op: str, name: str, value: int, *, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value < 2**30:
        raise ValueError(f"{op}: {name} is {value!r}; pass an integer from {least} to 2**30 - 1")


def check_tensor(op: str, name: str, tensor: torch.Tensor, axes: str) -> None:
    if tensor.dim() != 4 or tensor.numel() == 0:
        raise ValueError(
            f"{op}: {name} has shape {tuple(tensor.shape)}; pass {axes}, with no empty axis"
        )
    if tensor.dtype not in _DTYPES:
        raise ValueError(f"{op}: {name} is {tensor.dtype}; pass bfloat16, float16 or float32")


def score_shape(op: str, q: torch.Tensor, k: torch.Tensor, stride: int) -> tuple[int, int]:
    """Checks Q, K and the stride, and returns (m, n)."""
    check_tensor(op, "q", q, "(B, H, Lq, D)")
    check_tensor(op, "k", k, "(B, Hk, Lk, D)")
    check_integer(op, "stride", stride, least=1)
    if k.dtype != q.dtype:
        raise ValueError(f"{op}: k is {k.dtype}, but q is {q.dtype}; cast one to the other")
    if (k.shape[0], k.shape[3]) != (q.shape[0], q.shape[3]):
        raise ValueError(
            f"{op}: q has shape {tuple(q.shape)} and k {tuple(k.shape)}; "
            "their batch sizes and head sizes must be equal"
        )
    if q.shape[1] % k.shape[1]:
        raise ValueError(
            f"{op}: q has {q.shape[1]} heads, which is no multiple of k's {k.shape[1]}; "
            "pass both as (batch, heads, length, head size)"
        )
    return -(-q.shape[2] // stride), -(-k.shape[2] // stride)


@dataclass(frozen=True)
class Pooling:
    """How an m × n score matrix becomes block sums."""

    ratio: int
    """r, the side of a block in strided units."""
    scale: float
    """What the scores are multiplied by before the softmax."""
    live_rows: int
    """Rows from this one on contribute zero."""
    shape: tuple[int, int]
    """Of the block sums: (⌈m/r⌉, ⌈n/r⌉)."""

    @property
    def scale_base2(self) -> float:
        return self.scale * math.log2(math.e)


def pooling(
    op: str,
    m: int,
    n: int,
    *,
    head_dim: int,
    stride: int,
    block_size: int,
    norm: float,
    causal: bool,
    chunk_start: int,
    real_q_len: int | None,
) -> Pooling:
    """Checks the options of the softmax and of the sum over blocks."""
    check_integer(op, "head_dim", head_dim, least=1)
    check_integer(op, "stride", stride, least=1)
    check_integer(op, "block_size", block_size, least=1)
    check_integer(op, "chunk_start", chunk_start, least=0)
    ratio, rest = divmod(block_size, stride)
    if rest or ratio.bit_count() != 1 or ratio > _MAX_RATIO:
        raise ValueError(
            f"{op}: block_size is {block_size}; pass the stride ({stride}) times a power of two "
            f"from 1 to {_MAX_RATIO}"
        )
    if not 0 < norm < math.inf:
        raise ValueError(f"{op}: norm is {norm!r}; pass a positive, finite number")
    if causal and chunk_start % ratio:
        raise ValueError(
            f"{op}: chunk_start is {chunk_start}, but a causal chunk must start on a block; "
            f"pass a multiple of block_size / stride ({ratio})"
        )
    live_rows = m
    if real_q_len is not None:
        check_integer(op, "real_q_len", real_q_len, least=0)
        live_rows = min(m, max(0, real_q_len - chunk_start))
    scale = 1 / (stride * math.sqrt(head_dim) * norm)
    return Pooling(ratio, scale, live_rows, (-(-m // ratio), -(-n // ratio)))
