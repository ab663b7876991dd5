"""The antidiagonal sums as a persistent matrix product: its operands, schedule and inner loop.

A = Q'·K'ᵀ, where row i of Q' joins tokens is + s − 1, …, is, and row j of K' joins tokens
js, …, js + s − 1. Neither is built: a descriptor has an axis for t, the token within a row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from .. import _device


@dataclass(frozen=True)
class Tiling:
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    group: int = 8
    """Row tiles that sweep the keys together, and so share them in L2."""


def tiling_for(q: torch.Tensor) -> Tiling:
    if q.dtype == torch.float32:
        return Tiling(64, 128, 32, warps=8, stages=2)
    if _device.capability(q.device) // 10 == 9:
        return Tiling(128, 256, 64, warps=8, stages=4)
    return Tiling(128, 128, 32, warps=8, stages=4)


class Operand(NamedTuple):
    """Q or K. Tiles from `tail_tile` on come from `tail`, a zero-padded copy of the last one.

    A kernel takes these as three arguments: Triton's launcher finds no descriptor inside a tuple.
    """

    body: Any
    tail: Any
    tail_tile: Any


class Schedule(NamedTuple):
    """Each head has `lanes` × `length` slots, and each slot is one tile. See `locate`."""

    slots: Any
    lanes: Any
    length: Any
    row_tiles: Any
    column_tiles: Any
    chunk_start: Any


def _addressable(x: torch.Tensor) -> torch.Tensor:
    """(B, H, L, D) as (B·H, L, D) with rows on 16-byte boundaries: a view, where one exists."""
    x = x.flatten(0, 1)
    step = 16 // x.element_size()
    strides_fit = x.stride(2) == 1 and all(s > 0 and s % step == 0 for s in x.stride()[:2])
    if strides_fit and x.data_ptr() % 16 == 0:
        return x
    heads, length, size = x.shape
    return x.new_empty(heads, length, triton.cdiv(size, step) * step)[..., :size].copy_(x)


def _describe(x: torch.Tensor, stride: int, tile: int, width: int, depth: int) -> Any:
    """Axes (head, t, a, g, d) reach element d of token (g·width + a)·stride + t."""
    heads, length, size = x.shape
    token = x.stride(1)
    return TensorDescriptor(
        x,
        shape=[heads, stride, width, length // (stride * width), size],
        strides=[x.stride(0), token, stride * token, width * stride * token, 1],
        block_shape=[1, 1, width, tile // width, depth],
    )


def operand(x: torch.Tensor, stride: int, tile: int, depth: int, *, width: int = 1) -> Operand:
    """Row g·width + a of each tile arrives at position a·(tile/width) + g.

    A descriptor fills whole steps of g with zeros, but cannot end within one. Only a length that
    does so needs a tail.
    """
    x = _addressable(x)
    length = x.shape[1]
    if length % (stride * width) == 0:
        return Operand(_describe(x, stride, tile, width, depth), None, None)
    whole_tiles, rest = divmod(length, stride * tile)
    padded = F.pad(x[None, :, length - rest :], (0, 0, 0, -rest % (stride * width)))
    tail = _describe(_addressable(padded), stride, tile, width, depth)
    if whole_tiles == 0:
        return Operand(tail, None, None)
    return Operand(_describe(x, stride, tile, width, depth), tail, whole_tiles)


def schedule(heads: int, m: int, n: int, tiling: Tiling, causal: bool, start: int) -> Schedule:
    row_tiles, column_tiles = triton.cdiv(m, tiling.rows), triton.cdiv(n, tiling.columns)
    lanes, length = row_tiles, column_tiles
    if causal:
        visible = [
            min(column_tiles, triton.cdiv((i + 1) * tiling.rows + start, tiling.columns))
            for i in range(row_tiles)
        ]
        lanes = triton.cdiv(row_tiles, 2)
        length = max(sum(visible[j] for j in {i, row_tiles - 1 - i}) for i in range(lanes))
    return Schedule(heads * lanes * length, lanes, length, row_tiles, column_tiles, start)


def grid(plan: Schedule, device: torch.device) -> tuple[int]:
    return (min(plan.slots, _device.multiprocessors(device)),)


@triton.jit
def visible_tiles(
    row_tile: tl.tensor, plan: Schedule, ROWS: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tensor:
    """How many tiles of a causal row of tiles hold a score that is not in the future."""
    reach = (row_tile + 1) * ROWS + plan.chunk_start
    return tl.minimum(plan.column_tiles, tl.cdiv(reach, COLUMNS))


@triton.jit
def locate(
    slot: tl.tensor,
    plan: Schedule,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    GROUP: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """The head, row tile and column tile of a slot.

    A lane is a row of tiles. If causal, it is a short row followed by the long one opposite, so
    that lanes are about equally long and skip the future. A spare slot repeats the last tile.
    """
    head = slot // (plan.lanes * plan.length)
    within = slot % (plan.lanes * plan.length)
    first_lane = within // (GROUP * plan.length) * GROUP
    height = tl.minimum(plan.lanes - first_lane, GROUP)
    within -= first_lane * plan.length
    row = first_lane + within % height
    column = within // height
    if CAUSAL:
        short = visible_tiles(row, plan, ROWS, COLUMNS)
        row = tl.where(column < short, row, plan.row_tiles - 1 - row)
        column = tl.where(column < short, column, column - short)
        column = tl.minimum(column, visible_tiles(row, plan, ROWS, COLUMNS) - 1)
    return head, row, column


@triton.jit
def source(x: Operand, tile: tl.tensor) -> tuple[Any, tl.tensor]:
    """The descriptor that holds a tile, and the tile's offset along g."""
    descriptor = x.body
    if x.tail is not None:  # noqa: SIM102, the outer test is made at compile time
        if tile >= x.tail_tile:
            descriptor = x.tail
            tile -= x.tail_tile
    return descriptor, tile * x.body.block_shape[3]


@triton.jit
def product(
    q: Operand,
    k: Operand,
    head: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    SHARING: tl.constexpr,
    STRIDE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tl.tensor:
    """One tile of scores in float32. SHARING query heads use each key head."""
    DEPTH: tl.constexpr = q.body.block_shape[4]
    PARTS: tl.constexpr = (HEAD_DIM + DEPTH - 1) // DEPTH
    queries, i = source(q, row)
    keys, j = source(k, column)
    tile = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(STRIDE * PARTS):
        t = step // PARTS
        d = step % PARTS * DEPTH
        left = queries.load([head, STRIDE - 1 - t, 0, i, d]).reshape(ROWS, DEPTH)
        right = keys.load([head // SHARING, t, 0, j, d]).reshape(COLUMNS, DEPTH)
        tile = tl.dot(left, right.T, tile, input_precision="tf32x3")
    return tile
