"""Why a cell takes the time that it does. docs/explain.md states each rule."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from benchrun.model.result import Kernel, Result
from benchrun.report import figures
from benchrun.report.kernels import plain_name, total_s
from benchrun.text import counted, duration

_MOST_CAUSES = 2
_AT_CEILING = 0.8
_FAR_FROM_CEILING = 0.5
_MAJOR_SHARE = 0.2
_COPY_SHARE = 0.1
_LEAST_COPY_BYTES = 1024  # a smaller one fetches a value, and its cost is the wait
_LEAST_SPILL_BYTES = 64  # less may be a stack for a path that is seldom taken
_TINY_S = 5e-6
_MANY_LAUNCHES = 8
_FEW_PROGRAMS = 0.6
_WAVES_FILLED = 0.75
_LOW_OCCUPANCY = 0.25
# Their makers chose large tiles on purpose, and a caller cannot change them.
_LIBRARY = re.compile(r"nvjet|gemm|gemv2|cutlass|xmma|cublas|cudnn|fmha|flash::", re.IGNORECASE)
_COPY = re.compile(
    r"direct_copy_kernel|_copy_kernel_cuda|^memcpy\d+(_post)?$"  # the last is a graph's
    r"|^aten::(contiguous|clone|to|type_as|reshape|flatten|copy_)$"  # listed only where they copied
)


class Cause(NamedTuple):
    name: str
    evidence: str


def diagnose(cell: Result) -> list[Cause]:
    """The causes whose rules apply to an explained cell, the weightiest first."""
    kernels = cell.kernels or ()
    if not (launched_s := total_s(kernels)):
        return []
    whole_s = max(launched_s, _call_s(cell))  # the rest is Python's, or another library's
    share, ceiling = max(_shares(cell), default=(0.0, None))
    if ceiling and share >= _AT_CEILING:
        return [ceiling]
    found = [(whole_s, cause) for cause in _synchronisation(cell, launched_s, whole_s)]
    found += _copies(cell, whole_s)
    # A GPU's launches are also to blame for the gaps between them.
    found += _tiny_launches(cell, whole_s if _is_on_cpu(cell) else launched_s)
    for kernel in kernels:
        if kernel.time_s >= _MAJOR_SHARE * whole_s:
            found += ((kernel.time_s, cause) for cause in _of_kernel(kernel, share))
    return [cause for _, cause in sorted(found, key=lambda each: -each[0])[:_MOST_CAUSES]]


def _call_s(cell: Result) -> float:
    return (cell.median_s or 0) * (cell.units or 1)


def _is_on_cpu(cell: Result) -> bool:
    return any(kernel.kind == "op" for kernel in cell.kernels or ())


def _shares(cell: Result) -> Iterator[tuple[float, Cause]]:
    """Not on a CPU, whose ceilings are too rough, nor of memory where the cache was warm."""
    if not (call_s := _call_s(cell)) or _is_on_cpu(cell):
        return
    from_memory = cell.bytes if cell.cache == "cold" else None
    for name, work, ceiling, scale, unit in (
        ("memory", from_memory, cell.ceiling_bytes_per_s, 1e9, "GB/s"),
        ("compute", cell.flops, cell.ceiling_flops_per_s, 1e12, "TFLOP/s"),
    ):
        if work and ceiling:
            rate = work / call_s
            probe = "a large copy" if name == "memory" else f"a dense {cell.compute_type} product"
            evidence = f"{figures.number(rate / scale)} {unit} is {figures.percent(rate / ceiling)}"
            yield rate / ceiling, Cause(f"{name} ceiling", f"{evidence} of what {probe} reaches.")


def _synchronisation(cell: Result, launched_s: float, whole_s: float) -> Iterator[Cause]:
    if count := cell.synchronisations:
        times = "once" if count == 1 else f"{count:,} times"
        yield Cause(
            "synchronisation",
            f"the host waits for the device {times} a call, as .item(), .cpu() "
            f"and a boolean mask make it. Its launches fill {duration(launched_s)} of "
            f"{duration(whole_s)}. Keep the value on the device.",
        )


def _copies(cell: Result, whole_s: float) -> Iterator[tuple[float, Cause]]:
    """A call that does nothing else is meant to copy."""
    kernels = cell.kernels or ()
    copies = [k for k in kernels if k.kind == "copy" or _COPY.search(k.name)]
    copies = [k for k in copies if k.bytes is None or k.bytes >= _LEAST_COPY_BYTES]
    copy_s = total_s(copies)
    if len(copies) < len(kernels) and copy_s >= _COPY_SHARE * whole_s:
        name = plain_name(max(copies, key=lambda copy: copy.time_s))
        evidence = (
            f"{duration(copy_s)} of {duration(whole_s)} goes to copying ({name}). Look for "
            ".contiguous(), .to(), or an op that needs another layout."
        )
        yield copy_s, Cause("hidden copy", evidence)


def _tiny_launches(cell: Result, whole_s: float) -> Iterator[tuple[float, Cause]]:
    tiny = [kernel for kernel in cell.kernels or () if kernel.time_s < _TINY_S * kernel.calls]
    count, tiny_s = sum(kernel.calls for kernel in tiny), total_s(tiny)
    if count >= _MANY_LAUNCHES and tiny_s >= whole_s / 2:
        evidence = (
            f"{count:,} launches of {duration(tiny_s / count)} on average make up "
            f"{figures.percent(tiny_s / whole_s)} of the call. Fuse them."
        )
        yield tiny_s, Cause("tiny launches", evidence)


def _of_kernel(kernel: Kernel, ceiling_share: float) -> Iterator[Cause]:
    name, is_own = plain_name(kernel), not _LIBRARY.search(kernel.name)
    if is_own and (kernel.spill_bytes or 0) >= _LEAST_SPILL_BYTES:
        yield Cause(
            "spills",
            f"{name} uses {kernel.registers} registers a thread, and keeps {kernel.spill_bytes:,} "
            "bytes more in local memory. Use a smaller tile, or more warps.",
        )
        return
    units, resident = kernel.multiprocessors, kernel.resident_blocks
    if not (units and resident and kernel.grid) or kernel.time_s < _TINY_S * kernel.calls:
        return
    programs, wave = math.prod(kernel.grid), units * resident
    if programs <= _FEW_PROGRAMS * units:
        yield Cause(
            "few programs",
            f"{name} has {counted(programs, 'program')} for {units} multiprocessors. Use smaller "
            "tiles, or split the reduction.",
        )
    if programs <= wave:
        return
    waves, last = math.ceil(programs / wave), programs % wave
    if 0 < last < wave / 2 and programs <= _WAVES_FILLED * waves * wave:
        yield Cause(
            "last wave",
            f"{name} has {programs:,} programs and the card runs {wave:,} at once, so the last of "
            f"{waves} waves has only {last:,}. Choose tiles that fill whole waves.",
        )
        return
    held_by = {
        "registers": f"{kernel.registers} registers a thread",
        "shared memory": f"{figures.size(kernel.shared_bytes or 0)} of shared memory a program",
    }.get(kernel.limited_by or "")
    is_low = kernel.occupancy is not None and kernel.occupancy <= _LOW_OCCUPANCY
    if held_by and is_low and is_own and ceiling_share < _FAR_FROM_CEILING:
        remedy = "more warps" if kernel.limited_by == "registers" else "fewer stages"
        yield Cause(
            "occupancy",
            f"with {held_by}, {name} fills {figures.percent(kernel.occupancy or 0)} of a "
            f"multiprocessor's warps. Use a smaller tile, or {remedy}.",
        )
