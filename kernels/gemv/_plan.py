"""Everything about a GEMV that follows from its shapes, worked out once."""

import functools
import math

import torch
import triton

from .. import _device
from . import _kernels, _tiling
from ._launch import Launch


def overlap(
    n: int, k: int, tiling: _tiling.Tiling, mb: float = 4, lead: float = 1e9
) -> tuple[int, int, int]:
    head_rows = min(n, max(8192, 264 * tiling.rows))
    head = min(k, triton.cdiv(int(mb * 2**19) // head_rows, 64) * 64)
    left = int(lead * 2**19) // head_rows
    step = tiling.columns * tiling.slices
    return head, head_rows, max(-1, (k - left - 1) // step * step)


class Plan:
    """Runs one shape of GEMV, on contiguous operands that the caller has checked."""

    def __init__(self, x_shape: torch.Size, n: int, device: torch.device) -> None:
        m, k = math.prod(x_shape[:-1]), x_shape[-1]
        tiling = _tiling.choose(m, n, k)
        self.beats_cublas = _tiling.beats_cublas(m, n, k, _device.capability(device))
        self._y_shape = (*x_shape[:-1], n)
        tile = (triton.next_power_of_2(m), tiling.rows, tiling.columns, tiling.slices)
        self._launch = Launch(
            _kernels.by_tensor_cores if tiling.tensor_cores else _kernels.by_multiply_add,
            device,
            triton.cdiv(n, tiling.rows),
            (m, n, k, *overlap(n, k, tiling), math.gcd(k, 8), *tile, tiling.stages),
            warps=tiling.warps,
        )

    def run(self, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
        y = x.new_empty(*self._y_shape)  # unpacked, the sizes parse 0.9 µs sooner
        self._launch(x, weight, bias, y)
        return y


@functools.lru_cache(maxsize=1024)
def plan(
    x_shape: torch.Size, n: int, device: torch.device, dtype: torch.dtype, biased: bool
) -> Plan:
    """`dtype` and `biased` are part of the key because each needs a binary of its own."""
    return Plan(x_shape, n, device)
