"""Stateful work: linear attention's decode, S += kᵀv and o = qS, with S updated in place.

q, k and v are [heads, tokens, width], and the state is [heads, width, width].
"""

import torch

import benchrun


def stepwise(state, q, k, v):
    outputs = []
    for q_t, k_t, v_t in zip(q.split(1, 1), k.split(1, 1), v.split(1, 1), strict=True):
        state.baddbmm_(k_t.mT, v_t)
        outputs.append(q_t @ state)
    return torch.cat(outputs, 1)


def chunked(state, q, k, v):
    outputs = q @ state + (q @ k.mT).tril() @ v
    state.baddbmm_(k.mT, v)
    return outputs


def restore(state, start, q, k, v):
    """Untimed, before each call, so that every call does the same work on the same state."""
    return state.copy_(start), q, k, v


def reference(state, start, q, k, v):
    updates = k.double()[..., None] * v.double()[..., None, :]
    states = start.double()[:, None] + updates.cumsum(1)
    return torch.einsum("htk,htkv->htv", q.double(), states), states[:, -1]


def build(impl, device, heads, tokens, width):
    start = torch.randn(heads, width, width, device=device)
    state = start.clone()
    q, k, v = (torch.randn(heads, tokens, width, device=device) for _ in range(3))
    return benchrun.Case(
        {"stepwise": stepwise, "chunked": chunked}[impl],
        args=(state, start, q, k, v),
        mutates=[0],
        setup=restore,
        observe=lambda outputs: (outputs, state),  # a wrong final state fails the cell too
        reference=reference,
        units=tokens,  # times are for one token
    )
