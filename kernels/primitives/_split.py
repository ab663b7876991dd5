"""Splitting packed q, k and v, with the query and key heads repeated to match the values."""

import functools

import torch
import triton
import triton.language as tl

from .. import _opaque, _operands, _overlap
from .._launch import Launch

_TILE_ELEMENTS = 1024
_WARPS = 4


def split_qkv_broadcast(
    packed: torch.Tensor, *, q_heads: int, k_heads: int, v_heads: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Returns q, k and v, each (rows, v_heads, D), copied bit for bit.

    Output head h is query head ⌊h·q_heads/v_heads⌋, key head ⌊h·k_heads/v_heads⌋ and value head h.

    Args:
        packed: (rows, (q_heads + k_heads + v_heads)·D): the query heads, then keys, then values.
    """
    op = "split_qkv_broadcast"
    _operands.check(op, packed=packed)
    _operands.check_half(op, packed=packed)
    _operands.check_contiguous(op, packed=packed)
    if min(q_heads, k_heads, v_heads) < 1:
        raise ValueError(
            f"{op}: q_heads, k_heads and v_heads are {q_heads}, {k_heads} and {v_heads}; "
            "each must be at least 1"
        )
    heads = q_heads + k_heads + v_heads
    if packed.ndim != 2 or packed.shape[1] % heads:
        raise ValueError(
            f"{op}: packed has shape {tuple(packed.shape)}; expected (rows, {heads}·D) "
            f"for {q_heads} + {k_heads} + {v_heads} heads"
        )
    run = _operator if torch.compiler.is_compiling() else _run
    return run(packed, q_heads, k_heads, v_heads)


def _allocate(
    packed: torch.Tensor, hq: int, hk: int, hv: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    q = packed.new_empty(packed.shape[0], hv, packed.shape[1] // (hq + hk + hv))
    return q, torch.empty_like(q), torch.empty_like(q)


def _run(
    packed: torch.Tensor, hq: int, hk: int, hv: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    q, k, v = _allocate(packed, hq, hk, hv)
    rows, _, dim = q.shape
    if rows and dim:
        _prepare(packed.device, packed.dtype, rows, hq, hk, hv, dim)(packed, q, k, v)
    return q, k, v


_operator = _opaque.operator("split_qkv_broadcast", _run, _allocate)


@functools.lru_cache(maxsize=1024)
def _prepare(
    device: torch.device, dtype: torch.dtype, rows: int, hq: int, hk: int, hv: int, dim: int
) -> Launch:
    channels = triton.next_power_of_2(dim)
    heads = max(1, _TILE_ELEMENTS // channels)
    programs = rows * triton.cdiv(hv, heads)
    return Launch(_split, device, programs, (hq, hk, hv, dim, heads, channels), warps=_WARPS)


@triton.jit
def _split(
    packed: tl.tensor,
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    HQ: tl.constexpr,
    HK: tl.constexpr,
    HV: tl.constexpr,
    D: tl.constexpr,
    HEADS: tl.constexpr,
    CHANNELS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    """A program writes HEADS heads of one row, in all three outputs."""
    TILES: tl.constexpr = (HV + HEADS - 1) // HEADS
    row = (tl.program_id(0) // TILES).to(tl.int64)
    head = tl.program_id(0) % TILES * HEADS + tl.arange(0, HEADS)[:, None]
    channel = tl.arange(0, CHANNELS)[None, :]
    inside = (head < HV) & (channel < D)
    packed += row * ((HQ + HK + HV) * D)
    if OVERLAP:
        _overlap.wait()
        _overlap.release(True)
    queries = tl.load(packed + head * HQ // HV * D + channel, inside)
    keys = tl.load(packed + (HQ + head * HK // HV) * D + channel, inside)
    values = tl.load(packed + (HQ + HK + head) * D + channel, inside)
    target = (row * HV + head) * D + channel
    tl.store(q + target, queries, inside)
    tl.store(k + target, keys, inside)
    tl.store(v + target, values, inside)
