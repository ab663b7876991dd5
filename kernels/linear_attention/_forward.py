"""The forward pass: one kernel, which keeps the state in registers."""

import triton
import triton.language as tl
from torch import Tensor

from .. import _device
from . import _pieces, _tiles
from ._tiling import Tiling, padded
from .reference import EPSILON, GUARD

_EPSILON = tl.constexpr(EPSILON)
_GUARD = tl.constexpr(GUARD)


@triton.jit
def reciprocal(delta: tl.tensor) -> tl.tensor:
    """1/δ, or zero for a guarded token."""
    return tl.where(tl.abs(delta) > _GUARD, 1.0 / (delta + _EPSILON), 0.0)


@triton.jit
def _linear_attention_forward(
    q_in: tl.tuple,
    k_in: tl.tuple,
    v_in: tl.tuple,
    s_in: tl.tuple,
    z_in: tl.tensor,
    y_out: tl.tensor,
    s_out: tl.tensor,
    z_out: tl.tensor,
    length: tl.tensor,
    KEYS: tl.constexpr,
    VALUES: tl.constexpr,
    PADDED_KEYS: tl.constexpr,
    CHUNK: tl.constexpr,
    COLUMNS: tl.constexpr,
    PIECES: tl.constexpr,
) -> None:
    """A program walks one group, for COLUMNS of its value channels."""
    parts: tl.constexpr = (VALUES + COLUMNS - 1) // COLUMNS
    group = tl.program_id(0) // parts
    part = tl.program_id(0) % parts
    keys = tl.arange(0, PADDED_KEYS)
    values = part * COLUMNS + tl.arange(0, COLUMNS)
    steps = tl.arange(0, CHUNK)

    if s_in is None:
        s = tl.zeros((PADDED_KEYS, COLUMNS), tl.float32)
        z = tl.zeros((PADDED_KEYS,), tl.float32)
    else:
        s = _tiles.load(s_in, group, 0, PADDED_KEYS, values, KEYS, VALUES).to(tl.float32)
        z = _tiles.load_vector(z_in, group, keys, KEYS)
    if PIECES == 1:
        # bfloat16 tiles never pass through registers, so tensor cores also sum z and δ: a fifth
        # faster on an H100. z fills two of 16 columns, the least that a product takes.
        lanes = tl.arange(0, 16)[None, :]
        z = tl.broadcast_to(z[:, None], (PADDED_KEYS, 16))
        ones = _pieces.exact((steps[:, None] < length) & (lanes < 2))

    for start in range(0, length, CHUNK):
        q = _tiles.load(q_in, group, start, CHUNK, keys, length, KEYS)
        k = _tiles.load(k_in, group, start, CHUNK, keys, length, KEYS)
        v = _tiles.load(v_in, group, start, CHUNK, values, length, VALUES)
        if PIECES > 1:
            delta = tl.sum(q.to(tl.float32) * z[None, :], 1)
            z += tl.sum(k.to(tl.float32), 0)
        ks = _pieces.transposed(_pieces.split(k, PIECES))
        vs = _pieces.split(v, PIECES)
        before = _pieces.split(s, PIECES)
        qs = _pieces.split(q, PIECES)

        if PIECES == 1:
            # The leading piece of z in one column, and what it leaves in the other.
            leading = z.to(tl.bfloat16).to(tl.float32)
            both = tl.where(lanes == 0, leading, tl.where(lanes == 1, z - leading, 0.0))
            deltas = _pieces.product(qs, _pieces.split(both, 1), tl.zeros((CHUNK, 16), tl.float32))
        y = _pieces.product(qs, before, tl.zeros(v.shape, tl.float32))
        scores = _pieces.product(qs, ks, tl.zeros((CHUNK, CHUNK), tl.float32))
        scores = tl.where(steps[:, None] >= steps[None, :], scores, 0.0)
        if PIECES == 1:
            delta = tl.sum(deltas, 1)
        delta += tl.sum(scores, 1)
        y = _pieces.accumulate(y, _pieces.split(scores, PIECES), vs)
        s = _pieces.accumulate(s, ks, vs)
        if PIECES == 1:
            z = _pieces.product(ks, ones, z)
        _tiles.store(y_out, y * reciprocal(delta)[:, None], group, start, values, length, VALUES)

    if s_in is not None:
        if PIECES == 1:
            z = tl.sum(tl.where(lanes == 0, z, 0.0), 1)
        _tiles.store(s_out, s, group, 0, values, KEYS, VALUES)
        if part == 0:
            _tiles.store_vector(z_out, z, group, keys, KEYS)


def launch(
    inputs: tuple[Tensor, ...],
    carry: tuple[Tensor | None, Tensor | None],
    outputs: tuple[Tensor, ...],
    tiling: Tiling,
) -> None:
    """From q, k, v and the carry, fills y and, if there is a carry, the final S and z."""
    (q, _, v), (s, z) = inputs, carry
    batch, heads, length, keys = q.shape
    values = v.shape[3]
    with _device.current(q.device):
        _linear_attention_forward[(batch * heads * triton.cdiv(values, tiling.columns),)](
            *map(_tiles.operand, (*inputs, s)),
            z if z is None else z.contiguous(),
            *outputs,
            length,
            KEYS=keys,
            VALUES=values,
            PADDED_KEYS=padded(keys),
            **tiling.options(),
        )
