"""The gated RMS norm, at the end of a forward kernel whose program has all of a head's values."""

from typing import Any, NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from . import _tokens
from ._operands import Norm, constant
from ._tiles import pin


class Gate(NamedTuple):
    """`Norm`, for a kernel."""

    z: Any
    weight: Any
    epsilon: Any
    SILU: Any


def argument(norm: Norm | None) -> Gate | None:
    if norm is None:
        return None
    silu = constant(norm.activation == "silu")
    return Gate(_tokens.strided(norm.z), norm.weight, norm.epsilon, silu)


@gluon.constexpr_function
def _by_token(V: int, warps: int) -> gl.BlockedLayout:
    """A warp holds whole tokens, so that their sums need no barrier."""
    return gl.BlockedLayout([1, V // 32], [1, 32], [warps, 1], [1, 0])


@gluon.jit
def _grid(TOKENS: gl.constexpr, V: gl.constexpr) -> gl.tuple:
    layout: gl.constexpr = _by_token(V, gl.num_warps())
    token = gl.arange(0, TOKENS, gl.SliceLayout(1, layout))
    return token[:, None], gl.arange(0, V, gl.SliceLayout(0, layout))[None, :]


@gluon.jit
def load(
    norm: Gate,
    start: gl.tensor,
    length: gl.tensor,
    head: gl.tensor,
    TOKENS: gl.constexpr,
    V: gl.constexpr,
) -> gl.tuple:
    token, value = _grid(TOKENS, V)
    z = gl.load(_tokens.address(norm.z, start + token, head) + value, token < length, 0.0)
    return z, gl.load(norm.weight + value)


@gluon.jit
def factors(norm: Gate, loaded: gl.tuple) -> gl.tensor:
    """[TOKENS, V]: what the normalised outputs are multiplied by."""
    z, weight = _tokens.widen(loaded)
    return pin(weight * _tokens.sigmoid(z) * (z if norm.SILU else 1.0))


@gluon.jit
def store(
    norm: Gate,
    inputs: _tokens.Inputs,
    start: gl.tensor,
    length: gl.tensor,
    head: gl.tensor,
    outputs: gl.tensor,
    scales: gl.tensor,
) -> None:
    """Normalises and writes `outputs` [TOKENS, V], which may have any layout."""
    V: gl.constexpr = outputs.shape[1]
    token, value = _grid(outputs.shape[0], V)
    outputs = gl.convert_layout(outputs, _by_token(V, gl.num_warps()))
    scale = gl.rsqrt(gl.sum(outputs * outputs, 1) * (1 / V) + norm.epsilon)[:, None]
    _tokens.store(inputs, start + token, head, value, outputs * scale * scales, token < length)
