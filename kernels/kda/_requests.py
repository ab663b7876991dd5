"""A request inside a forward kernel: its slot, its count, and where its tokens lie."""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ._operands import Batch, Storage, constant


class Requests(NamedTuple):
    """Either a plan, or the rest. `counts` is None where all are zero."""

    plan: Any
    slots: Any = None
    offsets: Any = None
    counts: Any = None
    pending: Any = None
    STRIDE: Any = None
    FIRST: Any = None
    limit: Any = None


def argument(storage: Storage, batch: Batch) -> Requests:
    if batch.planned:
        return Requests(batch.requests)
    counts = storage.counts if storage.keeps_history else None
    pending = storage.pending if storage.keeps_history or batch.ragged else None
    sizes = (
        constant(batch.requests.stride(0)),
        constant(storage.slots.start),
        storage.slots.stop,
    )
    return Requests(None, batch.requests, batch.offsets, counts, pending, *sizes)


@gluon.jit
def _live(requests: Requests, slot: gl.tensor) -> gl.tensor:
    return (slot >= requests.FIRST) & (slot < requests.limit)


@gluon.jit
def guess_slot(requests: Requests, request: gl.tensor, wanted: gl.tensor) -> gl.tensor:
    """A live slot or −1, from before `_overlap.wait`. It leaves nothing in L1."""
    slot = gl.load(requests.slots + request * requests.STRIDE, wanted, -1, cache_modifier=".cg")
    return gl.where(_live(requests, slot), slot, -1).to(gl.int32)


@gluon.jit
def guess_count(requests: Requests, slot: gl.tensor) -> gl.tensor:
    return gl.load(requests.counts + slot, cache_modifier=".cg")


@gluon.jit
def read(
    requests: Requests,
    request: gl.tensor,
    batch: gl.tensor,
    guess: gl.tensor,
    total: gl.tensor,
    W: gl.constexpr,
) -> gl.tuple:
    """One trip to memory: what `resolve` needs, and the start and length of the tokens.

    `total` is how many tokens there are. It is None where every request has W, whose loads then
    need not wait for this trip.
    """
    if requests.plan is not None:
        row = requests.plan + 4 * request
        slot, count = gl.load(row), gl.load(row + 1)
    else:
        slot, count = gl.load(requests.slots + request * requests.STRIDE), gl.to_tensor(0)
        if requests.counts is not None:
            count = gl.load(requests.counts + guess, guess >= 0, 0)
    end = 0  # of all requests' tokens
    if total is None:
        start, length = request * W, W
    elif requests.plan is not None:
        start = gl.load(row + 2)
        length = gl.minimum(gl.load(row + 3), total - start)
    else:
        start = _offset(requests, request, total)
        length = gl.minimum(_offset(requests, request + 1, total) - start, W)
        end = _offset(requests, batch, total)
    return (slot, count, end), start, length


@gluon.jit
def _offset(requests: Requests, i: gl.tensor, total: gl.tensor) -> gl.tensor:
    return gl.minimum(gl.maximum(gl.load(requests.offsets + i), 0), total).to(gl.int32)


@gluon.jit
def resolve(requests: Requests, found: gl.tuple, guess: gl.tensor) -> gl.tuple:
    """(slot, count, live). Padding gets a slot that it may read, and a count of zero.

    The count costs a second trip only if the guess was wrong.
    """
    slot, count, _ = found
    if requests.plan is not None:
        live = count >= 0
        count = gl.maximum(count, 0)
    else:
        live = _live(requests, slot)
        if requests.counts is not None:
            wrong = slot != guess
            count = gl.where(wrong, gl.load(requests.counts + slot, live & wrong, 0), count)
        slot = gl.where(live, slot, 0).to(gl.int32)
    return slot, count, live


@gluon.jit
def note(
    requests: Requests, slot: gl.tensor, kept: gl.tensor, drafts: gl.tensor, wanted: gl.tensor
) -> None:
    """Tells the commit what the step left. `counts` must wait, since later layers read it."""
    if requests.pending is not None:
        gl.store(requests.pending + 2 * slot, kept, wanted)
        gl.store(requests.pending + 2 * slot + 1, drafts, wanted)
