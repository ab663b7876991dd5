"""How a call is cut into programs and tiles."""

from dataclasses import dataclass

import torch
import triton


@dataclass(frozen=True)
class Tiling:
    chunk: int
    columns: int
    warps: int
    stages: int
    pieces: int
    mode: int = 0
    registers: int | None = None

    def options(self) -> dict[str, int | None]:
        return {
            "CHUNK": self.chunk,
            "COLUMNS": self.columns,
            "PIECES": self.pieces,
            "MODE": self.mode,
            "num_warps": self.warps,
            "num_stages": self.stages,
            "maxnreg": self.registers,
        }


def padded(channels: int) -> int:
    return max(16, int(triton.next_power_of_2(channels)))


PIECES = {torch.bfloat16: 1, torch.float16: 2, torch.float32: 3}


def _choose(q: torch.Tensor, v: torch.Tensor, columns: int, modes: tuple[int, int]) -> Tiling:
    pieces = PIECES[q.dtype]
    wide = max(q.shape[3], v.shape[3]) > 64
    if pieces == 1:
        return Tiling(64, columns, 8 if columns > 64 else 4, 2 if wide else 3, 1, modes[0])
    return Tiling(16 if wide else 64, columns, 8 if columns > 64 else 4, 1, pieces, modes[1])


def forward(q: torch.Tensor, v: torch.Tensor) -> Tiling:
    return _choose(q, v, min(64, padded(v.shape[3])), (1, 2))


def backward_q(q: torch.Tensor, v: torch.Tensor) -> Tiling:
    wide = max(q.shape[3], v.shape[3]) > 64
    return _choose(q, v, padded(v.shape[3]), (33 if wide else 49, 0))


def backward_kv(q: torch.Tensor, v: torch.Tensor) -> Tiling:
    return _choose(q, v, min(64, padded(max(q.shape[3], v.shape[3]))), (4, 2))
