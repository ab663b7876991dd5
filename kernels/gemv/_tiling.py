"""Which tile serves which shape, and where it beats cuBLAS. All of it was measured on an H100."""

from typing import NamedTuple


class Tiling(NamedTuple):
    """See `_kernels` for the sizes."""

    tensor_cores: bool
    rows: int
    columns: int
    slices: int
    warps: int
    stages: int


def _dot(rows: int, columns: int, slices: int, warps: int, stages: int) -> Tiling:
    return Tiling(True, rows, columns, slices, warps, stages)


def _fma(rows: int, warps: int, stages: int) -> Tiling:
    return Tiling(False, rows, 256, warps, warps, stages)  # 16 bytes of each row for a thread


def choose(m: int, n: int, k: int) -> Tiling:
    if m <= 4 and n <= 128:
        return _fma(1, 16, 1)
    if m == 1:
        if k <= 256:
            return _fma(4, 1, 1)
        return _fma(2, 8, 1) if n <= 1024 else _fma(8 if 1536 < n <= 4096 else 4, 4, 3)
    if m <= 4 and n <= 256:
        return _fma(2, 8, 1)
    if n <= 2048:
        return _dot(8, 256, 4, 4, 4)
    if n <= 4096:
        return _dot(16, 128, 4, 4, 5)
    return _dot(8, 256, 4, 4, 4) if k > 4096 else _dot(32, 128, 4, 4, 3)


def beats_cublas(m: int, n: int, k: int, capability: int) -> bool:
    return capability == 90 and k % 8 == 0
