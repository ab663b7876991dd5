# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""Moving rows of a checkpoint between global and shared memory, while the program does other work.

They move chunk by chunk. `table` describes the chunks to the bulk copy engine, or is None to use
`cp.async`, as a card with no such engine must.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from .. import _device
from .._gluon import async_load, barrier, bulk_load, bulk_store
from . import _operands, _overlap
from ._tiles import by_row, itemsize, swizzled

CHUNK_BYTES = gl.constexpr(_operands.CHUNK_BYTES)


class Matrices(NamedTuple):
    """A pointer, and the strides of [S, H, K / N, V, N]."""

    pointer: Any
    SLOT: Any
    HEAD: Any
    CHUNK: Any
    ROW: Any


def argument(matrices: torch.Tensor) -> Matrices:
    size = matrices.shape[3]
    strides = matrices.stride(0), size * size, matrices.stride(2), matrices.stride(3)
    return Matrices(matrices, *map(_operands.constant, strides))


def describe(
    matrices: torch.Tensor, rows: int, distances: Sequence[int] = (0,)
) -> TensorDescriptor | None:
    """The layers at `distances` from `matrices` as one table, if the copy engine can read them."""
    slots, heads, _, size, columns = matrices.shape
    pitch, width = matrices.stride(0), matrices.stride(3)
    height = (max(distances) + (slots - 1) * pitch + heads * size * size) // width
    in_rows = not any(distance % width for distance in (pitch, *distances))
    if _device.capability(matrices.device) < 90 or not in_rows or height >= 2**31:
        return None
    layout = gl.NVMMASharedLayout(CHUNK_BYTES.value, 8 * matrices.element_size(), 2)
    return TensorDescriptor(matrices, [height, width], [width, 1], [rows, columns], layout)


@gluon.jit
def locate(matrices: Matrices, place: gl.tuple) -> gl.tensor:
    """A *place* is (the layer's distance in elements, slot, head, row of the first chunk)."""
    layer, slot, head, row = place
    within = head * matrices.HEAD + row * matrices.ROW
    return matrices.pointer + (layer + slot.to(gl.int64) * matrices.SLOT + within)


@gluon.jit
def prefetch(
    matrices: Matrices, slot: gl.tensor, head: gl.tensor, part: gl.tensor, PARTS: gl.constexpr
) -> None:
    """Asks L2 for one of the equal parts of a head's matrix."""
    SIZE: gl.constexpr = matrices.HEAD // PARTS
    start = locate(matrices, (0, slot, head, 0)) + part * SIZE
    _overlap.prefetch_run(start, SIZE * itemsize(matrices.pointer.dtype.element_ty))


@gluon.jit
def offsets(chunk: gl.shared_memory_descriptor, PITCH: gl.constexpr) -> gl.tensor:
    """Where each element of a chunk lies, if its rows are PITCH apart."""
    layout: gl.constexpr = by_row(chunk.dtype, gl.num_warps())
    row = gl.arange(0, chunk.shape[0], gl.SliceLayout(1, layout))
    column = gl.arange(0, chunk.shape[1], gl.SliceLayout(0, layout))
    return row[:, None] * PITCH + column[None, :]


@gluon.jit
def _corner(matrices: Matrices, place: gl.tuple, i: gl.constexpr) -> gl.tuple:
    layer, slot, head, row = place
    row = row + slot * (matrices.SLOT // matrices.ROW) + head * (matrices.HEAD // matrices.ROW)
    row = (
        row + gl.to_tensor(layer // matrices.ROW).to(gl.int32) + i * matrices.CHUNK // matrices.ROW
    )
    return row, i * matrices.CHUNK % matrices.ROW


@gluon.jit
def reserve(dtype: gl.constexpr, table: gl.tensor, ROWS: gl.constexpr, K: gl.constexpr) -> gl.tuple:
    """Shared memory for the chunks of ROWS rows, and for signals that they have arrived."""
    N: gl.constexpr = CHUNK_BYTES // itemsize(dtype)
    chunks, signals = (), ()
    for _ in gl.static_range(K // N):
        chunks += (gl.allocate_shared_memory(dtype, [ROWS, N], swizzled(dtype, N)),)
        if table is not None:
            signal = gl.allocate_shared_memory(gl.int64, [1], hopper.mbarrier.MBarrierLayout())
            hopper.mbarrier.init(signal, 1)
            signals += (signal,)
    for i in gl.static_range(len(signals)):
        hopper.mbarrier.expect(signals[i], ROWS * CHUNK_BYTES)
    return chunks, signals


@gluon.jit
def fetch(
    matrices: Matrices, table: gl.tensor, place: gl.tuple, chunks: gl.tuple, signals: gl.tuple
) -> None:
    """Starts to copy the rows at `place`. Without a table, each chunk is one `cp.async` group."""
    for i in gl.static_range(len(chunks)):
        if table is None:
            source = locate(matrices, place) + i * matrices.CHUNK
            async_load(chunks[i], source + offsets(chunks[i], matrices.ROW))
            async_copy.commit_group()
        else:
            bulk_load(table, _corner(matrices, place, i), signals[i], chunks[i])


@gluon.jit
def wait(chunks: gl.tuple, signals: gl.tuple, i: gl.constexpr) -> None:
    """Returns once chunk i has arrived."""
    if len(signals) == 0:
        async_copy.wait_group(len(chunks) - 1 - i)
    else:
        hopper.mbarrier.wait(signals[i], 0)


@gluon.jit
def store(target: gl.tensor, chunk: gl.shared_memory_descriptor, PITCH: gl.constexpr) -> None:
    gl.store(target + offsets(chunk, PITCH), chunk.load(by_row(chunk.dtype, gl.num_warps())))


@gluon.jit
def write(
    matrices: Matrices, table: gl.tensor, place: gl.tuple, chunks: gl.tuple, i: gl.constexpr
) -> None:
    """Starts to copy chunk i to the rows at `place`."""
    if table is None:
        store(locate(matrices, place) + i * matrices.CHUNK, chunks[i], matrices.ROW)
    else:
        hopper.fence_async_shared()
        barrier()
        bulk_store(table, _corner(matrices, place, i), chunks[i])


@gluon.jit
def release(chunks: gl.tuple, signals: gl.tuple) -> None:
    """Waits until the copy engine has read what was written. Nothing reuses a chunk before this."""
    if len(signals) > 0:
        hopper.tma.store_wait(0)
    for i in gl.static_range(len(chunks)):
        chunks[i]._keep_alive()
    for i in gl.static_range(len(signals)):
        signals[i]._keep_alive()
