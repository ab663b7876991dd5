"""The second kernel of the backward pass: dk, dv and the carry's gradients, from the last token.

Both are linear attentions backwards in time, outᵢ = Σ_{t≥i} (scaleₜ aᵢ·bₜ + biasₜ) cₜ:

    out   a   b    c    bias   state
    dk    v   dy   q    w      Rᵀ, and r, which ends as dz₀
    dv    k   q    dy   none   R, which ends as dS₀

They share no result, so each has programs of its own.
"""

import triton
import triton.language as tl
from torch import Tensor

from benchrun.kernels import _device
from benchrun.kernels.linear_attention import _pieces, _tiles
from benchrun.kernels.linear_attention._tiling import Tiling, padded


@triton.jit
def _sweep(
    operands: tl.tuple,
    carry: tl.tuple,
    scale_in: tl.tensor,
    bias_in: tl.tensor,
    out: tl.tensor,
    carry_out: tl.tensor,
    group: tl.tensor,
    part: tl.tensor,
    length: tl.tensor,
    INNER: tl.constexpr,
    PADDED_INNER: tl.constexpr,
    WIDTH: tl.constexpr,
    CHUNK: tl.constexpr,
    COLUMNS: tl.constexpr,
    PIECES: tl.constexpr,
    MODE: tl.constexpr,
) -> None:
    """One row of the table, for COLUMNS of the WIDTH channels of c. a and b have INNER."""
    inner = tl.arange(0, PADDED_INNER)
    columns = part * COLUMNS + tl.arange(0, COLUMNS)
    steps = tl.arange(0, CHUNK)
    state = tl.zeros((PADDED_INNER, COLUMNS), tl.float32)
    r = tl.zeros((COLUMNS,), tl.float32)
    if carry[0] is not None:
        if bias_in is None:
            state = _tiles.load(carry[0], group, 0, PADDED_INNER, columns, INNER, WIDTH)
        else:
            state = _tiles.load(carry[0], group, part * COLUMNS, COLUMNS, inner, WIDTH, INNER).T
    state = state.to(tl.float32)
    if carry[1] is not None:
        r = _tiles.load_vector(carry[1], group, columns, WIDTH)
    lanes = tl.arange(0, 16)[None, :]
    if MODE & 4:
        r = tl.where(lanes == 0, r[:, None], 0.0)
    else:
        r = r[None, :]
    if MODE & 1:
        r = tl.broadcast_to(r, (CHUNK, COLUMNS))

    chunks = tl.cdiv(length, CHUNK)
    if MODE & 256:
        _tiles.prefetch(operands[0], group, (chunks - 1) * CHUNK, CHUNK, length, INNER)
        _tiles.prefetch(operands[1], group, (chunks - 1) * CHUNK, CHUNK, length, INNER)
        _tiles.prefetch(operands[2], group, (chunks - 1) * CHUNK, CHUNK, length, WIDTH)
    for index in tl.range(chunks, num_stages=MODE % 256 // 16 if MODE % 256 >= 16 else None):
        start = (chunks - 1 - index) * CHUNK
        tokens = start + steps
        a = _tiles.load(operands[0], group, start, CHUNK, inner, length, INNER)
        b = _tiles.load(operands[1], group, start, CHUNK, inner, length, INNER)
        c = _tiles.load(operands[2], group, start, CHUNK, columns, length, WIDTH)
        scale = _tiles.load_vector(scale_in, group, tokens, length)
        if MODE & 8:
            scale = _pieces.pinned(scale)
        later = tl.sum(r, 1)[None, :] if MODE & 4 else r
        if bias_in is not None:
            bias = _tiles.load_vector(bias_in, group, tokens, length)
            if MODE & 8:
                bias = _pieces.pinned(bias)
            if not MODE & 5:
                r += tl.sum(bias[:, None] * c.to(tl.float32), 0)[None, :]
        if MODE & 2:
            b = b.to(tl.float32) * scale[:, None]
        a_pieces = _pieces.split(a, PIECES)
        b_pieces = _pieces.transposed(_pieces.split(b, PIECES))
        if MODE & 256:
            _tiles.prefetch(operands[0], group, tl.maximum(start - CHUNK, 0), CHUNK, length, INNER)
            _tiles.prefetch(operands[1], group, tl.maximum(start - CHUNK, 0), CHUNK, length, INNER)
            _tiles.prefetch(operands[2], group, tl.maximum(start - CHUNK, 0), CHUNK, length, WIDTH)
        c_pieces = _pieces.split(c, PIECES)

        before = _pieces.split(state, PIECES)
        if MODE & 2:
            state = _pieces.accumulate(state, b_pieces, c_pieces)
        else:
            scaled = _pieces.split(tl.trans(b).to(tl.float32) * scale[None, :], PIECES)
            state = _pieces.accumulate(state, scaled, c_pieces)
        state = _pieces.settled(state)
        scores = _pieces.product(a_pieces, b_pieces, tl.zeros((CHUNK, CHUNK), tl.float32))
        if not MODE & 2:
            scores *= scale[None, :]
        if bias_in is not None:
            scores += bias[None, :]
        scores = tl.where(steps[:, None] <= steps[None, :], scores, 0.0)
        total = _pieces.product(_pieces.split(scores, PIECES), c_pieces, tl.zeros(c.shape, tl.float32))
        total = _pieces.accumulate(total, a_pieces, before)
        if bias_in is not None:
            total += later
            if MODE & 4:
                r = _pieces.settled(_pieces.product(_pieces.transposed(c_pieces), _pieces.paired(bias[:, None]), r))
            if MODE & 1:
                rows = _pieces.split(tl.broadcast_to(bias[None, :], (CHUNK, CHUNK)), PIECES)
                r = _pieces.settled(_pieces.product(rows, c_pieces, r))
        _tiles.store(out, total, group, start, columns, length, WIDTH)

    if carry_out is not None:
        if bias_in is not None:
            _tiles.store_vector(carry_out, tl.sum(r, 1) if MODE & 4 else tl.max(r, 0), group, columns, WIDTH)
        else:
            _tiles.store(carry_out, state, group, 0, columns, INNER, WIDTH)


@triton.jit
def _linear_attention_backward_kv(
    q: tl.tuple,
    k: tl.tuple,
    v: tl.tuple,
    dy: tl.tuple,
    ds: tl.tuple,
    dz: tl.tensor,
    scale: tl.tensor,
    w: tl.tensor,
    dk_out: tl.tensor,
    dv_out: tl.tensor,
    ds_out: tl.tensor,
    dz_out: tl.tensor,
    length: tl.tensor,
    KEYS: tl.constexpr,
    VALUES: tl.constexpr,
    PADDED_KEYS: tl.constexpr,
    PADDED_VALUES: tl.constexpr,
    CHUNK: tl.constexpr,
    COLUMNS: tl.constexpr,
    PIECES: tl.constexpr,
    MODE: tl.constexpr,
) -> None:
    # A group's programs are neighbours, so that they find each other's tiles in L2.
    key_parts: tl.constexpr = (KEYS + COLUMNS - 1) // COLUMNS
    parts: tl.constexpr = key_parts + (VALUES + COLUMNS - 1) // COLUMNS
    group = tl.program_id(0) // parts
    part = tl.program_id(0) % parts
    # fmt: off
    if part < key_parts:
        _sweep(
            (v, dy, q), (ds, dz), scale, w, dk_out, dz_out, group, part,
            length, VALUES, PADDED_VALUES, KEYS, CHUNK, COLUMNS, PIECES, MODE,
        )
    else:
        _sweep(
            (k, q, dy), (ds, None), scale, None, dv_out, ds_out, group, part - key_parts,
            length, KEYS, PADDED_KEYS, VALUES, CHUNK, COLUMNS, PIECES, MODE,
        )
    # fmt: on


def launch(
    inputs: tuple[Tensor, ...],
    weights: tuple[Tensor, Tensor],
    carry: tuple[Tensor | None, Tensor | None],
    gradients: tuple[Tensor, ...],
    tiling: Tiling,
) -> None:
    """From q, k, v, dy, (scale, w) and (dS, dz), fills dk, dv and, unless empty, dS₀ and dz₀."""
    (q, _, v, _), (ds, dz), (dk, dv, *to_carry) = inputs, carry, gradients
    batch, heads, length, keys = q.shape
    values = v.shape[3]
    parts = triton.cdiv(keys, tiling.columns) + triton.cdiv(values, tiling.columns)
    with _device.current(q.device):
        _linear_attention_backward_kv[(batch * heads * parts,)](
            *map(_tiles.operand, (*inputs, ds)),
            dz if dz is None else dz.contiguous(),
            *weights,
            dk,
            dv,
            *(x if x.numel() else None for x in to_carry),
            length,
            KEYS=keys,
            VALUES=values,
            PADDED_KEYS=padded(keys),
            PADDED_VALUES=padded(values),
            **tiling.options(),
        )
