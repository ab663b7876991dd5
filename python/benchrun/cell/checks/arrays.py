"""Tensors and numpy arrays alike, a block at a time, so that no check needs much memory."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy

from .. import cuda

Array: TypeAlias = Any
Block: TypeAlias = tuple[slice, ...]

HOST_BLOCK = 1 << 18
DEVICE_BLOCK = 1 << 24


def is_tensor(value: object) -> bool:
    return cuda.torch() is not None and issubclass(type(value), cuda.torch().Tensor)


def is_array(value: object) -> bool:
    return is_tensor(value) or (isinstance(value, numpy.ndarray) and value.dtype.kind in "biufc")


def is_on_device(value: Any) -> bool:
    return is_tensor(value) and bool(value.is_cuda)


def is_plain(value: Any) -> bool:
    """Whether it is a tensor that its storage, offset, shape and strides fully describe."""
    torch = cuda.torch()
    if torch is None or type(value) not in (torch.Tensor, torch.nn.Parameter):
        return False
    is_special = value.is_quantized or value.is_nested or value.is_meta or value.is_conj()
    return value.layout is torch.strided and not (is_special or value.is_neg())


def type_name(array: Array) -> str:
    return str(array.dtype).removeprefix("torch.")


def is_integral(array: Array) -> bool:
    return "float" not in type_name(array) and "complex" not in type_name(array)


def address(tensor: Array) -> int:
    """Equal for tensors that share a storage."""
    return int(tensor.untyped_storage().data_ptr())


def held_bytes(tensors: Iterable[Array]) -> int:
    """The size of their storages, each counted once."""
    return sum({address(t): int(t.untyped_storage().nbytes()) for t in tensors}.values())


def storage_bytes(tensor: Array) -> Array:
    """The whole storage. Writes through this go unseen by autograd, and by any cache."""
    torch = cuda.torch()
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def blocks(shape: Sequence[int], limit: int) -> Iterator[Block]:
    """Slices of at most `limit` elements. Rows stay whole, unless one alone is longer."""
    if math.prod(shape) <= limit:
        yield tuple(slice(0, size) for size in shape)
        return
    step = max(limit // math.prod(shape[1:]), 1)
    for start in range(0, shape[0], step):
        for rest in blocks(shape[1:], limit):
            yield (slice(start, start + step), *rest)


def load(array: Array, block: Block, dtype: str, *, on_device: bool) -> Array:
    """The block as a CUDA tensor, or else as a numpy array."""
    piece = array[block]
    if on_device:
        torch = cuda.torch()
        return torch.as_tensor(piece).cuda().to(getattr(torch, dtype))
    if is_tensor(piece):
        piece = piece.cpu()
        # numpy lacks the narrow floats. It converts the rest with no pool of threads to start.
        is_foreign = "bfloat" in type_name(piece) or "float8" in type_name(piece)
        piece = (piece.float() if is_foreign else piece).numpy()
    return piece.astype(dtype)


def bits(array: Array) -> Array:
    """The same memory as integers, so that NaN equals itself."""
    if not is_tensor(array):
        return array.view(f"V{array.itemsize}")
    torch = cuda.torch()
    array = torch.view_as_real(array.detach()) if array.is_complex() else array.detach()
    return array.view(getattr(torch, f"int{8 * array.element_size()}"))


def checksum(array: Array) -> int:
    """Of the values in logical order, whatever the strides."""
    array, total = bits(array), 0
    for block in blocks(array.shape, DEVICE_BLOCK):
        piece = array[block]
        piece = piece.cpu().numpy() if is_tensor(piece) else piece
        total = zlib.crc32(piece.tobytes(), total)
    return total
