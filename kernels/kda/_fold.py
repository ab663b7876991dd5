"""Folding records into their checkpoints, in all layers at once: accept, merge and snapshot."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

from .. import _device
from . import _checkpoint, _records
from ._config import Config
from ._operands import Storage
from ._tiles import by_row, publish, split_schedule


@gluon.jit(do_not_specialize=["spare", "stride"])
def _fold(
    slots: gl.tensor,
    stride: gl.tensor,
    counts: gl.tensor,
    spare: gl.tensor,
    snapshots: gl.tensor,
    matrices: gl.tensor,
    table: gl.tensor,
    keys: gl.tuple,
    gates: gl.tuple,
    values: gl.tuple,
    H: gl.constexpr,
    K: gl.constexpr,
    N: gl.constexpr,
    C: gl.constexpr,
    EXACT: gl.constexpr,
) -> None:
    dtype: gl.constexpr = matrices.dtype.element_ty
    layer = gl.program_id(1).to(gl.int64)
    slot = gl.load(slots + gl.program_id(0) // H * stride)
    chunks, signals = _checkpoint.reserve(dtype, table, K, N)
    slot = gl.where((slot >= 0) & (slot < spare), slot, spare)
    count = gl.load(counts + slot)
    if count > 0 or snapshots is not None:
        index = (layer * (spare + 1) + slot) * H + gl.program_id(0) % H
        fetched = _records.fetch_values(values, index * C, count, K)
        loaded = _records.load_keys(keys, gates, index * C, count, C, K)
        _checkpoint.fetch(matrices, table, index, chunks, signals)
        split_schedule(spare)

        decayed, decay = _records.decay_keys(loaded, dtype, EXACT)
        scale = publish(decay)
        async_copy.wait_group(len(chunks) - len(signals))
        written = _records.read_values(fetched, EXACT)
        for i in gl.static_range(len(chunks)):
            _checkpoint.wait(chunks, signals, i)
            _records.advance(chunks[i], i, scale, written, decayed, EXACT)
            if snapshots is None:
                _checkpoint.write(matrices, table, index, chunks, i)
            else:
                target = snapshots + (layer * gl.num_programs(0) + gl.program_id(0)) * (K * K)
                target = target + i * N + _checkpoint.offsets(chunks[i], K)
                gl.store(target, chunks[i].load(by_row(dtype, K)))
        _checkpoint.release(chunks, signals)


def fold(
    storage: Storage, slots: torch.Tensor, snapshots: torch.Tensor | None, config: Config
) -> None:
    """Writes the states of `slots` to `snapshots` [L, B, H, V, K], or else to their checkpoints."""
    layers, _, heads = storage.matrices.shape[:3]
    with _device.current(slots.device):
        _fold[(len(slots) * heads, layers)](
            slots,
            slots.stride(0),
            storage.counts,
            storage.spare,
            snapshots,
            H=heads,
            **_records.arguments(storage, config),
        )
