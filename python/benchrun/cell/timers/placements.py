"""Copies of a short call's `args`, so that its time is not that of one lucky address.

On an H200 a kernel of a few microseconds, or a chain of them, takes up to 7% more or less for where
its tensors happen to lie. No number of samples in one place averages that out.
"""

import torch

from .. import cuda
from ..call import Arguments
from ..checks.calling.snapshot import Snapshot
from ..checks.values import arrays, inputs

_PLACEMENTS = 8
_MANY, _OF_MANY_IN_A_SAMPLE = 31, 4  # which share no factor, so the samples mix them evenly
_TINY_KERNEL_S = 8e-6
_SHORT_CALL_S = 200e-6  # one call in each place then fills a sample
_MOST_COPIED = 256 << 20


def others(
    args: Arguments, call_s: float, launches: int = 0, pool_bytes: int = 0
) -> list[Arguments] | None:
    """The placements besides `args` itself. None if only the card's free memory rules them out.

    A call gets many if its `launches` are given, and are tiny, and if they are cheap with the
    `pool_bytes` that each one's graph holds.
    """
    size_bytes = _movable_bytes(args)
    if size_bytes is None or not _is_worth_moving(size_bytes, call_s):
        return []
    as_many_bytes = (size_bytes + pool_bytes) * _MANY // _PLACEMENTS
    is_tiny = call_s < launches * _TINY_KERNEL_S
    if is_tiny and count(as_many_bytes, call_s) > 1:
        return copies(args, _MANY - 1)
    return copies(args, _PLACEMENTS - 1) if _has_room(size_bytes) else None


def are_many(others: list[Arguments]) -> bool:
    return len(others) >= _PLACEMENTS


def in_a_sample(places: int) -> int:
    """Each has a bracket, whose noise is the same however many calls it holds."""
    return places if places <= _PLACEMENTS else _OF_MANY_IN_A_SAMPLE


def count(size_bytes: int, call_s: float) -> int:
    """In how many places a call is timed. A long one needs just one."""
    is_moved = _is_worth_moving(size_bytes, call_s) and _has_room(size_bytes)
    return _PLACEMENTS if is_moved else 1


def copies(args: Arguments, count: int) -> list[Arguments]:
    """Copies of inference tensors are such too, since torch.compile tells the two kinds apart."""
    if not count:
        return []
    tensors = [each.value for each in inputs.find(args) if arrays.is_tensor(each.value)]
    with torch.inference_mode(all(tensor.is_inference() for tensor in tensors)):
        snapshot = Snapshot(args)
        return [snapshot.copies() for _ in range(count)]


def _movable_bytes(args: Arguments) -> int | None:
    tensors = [each.value for each in inputs.find(args) if arrays.is_array(each.value)]
    return arrays.held_bytes(tensors) if tensors and _are_movable(tensors) else None


def _is_worth_moving(size_bytes: int, call_s: float) -> bool:
    return size_bytes <= _MOST_COPIED and call_s <= _SHORT_CALL_S


def _has_room(size_bytes: int) -> bool:
    return cuda.has_room_to_spare(_PLACEMENTS * size_bytes)


def _are_movable(tensors: list[arrays.Array]) -> bool:
    """A copy lacks Python attributes, and `copies` makes inference tensors of all or of none."""
    return all(
        arrays.is_on_device(t) and not vars(t) and t.is_inference() == tensors[0].is_inference()
        for t in tensors
    )
