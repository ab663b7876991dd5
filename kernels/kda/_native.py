"""The native forward pass: the recurrence in registers, with the state stored after each token."""

import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from .. import _device
from ._config import Config
from ._operands import Storage, Tokens
from ._plan import read
from ._tiles import split_schedule
from ._tokens import (
    address,
    arguments,
    inverse_norm,
    load_gate_parameters,
    load_rows,
    log2_decay,
    sigmoid,
)


@gluon.jit(do_not_specialize=["total"])
def _native(
    plan: gl.tensor,
    matrices: gl.tensor,
    q: gl.tuple,
    k: gl.tuple,
    v: gl.tuple,
    gate: gl.tuple,
    beta: gl.tuple,
    out: gl.tuple,
    a_log: gl.tensor,
    bias: gl.tensor,
    lower_bound: gl.tensor,
    total: gl.tensor,
    H: gl.constexpr,
    D: gl.constexpr,
    K: gl.constexpr,
    W: gl.constexpr,
    ROWS: gl.constexpr,
    LAYOUT: gl.constexpr,
) -> None:
    tile = gl.program_id(0) % (K // ROWS)
    head = gl.program_id(0) // (K // ROWS) % H
    slot, count, start, length = read(plan, gl.program_id(0) // (K // ROWS * H), total, W)
    channel = gl.arange(0, K, gl.SliceLayout(0, LAYOUT))
    row = tile * ROWS + gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))
    parameters = load_gate_parameters(a_log, bias, head, channel, D)

    first = matrices + (slot.to(gl.int64) * W * H + head) * (K * K)
    within = row[:, None] * K + channel[None, :]
    gates = load_rows(gate, start, length, head, channel, D, W)
    qs = load_rows(q, start, length, head, channel, D, W)
    ks = load_rows(k, start, length, head, channel, D, W)
    state = gl.load(first + gl.maximum(count, 0) * (H * K * K) + within).to(gl.float32)
    vs = load_rows(v, start, length, head, row, D, W)
    betas = load_rows(beta, start, length, head, 0, 1, W)
    split_schedule(slot)

    for t in gl.static_range(W):
        key_scale = inverse_norm(gl.sum(ks[t] * ks[t], 0))
        query_scale = inverse_norm(gl.sum(qs[t] * qs[t], 0)) * D**-0.5
        key = (ks[t] * key_scale)[None, :]
        state = state * gl.exp2(log2_decay(gates[t], parameters, lower_bound))[None, :]
        u = sigmoid(betas[t]) * (vs[t] - gl.sum(state * key, 1))
        state = state + u[:, None] * key
        gl.store(first + t * (H * K * K) + within, state, (t < length) & (count >= 0))
        o = gl.where(count < 0, 0.0, gl.sum(state * qs[t][None, :], 1) * query_scale)
        gl.store(address(out, start + t, head) + row, o, (t < length) & (row < D))


def forward(
    storage: Storage, plan: torch.Tensor, layer: int, tokens: Tokens, config: Config
) -> None:
    """Reads each request's accepted matrix, and writes the state after token t to its matrix t."""
    heads, size = storage.matrices.shape[2], storage.size
    # Fewer lanes to a row need fewer shuffles, but each then holds more of every token.
    rows, lanes = (16, size // 8) if storage.width == 1 else (8, size // 4)
    rows = min(config.rows or rows, size)
    vector = min(size // lanes, 16 // storage.matrices.element_size())
    with _device.current(plan.device):
        _native[(len(plan) * heads * (size // rows),)](
            plan,
            storage.matrices[layer],
            **arguments(tokens),
            K=size,
            W=storage.width,
            ROWS=rows,
            LAYOUT=gl.BlockedLayout([1, vector], [32 // lanes, lanes], [config.warps, 1], [1, 0]),
            num_warps=config.warps,
            maxnreg=config.registers,
        )


@gluon.jit(do_not_specialize=["spare"])
def _copy(
    slots: gl.tensor,
    counts: gl.tensor,
    spare: gl.tensor,
    snapshots: gl.tensor,
    matrices: gl.tensor,
    H: gl.constexpr,
    K: gl.constexpr,
    W: gl.constexpr,
) -> None:
    layer = gl.program_id(1).to(gl.int64)
    slot = gl.load(slots + gl.program_id(0) // H)
    slot = gl.where((slot >= 0) & (slot < spare), slot, spare)
    accepted = (layer * (spare + 1) + slot) * W + gl.load(counts + slot)
    source = matrices + (accepted * H + gl.program_id(0) % H) * (K * K)
    target = snapshots + (layer * gl.num_programs(0) + gl.program_id(0)) * (K * K)
    element = gl.arange(0, K * K, gl.BlockedLayout([8], [32], [8], [0]))
    gl.store(target + element, gl.load(source + element))


def snapshot(storage: Storage, slots: torch.Tensor, snapshots: torch.Tensor) -> None:
    """Copies the accepted matrices of `slots` to `snapshots` [L, B, H, V, K]."""
    layers, _, heads = storage.matrices.shape[:3]
    with _device.current(slots.device):
        _copy[(len(slots) * heads, layers)](
            slots,
            storage.counts,
            storage.spare,
            snapshots,
            storage.matrices,
            H=heads,
            K=storage.size,
            W=storage.width,
            num_warps=8,
        )
