# mypy: disable-error-code="assignment"
# A kernel grows its tuples at compile time, and cannot annotate them.
"""The forward pass that leaves records: compact, inline and precompute.

One program serves a (request, head). A token needs what its key and query, decayed back to the
start of the round, read in the state from before the round. These 2W *probes* form one narrow
tile: one product with the checkpoint and two small ones with the records give all their reads.
Forward substitution then adds what the round's own tokens wrote.

All but the product with the checkpoint and the substitution is done while the checkpoint arrives.
"""

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import async_copy

from .. import _device
from . import _checkpoint, _plan, _records, _round, _tiles, _tokens
from ._config import Config
from ._operands import Storage, Tokens


@gluon.jit
def _probe_operand(
    probes: gl.shared_memory_descriptor, i: gl.constexpr, N: gl.constexpr
) -> gl.tensor:
    """Chunk i of the probes, as a right operand [N, PROBES]."""
    layout: gl.constexpr = _tiles.operand(1, probes.dtype, probes.shape[1])
    return probes.slice(i * N, N, 1).permute([1, 0]).load(layout)


@gluon.jit
def _weigh(
    keys: gl.shared_memory_descriptor,
    probes: gl.shared_memory_descriptor,
    N: gl.constexpr,
    EXACT: gl.constexpr,
) -> gl.tensor:
    """keys @ probesᵀ, as a right operand. Each warp works out all of it, to spare a barrier."""
    K: gl.constexpr = keys.shape[1]
    zero = gl.full([keys.shape[0], probes.shape[0]], 0, gl.float32, _tiles.accumulator(K))
    sums = zero, zero, zero
    for i in gl.static_range(K // N):
        left = keys.slice(i * N, N, 1).load(_tiles.operand(0, keys.dtype, K))
        sums = _tiles.accumulate(sums, left, _probe_operand(probes, i, N), EXACT)
    weights = _tiles.rounded(_tiles.gather(sums, EXACT), keys.dtype, EXACT)
    return gl.convert_layout(weights, _tiles.operand(1, keys.dtype, K))


@gluon.jit(do_not_specialize=["total", "first_slot"])
def _replay(
    plan: gl.tensor,
    first_slot: gl.tensor,
    matrices: gl.tensor,
    table: gl.tensor,
    keys: gl.tuple,
    gates: gl.tuple,
    values: gl.tuple,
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
    N: gl.constexpr,
    W: gl.constexpr,
    C: gl.constexpr,
    PROBES: gl.constexpr,
    HISTORY: gl.constexpr,
    EXACT: gl.constexpr,
) -> None:
    dtype: gl.constexpr = matrices.dtype.element_ty
    request, head = gl.program_id(0) // H, gl.program_id(0) % H
    channel = _tiles.channels(K)
    slot, count, start, length = _plan.read(plan, request, total, W)
    parameters = _tokens.load_gate_parameters(a_log, bias, head, channel, D)
    raw_gates = _tokens.load_rows(gate, start, length, head, channel, D, W)
    qs = _tokens.load_rows(q, start, length, head, channel, D, W)
    ks = _tokens.load_rows(k, start, length, head, channel, D, W)
    vs = _tokens.load_rows(v, start, length, head, channel, D, W)
    betas = _tokens.load_rows(beta, start, length, head, 0, 1, W)
    chunks, signals = _checkpoint.reserve(dtype, table, K, N)
    index = (first_slot + slot).to(gl.int64) * H + head
    if HISTORY:
        fetched = _records.fetch_values(values, index * C, count, K)
        loaded = _records.load_keys(keys, gates, index * C, count, C, K)
    # Last, or the small loads would queue behind it, and with them all the work below.
    _checkpoint.fetch(matrices, table, index, chunks, signals)
    _tiles.split_schedule(slot)

    logs, decays, probes = (), (), ()
    since_start = 1.0
    for t in gl.static_range(W):
        logs += (_tokens.log2_decay(raw_gates[t], parameters, lower_bound),)
        decays += (gl.exp2(logs[t]),)
        since_start = since_start * decays[t]
        probes += (ks[t] * since_start, qs[t] * since_start)
    if HISTORY:
        record_probes = _tiles.share(probes, PROBES, dtype, EXACT)
        decayed, decay = _records.decay_keys(loaded, dtype, EXACT)
        scale = _tiles.publish(decay)
        aged = ()
        for i in gl.static_range(2 * W):
            aged += (probes[i] * decay,)
        probes = aged
    checkpoint_probes = _tiles.share(probes, PROBES, dtype, EXACT)
    groups = _round.sum_overlaps(qs, ks, decays)

    zero = gl.full([K, PROBES], 0, gl.float32, _tiles.accumulator(K))
    sums = zero, zero, zero
    if HISTORY:
        weights = _weigh(decayed, record_probes, N, EXACT)
        async_copy.wait_group(len(chunks) - len(signals))
        written = _records.read_values(fetched, EXACT)
        sums = _tiles.accumulate(sums, written, weights, EXACT)
    overlaps, scales = _round.coefficients(groups, betas, D, K)

    # A fold comes below, but the old records that these overwrite have been loaded by now.
    folding = (count + W > C) & (length > 0)
    record = index * C + gl.where(folding, 0, count)
    fed = gl.where(count < 0, 0, length)
    for t in gl.static_range(W):
        gl.store(_records.locate(keys, record) + t * keys[1] + channel, ks[t], t < fed)
        gl.store(_records.locate(gates, record) + t * gates[1] + channel, logs[t], t < fed)

    for i in gl.static_range(len(chunks)):
        right = _probe_operand(checkpoint_probes, i, N)
        _checkpoint.wait(chunks, signals, i)
        sums = _tiles.accumulate(sums, chunks[i].load(_tiles.operand(0, dtype, K)), right, EXACT)
    if HISTORY and folding:
        for i in gl.static_range(len(chunks)):
            _records.advance(chunks[i], i, scale, written, decayed, EXACT)
            _checkpoint.write(matrices, table, index, chunks, i)

    # From the tensor cores' layout to one row of the state for each thread.
    layout: gl.constexpr = gl.SwizzledSharedLayout(8, 2, 4, [1, 0])
    reads = _tiles.gather(sums, EXACT).permute(1, 0)
    reads = gl.allocate_shared_memory(gl.float32, [PROBES, K], layout, reads)
    reads = _tiles.unstack(reads.load(_tiles.by_column(K)), 2 * W, K)
    us, outputs = _round.solve(vs, reads, overlaps, scales)
    for t in gl.static_range(W):
        target = _tokens.address(out, start + t, head) + channel
        gl.store(target, gl.where(count < 0, 0.0, outputs[t]), (t < length) & (channel < D))
        gl.store(_records.locate(values, record) + t * values[1] + channel, us[t], t < fed)
    _checkpoint.release(chunks, signals)


def forward(
    storage: Storage, plan: torch.Tensor, layer: int, tokens: Tokens, config: Config
) -> None:
    """Appends a record for each token, after folding a history that has no room for a round."""
    slots, heads = storage.matrices.shape[1:3]
    registers = config.registers
    if registers is None and storage.matrices.dtype == torch.bfloat16:
        registers = 128  # shared memory has room for four programs on an SM; so must registers
    with _device.current(plan.device):
        _replay[(len(plan) * heads,)](
            plan,
            layer * slots,
            **_records.arguments(storage, config),
            **_tokens.arguments(tokens),
            W=storage.width,
            PROBES=max(8, triton.next_power_of_2(2 * storage.width)),
            HISTORY=storage.keeps_history,
            maxnreg=registers,
        )
