# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""Records inside a kernel: loading them, and applying them to a checkpoint.

n records advance a checkpoint by one product of rank n:

    S = diag(2^Σg)·S₀ + Σ_j (keys[j] ⊙ 2^(g_{j+1} + … + g_{n−1}))·values[j]ᵀ
"""

from typing import Any

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

from . import _checkpoint
from ._config import Config
from ._operands import Storage
from ._renamed import async_load
from ._tiles import accumulator, by_row, channels, operand, product, rounded, share, swizzled

ROWS = gl.constexpr(16)
"""The records in one product: the depth of a 16-bit `mma`, and so the greatest capacity."""


def arguments(storage: Storage, config: Config) -> dict[str, Any]:
    """The kernel arguments for `storage`. A part of the records is (pointer, record stride)."""
    parts = {
        name: (part, gl.constexpr(part.stride(3)))
        for name, part in storage.records._asdict().items()
    }
    return parts | {
        "matrices": storage.matrices,
        "table": _checkpoint.describe(storage.matrices) if config.bulk_copy else None,
        "K": storage.size,
        "N": storage.matrices.shape[5],
        "C": storage.capacity,
        "EXACT": storage.exact,
        "num_warps": storage.size // 32,
    }


@gluon.jit
def locate(part: gl.tuple, record: gl.tensor) -> gl.tensor:
    return part[0] + record * part[1]


@gluon.jit
def load_keys(
    keys: gl.tuple,
    gates: gl.tuple,
    first: gl.tensor,
    count: gl.tensor,
    C: gl.constexpr,
    K: gl.constexpr,
) -> gl.tuple:
    """(key, gate) for C records from `first`; zeros past `count`."""
    key, gate = locate(keys, first) + channels(K), locate(gates, first) + channels(K)
    loaded = ()
    for j in gl.static_range(C):
        loaded += ((gl.load(key, j < count, 0.0), gl.load(gate, j < count, 0.0)),)
        key, gate = key + keys[1], gate + gates[1]
    return loaded


@gluon.jit
def fetch_values(
    values: gl.tuple, first: gl.tensor, count: gl.tensor, K: gl.constexpr
) -> gl.shared_memory_descriptor:
    """Starts to copy the values, as one `cp.async` group: [ROWS, V], with zeros past `count`."""
    dtype: gl.constexpr = values[0].dtype.element_ty
    record = gl.arange(0, ROWS, gl.SliceLayout(1, by_row(dtype, K)))[:, None]
    column = gl.arange(0, K, gl.SliceLayout(0, by_row(dtype, K)))[None, :]
    source = locate(values, first) + record * values[1] + column
    shared = gl.allocate_shared_memory(dtype, [ROWS, K], swizzled(dtype))
    async_load(shared, source, record < count)
    async_copy.commit_group()
    return shared


@gluon.jit
def read_values(shared: gl.shared_memory_descriptor, EXACT: gl.constexpr) -> gl.tensor:
    """[V, ROWS], as a left operand."""
    layout: gl.constexpr = operand(0, shared.dtype, shared.shape[1])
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
    return share(decayed, ROWS, dtype, EXACT), gl.exp2(later)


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
    K: gl.constexpr = chunk.shape[0]
    N: gl.constexpr = chunk.shape[1]
    update = product(values, keys.slice(i * N, N, 1).load(operand(1, chunk.dtype, K)), K, EXACT)
    scale = decay.slice(i * N, N).load(gl.SliceLayout(0, accumulator(K)))
    old = chunk.load(accumulator(K)).to(gl.float32)
    # Not through the accumulator: tensor cores round towards zero, which would drain the state.
    chunk.store((old * scale[None, :] + update).to(chunk.dtype))
