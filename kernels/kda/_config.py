"""The choices that change a pool's speed alone."""

from dataclasses import dataclass

from . import _arguments


@dataclass(frozen=True, kw_only=True)
class Config:
    """How to launch the kernels. None leaves a choice to the pool.

    Attributes:
        rows: In "native", how many of a head's V values one program serves.
        warps: In "native", the warps of a program.
        bulk_copy: In the other modes, whether to use the bulk copy engine, where there is one.
        registers: The most that a thread of `forward` may use.
    """

    rows: int | None = None
    warps: int = 1
    bulk_copy: bool = True
    registers: int | None = None

    def __post_init__(self) -> None:
        if self.rows is not None:
            _arguments.integer("rows", self.rows, 1)
            _arguments.choice("rows", self.rows, (4, 8, 16, 32, 64, 128))
        _arguments.integer("warps", self.warps, 1)
        _arguments.choice("warps", self.warps, (1, 2, 4, 8))
        if self.registers is not None:
            _arguments.integer("registers", self.registers, 32, 255)
