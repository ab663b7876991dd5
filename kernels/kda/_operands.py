"""What the kernels and their torch twins work on.

L layers, S slots (the last takes padding), H heads, W tokens a round at most, C records, B
requests, T tokens. D is the head size, and K = V is D padded to 64 or 128.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch

CHUNK_BYTES = 128
"""How much of each row a chunk of a checkpoint holds: the widest swizzle of the copy engine."""


class Records(NamedTuple):
    """Token j did S ← diag(2^gates[j])·S + keys[j]·values[j]ᵀ. Each is [L, S, H, C, K].

    The key is kept as it came, which loses nothing in 16 bits, so the value is u / |k|. The three
    are views of one buffer, in which a head's records lie end to end.
    """

    keys: torch.Tensor
    gates: torch.Tensor
    values: torch.Tensor

    @classmethod
    def allocate(
        cls, shape: tuple[int, ...], dtypes: tuple[torch.dtype, ...], device: torch.device
    ) -> "Records":
        sizes = [shape[-1] * dtype.itemsize for dtype in dtypes]
        buffer = torch.zeros(*shape[:-1], sum(sizes), dtype=torch.uint8, device=device)
        return cls(*(x.view(t) for x, t in zip(buffer.split(sizes, -1), dtypes, strict=True)))


@dataclass(frozen=True)
class Storage:
    """All that a pool keeps between rounds."""

    matrices: torch.Tensor
    """[L, S, H, K / N, V, N]: the transpose of a state, in chunks of N columns.

    Native has W matrices for each slot, so [L, S·W, ...], and N = K.
    """
    records: Records
    counts: torch.Tensor
    """[S] int32: the accepted records of a slot, or in native the index of its accepted matrix."""
    width: int
    exact: bool
    """Whether products keep all of fp32's precision."""
    keeps_history: bool
    """Whether records outlive their round."""

    @property
    def spare(self) -> int:
        """The slot that serves padding. It stays zero."""
        return len(self.counts) - 1

    @property
    def capacity(self) -> int:
        return self.records.keys.shape[3]

    @property
    def size(self) -> int:
        """K."""
        return self.matrices.shape[4]

    def chunked(self, states: torch.Tensor) -> torch.Tensor:
        """A view of `states` [..., K, V] in the shape of a matrix."""
        return torch.unflatten(states, -2, (-1, self.matrices.shape[5])).mT

    def resolve(self, slots: torch.Tensor) -> torch.Tensor:
        """`slots` as indices, with the spare for padding."""
        return torch.where((slots >= 0) & (slots < self.spare), slots.long(), self.spare)


class Tokens(NamedTuple):
    """One layer's inputs and outputs for a round."""

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    gate: torch.Tensor
    beta: torch.Tensor
    out: torch.Tensor
    a_log: torch.Tensor
    bias: torch.Tensor
    lower_bound: float | None
    ragged: bool
    """Whether offsets place the requests. Otherwise request b has the tokens from b·W, all W."""
