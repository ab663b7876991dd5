"""Causal linear attention in plain torch, three ways. They run on any device.

Each takes and returns what `linear_attention` does, and also takes float64. 16-bit inputs are
widened to float32 as they are used.
"""

from collections.abc import Callable

import torch

from ._arguments import Carry, Result, check, state_dtype

__all__ = ["chunked", "cumsum", "einsum"]

GUARD = 1e-10  # a token whose |δ| is no larger gives zeros
EPSILON = 1e-20


def einsum(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, carry: Carry | None = None) -> Result:
    """Builds every token's state, by multiplying all the kₜvₜᵀ with a triangle of ones."""
    check("einsum", q, k, v, carry)

    def prefix_sums(x: torch.Tensor) -> torch.Tensor:
        triangle = x.new_ones(x.shape[-3], x.shape[-3]).tril()
        return torch.einsum("ti,...ikv->...tkv", triangle, x)

    return _from_every_state(q, k, v, carry, prefix_sums)


def cumsum(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, carry: Carry | None = None) -> Result:
    """Builds every token's state, by a scan over all the kₜvₜᵀ."""
    check("cumsum", q, k, v, carry)
    return _from_every_state(q, k, v, carry, lambda x: x.cumsum(-3))


def chunked(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    carry: Carry | None = None,
    *,
    chunk: int = 64,
) -> Result:
    """Attends within each `chunk` tokens by a masked product, and across chunks by the state."""
    check("chunked", q, k, v, carry)
    if chunk < 1:
        raise ValueError(f"chunked: chunk is {chunk}; it must be at least 1")
    s, z = _start(q, v, carry)
    outputs = []
    for parts in zip(*(x.split(chunk, -2) for x in (q, k, v)), strict=True):
        queries, keys, values = (x.to(s.dtype) for x in parts)
        scores = (queries @ keys.mT).tril()
        delta = scores.sum(-1, keepdim=True) + queries @ z[..., None]
        outputs.append(_normalize(scores @ values + queries @ s, delta).to(q.dtype))
        s = s + keys.mT @ values
        z = z + keys.sum(-2)
    y = torch.cat(outputs, -2)
    return y if carry is None else (y, (s, z))


def _from_every_state(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    carry: Carry | None,
    prefix_sums: Callable[[torch.Tensor], torch.Tensor],
) -> Result:
    """`prefix_sums` runs along the tokens of a (..., tokens, keys, values) tensor."""
    s, z = _start(q, v, carry)
    queries, keys, values = (x.to(s.dtype) for x in (q, k, v))
    states = prefix_sums(keys[..., :, None] * values[..., None, :])
    key_sums = prefix_sums(keys[..., None]).squeeze(-1)
    if carry is not None:
        states = states + s[..., None, :, :]
        key_sums = key_sums + z[..., None, :]
    numerator = (queries[..., None, :] @ states).squeeze(-2)
    y = _normalize(numerator, (queries * key_sums).sum(-1, keepdim=True)).to(q.dtype)
    if carry is None:
        return y
    # Not a slice of `states`: a view would keep them all alive, and there may be no token.
    return y, (s + keys.mT @ values, z + keys.sum(-2))


def _start(q: torch.Tensor, v: torch.Tensor, carry: Carry | None) -> Carry:
    dtype = state_dtype(q.dtype)
    if carry is not None:
        return carry[0].to(dtype), carry[1].to(dtype)
    shape = (*q.shape[:-2], q.shape[-1])
    return q.new_zeros((*shape, v.shape[-1]), dtype=dtype), q.new_zeros(shape, dtype=dtype)


def _normalize(numerator: torch.Tensor, delta: torch.Tensor) -> torch.Tensor:
    # Masking before the division keeps a guarded token's gradients zero, where 0·∞ would be NaN.
    return numerator / torch.where(delta.abs() > GUARD, delta + EPSILON, torch.inf)
