"""Your own Triton kernel against torch."""

import torch
import triton
import triton.language as tl

import benchrun


@triton.jit
def softmax_kernel(x, y, columns, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * columns
    column = tl.arange(0, BLOCK)
    inside = column < columns
    row = tl.load(x + start + column, mask=inside, other=-float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + start + column, weights / tl.sum(weights), mask=inside)


def triton_softmax(x):
    rows, columns = x.shape
    y = torch.empty_like(x)
    block = triton.next_power_of_2(columns)
    softmax_kernel[(rows,)](x, y, columns, BLOCK=block, num_warps=4 if block < 4096 else 16)
    return y


def torch_softmax(x):
    return x.softmax(-1)


def build(impl, device, rows, columns, dtype):
    if impl == "triton" and device.type != "cuda" and not triton.knobs.runtime.interpret:
        raise benchrun.Skip("needs a GPU")
    x = torch.randn(rows, columns, device=device, dtype=getattr(torch, dtype))
    return benchrun.Case(
        {"torch": torch_softmax, "triton": triton_softmax}[impl],
        args=(x,),
        reference=lambda x: x.double().softmax(-1),
        bytes=2 * x.nbytes,
    )
