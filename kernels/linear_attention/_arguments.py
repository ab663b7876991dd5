"""What every form accepts, and what it says of anything else."""

from typing import TypeAlias

import torch

Carry: TypeAlias = tuple[torch.Tensor, torch.Tensor]
Result: TypeAlias = torch.Tensor | tuple[torch.Tensor, Carry]


def state_dtype(dtype: torch.dtype) -> torch.dtype:
    """S and z are sums over the whole sequence, which 16 bits cannot hold."""
    return torch.promote_types(dtype, torch.float32)


def check(op: str, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, carry: Carry | None) -> None:
    """Raises TypeError or ValueError, naming the argument that does not fit."""
    if carry is not None and not (isinstance(carry, tuple | list) and len(carry) == 2):
        raise TypeError(f"{op}: carry must be a pair (S, z) or None, not {type(carry).__name__}")
    tensors = {"q": q, "k": k, "v": v}
    if carry is not None:
        tensors |= {"the carry's S": carry[0], "the carry's z": carry[1]}
    for name, x in tensors.items():
        if not isinstance(x, torch.Tensor):
            raise TypeError(f"{op}: {name} must be a tensor, not {type(x).__name__}")
        if not x.is_floating_point():
            raise TypeError(f"{op}: {name} is {x.dtype}; convert it to a floating-point dtype")
        if x.device != q.device:
            raise ValueError(f"{op}: {name} is on {x.device}, but q is on {q.device}")
        if name in ("q", "v") and (x.ndim < 2 or x.shape[-1] == 0):
            raise ValueError(
                f"{op}: {name} has shape {tuple(x.shape)}; it must be (..., tokens, channels),"
                " with at least one channel"
            )

    *groups, length, keys = q.shape
    values = v.shape[-1]
    shapes = [(length, keys), (length, keys), (length, values), (keys, values), (keys,)]
    for (name, x), shape in zip(tensors.items(), shapes, strict=False):
        if x.shape != (*groups, *shape):
            raise ValueError(
                f"{op}: {name} has shape {tuple(x.shape)}; with q of {tuple(q.shape)} and"
                f" {values} value channels it must be {(*groups, *shape)}"
            )
        dtypes = {q.dtype} if name in ("q", "k", "v") else {q.dtype, state_dtype(q.dtype)}
        if x.dtype not in dtypes:
            raise TypeError(
                f"{op}: {name} is {x.dtype}, but q is {q.dtype};"
                f" convert it to {' or '.join(sorted(map(str, dtypes)))}"
            )
