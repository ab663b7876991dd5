"""The checks that the forward-only kernels make of their tensors."""

import torch

from . import _device

_HALF = (torch.bfloat16, torch.float16)


def check(op: str, **tensors: torch.Tensor | None) -> None:
    """Checks that `tensors` share a GPU, and that none of them needs a gradient."""
    for name, tensor in tensors.items():
        if tensor is not None and tensor.requires_grad and torch.is_grad_enabled():
            raise ValueError(
                f"{op}: {name} requires a gradient, but this kernel has no backward pass; "
                "detach it, or call under torch.no_grad()"
            )
    _device.shared(op, **tensors)


def check_half(op: str, **tensors: torch.Tensor | None) -> None:
    """Checks that `tensors` are all bfloat16, or all float16."""
    first, dtype = "", None
    for name, tensor in tensors.items():
        if tensor is None or tensor.dtype is dtype:
            continue
        if dtype is not None:
            raise TypeError(f"{op}: {name} is {tensor.dtype}, but {first} is {dtype}; convert one")
        if tensor.dtype not in _HALF:
            raise TypeError(f"{op}: {name} is {tensor.dtype}; convert it to bfloat16 or float16")
        first, dtype = name, tensor.dtype


def check_contiguous(op: str, **tensors: torch.Tensor | None) -> None:
    for name, tensor in tensors.items():
        if tensor is not None and not tensor.is_contiguous():
            raise ValueError(
                f"{op}: {name} has shape {tuple(tensor.shape)} and strides {tensor.stride()}, "
                f"but must be contiguous; pass {name}.contiguous()"
            )
