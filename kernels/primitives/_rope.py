"""Rotary embedding of the leading channels of q and k."""

import functools

import torch
import triton
import triton.language as tl

from .. import _opaque, _operands, _overlap
from .._launch import Launch

# (elements, warps). With few rows, the time is that of one thread's instructions, so each thread
# takes a single element.
_TILE = (1024, 8)
_SMALL_TILE = (128, 4)
_SMALL_ELEMENTS = 1 << 14


def partial_rope_qk(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns q and k with their first R channels rotated, and the rest copied.

    out[c] = round(round(p·sin[c]) + x[c]·cos[c]), where p is −x[c + R/2] in the first half and
    x[c − R/2] in the second. The result equals `reference.partial_rope_qk` bit for bit.

    Args:
        q: (rows, Hq, D).
        k: (rows, Hk, D).
        cos: (rows, R), shared by the heads. R is even, and 0 < R ≤ D.
        sin: Like `cos`.
    """
    op = "partial_rope_qk"
    _operands.check(op, q=q, k=k, cos=cos, sin=sin)
    _operands.check_half(op, q=q, k=k, cos=cos, sin=sin)
    _operands.check_contiguous(op, q=q, k=k, cos=cos, sin=sin)
    if q.ndim != 3 or k.ndim != 3 or q.shape[::2] != k.shape[::2]:
        raise ValueError(
            f"{op}: q and k have shapes {tuple(q.shape)} and {tuple(k.shape)}; "
            "expected (rows, Hq, D) and (rows, Hk, D)"
        )
    rows, _, dim = q.shape
    if cos.ndim != 2 or cos.shape != sin.shape or cos.shape[0] != rows:
        raise ValueError(
            f"{op}: cos and sin have shapes {tuple(cos.shape)} and {tuple(sin.shape)}; "
            f"expected ({rows}, R) for both"
        )
    rotary = cos.shape[1]
    if rotary % 2 or not 0 < rotary <= dim:
        raise ValueError(f"{op}: cos and sin are {rotary} wide; expected an even R, 0 < R ≤ {dim}")
    return (_operator if torch.compiler.is_compiling() else _run)(q, k, cos, sin)


def _allocate(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.empty_like(q), torch.empty_like(k)


def _run(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    q_out, k_out = _allocate(q, k, cos, sin)
    (rows, hq, dim), hk = q.shape, k.shape[1]
    if rows and hq + hk:
        _prepare(q.device, q.dtype, rows, hq, hk, dim, cos.shape[1])(q, k, cos, sin, q_out, k_out)
    return q_out, k_out


_operator = _opaque.operator("partial_rope_qk", _run, _allocate)


@functools.lru_cache(maxsize=1024)
def _prepare(
    device: torch.device, dtype: torch.dtype, rows: int, hq: int, hk: int, dim: int, rotary: int
) -> Launch:
    channels = triton.next_power_of_2(dim)
    elements, warps = _SMALL_TILE if rows * max(hq, hk) * channels <= _SMALL_ELEMENTS else _TILE
    heads = max(1, elements // channels)
    tiles = triton.cdiv(max(hq, hk), heads)
    scalars = (hq, hk, dim, rotary, tiles, heads, channels)
    # A fused multiply-add would differ from torch where x·cos overflows or underflows.
    return Launch(_rope, device, rows * tiles, scalars, warps=warps, fuse_multiply_add=False)


@triton.jit
def _rope(
    q: tl.tensor,
    k: tl.tensor,
    cos: tl.tensor,
    sin: tl.tensor,
    q_out: tl.tensor,
    k_out: tl.tensor,
    HQ: tl.constexpr,
    HK: tl.constexpr,
    D: tl.constexpr,
    R: tl.constexpr,
    TILES: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """A program rotates HEADS heads of one row, in both q and k."""
    row = (tl.program_id(0) // TILES).to(tl.int64)
    head = tl.program_id(0) % TILES * HEADS + tl.arange(0, HEADS)[:, None]
    # As wide as the tile, so that cos and sin reach their threads without shared memory.
    channel = tl.broadcast_to(tl.arange(0, CHANNELS)[None, :], (HEADS, CHANNELS))
    if OVERLAP:
        _overlap.wait()
        _overlap.release(True)
    q_start, k_start = (row * HQ + head) * D, (row * HK + head) * D
    in_q, in_k = (head < HQ) & (channel < D), (head < HK) & (channel < D)
    turns = channel < R
    across = (channel + R // 2) % R
    # Every load comes before any arithmetic, so that they all share one trip to memory.
    queries = tl.load(q + q_start + channel, in_q)
    keys = tl.load(k + k_start + channel, in_k)
    q_partner = tl.load(q + q_start + across, in_q & turns)
    k_partner = tl.load(k + k_start + across, in_k & turns)
    cosine = tl.load(cos + row * R + channel, turns).to(tl.float32)
    sine = tl.load(sin + row * R + channel, turns).to(tl.float32)
    # Triton negates by subtracting from zero, which would lose the sign of a zero.
    sine *= tl.where(channel < R // 2, -1.0, 1.0)
    queries = tl.where(turns, _rotated(queries, q_partner, cosine, sine), queries)
    keys = tl.where(turns, _rotated(keys, k_partner, cosine, sine), keys)
    tl.store(q_out + q_start + channel, queries, in_q)
    tl.store(k_out + k_start + channel, keys, in_k)


@triton.jit
def _rotated(x: tl.tensor, partner: tl.tensor, cosine: tl.tensor, sine: tl.tensor) -> tl.tensor:
    turned = (partner.to(tl.float32) * sine).to(x.dtype).to(tl.float32)
    return (turned + x.to(tl.float32) * cosine).to(x.dtype)
