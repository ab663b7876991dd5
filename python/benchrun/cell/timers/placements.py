"""Copies of a short call's `args`, so that its time is not that of one lucky address.

On an H200 a kernel of a few microseconds, or a chain of them, takes up to 7% more or less for where
its tensors happen to lie. No number of samples in one place averages that out.
"""

from .. import cuda
from ..call import Arguments
from ..checks import arrays, inputs
from ..checks.snapshot import Snapshot

_PLACEMENTS = 8
_SHORT_CALL_S = 200e-6  # one call in each place then fills a sample
_MOST_COPIED = 256 << 20


def others(args: Arguments, call_s: float) -> list[Arguments]:
    """The placements besides `args` itself. A long call needs none."""
    tensors = [v for _, _, v in inputs.find(args) if arrays.is_on_device(v)]
    sizes = {arrays.address(t): t.untyped_storage().nbytes() for t in tensors}
    size_bytes = sum(sizes.values())
    if call_s > _SHORT_CALL_S or not 0 < size_bytes <= _MOST_COPIED:
        return []
    if not cuda.has_room_to_spare(_PLACEMENTS * size_bytes):
        return []
    snapshot = Snapshot(args)
    return [snapshot.copies() for _ in range(_PLACEMENTS - 1)]
