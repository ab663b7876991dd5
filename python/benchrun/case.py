"""What a workload function hands to the runner."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

Tolerance: TypeAlias = "float | Sequence[Tolerance] | Mapping[str, Tolerance] | None"


class Skip(Exception):
    """Raised by a workload whose cell cannot run here. The message is the reason shown."""


@dataclass
class Case:
    """One impl on one row: what to time, and how to check it.

    Attributes:
        fn: `fn(*args)` is what gets timed.
        args: Its arguments.
        reference: Called with untouched copies of `args`; returns what is expected. Without one,
            the cell is compared with its row's baseline.
        observe: Untimed. Turns `fn`'s result into what is compared.
        setup: Untimed, before each call. `setup(*args)` returns `fn`'s arguments, or None to keep
            `args`.
        mutates: The positions in `args` that `fn` may change.
        refill: `refill(*args)` puts new valid inputs in place for the second check. By default the
            runner builds the case with another seed and copies its `args` in.
        tolerance: A bound on the error, relative to the output's scale; 0 asks for bit equality.
            A tuple or dict shaped like the output gives each part its own.
        check: False for a cell with no comparable output.
        context: Makes a context manager to hold around the calls, such as `torch.inference_mode`.
        flops: The floating-point operations in one call.
        bytes: The least bytes that one call must move.
        units: The units of work in one call. Times are divided by it.
        metrics: Extra columns: a dict, or a function called after timing that returns one.
        candidates: The configurations that `--tune` tries, each passed to the workload function
            as `config`.
    """

    fn: Callable[..., Any]
    args: Sequence[Any] = ()
    _: KW_ONLY
    reference: Callable[..., Any] | None = None
    observe: Callable[[Any], Any] | None = None
    setup: Callable[..., Any] | None = None
    mutates: Sequence[int] = ()
    refill: Callable[..., Any] | None = None
    tolerance: Tolerance = None
    check: bool = True
    context: Callable[[], AbstractContextManager[Any]] | None = None
    flops: float | None = None
    bytes: float | None = None
    units: float = 1
    metrics: Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None = None
    candidates: Sequence[Mapping[str, Any]] = ()
