"""The kernels' twins in torch, for devices with no Triton. They keep the same storage."""

import math

import torch
import torch.nn.functional as F

from . import reference
from ._config import Config
from ._operands import Storage, Tokens


def prepare(storage: Storage, slots: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
    """Returns the plan of a round: each request's slot, count, start and length."""
    if offsets is None:
        offsets = storage.width * torch.arange(len(slots) + 1, device=slots.device)
    slots = storage.resolve(slots)
    counts = torch.where(slots == storage.spare, -1, storage.counts[slots])
    starts = offsets[:-1].clamp(min=0)
    lengths = (offsets[1:] - starts).clamp(0, storage.width)
    return torch.stack([slots, counts, starts, lengths], 1).int()


def forward(
    storage: Storage, plan: torch.Tensor, layer: int, tokens: Tokens, config: Config
) -> None:
    """Writes outputs, and for each token a matrix (native) or a record."""
    matrices, size = storage.matrices[layer], tokens.q.shape[-1]
    for slot, count, start, length in plan.tolist():
        span = range(start, min(start + length, len(tokens.q)))
        if count < 0 or not span:
            tokens.out[span.start : span.stop] = 0
            continue
        state = _state(storage, layer, slot, count)
        if storage.capacity and count + storage.width > storage.capacity:
            matrices[slot], count = storage.chunked(state), 0
        for t, token in enumerate(span):
            q, k, v, gate, beta = (x[token].float() for x in tokens[:5])
            g = reference.log_decay(gate, tokens.a_log, tokens.bias, tokens.lower_bound)
            q, k, v, g = (F.pad(x, (0, storage.size - size)) for x in (q, k, v, g))
            state = state * g.exp()[..., None]
            scale = reference.inverse_norm(k)
            value = beta.sigmoid()[:, None] * scale * (v - reference.read(state, k * scale))
            state += k[..., None] * value[:, None]
            output = reference.read(state, q * reference.inverse_norm(q) * size**-0.5)
            tokens.out[token] = output[:, :size]
            if storage.capacity:
                for part, x in zip(storage.records, (k, g / math.log(2), value), strict=True):
                    part[layer, slot, :, count + t] = x
            else:
                matrices[slot * storage.width + t] = storage.chunked(state)


def accept(storage: Storage, plan: torch.Tensor, accepted: torch.Tensor | None) -> None:
    """Moves each request's count past its accepted tokens."""
    slots, counts, _, lengths = plan.long().unbind(1)
    taken = lengths if accepted is None else accepted.clamp(min=1).minimum(lengths)
    kept = torch.where(counts + storage.width > storage.capacity, 0, counts)
    updated = kept + taken if storage.capacity else taken - 1
    live = (counts >= 0) & (lengths > 0)
    storage.counts[slots[live]] = updated[live].int()


def clear(storage: Storage, slots: torch.Tensor) -> None:
    """Sets the counts of `slots` to zero."""
    storage.counts[storage.resolve(slots)] = 0


def fold(
    storage: Storage, slots: torch.Tensor, snapshots: torch.Tensor | None, config: Config
) -> None:
    """Writes the states of `slots` to `snapshots` [L, B, H, V, K], or else to their checkpoints."""
    for request, slot in enumerate(storage.resolve(slots).tolist()):
        state = _state(storage, slice(None), slot, int(storage.counts[slot]))
        if snapshots is None:
            storage.matrices[:, slot] = storage.chunked(state)
        else:
            snapshots[:, request] = state.mT


def _state(storage: Storage, layers: int | slice, slot: int, count: int) -> torch.Tensor:
    """The accepted state [..., H, K, V], in fp32."""
    matrix = slot if storage.capacity else slot * storage.width + count
    state = storage.matrices[layers, matrix].mT.flatten(-3, -2).float()
    for j in range(count if storage.capacity else 0):
        key, gate, value = (part[layers, slot, :, j].float() for part in storage.records)
        state = torch.addcmul(state * gate.exp2()[..., None], key[..., None], value[..., None, :])
    return state
