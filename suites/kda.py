"""KDA decode, in cycles: some rounds through all layers, a snapshot of request 0, and a merge.

The pools are gigabytes, so they stay out of `args`: `setup` loads them from the initial states,
which all layers share.
"""

from collections.abc import Mapping
from typing import Any

import torch

import benchrun
from benchrun.kernels import kda
from benchrun.suites.kda_peer import FlaPool

HEAD_DIM = 128
DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def cycle(
    impl: str,
    device: torch.device,
    batch: int,
    width: int,
    dtype: str,
    acceptance: str,
    layers: int,
    heads: int,
    rounds: int,
    config: Mapping[str, Any] | None = None,
) -> benchrun.Case:
    if dtype not in DTYPES:
        raise ValueError(f'dtype is "{dtype}"; choose "float32" or "bfloat16"')
    if acceptance not in ("full", "partial"):
        raise ValueError(f'acceptance is "{acceptance}"; choose "full" or "partial"')
    sizes: dict[str, Any] = {"layers": layers, "slots": batch, "heads": heads, "width": width}
    sizes |= {"head_dim": HEAD_DIM, "dtype": DTYPES[dtype], "device": device}
    pool: Any
    if impl == "fla":
        pool = FlaPool(**sizes)
    else:
        mode: Any = impl
        launch = dict(config or {})
        capacity = launch.pop("capacity", None)
        pool = kda.Pool(mode, capacity=capacity, config=kda.Config(**launch), **sizes)

    taken = [width if acceptance == "full" else request % width + 1 for request in range(batch)]
    accepted = torch.tensor(taken, dtype=torch.int32, device=device)
    slots = torch.arange(batch, dtype=torch.int32, device=device)
    initial = _normal(device, DTYPES[dtype], batch + heads, HEAD_DIM, HEAD_DIM, std=0.01)
    q, k, v = _normal(device, torch.bfloat16, batch * width, 3, heads, HEAD_DIM).unbind(1)
    if impl == "fla":
        q, k, v = q.contiguous(), k.contiguous(), v.contiguous()
    gate = _normal(device, torch.bfloat16, *q.shape, mean=-3)
    beta = _normal(device, torch.bfloat16, *q.shape[:2])
    a_log, bias = torch.zeros(heads, device=device), torch.zeros(heads, HEAD_DIM, device=device)

    def spread(initial: torch.Tensor) -> torch.Tensor:
        """[B, H, K, V]: head h of request b starts from matrix b + h."""
        return initial.unfold(0, heads, 1)[:batch].permute(0, 3, 2, 1)

    def setup(initial: torch.Tensor, *_: torch.Tensor) -> None:
        pool.load(slots, spread(initial).expand(layers, -1, -1, -1, -1))

    def refill(initial: torch.Tensor, *inputs: torch.Tensor) -> None:
        """The runner's default would build a second pool."""
        initial.normal_(0, 0.01)
        for x, mean in zip(inputs[2:], (0, 0, 0, -3, 0), strict=True):
            x.normal_(mean)

    def run(_: Any, a_log: torch.Tensor, bias: torch.Tensor, *tokens: torch.Tensor) -> Any:
        outputs = tokens[0].new_empty(rounds, *tokens[0].shape)
        for out in outputs:
            step = pool.prepare(slots)
            for layer in range(layers):
                pool.forward(step, layer, *tokens, a_log=a_log, bias=bias, out=out)
            pool.accept(step, accepted)
        snapshot = pool.snapshot(slots[:1])
        pool.merge(slots)
        return outputs, snapshot

    def observe(result: tuple[torch.Tensor, torch.Tensor]) -> dict[str, torch.Tensor]:
        """The final states are too large to compare whole: all but a layer's are cut to norms."""
        norms, states = [], []
        for some in slots.split(16):
            final = pool.snapshot(some)
            norms.append(torch.linalg.vector_norm(final, dim=-2, dtype=torch.float32))
            states.append(final[-1].to(torch.float32, copy=True))
        return {
            "outputs": result[0],
            "snapshot": result[1][:, 0],
            "state": torch.cat(states),
            "norms": torch.cat(norms, 1),
        }

    def reference(initial: torch.Tensor, *inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        outputs, state = _recur(spread(initial), accepted, rounds, *inputs)
        return {
            "outputs": outputs.float(),
            "snapshot": state[0].float().expand(layers, -1, -1, -1),
            "state": state.float(),
            "norms": torch.linalg.vector_norm(state, dim=-2).float().expand(layers, -1, -1, -1),
        }

    bound = 1e-2 if dtype == "bfloat16" else 1e-3 if impl == "precompute" else 1e-5
    return benchrun.Case(
        run,
        args=(initial, a_log, bias, q, k, v, gate, beta),
        setup=setup,
        refill=refill,
        observe=observe,
        reference=reference,
        tolerance={"outputs": None, "snapshot": bound, "state": bound, "norms": bound},
        bytes=layers * heads * _least_bytes(impl, dtype, width, pool.capacity, rounds, taken),
        units=rounds,
        metrics={"backend": pool.backend, "state_history_bytes": pool.nbytes},
        candidates=_candidates(impl, width, pool.capacity) if pool.backend == "triton" else (),
    )


def _candidates(impl: str, width: int, capacity: int) -> list[dict[str, Any]]:
    """Each set holds the default."""
    if impl == "fla":
        return []
    if impl == "native":
        tilings = [(8, 1), (16, 1), (16, 2), (32, 2), (32, 4), (64, 4)]
        return [{"rows": rows, "warps": warps} for rows, warps in tilings]
    if impl == "compact":
        return [{"bulk_copy": True}, {"bulk_copy": False}]
    capacities = sorted({capacity, *(c for c in (4, 6, 9, 12, 16) if c >= 2 * width)})
    return [*({"capacity": c} for c in capacities), {"bulk_copy": False}, {"registers": 96}]


def _normal(
    device: torch.device, dtype: torch.dtype, *shape: int, mean: float = 0, std: float = 1
) -> torch.Tensor:
    return torch.empty(shape, device=device, dtype=dtype).normal_(mean, std)


def _recur(
    initial: torch.Tensor,
    accepted: torch.Tensor,
    rounds: int,
    a_log: torch.Tensor,
    bias: torch.Tensor,
    *tokens: torch.Tensor,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The plain recurrence in float64: each round's outputs, and the last accepted state."""
    by_position = [x.unflatten(0, (len(accepted), -1)).unbind(1) for x in tokens]
    kept = initial.to(torch.float64, memory_format=torch.contiguous_format)
    outputs = []
    for _ in range(rounds):
        state, row = kept, []
        for t, token in enumerate(zip(*by_position, strict=True)):
            output, state = kda.recurrence(state, *token, a_log=a_log, bias=bias)
            kept = torch.where((accepted > t)[:, None, None, None], state, kept)
            row.append(output)
        outputs.append(torch.stack(row, 1).flatten(0, 1))
    return torch.stack(outputs), kept


def _least_bytes(
    impl: str, dtype: str, width: int, capacity: int, rounds: int, taken: list[int]
) -> int:
    """What one head of one layer moves in a cycle. The tokens, which stay in L2, are left out."""
    element = DTYPES[dtype].itemsize
    matrix = HEAD_DIM**2 * element
    record = HEAD_DIM * (2 + (2 if impl == "precompute" else element) + element)
    snapshot = 2 * matrix
    if impl in ("native", "fla"):
        return snapshot + len(taken) * rounds * (1 + width) * matrix
    if impl == "compact":
        return snapshot + sum(rounds * (3 * matrix + (width + c) * record) for c in taken)
    total = snapshot
    for c in taken:
        count = 0
        for _ in range(rounds):
            total += matrix + (count + width) * record
            if count + width > capacity:
                total, count = total + matrix, 0
            count += c
        total += 2 * matrix + count * record
    return total
