"""Causal linear attention with a carry: three torch forms, the Triton kernels, and fla."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from unittest import mock

import torch
from torch import Tensor

import benchrun
from benchrun.kernels.linear_attention import linear_attention, reference
from benchrun.suites.fla_import import import_fla

Carry = tuple[Tensor, Tensor]
Form = Callable[[Tensor, Tensor, Tensor, Carry], Any]  # returns y and the final carry

FORMS: dict[str, Form] = {
    "einsum": reference.einsum,
    "cumsum": reference.cumsum,
    "chunked": reference.chunked,
    "triton": linear_attention,
}
FLOAT32_TOLERANCE = 1e-5
TF32_TOLERANCE = 1.6e-2
# In the first token's dq and dk, terms of up to 0.5 cancel. TF32 leaves 1e-3 of them, which is a
# third of a typical element of dq at 4096 tokens.
TF32_CANCELLING_TOLERANCE = 0.125


def build(
    impl: str,
    device: torch.device,
    groups: int,
    length: int,
    channels: int,
    dtype: str,
    direction: str,
) -> benchrun.Case:
    if direction not in ("forward", "forward_backward"):
        raise ValueError(f'direction is "{direction}"; it must be "forward" or "forward_backward"')
    peer, normalize = impl in ("fla", "fla_unnormalized"), impl != "fla_unnormalized"
    if (peer or impl == "triton") and device.type != "cuda":
        raise benchrun.Skip("Triton kernels need a CUDA GPU")
    form = _fla(normalize) if peer else FORMS[impl]

    shape = (groups, length, channels)
    empty = functools.partial(torch.empty, shape, device=device, dtype=getattr(torch, dtype))
    args = [empty().uniform_(0.5, 1.5), empty().uniform_(0.5, 1.5), empty().normal_()]
    args.append(0.01 * torch.randn(groups, channels, channels, device=device))
    args.append(0.01 * torch.randn(groups, channels, device=device))
    tokens_bytes, carry_bytes = args[0].nbytes, args[3].nbytes + args[4].nbytes
    products, least_bytes = 2, 4 * tokens_bytes + 2 * carry_bytes
    if direction == "forward_backward":
        args.append(empty().normal_())
        products += 5
        least_bytes += 7 * tokens_bytes + carry_bytes

    fn: Callable[..., dict[str, Tensor]] = functools.partial(_step, form)
    tolerance: float | dict[str, float] | None = FLOAT32_TOLERANCE if dtype == "float32" else None
    if peer:
        fn = _tuned_at_first(fn)
        tolerance = dict.fromkeys(("y", "S", "z", "dq", "dk", "dv"), TF32_TOLERANCE)
        if normalize:
            tolerance |= dict.fromkeys(("dq", "dk"), TF32_CANCELLING_TOLERANCE)
    exact = functools.partial(_exact, normalize)
    return benchrun.Case(
        fn,
        args=args,
        reference=lambda *args: _step(exact, *(x.double() for x in args)),
        tolerance=tolerance,
        flops=products * 2 * groups * length * channels**2,
        bytes=least_bytes,
    )


def _step(
    form: Form, q: Tensor, k: Tensor, v: Tensor, s: Tensor, z: Tensor, dy: Tensor | None = None
) -> dict[str, Tensor]:
    """The forward pass and, given `dy`, the backward pass to q, k and v."""
    q, k, v = (x.detach().requires_grad_(dy is not None) for x in (q, k, v))
    y, carry = form(q, k, v, (s, z))
    results = dict(zip(("y", "S", "z"), (x.detach() for x in (y, *carry)), strict=False))
    if dy is not None:
        results.update(zip(("dq", "dk", "dv"), torch.autograd.grad(y, (q, k, v), dy), strict=True))
    return results


def _exact(
    normalize: bool, q: Tensor, k: Tensor, v: Tensor, carry: Carry
) -> tuple[Tensor, tuple[Tensor, ...]]:
    y, (s, z) = reference.chunked(q, k, v, carry, chunk=128)
    if normalize:
        return y, (s, z)
    return y * (q * (k.cumsum(1) + carry[1][:, None])).sum(-1, keepdim=True), (s,)


def _fla(normalize: bool) -> Form:
    chunk_linear_attn = import_fla("fla.ops.linear_attn", unrun=["fla.ops"]).chunk_linear_attn

    def form(q: Tensor, k: Tensor, v: Tensor, carry: Carry) -> tuple[Tensor, tuple[Tensor, ...]]:
        # Each group is a sequence with one head, so fla's layout needs no copy.
        s, z = carry[0].unsqueeze(1), carry[1][:, None, None]
        y, final = chunk_linear_attn(
            *(x.unsqueeze(2) for x in (q, k, v)),
            scale=1.0,
            initial_state=(s, z) if normalize else s,
            output_final_state=True,
            normalize=normalize,
        )
        return y.squeeze(2), tuple(x.squeeze(1, 2) for x in (final if normalize else [final]))

    return form


def _tuned_at_first(step: Callable[..., dict[str, Tensor]]) -> Callable[..., dict[str, Tensor]]:
    """In the first call, and not in the build, a cell has the card to itself."""
    is_tuned = False

    def fn(*args: Tensor) -> dict[str, Tensor]:
        nonlocal is_tuned
        if is_tuned:
            return step(*args)
        is_tuned = True
        return _tune(functools.partial(step, *args), args[0].shape)

    return fn


def _tune(call: Callable[[], dict[str, Tensor]], shape: torch.Size) -> dict[str, Tensor]:
    """Lets fla try all its configurations, compiled side by side and each timed for 10 ms.

    Returns the result of `call`. Triton keeps the winners on disk for later cells of this `shape`.
    """
    import triton

    run = triton.runtime.Autotuner.run

    class ShapedKey(tuple[object, ...]):
        """Triton files winners under a key's text, and fla's leave out the length and the batch."""

        def __str__(self) -> str:
            return f"{tuple(self)} {shape}"

    def run_tuned(tuner: Any, *args: Any, **kwargs: Any) -> Any:
        look_up = functools.partial(triton.runtime.Autotuner.check_disk_cache, tuner)
        tuner.check_disk_cache = lambda key, *rest: look_up(ShapedKey(key), *rest)
        tuner.do_bench = functools.partial(triton.testing.do_bench, warmup=1, rep=10)
        prune, bench = tuner.prune_configs, tuner._bench

        @functools.cache
        def compile_all() -> None:
            with (
                ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
                triton.AsyncCompileMode(pool, ignore_errors=True),
            ):
                for config in prune(kwargs):
                    tuner.fn.run(*args, **kwargs | config.all_kwargs() | {"warmup": True})

        def bench_compiled(*args: Any, **kwargs: Any) -> Any:
            compile_all()
            return bench(*args, **kwargs)

        with mock.patch.object(tuner, "_bench", bench_compiled):
            return run(tuner, *args, **kwargs)

    with mock.patch.object(triton.runtime.Autotuner, "run", run_tuned):
        return call()
