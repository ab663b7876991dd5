# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""Moving a checkpoint between global and shared memory, while the program does other work.

It moves chunk by chunk. `table` describes the chunks to the bulk copy engine, or is None to use
`cp.async`, as a card with no such engine must.
"""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.ampere import async_copy
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor

from .. import _device
from . import _operands
from ._renamed import async_load, barrier, bulk_load, bulk_store
from ._tiles import by_row, swizzled

CHUNK_BYTES = gl.constexpr(_operands.CHUNK_BYTES)


def describe(matrices: torch.Tensor) -> TensorDescriptor | None:
    """All chunks as one table of rows, if the card has a bulk copy engine."""
    if _device.capability(matrices.device) < 90:
        return None
    rows, columns = matrices.shape[-2:]
    layout = gl.NVMMASharedLayout(CHUNK_BYTES.value, 8 * matrices.element_size(), 2)
    shape = [matrices.numel() // columns, columns]
    return TensorDescriptor(matrices, shape, [columns, 1], [rows, columns], layout)


@gluon.jit
def offsets(chunk: gl.shared_memory_descriptor, PITCH: gl.constexpr) -> gl.tensor:
    """Where each element of a chunk lies, if its rows are PITCH apart."""
    layout: gl.constexpr = by_row(chunk.dtype, chunk.shape[0])
    row = gl.arange(0, chunk.shape[0], gl.SliceLayout(1, layout))
    column = gl.arange(0, chunk.shape[1], gl.SliceLayout(0, layout))
    return row[:, None] * PITCH + column[None, :]


@gluon.jit
def reserve(dtype: gl.constexpr, table: gl.tensor, K: gl.constexpr, N: gl.constexpr) -> gl.tuple:
    """Shared memory for the chunks of one matrix, and for signals that they have arrived."""
    chunks, signals = (), ()
    for _ in gl.static_range(K // N):
        chunks += (gl.allocate_shared_memory(dtype, [K, N], swizzled(dtype)),)
        if table is not None:
            signal = gl.allocate_shared_memory(gl.int64, [1], hopper.mbarrier.MBarrierLayout())
            hopper.mbarrier.init(signal, 1)
            signals += (signal,)
    for i in gl.static_range(len(signals)):
        hopper.mbarrier.expect(signals[i], K * CHUNK_BYTES)
    return chunks, signals


@gluon.jit
def fetch(
    matrices: gl.tensor, table: gl.tensor, index: gl.tensor, chunks: gl.tuple, signals: gl.tuple
) -> None:
    """Starts to copy matrix `index`. Without a table, each chunk is one `cp.async` group."""
    K: gl.constexpr = chunks[0].shape[0]
    N: gl.constexpr = chunks[0].shape[1]
    for i in gl.static_range(len(chunks)):
        row = (index * len(chunks) + i) * K
        if table is None:
            source = matrices + row * N + offsets(chunks[i], N)
            async_load(chunks[i], source)
            async_copy.commit_group()
        else:
            corner = (row.to(gl.int32), 0)
            bulk_load(table, corner, signals[i], chunks[i])


@gluon.jit
def wait(chunks: gl.tuple, signals: gl.tuple, i: gl.constexpr) -> None:
    """Returns once chunk i has arrived."""
    if len(signals) == 0:
        async_copy.wait_group(len(chunks) - 1 - i)
    else:
        hopper.mbarrier.wait(signals[i], 0)


@gluon.jit
def write(
    matrices: gl.tensor, table: gl.tensor, index: gl.tensor, chunks: gl.tuple, i: gl.constexpr
) -> None:
    """Starts to copy chunk i back to matrix `index`."""
    K: gl.constexpr = chunks[0].shape[0]
    N: gl.constexpr = chunks[0].shape[1]
    row = (index * len(chunks) + i) * K
    if table is None:
        target = matrices + row * N + offsets(chunks[i], N)
        gl.store(target, chunks[i].load(by_row(chunks[i].dtype, K)))
    else:
        hopper.fence_async_shared()
        barrier()
        bulk_store(table, (row.to(gl.int32), 0), chunks[i])


@gluon.jit
def release(chunks: gl.tuple, signals: gl.tuple) -> None:
    """Waits until the copy engine has read what was written. Nothing reuses a chunk before this."""
    if len(signals) > 0:
        hopper.tma.store_wait(0)
    for i in gl.static_range(len(chunks)):
        chunks[i]._keep_alive()
    for i in gl.static_range(len(signals)):
        signals[i]._keep_alive()
