"""Both stages without the score matrix.

The first kernel takes the softmax of each row within one tile of scores, and keeps only that
softmax's log-normaliser and its sums over runs of keys, called shares. The second weighs each
tile's shares by the tile's part of the whole row, and adds up the rows of a block.
"""

import torch
import triton
import triton.language as tl

from .. import _device
from ._arguments import pooling, score_shape
from ._product import (
    Operand,
    Schedule,
    grid,
    locate,
    operand,
    product,
    schedule,
    tiling_for,
    visible_tiles,
)

_FINISH = (4096, 4)
_WHOLE = tl.constexpr(2.0**15)
"""What the shares of one row of a tile add up to. It keeps small ones normal in float16."""


@triton.jit
def _shares_kernel(
    q: Operand,
    k: Operand,
    shares: tl.tensor,  # (B·H, column tiles, padded m, COLUMNS / RUN)
    log_mass: tl.tensor,  # (B·H, column tiles, padded m)
    plan: Schedule,
    n: tl.tensor,
    scale: tl.tensor,
    SHARING: tl.constexpr,
    STRIDE: tl.constexpr,
    HEAD_DIM: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    GROUP: tl.constexpr,
    CAUSAL: tl.constexpr,
    RAGGED: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    RUNS: tl.constexpr = COLUMNS // RUN
    for slot in tl.range(tl.program_id(0), plan.slots, tl.num_programs(0), flatten=True):
        head, row, column = locate(slot, plan, ROWS, COLUMNS, GROUP, CAUSAL)
        tile = product(q, k, head, row, column, SHARING, STRIDE, HEAD_DIM, ROWS, COLUMNS)
        tile = tile.reshape(ROWS, RUN, RUNS)  # [i, a, g] holds key g·RUN + a
        rows, runs = tl.arange(0, ROWS), tl.arange(0, RUNS)
        # Every tile is masked: given a branch here, ptxas waits for each wgmma in turn.
        if CAUSAL or RAGGED:
            last = tl.full((ROWS,), n - 1, tl.int32)
            if CAUSAL:
                last = tl.minimum(last, row * ROWS + rows + plan.chunk_start)
            last = (last - column * COLUMNS)[:, None, None] - runs[None, None, :] * RUN
            tile = tl.where(tl.arange(0, RUN)[None, :, None] <= last, tile, -float("inf"))
        peak = tl.max(tl.max(tile, 1), 1) * scale
        shift = tl.where(peak == -float("inf"), 0.0, peak)
        sums = tl.sum(tl.exp2(tile * scale - shift[:, None, None]), 1)
        mass = tl.sum(sums, 1)
        mass = tl.where(mass == 0, 1.0, mass)
        first = ((head * plan.column_tiles + column).to(tl.int64) * plan.row_tiles + row) * ROWS
        tl.store(log_mass + first + rows, peak + tl.log2(mass))
        at = shares + first * RUNS + rows[:, None] * RUNS + runs[None, :]
        tl.store(at, sums * (1 / mass * _WHOLE)[:, None])


@triton.jit
def _finish_kernel(
    shares: tl.tensor,
    log_mass: tl.tensor,
    out: tl.tensor,  # (B·H, out_rows, out_columns)
    plan: Schedule,
    live_rows: tl.tensor,
    out_rows: tl.tensor,
    out_columns: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    CAUSAL: tl.constexpr,
    RUN: tl.constexpr,
    RATIO: tl.constexpr,
    TILES: tl.constexpr,
    STEP: tl.constexpr,
) -> None:
    """One program for each row of blocks. Its two passes take TILES and STEP tiles at a time."""
    RUNS: tl.constexpr = COLUMNS // RUN
    BLOCKS: tl.constexpr = COLUMNS // RATIO
    program = tl.program_id(0).to(tl.int64)
    rows = tl.program_id(0) % out_rows * RATIO + tl.arange(0, RATIO)
    pitch = plan.row_tiles * ROWS
    first = program // out_rows * plan.column_tiles * pitch
    written = tl.full((RATIO,), plan.column_tiles, tl.int32)
    if CAUSAL:
        written = visible_tiles(rows // ROWS, plan, ROWS, COLUMNS)
    written = tl.where(rows < live_rows, written, 0)

    # A row that counts has a finite log-mass in tile 0, so its peak is finite from the first step.
    peak = tl.where(written > 0, -float("inf"), 0.0)
    total = tl.where(written > 0, 0.0, 1.0)
    for start in range(0, plan.column_tiles, TILES):
        tiles = start + tl.arange(0, TILES)[:, None]
        at = first + tiles.to(tl.int64) * pitch + rows[None, :]
        logs = tl.load(log_mass + at, tiles < written[None, :], -float("inf"))
        higher = tl.maximum(peak, tl.max(logs, 0))
        total = total * tl.exp2(peak - higher) + tl.sum(tl.exp2(logs - higher[None, :]), 0)
        peak = higher
    log_total = peak + tl.log2(total * _WHOLE)

    for start in range(0, plan.column_tiles, STEP):
        tiles = start + tl.arange(0, STEP)[:, None]
        at = first + tiles.to(tl.int64) * pitch + rows[None, :]
        present = tiles < written[None, :]
        part = tl.exp2(tl.load(log_mass + at, present, -float("inf")) - log_total[None, :])
        share = tl.load(shares + at[:, :, None] * RUNS + tl.arange(0, RUNS), present[:, :, None], 0)
        sums = tl.sum(share.to(tl.float32) * part[:, :, None], 1)
        sums = tl.sum(sums.reshape(STEP * BLOCKS, RATIO // RUN), 1)
        columns = start * BLOCKS + tl.arange(0, STEP * BLOCKS)
        tl.store(out + program * out_columns + columns, sums, columns < out_columns)


def estimate(
    q: torch.Tensor,
    k: torch.Tensor,
    *,
    stride: int,
    block_size: int,
    norm: float = 1.0,
    causal: bool = False,
    chunk_start: int = 0,
    real_q_len: int | None = None,
) -> torch.Tensor:
    """`block_sums(scores(q, k))`, without storing the scores or rounding them to q's dtype.

    The arguments mean what they do in those two functions.

    Returns:
        (B, H, ⌈Lq/block_size⌉, ⌈Lk/block_size⌉) in q's dtype.
    """
    m, n = score_shape("estimate", q, k, stride)
    batch, heads, _, head_dim = q.shape
    pool = pooling(
        "estimate", m, n, head_dim=head_dim, stride=stride, block_size=block_size,
        norm=norm, causal=causal, chunk_start=chunk_start, real_q_len=real_q_len,
    )  # fmt: skip
    device = _device.shared("estimate", q=q, k=k)
    tiling = tiling_for(q)
    plan = schedule(batch * heads, m, n, tiling, causal, chunk_start)
    # A thread holds accumulator columns 8 apart. With a multiple of 8 runs to a tile, interleaved
    # by the keys' descriptor, each run is summed within one thread.
    run = min(pool.ratio, tiling.columns // 8)
    runs = tiling.columns // run
    shape = (batch * heads, plan.column_tiles, plan.row_tiles * tiling.rows)
    log_mass = q.new_empty(shape, dtype=torch.float32)
    share_dtype = torch.float32 if q.dtype == torch.float32 else torch.float16
    shares = q.new_empty((*shape, runs), dtype=share_dtype)
    out = q.new_empty(batch, heads, *pool.shape)
    tiles = min(triton.next_power_of_2(plan.column_tiles), 2048 // pool.ratio)
    step = min(tiles, max(1, _FINISH[0] // (pool.ratio * runs)))
    with _device.current(device):
        _shares_kernel[grid(plan, device)](
            operand(q, stride, tiling.rows, tiling.depth),
            operand(k, stride, tiling.columns, tiling.depth, width=run),
            shares, log_mass, plan, n, pool.scale_base2, heads // k.shape[1], stride, head_dim,
            tiling.rows, tiling.columns, tiling.group, causal, n % tiling.columns != 0, run,
            num_warps=tiling.warps, num_stages=tiling.stages,
        )  # fmt: skip
        _finish_kernel[(batch * heads * pool.shape[0],)](
            shares, log_mass, out, plan, pool.live_rows, *pool.shape,
            tiling.rows, tiling.columns, causal, run, pool.ratio, tiles, step,
            num_warps=_FINISH[1],
        )  # fmt: skip
    return out
