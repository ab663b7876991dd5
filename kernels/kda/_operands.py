"""What the kernels and their torch twins work on.

L layers, S slots, H (value) heads, W tokens a round at most, C records, B requests, T tokens. D is
the head size, and K = V is D padded to 64 or 128.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from triton.experimental.gluon import language as gl

CHUNK_BYTES = 128
"""How much of each row a chunk of a checkpoint holds: the widest swizzle of the copy engine."""

MAX_WIDTH = 8
MAX_CAPACITY = 16
"""The records in one product: the depth of a 16-bit `mma`."""

TAPS = 3
"""The past inputs that the convolution reads."""


@functools.lru_cache(maxsize=1024, typed=True)
def constant(value: int) -> gl.constexpr:
    """One object for each value. Triton would compare new ones, in Python, at every launch."""
    return gl.constexpr(value)


def default_capacity(width: int) -> int:
    return min(max(8, 4 * width), MAX_CAPACITY)


class Records(NamedTuple):
    """Token j did S ← diag(2^gates[j])·S + keys[j]·values[j]ᵀ. Each is [L, S, H, C, K].

    The key is kept as it came, which loses nothing in 16 bits, so the value is u / |k|. The three
    are views of one buffer, in which a head's records lie end to end. Where a head has one decay,
    `gates` has only enough copies of it to fill a sector of memory.
    """

    keys: torch.Tensor
    gates: torch.Tensor
    values: torch.Tensor

    @classmethod
    def allocate(
        cls,
        shape: tuple[int, ...],
        dtypes: tuple[torch.dtype, ...],
        device: torch.device,
        one_decay: bool = False,
    ) -> "Records":
        sizes = [shape[-1] * dtype.itemsize for dtype in dtypes]
        if one_decay:
            sizes[1] = 32
        buffer = torch.zeros(*shape[:-1], sum(sizes), dtype=torch.uint8, device=device)
        return cls(*(x.view(t) for x, t in zip(buffer.split(sizes, -1), dtypes, strict=True)))


class Layered:
    """A tensor for each layer, alike but for where they lie. One launch can reach them all."""

    def __init__(self, layers: Sequence[torch.Tensor]) -> None:
        self.layers = layers
        self.lowest = lowest = min(layers, key=torch.Tensor.data_ptr)
        self.distances = [(x.data_ptr() - lowest.data_ptr()) // x.itemsize for x in layers]
        """In elements from `lowest`."""
        self.starts = torch.tensor(self.distances, device=lowest.device)

    def __reduce__(self) -> tuple[Any, ...]:
        return Layered, (self.layers,)  # a copy lies elsewhere


@dataclass(frozen=True)
class Storage:
    """All that is kept between rounds."""

    matrices: Layered
    """Each [S, H, K / N, V, N]: the transpose of a state, in chunks of N columns.

    A head's matrix is dense, with either its chunks or its rows contiguous. A native pool has W
    matrices for each slot, so [S·W, ...], and N = K.
    """
    records: Records
    counts: torch.Tensor
    """[S] int32: the accepted records of a slot, or in a native pool its accepted matrix."""
    tickets: torch.Tensor
    """[S, H, K] int32: `_tickets` for the keys and gates of records."""
    slots: range
    """Those that hold requests. Any other is padding."""
    exact: bool
    """Whether products keep all of fp32's precision."""
    keeps_history: bool
    """Whether records outlive their round."""
    pending: torch.Tensor | None = None
    """[S, 2] int32, where there is no plan: the count that a step leaves, and its draft tokens."""

    @property
    def heads(self) -> int:
        return self.matrices.lowest.shape[1]

    @property
    def capacity(self) -> int:
        return self.records.keys.shape[3]

    @property
    def size(self) -> int:
        """K."""
        return self.matrices.lowest.shape[3]

    @property
    def copies(self) -> int:
        """The matrices of a slot."""
        return len(self.matrices.lowest) // len(self.counts)

    def chunked(self, states: torch.Tensor) -> torch.Tensor:
        """A view of `states` [..., K, V] in the shape of a matrix."""
        return torch.unflatten(states, -2, (-1, self.matrices.lowest.shape[4])).mT

    def resolve(self, slots: torch.Tensor) -> torch.Tensor:
        """`slots` as indices, with the one after the last for padding."""
        live = (slots >= self.slots.start) & (slots < self.slots.stop)
        return torch.where(live, slots.long(), self.slots.stop)


class Batch(NamedTuple):
    """A round's requests: the rows of a plan, or else an engine's slots."""

    requests: torch.Tensor
    """A plan [B, 4], as `_plan` describes it, or slots [B]."""
    width: int
    ragged: bool
    """Whether offsets place the requests. Otherwise request b has the tokens from b·W, all W."""
    offsets: torch.Tensor | None = None
    """[B + 1], beside slots. The tokens are then drafts, and otherwise accepted at once."""

    @property
    def planned(self) -> bool:
        return self.requests.dim() == 2


class Convolution(NamedTuple):
    """One layer's, over the channels of packed q, k and v."""

    states: torch.Tensor
    """[S, TAPS, channels], the oldest input first."""
    weight: torch.Tensor
    """[channels, TAPS + 1]."""
    drafts: torch.Tensor | None
    """[S, W, channels]: where the inputs wait for a commit. None moves them into `states`."""
    tickets: torch.Tensor
    """[S, key heads, K] int32: `_tickets` for the channels of q and k."""


class Norm(NamedTuple):
    """The gated RMS norm of a head's output."""

    z: torch.Tensor
    weight: torch.Tensor
    epsilon: float
    activation: str


class Tokens(NamedTuple):
    """One layer's inputs and outputs for a round.

    q and k may have fewer heads than v. With one decay for a head, gate and bias have one channel.
    """

    q: torch.Tensor
    k: torch.Tensor
    v: torch.Tensor
    gate: torch.Tensor
    beta: torch.Tensor
    out: torch.Tensor
    a_log: torch.Tensor
    bias: torch.Tensor
    lower_bound: float | None
    convolution: Convolution | None = None
    norm: Norm | None = None
