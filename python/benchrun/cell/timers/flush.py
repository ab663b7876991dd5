"""Empties the L2 cache."""

import contextlib

import torch

from .. import cuda

_ROW = 4096
PLACES = 8
_STRIDE = 0.381966  # of the golden ratio, so that any number of starts lie evenly


class Flush:
    """Reads twice the cache's size.

    Writing would leave dirty lines, and the timed call would pay to evict them: a fifth more for a
    4096×4096 GEMV on an H100. A sum by rows, with no second stage, left the times closest to those
    from rotating copies.

    Plain reads leave what a kernel loaded as `evict_last`, as Inductor's do, in a part of L2 that
    is set aside: 11 MiB on an H200. Only reads of that rank displace it, so the first half has it.
    """

    def __init__(self) -> None:
        self.size_bytes = 2 * int(torch.cuda.get_device_properties().L2_cache_size)
        self._rows = -(-self.size_bytes // (4 * _ROW))
        self._slack_rows = self._rows // 16
        self._buffers = [self._allocate()]
        self._persisting_bytes = min(self.size_bytes // 2, cuda.most_persisting_bytes())

    def _allocate(self) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self._rows + self._slack_rows
        read = torch.empty(rows, _ROW, dtype=torch.float32, device="cuda")
        return read, read.new_empty(rows)

    def spread(self) -> bool:
        """Adds buffers to go round, and says whether the card had room for them.

        On an H200 a short call takes 0.05 µs more or less for where the reads around it lie.
        Other buffers average most of that out, and other starts in them some more.
        """
        if cuda.has_room_to_spare(PLACES * self.size_bytes):
            with contextlib.suppress(torch.OutOfMemoryError):  # the allocator may have a cap
                self._buffers += [self._allocate() for _ in range(PLACES - 1)]
        return len(self._buffers) > 1

    def __call__(self, place: int = 0) -> None:
        """Until it is spread, every place is the same."""
        place = place if len(self._buffers) > 1 else 0
        first = int(place * _STRIDE % 1 * self._slack_rows)
        read, sums = (each[first : first + self._rows] for each in self._buffers[place % PLACES])
        with cuda.persisting(read.data_ptr(), self._persisting_bytes):
            torch.sum(read, 1, out=sums)
