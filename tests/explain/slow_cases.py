"""Calls that are each slow for one reason, and some that are not slow."""

import os
from pathlib import Path

import torch
import triton
import triton.language as tl

from benchrun import Case


@triton.jit
def product(a, b, out, n, depth, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    columns = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for k in range(0, depth, K):
        left = tl.load(a + rows * depth + k + tl.arange(0, K)[None, :])
        right = tl.load(b + (k + tl.arange(0, K)[:, None]) * n + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * n + columns, total.to(out.dtype.element_ty))


def normal(*shape, dtype=torch.float16):
    return torch.randn(shape, device="cuda").to(dtype)


def tiled(m, n, depth, tile, dtype=torch.float16, **launch):
    def fn(a, b):
        out = a.new_empty(m, n)
        product[m // tile[0], n // tile[1]](a, b, out, n, depth, *tile, **launch)
        return out

    args = (normal(m, depth, dtype=dtype), normal(depth, n, dtype=dtype))
    return Case(fn, args, check=False, flops=2 * m * n * depth)


def library(fn, dtype, n=4096):
    args = (normal(n, n, dtype=dtype), normal(n, n, dtype=dtype).T)
    return Case(fn, args, check=False, flops=2 * n**3)


def chain(x):
    for _ in range(40):
        x = x + 1
    return x


def build(impl):
    multiprocessors = torch.cuda.get_device_properties().multi_processor_count
    match impl:
        case "spills":
            return tiled(4096, 4096, 1024, (128, 256, 64), num_warps=4)
        case "few_programs":
            return tiled(256, 512, 16384, (128, 128, 64), num_warps=8)
        case "last_wave":
            return tiled(128 * (multiprocessors + 2), 256, 4096, (128, 256, 64), num_warps=8)
        case "occupancy":
            return tiled(4096, 4096, 1024, (32, 64, 128), num_warps=2, num_stages=6)
        case "triton_tf32":
            return tiled(4096, 4096, 1024, (128, 128, 32), torch.float32, num_warps=8)
        case "tiny_launches":
            return Case(chain, (normal(1024),), check=False)
        case "hidden_copy":
            return Case(lambda x: x.T.softmax(-1), (normal(4096, 4096),), check=False)
        case "synchronisation":
            return Case(lambda x: x * x.max().item(), (normal(4096, 1024),), check=False)
        case "cublas":
            return library(torch.mm, torch.bfloat16)
        case "cublas_float32":
            return library(torch.mm, torch.float32)
        case "cublas_float8":
            one = torch.ones((), device="cuda")
            how = {"out_dtype": torch.bfloat16, "use_fast_accum": True}
            return library(
                lambda a, b: torch._scaled_mm(a, b, one, one, **how), torch.float8_e4m3fn
            )
        case "memcpy" | "copy_kernel":
            x = normal(1 << 28)
            return Case(
                torch.clone if impl == "memcpy" else torch.neg,
                (x,),
                check=False,
                bytes=2 * x.nbytes,
            )
    raise ValueError(impl)


def wrapped(impl):
    """The same work in one kernel or two, and the quicker has a slow wrapper."""

    def fused(x):
        sum(range(50_000))
        return x.add(1)

    return Case(fused if impl == "fused" else lambda x: x.sub(1).add(2), (normal(1024).round(),))


def placed(impl):
    """It leaves a file for each address at which a process has captured it."""
    own, packed = normal(1024), {}

    def fn(x):
        if impl == "packs_the_last" and x.data_ptr() not in packed:
            packed.clear()
            packed[x.data_ptr()] = x.repeat(1 << 14)
        if impl == "refuses_copies" and x is not own:
            raise ValueError("this is not my tensor")
        if torch.cuda.is_current_stream_capturing():
            Path(os.environ["PLACES"], f"{impl} {os.getpid()} {x.data_ptr()}").touch()
        return -packed.get(x.data_ptr(), x)

    return Case(fn, (own,), check=False)
