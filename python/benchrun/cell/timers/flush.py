"""Empties the L2 cache."""

import torch

from .. import cuda

_ROW = 4096
_STRIDE = 0.381966  # of the golden ratio, so that any number of places are spread evenly


class Flush:
    """Reads twice the cache's size.

    Writing would leave dirty lines, and the timed call would pay to evict them: a fifth more for a
    4096×4096 GEMV on an H100. A sum by rows, with no second stage, left the times closest to those
    from rotating copies.

    Plain reads leave what a kernel loaded as `evict_last`, as Inductor's do, in a part of L2 that
    is set aside: 11 MiB on an H200. Only reads of that rank displace it, so the first half has it.

    A short call takes about 0.05 µs more or less for where the reads around it lie, so they move.
    """

    def __init__(self) -> None:
        self.size_bytes = 2 * int(torch.cuda.get_device_properties().L2_cache_size)
        self._rows = -(-self.size_bytes // (4 * _ROW))
        rows = self._rows + self._rows // 16  # any further, and it would find its last reads cached
        self._buffer = torch.empty(rows, _ROW, dtype=torch.float32, device="cuda")
        self._sums = torch.empty(rows, dtype=torch.float32, device="cuda")
        self._persisting_bytes = min(self.size_bytes // 2, cuda.most_persisting_bytes())

    def __call__(self, place: int = 0) -> None:
        first = int(place * _STRIDE % 1 * (len(self._buffer) - self._rows))
        read, sums = (whole[first : first + self._rows] for whole in (self._buffer, self._sums))
        with cuda.persisting(read.data_ptr(), self._persisting_bytes):
            torch.sum(read, 1, out=sums)
