"""A round's bookkeeping, shared by all layers.

A plan is [B, 4] int32: each request's slot, its count (−1 for padding), and the start and length
of its tokens. One trip to memory tells a program all that it needs to ask for its state.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .. import _device
from ._operands import Storage

BLOCK = gl.constexpr(128)


@gluon.jit
def read(plan: gl.tensor, request: gl.tensor, total: gl.tensor, W: gl.constexpr) -> gl.tuple:
    """(slot, count, start, length), cut to the `total` tokens that there are.

    `total` is None where every request has W tokens, whose loads then need not wait for the plan.
    """
    row = plan + 4 * request
    if total is None:
        start, length = request * W, W
    else:
        start = gl.load(row + 2)
        length = gl.minimum(gl.load(row + 3), total - start)
    return gl.load(row), gl.load(row + 1), start, length


@gluon.jit
def _requests() -> gl.tensor:
    return gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, gl.BlockedLayout([1], [32], [4], [0]))


@gluon.jit(do_not_specialize=["batch", "spare", "width"])
def _prepare(
    plan: gl.tensor,
    slots: gl.tensor,
    offsets: gl.tensor,
    counts: gl.tensor,
    batch: gl.tensor,
    spare: gl.tensor,
    width: gl.tensor,
) -> None:
    request = _requests()
    present = request < batch
    slot = gl.load(slots + request, present, -1)
    live = (slot >= 0) & (slot < spare)
    if offsets is None:
        start, length = request * width, width
    else:
        start = gl.maximum(gl.load(offsets + request, present, 0), 0)
        length = gl.load(offsets + request + 1, present, 0) - start
        length = gl.minimum(gl.maximum(length, 0), width)
    row = plan + 4 * request
    gl.store(row, gl.where(live, slot, spare), present)
    gl.store(row + 1, gl.load(counts + slot, live, -1), present)
    gl.store(row + 2, start, present)
    gl.store(row + 3, length, present)


@gluon.jit(do_not_specialize=["batch", "width", "capacity"])
def _accept(
    plan: gl.tensor,
    accepted: gl.tensor,
    counts: gl.tensor,
    batch: gl.tensor,
    width: gl.tensor,
    capacity: gl.tensor,
) -> None:
    request = _requests()
    present = request < batch
    row = plan + 4 * request
    slot = gl.load(row, present, 0)
    count = gl.load(row + 1, present, -1)
    length = gl.load(row + 3, present, 0)
    taken = length
    if accepted is not None:
        wanted = gl.maximum(gl.load(accepted + request, present, 1), 1)
        taken = gl.minimum(wanted, length).to(gl.int32)
    kept = gl.where(count + width > capacity, 0, count)
    updated = gl.where(capacity == 0, taken - 1, kept + taken)
    gl.store(counts + slot, updated, (count >= 0) & (length > 0))


@gluon.jit(do_not_specialize=["stride", "batch", "spare"])
def _clear(
    slots: gl.tensor, stride: gl.tensor, counts: gl.tensor, batch: gl.tensor, spare: gl.tensor
) -> None:
    request = _requests()
    slot = gl.load(slots + request * stride, request < batch, -1)
    gl.store(counts + slot, 0, (slot >= 0) & (slot < spare))


def prepare(storage: Storage, slots: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
    """Returns the plan of a round."""
    plan = slots.new_empty((len(slots), 4), dtype=torch.int32)
    with _device.current(plan.device):
        _prepare[_grid(plan)](
            plan, slots, offsets, storage.counts, len(plan), storage.spare, storage.width
        )
    return plan


def accept(storage: Storage, plan: torch.Tensor, accepted: torch.Tensor | None) -> None:
    """Moves each request's count past its accepted tokens."""
    with _device.current(plan.device):
        _accept[_grid(plan)](
            plan, accepted, storage.counts, len(plan), storage.width, storage.capacity
        )


def clear(storage: Storage, slots: torch.Tensor) -> None:
    """Sets the counts of `slots` to zero."""
    with _device.current(slots.device):
        _clear[_grid(slots)](slots, slots.stride(0), storage.counts, len(slots), storage.spare)


def _grid(requests: torch.Tensor) -> tuple[int]:
    return (triton.cdiv(len(requests), BLOCK.value),)
