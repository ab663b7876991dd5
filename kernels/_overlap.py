"""Starting a kernel while the one ahead of it in the stream ends (compute capability 9.0 and up).

CUDA calls this programmatic dependent launch. Until `wait` returns, the kernel ahead may still be
writing, so nothing may be loaded or stored. A prefetch into L2 is safe even then: every write goes
through L2, so it cannot leave a stale copy.
"""

import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_wait


@triton.jit
def prefetch_each(starts: tl.tensor, elements: tl.tensor) -> None:
    """Asks L2 for `elements` from each of `starts`, where that count is positive.

    Give each thread one entry: threads that share an entry repeat its request. The instruction
    takes whole 16-byte units, so the start and the size are rounded down.
    """
    size_bytes = elements.to(tl.int32) * (starts.dtype.element_ty.primitive_bitwidth // 8)
    tl.inline_asm_elementwise(
        """{
        .reg .pred wanted;
        setp.gt.s32 wanted, $2, 0;
        @wanted cp.async.bulk.prefetch.L2.global [$1], $2;
        mov.b32 $0, 0;
        }""",
        "=r,l,r",
        [starts.to(tl.int64) & -16, size_bytes & -16],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )


@triton.jit
def prefetch(start: tl.tensor, elements: tl.tensor) -> None:
    """Asks L2 for one run of `elements`, from the program's first thread."""
    thread = tl.arange(0, tl.extra.cuda.num_threads())
    prefetch_each(start, tl.where(thread == 0, elements, 0))


@triton.jit
def wait() -> None:
    """Returns once the kernel ahead has ended and its writes can be seen."""
    gdc_wait()


@triton.jit
def release(now: tl.tensor) -> None:
    """If `now`, lets the next kernel start, as soon as every other program has done so or ended.

    Call it only after `wait`, so that at most two kernels overlap. It is a predicated instruction
    and not a branch, so that a loop around it is still pipelined.
    """
    tl.inline_asm_elementwise(
        """{
        .reg .pred now;
        setp.ne.s32 now, $1, 0;
        @now griddepcontrol.launch_dependents;
        mov.b32 $0, 0;
        }""",
        "=r,r",
        [tl.cast(now, tl.int32)],
        dtype=tl.int32,
        is_pure=False,
        pack=1,
    )
