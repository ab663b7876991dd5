"""Everything about a GEMV that follows from its shapes, worked out once."""

import functools
import math

import torch
import triton

from .. import _device
from .._launch import Launch
from . import _kernels, _tiling

# Between two kernels memory idles for about as long as 2 MiB take to read. A prefetch of 4 MiB made
# lone calls 1 to 2% slower on an H200, and of 8 MiB made chains slower too.
_PREFETCH_ELEMENTS = 1 << 20
_LEAD_ELEMENTS = 1 << 21  # still to be read when the next kernel may start
# Roughly what starts at once, and so can prefetch: whichever of the two covers more.
_RESIDENT_ROWS = 8192
_RESIDENT_PROGRAMS = 264


def _overlap_sizes(n: int, k: int, tiling: _tiling.Tiling) -> tuple[int, int, int]:
    """The kernels' `head`, `head_rows` and `release_at`."""
    rows = min(n, max(_RESIDENT_ROWS, _RESIDENT_PROGRAMS * tiling.rows))
    head = min(k, triton.cdiv(_PREFETCH_ELEMENTS // rows, 64) * 64)
    step = tiling.columns * tiling.slices
    return head, rows, max(-1, (k - _LEAD_ELEMENTS // rows - 1) // step * step)


class Plan:
    """Runs one shape of GEMV, on contiguous operands that the caller has checked."""

    def __init__(self, x_shape: torch.Size, n: int, device: torch.device) -> None:
        m, k = math.prod(x_shape[:-1]), x_shape[-1]
        capability = _device.capability(device)
        if capability < 80:
            raise ValueError(f"gemv: {device} is below compute capability 8.0; use linear()")
        tiling = _tiling.choose(m, n, k)
        self.beats_cublas = _tiling.beats_cublas(m, n, k, capability)
        self._y_shape = (*x_shape[:-1], n)
        tokens = max(triton.next_power_of_2(m), 2 if tiling.tensor_cores else 1)
        tile = (tokens, tiling.rows, tiling.columns, tiling.slices)
        self._launch = Launch(
            _kernels.by_tensor_cores if tiling.tensor_cores else _kernels.by_multiply_add,
            device,
            triton.cdiv(n, tiling.rows),
            (m, n, k, *_overlap_sizes(n, k, tiling), math.gcd(k, 8), *tile, tiling.stages),
            warps=tiling.warps,
        )

    def run(self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        y = x.new_empty(*self._y_shape)  # unpacked, the sizes parse 0.9 µs sooner
        self._launch(x, weight, bias, y)
        return y


def allocate(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    return x.new_empty((*x.shape[:-1], weight.shape[0]))


@functools.lru_cache(maxsize=1024)
def plan(
    x_shape: torch.Size, n: int, device: torch.device, dtype: torch.dtype, biased: bool
) -> Plan:
    """`dtype` and `biased` are part of the key because each needs a binary of its own."""
    return Plan(x_shape, n, device)
