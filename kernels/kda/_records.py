# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""Records inside a kernel: loading them, and applying them to a checkpoint.

n records advance a checkpoint by one product of rank n:

    S = diag(2^Σg)·S₀ + Σ_j (keys[j] ⊙ 2^(g_{j+1} + … + g_{n−1}))·values[j]ᵀ
"""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

from .._gluon import async_load
from . import _overlap
from ._operands import MAX_CAPACITY, Records, constant
from ._tiles import (
    accumulator,
    by_row,
    channels,
    itemsize,
    operand,
    product,
    rounded,
    share,
    swizzled,
)

DEPTH = gl.constexpr(MAX_CAPACITY)


class History(NamedTuple):
    """`Records`, for a kernel. Each part is (pointer, stride of a record, its length)."""

    keys: Any
    gates: Any
    writes: Any  # Triton's tuples have `values` of their own
    C: Any


def argument(records: Records, layer: int = 0) -> History:
    keys, gates, values = (
        (part[layer:], constant(part.stride(3)), constant(part.shape[4])) for part in records
    )
    return History(keys, gates, values, constant(records.keys.shape[3]))


@gluon.jit
def locate(part: gl.tuple, record: gl.tensor) -> gl.tensor:
    return part[0] + record * part[1]


@gluon.jit
def prefetch(history: History, first: gl.tensor, count: gl.tensor) -> None:
    RECORD_BYTES: gl.constexpr = history.keys[1] * itemsize(history.keys[0].dtype.element_ty)
    _overlap.prefetch_run(locate(history.keys, first), count * RECORD_BYTES)


@gluon.jit
def load_key(
    history: History, record: gl.tensor, channel: gl.tensor, wanted: gl.tensor
) -> gl.tuple:
    """A record's key and gate, or zeros."""
    key = gl.load(locate(history.keys, record) + channel, wanted, 0.0)
    return key, gl.load(locate(history.gates, record) + channel % history.gates[2], wanted, 0.0)


@gluon.jit
def load_keys(history: History, first: gl.tensor, count: gl.tensor, K: gl.constexpr) -> gl.tuple:
    """(key, gate) for C records from `first`; zeros past `count`."""
    key = locate(history.keys, first) + channels(K)
    gate = locate(history.gates, first) + channels(K) % history.gates[2]
    loaded = ()
    for j in gl.static_range(history.C):
        loaded += ((gl.load(key, j < count, 0.0), gl.load(gate, j < count, 0.0)),)
        key, gate = key + history.keys[1], gate + history.gates[1]
    return loaded


@gluon.jit
def store_rows(
    part: gl.tuple, first: gl.tensor, column: gl.tensor, rows: gl.tuple, length: gl.tensor
) -> None:
    """Writes one part of the records from `first`. `length` may differ between columns."""
    target = locate(part, first) + column
    for t in gl.static_range(len(rows)):
        gl.store(target + t * part[1], rows[t], (t < length) & (column < part[2]))


@gluon.jit
def fetch_values(
    history: History, first: gl.tensor, count: gl.tensor, row: gl.tensor, ROWS: gl.constexpr
) -> gl.shared_memory_descriptor:
    """Starts one `cp.async` group: the values [DEPTH, ROWS] from `row`, zero past `count`."""
    dtype: gl.constexpr = history.writes[0].dtype.element_ty
    layout: gl.constexpr = by_row(dtype, gl.num_warps())
    record = gl.arange(0, DEPTH, gl.SliceLayout(1, layout))[:, None]
    column = gl.arange(0, ROWS, gl.SliceLayout(0, layout))[None, :]
    source = locate(history.writes, first) + row + record * history.writes[1] + column
    shared = gl.allocate_shared_memory(dtype, [DEPTH, ROWS], swizzled(dtype, ROWS))
    async_load(shared, source, record < count)
    async_copy.commit_group()
    return shared


@gluon.jit
def read_values(shared: gl.shared_memory_descriptor, EXACT: gl.constexpr) -> gl.tensor:
    """[ROWS, DEPTH], as a left operand."""
    layout: gl.constexpr = operand(0, shared.dtype, accumulator(shared.shape[1], gl.num_warps()))
    return rounded(shared.permute([1, 0]).load(layout), shared.dtype, EXACT)


@gluon.jit
def decay_keys(loaded: gl.tuple, dtype: gl.constexpr, EXACT: gl.constexpr) -> gl.tuple:
    """The keys as they stand after the last record, and the checkpoint's decay.

    Summing gates from the newest keeps each exponent ≤ 0, and needs no differences of large sums.
    """
    decayed = (loaded[len(loaded) - 1][0].to(gl.float32),)
    later = loaded[len(loaded) - 1][1].to(gl.float32)
    for j in gl.static_range(len(loaded) - 2, -1, -1):
        decayed = (loaded[j][0].to(gl.float32) * gl.exp2(later),) + decayed  # noqa: RUF005
        later = later + loaded[j][1].to(gl.float32)
    return share(decayed, DEPTH, dtype, EXACT), gl.exp2(later)


@gluon.jit
def advance(
    chunk: gl.shared_memory_descriptor,
    i: gl.constexpr,
    decay: gl.shared_memory_descriptor,
    values: gl.tensor,
    keys: gl.shared_memory_descriptor,
    EXACT: gl.constexpr,
) -> None:
    """Applies the records to chunk i of a checkpoint, in place."""
    N: gl.constexpr = chunk.shape[1]
    SUMS: gl.constexpr = accumulator(chunk.shape[0], gl.num_warps())
    right = keys.slice(i * N, N, 1).load(operand(1, chunk.dtype, SUMS))
    update = product(values, right, SUMS, EXACT)
    scale = decay.slice(i * N, N).load(gl.SliceLayout(0, SUMS))
    old = chunk.load(SUMS).to(gl.float32)
    # Not through the accumulator: tensor cores round towards zero, which would drain the state.
    chunk.store((old * scale[None, :] + update).to(chunk.dtype))
