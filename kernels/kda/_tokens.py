# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""A token inside a kernel: loading it, and its activations."""

from typing import Any, NamedTuple

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from . import reference
from ._operands import Tokens, constant

EPSILON = gl.constexpr(reference.EPSILON)
LOG2_E = gl.constexpr(1.4426950408889634)


class Inputs(NamedTuple):
    """`Tokens`, for a kernel. GROUP heads share q and k, and a head has GATES decays."""

    q: Any
    k: Any
    v: Any
    gate: Any
    beta: Any
    out: Any
    a_log: Any
    bias: Any
    lower_bound: Any
    D: Any
    GATES: Any
    GROUP: Any


def strided(tensor: torch.Tensor) -> tuple[Any, ...]:
    """(pointer, *strides), for a kernel."""
    return tensor, *map(constant, tensor.stride())


def argument(tokens: Tokens) -> Inputs:
    q, k, v, gate, beta, out = (strided(x)[:3] for x in tokens[:6])
    sizes = tokens.v.shape[2], tokens.gate.shape[2], tokens.v.shape[1] // tokens.q.shape[1]
    parameters = tokens.a_log, tokens.bias, tokens.lower_bound
    return Inputs(q, k, v, gate, beta, out, *parameters, *map(constant, sizes))


@gluon.jit
def address(strided: gl.tuple, token: gl.tensor, head: gl.tensor) -> gl.tensor:
    return strided[0] + (token.to(gl.int64) * strided[1] + head.to(gl.int64) * strided[2])


@gluon.jit
def _load_rows(
    strided: gl.tuple,
    start: gl.tensor,
    length: gl.tensor,
    head: gl.tensor,
    channel: gl.tensor,
    D: gl.constexpr,
    W: gl.constexpr,
) -> gl.tuple:
    first = address(strided, start, head) + channel
    rows = ()
    for t in gl.static_range(W):
        rows += (gl.load(first, (t < length) & (channel < D), 0.0),)
        first = first + strided[1]
    return rows


@gluon.jit
def load(
    inputs: Inputs,
    start: gl.tensor,
    length: gl.tensor,
    head: gl.tensor,
    channel: gl.tensor,
    row: gl.tensor,
    W: gl.constexpr,
) -> gl.tuple:
    """((qs, ks, vs), betas, gating): W of each, as they are stored; zeros past `length`."""
    decay = channel if inputs.GATES > 1 else channel * 0
    a_log = gl.load(inputs.a_log + head)
    bias = gl.load(inputs.bias + head * inputs.GATES + decay, decay < inputs.GATES, 0.0)
    gates = _load_rows(inputs.gate, start, length, head, decay, inputs.GATES, W)
    qs = _load_rows(inputs.q, start, length, head // inputs.GROUP, channel, inputs.D, W)
    ks = _load_rows(inputs.k, start, length, head // inputs.GROUP, channel, inputs.D, W)
    vs = _load_rows(inputs.v, start, length, head, row, inputs.D, W)
    betas = _load_rows(inputs.beta, start, length, head, 0, 1, W)
    return (qs, ks, vs), betas, (gates, a_log, bias)


@gluon.jit
def widen(vectors: gl.tuple) -> gl.tuple:
    wide = ()
    for t in gl.static_range(len(vectors)):
        wide += (vectors[t].to(gl.float32),)
    return wide


@gluon.jit
def store(
    inputs: Inputs,
    token: gl.tensor,
    head: gl.tensor,
    row: gl.tensor,
    output: gl.tensor,
    wanted: gl.tensor,
) -> None:
    gl.store(address(inputs.out, token, head) + row, output, wanted & (row < inputs.D))


@gluon.jit
def blank(
    inputs: Inputs,
    start: gl.tensor,
    end: gl.tensor,
    head: gl.tensor,
    row: gl.tensor,
    W: gl.constexpr,
) -> None:
    """Gives up to W tokens an output of zero."""
    for t in gl.static_range(W):
        store(inputs, start + t, head, row, 0.0, start + t < end)


@gluon.jit
def sigmoid(x: gl.tensor) -> gl.tensor:
    # A division would add a range check, which a denominator of at least 1 does not need.
    return gl.inline_asm_elementwise(
        "rcp.approx.ftz.f32 $0, $1;", "=r,r", [1 + gl.exp2(-LOG2_E * x)], gl.float32, True, 1
    )


@gluon.jit
def _log(x: gl.tensor) -> gl.tensor:
    """For x from 1 to 2, within 2^-22. `gl.log` is a routine of some twenty instructions."""
    log2 = gl.inline_asm_elementwise("lg2.approx.ftz.f32 $0, $1;", "=r,r", [x], gl.float32, True, 1)
    return log2 * (1 / LOG2_E)


@gluon.jit
def log2_decay(inputs: Inputs, gating: gl.tuple, t: gl.constexpr) -> gl.tensor:
    """Token t's g / ln 2."""
    gates, a_log, bias = gating
    rate = gl.exp2(LOG2_E * a_log.to(gl.float32))
    x = gates[t].to(gl.float32) + bias.to(gl.float32)
    if inputs.lower_bound is None:
        # log(1 + e) would round away a small e, and with it all of a slow channel's decay.
        e = gl.exp2(-LOG2_E * gl.abs(x))
        series = e * (1 - e * (1 / 2 - e * (1 / 3 - e / 4)))
        g = -LOG2_E * rate * (gl.maximum(x, 0.0) + gl.where(e < 1 / 32, series, _log(1 + e)))
    else:
        g = LOG2_E * inputs.lower_bound * sigmoid(rate * x)
    return g


@gluon.jit
def inverse_norm(squares: gl.tensor) -> gl.tensor:
    return gl.rsqrt(squares + EPSILON)
