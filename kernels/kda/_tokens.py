# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""A token inside a kernel: loading it, and its activations."""

from typing import Any

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from . import reference
from ._operands import Tokens

EPSILON = gl.constexpr(reference.EPSILON)
LOG2_E = gl.constexpr(1.4426950408889634)


def arguments(tokens: Tokens) -> dict[str, Any]:
    """The kernel arguments for `tokens`. A strided tensor is (pointer, token and head strides)."""
    strided = {
        name: (tensor, gl.constexpr(tensor.stride(0)), gl.constexpr(tensor.stride(1)))
        for name, tensor in zip(tokens._fields, tokens[:6], strict=False)
    }
    total, heads, size = tokens.q.shape
    return strided | {
        "a_log": tokens.a_log,
        "bias": tokens.bias,
        "lower_bound": tokens.lower_bound,
        "total": total if tokens.ragged else None,
        "H": heads,
        "D": size,
    }


@gluon.jit
def address(strided: gl.tuple, token: gl.tensor, head: gl.tensor) -> gl.tensor:
    return strided[0] + (token.to(gl.int64) * strided[1] + head.to(gl.int64) * strided[2])


@gluon.jit
def load_rows(
    strided: gl.tuple,
    start: gl.tensor,
    length: gl.tensor,
    head: gl.tensor,
    channel: gl.tensor,
    D: gl.constexpr,
    W: gl.constexpr,
) -> gl.tuple:
    """One fp32 vector for each of a request's W tokens; zeros for those that it lacks."""
    first = address(strided, start, head) + channel
    rows = ()
    for t in gl.static_range(W):
        rows += (gl.load(first, (t < length) & (channel < D), 0.0).to(gl.float32),)
        first = first + strided[1]
    return rows


@gluon.jit
def load_gate_parameters(
    a_log: gl.tensor, bias: gl.tensor, head: gl.tensor, channel: gl.tensor, D: gl.constexpr
) -> gl.tuple:
    shift = gl.load(bias + head * D + channel, channel < D, 0.0)
    return gl.load(a_log + head).to(gl.float32), shift.to(gl.float32)


@gluon.jit
def sigmoid(x: gl.tensor) -> gl.tensor:
    # A division would add a range check, which a denominator of at least 1 does not need.
    return gl.inline_asm_elementwise(
        "rcp.approx.ftz.f32 $0, $1;", "=r,r", [1 + gl.exp2(-LOG2_E * x)], gl.float32, True, 1
    )


@gluon.jit
def log2_decay(gate: gl.tensor, parameters: gl.tuple, lower_bound: gl.tensor) -> gl.tensor:
    """g / ln 2."""
    rate = gl.exp2(LOG2_E * parameters[0])
    x = gate + parameters[1]
    if lower_bound is None:
        # log(1 + e) would round away a small e, and with it all of a slow channel's decay.
        e = gl.exp2(-LOG2_E * gl.abs(x))
        series = e * (1 - e * (1 / 2 - e * (1 / 3 - e / 4)))
        g = -LOG2_E * rate * (gl.maximum(x, 0.0) + gl.where(e < 1 / 32, series, gl.log(1 + e)))
    else:
        g = LOG2_E * lower_bound * sigmoid(rate * x)
    return g


@gluon.jit
def inverse_norm(squares: gl.tensor) -> gl.tensor:
    return gl.rsqrt(squares + EPSILON)
