"""XAttention's estimate: the scores, the block sums, and both together."""

import functools
from collections.abc import Callable
from typing import Any

import torch

import benchrun
from benchrun.kernels import xattention
from benchrun.kernels.xattention import reference

HEAD_DIM = 128
STRIDE = 8
SHARPNESS = 3.0
"""The deviation of Q and K. At 1, block sums are so flat that a constant would pass the check."""
BFLOAT16_TOLERANCE = 1.6e-2
TWO_STAGE_TOLERANCE = 3e-2
"""Sharp scores pass 1024, where rounding to bfloat16 moves a softmax weight by up to 9%."""


def scores(impl: str, device: torch.device, context: int, heads: int) -> benchrun.Case:
    """At 64K the scores fill 4 GiB, so the check takes some rows, and the sum of every row."""
    if impl == "triton":
        _need_gpu(device)
    _need_multiple(context, STRIDE)
    n = context // STRIDE
    q, k = _operands(device, context, heads)
    step = n // 64 | 1  # odd, so that the sampled rows fall all over the kernel's tiles

    def summary(a: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"rows": a[:, :, ::step].float(), "row_sums": a.sum(3, dtype=torch.float32)}

    def expected(q: torch.Tensor, k: torch.Tensor) -> dict[str, torch.Tensor]:
        q = (_reverse_runs(q) if impl == "cublas" else q).float()
        sampled = q.unflatten(2, (n, STRIDE))[:, :, ::step].flatten(2, 3)
        key_sum = k.unflatten(2, (n, STRIDE)).sum(2, dtype=torch.float32)  # scores are linear in K
        return {
            "rows": reference.scores(sampled, k.float(), stride=STRIDE),
            "row_sums": reference.scores(q, key_sum, stride=STRIDE).squeeze(3),
        }

    ops: dict[str, Callable[..., torch.Tensor]] = {
        "cublas": _bmm,
        "triton": functools.partial(xattention.scores, stride=STRIDE),
    }
    return benchrun.Case(
        ops[impl],
        args=(_reverse_runs(q) if impl == "cublas" else q, k),
        reference=expected,
        observe=summary,
        tolerance=BFLOAT16_TOLERANCE,
        flops=2 * heads * n * n * STRIDE * HEAD_DIM,
        bytes=q.nbytes + k.nbytes + 2 * heads * n * n,
    )


def block_sums(
    impl: str, device: torch.device, context: int, heads: int, block: int, segment: str | int
) -> benchrun.Case:
    """`segment` is "block", "row" or a number of columns. It has no effect on torch."""
    if impl == "triton":
        _need_gpu(device)
    _need_multiple(context, block)
    n, ratio = context // STRIDE, block // STRIDE
    a = torch.empty(1, heads, n, n, device=device, dtype=torch.bfloat16)

    def fill(a: torch.Tensor) -> None:
        a.normal_(std=SHARPNESS**2 * (STRIDE * HEAD_DIM) ** 0.5)  # as the scores of sharp Q and K

    fill(a)
    options: dict[str, Any] = {"head_dim": HEAD_DIM, "stride": STRIDE, "block_size": block}
    width = None if segment == "row" else ratio if segment == "block" else int(segment)
    ops: dict[str, Callable[..., torch.Tensor]] = {
        "torch": functools.partial(_softmax_and_sum, ratio=ratio),
        "triton": functools.partial(xattention.block_sums, segment_size=width, **options),
    }
    return benchrun.Case(
        ops[impl],
        args=(a,),
        reference=functools.partial(_by_head, reference.block_sums, **options),
        refill=fill,
        flops=5 * a.numel(),
        bytes=a.nbytes + a.nbytes // ratio**2,
    )


def estimate(
    impl: str, device: torch.device, context: int, heads: int, block: int
) -> benchrun.Case:
    if impl == "cublas":
        return scores(impl, device, context, heads)
    _need_gpu(device)
    q, k = _operands(device, context, heads)
    options: dict[str, Any] = {"stride": STRIDE, "block_size": block}
    op = {"two_stage": _two_stage, "fused": xattention.estimate}[impl]
    return benchrun.Case(
        functools.partial(op, **options),
        args=(q, k),
        reference=functools.partial(_by_head, reference.estimate, **options),
        tolerance=TWO_STAGE_TOLERANCE if impl == "two_stage" else BFLOAT16_TOLERANCE,
        flops=heads * (context // STRIDE) ** 2 * (2 * STRIDE * HEAD_DIM + 5),
        bytes=q.nbytes + k.nbytes + 2 * heads * (context // block) ** 2,
    )


def _reverse_runs(q: torch.Tensor) -> torch.Tensor:
    """Reverses each run of STRIDE tokens, which makes the scores a plain matrix product."""
    return torch.unflatten(q, 2, (-1, STRIDE)).flip(3).flatten(2, 3)


def _bmm(reversed_q: torch.Tensor, k: torch.Tensor) -> torch.Tensor:
    shape = (k.shape[1], -1, STRIDE * HEAD_DIM)
    return torch.bmm(reversed_q.view(shape), k.view(shape).mT)[None]


def _softmax_and_sum(a: torch.Tensor, ratio: int) -> torch.Tensor:
    p = a.float().div_(STRIDE * HEAD_DIM**0.5).softmax(3)
    by_rows = torch.unflatten(p, 2, (-1, ratio)).sum(3)
    return torch.unflatten(by_rows, 3, (-1, ratio)).sum(4).to(a.dtype)


def _two_stage(q: torch.Tensor, k: torch.Tensor, *, stride: int, block_size: int) -> torch.Tensor:
    a = xattention.scores(q, k, stride=stride)
    return xattention.block_sums(a, head_dim=q.shape[3], stride=stride, block_size=block_size)


def _by_head(op: Callable[..., torch.Tensor], *args: torch.Tensor, **options: int) -> torch.Tensor:
    """`op` on one head at a time, which bounds its float32 temporaries."""
    heads = zip(*(x.split(1, dim=1) for x in args), strict=True)
    return torch.cat([op(*head, **options) for head in heads], dim=1)


def _operands(device: torch.device, context: int, heads: int) -> tuple[torch.Tensor, torch.Tensor]:
    shape = (1, heads, context, HEAD_DIM)
    q, k = (torch.empty(shape, device=device, dtype=torch.bfloat16) for _ in range(2))
    return q.normal_(std=SHARPNESS), k.normal_(std=SHARPNESS)


def _need_multiple(context: int, unit: int) -> None:
    if context % unit:
        raise benchrun.Skip(f"context is {context}, but the baseline needs a multiple of {unit}")


def _need_gpu(device: torch.device) -> None:
    if device.type != "cuda":
        raise benchrun.Skip("the Triton kernels need a CUDA GPU")
