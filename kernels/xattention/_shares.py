"""The fused estimate's first kernel: a softmax within each tile of scores.

Of a row of a tile it keeps only the softmax's log-normaliser, and its sums over runs of keys,
called shares.
"""

import triton
import triton.language as tl

from ._product import Operand, Schedule, locate, product

WHOLE = tl.constexpr(2.0**15)
"""What the shares of one row of a tile add up to. It keeps small ones normal in float16."""


@triton.jit
def softmax_by_runs(
    tile: tl.tensor,
    rows: tl.tensor,
    keys: tl.tensor,
    runs: tl.tensor,
    first_key: tl.tensor,
    plan: Schedule,
    n: tl.tensor,
    scale: tl.tensor,
    CAUSAL: tl.constexpr,
    RAGGED: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Each row's shares, and the log₂ of its mass, which is −∞ if the whole row is hidden.

    `rows`, `keys` and `runs` index the three axes of `tile`, each ready to broadcast: [i, a, g] is
    the score of key first_key + g·RUN + a. The results keep all three axes.
    """
    # Every tile is masked: given a branch here, ptxas waits for each wgmma in turn.
    if CAUSAL or RAGGED:
        last = n - 1
        if CAUSAL:
            last = tl.minimum(last, rows + plan.chunk_start)
        tile = tl.where(keys <= last - first_key - runs * tile.shape[1], tile, -float("inf"))
    peak = tl.max(tl.max(tile, 1, keep_dims=True), 2, keep_dims=True) * scale
    shift = tl.where(peak == -float("inf"), 0.0, peak)
    sums = tl.sum(tl.exp2(tile * scale - shift), 1, keep_dims=True)
    mass = tl.sum(sums, 2, keep_dims=True)
    mass = tl.where(mass == 0, 1.0, mass)
    return sums * (1 / mass * WHOLE), peak + tl.log2(mass)


@triton.jit
def shares_kernel(
    q_body: tl.tensor_descriptor,
    q_tail: tl.tensor_descriptor,
    q_tail_tile: tl.tensor,
    k_body: tl.tensor_descriptor,
    k_tail: tl.tensor_descriptor,
    k_tail_tile: tl.tensor,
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
    q, k = Operand(q_body, q_tail, q_tail_tile), Operand(k_body, k_tail, k_tail_tile)
    rows = tl.arange(0, ROWS)[:, None, None]
    keys = tl.arange(0, RUN)[None, :, None]
    runs = tl.arange(0, RUNS)[None, None, :]
    for slot in tl.range(tl.program_id(0), plan.slots, tl.num_programs(0), flatten=True):
        head, row, column = locate(slot, plan, ROWS, COLUMNS, GROUP, CAUSAL)
        tile = product(q, k, head, row, column, SHARING, STRIDE, HEAD_DIM, ROWS, COLUMNS)
        share, log = softmax_by_runs(
            tile.reshape(ROWS, RUN, RUNS), row * ROWS + rows, keys, runs, column * COLUMNS,
            plan, n, scale, CAUSAL, RAGGED,
        )  # fmt: skip
        first = ((head * plan.column_tiles + column).to(tl.int64) * plan.row_tiles + row) * ROWS
        tl.store(log_mass + first + rows, log)
        tl.store(shares + first * RUNS + rows * RUNS + runs, share)
