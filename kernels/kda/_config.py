from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Config:
    rows: int = 16
    warps: int = 1
    registers: int | None = None
    early: bool = False
    when: int = 0
    ahead: int = 0
    amount: int = 0
    first: bool = False
