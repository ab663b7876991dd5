"""Empties the L2 cache."""

import torch

_ROW = 4096


class Flush:
    """Reads twice the cache's size.

    Writing would leave dirty lines, and the timed call would pay to evict them: a fifth more for a
    4096×4096 GEMV on an H100. A sum by rows, with no second stage, left the times closest to those
    from rotating copies.
    """

    def __init__(self) -> None:
        self.size_bytes = 2 * int(torch.cuda.get_device_properties().L2_cache_size)
        rows = -(-self.size_bytes // (4 * _ROW))
        self._buffer = torch.empty(rows, _ROW, dtype=torch.float32, device="cuda")
        self._sums = torch.empty(rows, dtype=torch.float32, device="cuda")

    def __call__(self) -> None:
        torch.sum(self._buffer, 1, out=self._sums)
