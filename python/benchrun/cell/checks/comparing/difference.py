"""How far one array is from another, and whether that is too far."""

import math
from dataclasses import dataclass
from typing import Any

import numpy

from ... import cuda
from ..values import arrays
from ..values.arrays import Array, Block

# One element may be this many tolerances off. Rounding errors have tails, and bugs are far larger.
_ELEMENT_SLACK = 4
# A few roundings in the narrow types, and a long sum in another order in the wide ones.
_TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 4e-3, "bfloat16": 1.6e-2}
# Rounding leaves a relative L2 error of about 0.21 eps. A second rounding makes that √2 times more.
_ROUNDING_PER_EPS, _ROUNDINGS = 0.21, 1.5
_MOST_FLOAT8_TOLERANCE = 0.125
# Masks fill with -1e4 (-9984 in bfloat16) or less, and would set a scale that hides all else.
_MASK_FILL = -9984.0
_MASK_DOMINANCE = 4  # with large values of both signs, the whole is only √2 times the rest


@dataclass
class Difference:
    """Norms and `max_abs` are over the elements that are finite on both sides."""

    max_abs: float = 0.0
    error_norm: float = 0.0
    expected_norm: float = 0.0
    argmax_equal: bool = True
    bad_count: int = 0
    has_nonfinite_mismatch: bool = False
    worst: tuple[float, tuple[int, ...], Any, Any] = (-1.0, (), None, None)
    """The error, index, value and expected value of the worst bad element."""

    @property
    def relative_l2(self) -> float:
        if self.expected_norm == 0:
            return math.inf if self.error_norm else 0.0
        return self.error_norm / self.expected_norm


def type_tolerance(array: Array) -> float:
    """It also ranks the types. Integers must be equal."""
    if arrays.is_integral(array):
        return 0.0
    if "float8" not in arrays.type_name(array):
        return _TOLERANCES.get(arrays.type_name(array), _TOLERANCES["float64"])
    usual = _ROUNDINGS * _ROUNDING_PER_EPS * float(cuda.torch().finfo(array.dtype).eps)
    return min(usual, _MOST_FLOAT8_TOLERANCE)


def default_tolerance(got: Array, expected: Array) -> float:
    """That of the coarser type. For float8 it follows what rounding this answer would cost."""
    tolerance = max(type_tolerance(got), type_tolerance(expected))
    if "float8" in arrays.type_name(got):
        measured = _ROUNDINGS * rounding_cost(expected, got)
        return max(tolerance, min(measured, _MOST_FLOAT8_TOLERANCE))
    return tolerance


def rounding_cost(expected: Array, like: Array) -> float:
    """The relative L2 error of `expected`, once it has the type of `like`."""
    found, on_device = Difference(), arrays.is_on_device(expected)
    xp = cuda.torch() if on_device else numpy
    expected = expected if expected.ndim else expected.reshape(1)
    limit = arrays.DEVICE_BLOCK if on_device else arrays.HOST_BLOCK
    for block in arrays.blocks(expected.shape, limit) if math.prod(expected.shape) else ():
        values = arrays.load(expected, block, "float64", on_device=on_device)
        with numpy.errstate(all="ignore"):
            error = _rounded(values, like, on_device) - values
        error, values = (xp.where(xp.isfinite(error), a, 0.0) for a in (error, values))
        found.error_norm = math.hypot(found.error_norm, _norm(error))
        found.expected_norm = math.hypot(found.expected_norm, _norm(values))
    return found.relative_l2


def measure(got: Array, expected: Array, tolerance: float) -> Difference:
    """An element is bad if it is off by more than `_ELEMENT_SLACK * tolerance` of its scale.

    Its scale is the largest of its own size and the rms of its row and of the whole, in which
    masked elements count as 0. With a tolerance of 0 it is bad unless it has the bits of the
    expected value, rounded to its type.
    """
    found, count = Difference(), math.prod(got.shape)
    if count == 0:
        return found
    got, expected = (a if a.ndim else a.reshape(1) for a in (got, expected))
    # Each kind of CUDA kernel takes a while to load, so a small array is quicker on the host.
    on_device = count > arrays.HOST_BLOCK and any(map(arrays.is_on_device, (got, expected)))
    xp = cuda.torch() if on_device else numpy
    blocks = list(arrays.blocks(got.shape, arrays.DEVICE_BLOCK if on_device else arrays.HOST_BLOCK))
    are_integers = arrays.is_integral(got) and arrays.is_integral(expected)

    def load(array: Array, block: Block, dtype: str = "float64") -> Array:
        return arrays.load(array, block, dtype, on_device=on_device)

    with numpy.errstate(all="ignore"):
        unmasked_norm = 0.0
        for block in blocks:
            values = load(expected, block)
            if not math.isfinite(norm := _norm(values)):
                values = xp.where(xp.isfinite(values), values, 0.0)
                norm = _norm(values)
            found.expected_norm = math.hypot(found.expected_norm, norm)
            if float(values.min()) <= _MASK_FILL:
                norm = _norm(xp.where(values > _MASK_FILL, values, 0.0))
            unmasked_norm = math.hypot(unmasked_norm, norm)
        is_masked = found.expected_norm > _MASK_DOMINANCE * unmasked_norm
        rms = (unmasked_norm if is_masked else found.expected_norm) / math.sqrt(count)
        leaders = _Leaders(), _Leaders()
        for block in blocks:
            have, want = load(got, block), load(expected, block)
            if tolerance == 0 and not arrays.is_integral(got):
                want = _rounded(want, got, on_device)
            error = abs(have - want)
            largest = float(error.max())
            # No scale is below the rms, so most right answers need no look at each element.
            if not (tolerance and largest < _ELEMENT_SLACK * tolerance * rms):
                finite = xp.isfinite(have) & xp.isfinite(want)
                error = xp.where(finite, error, 0.0)
                largest = float(error.max())
                differs = (have != want) & ((have == have) | (want == want))
                if tolerance == 0 and are_integers:
                    have, want = load(got, block, "int64"), load(expected, block, "int64")
                    bad = have != want
                elif tolerance == 0:
                    bad = differs | (finite & (xp.signbit(have) != xp.signbit(want)))
                else:
                    size = xp.where(finite, abs(want), 0.0)
                    unmasked = xp.where(want > _MASK_FILL, size, 0.0) if is_masked else size
                    row_rms = rms * ((unmasked / (rms or 1.0)) ** 2).mean(-1)[..., None] ** 0.5
                    scale = xp.maximum(size, row_rms.clip(min=rms))
                    bad = xp.where(finite, error > _ELEMENT_SLACK * tolerance * scale, differs)
                if bad_count := int(bad.sum()):
                    found.bad_count += bad_count
                    ranked = xp.where(bad, xp.where(finite, error, math.inf), -1.0)
                    _note_worst(found, ranked, have, want, block)
            found.max_abs = max(found.max_abs, largest)
            found.error_norm = math.hypot(found.error_norm, _norm(error))
            if block[-1].stop - block[-1].start == got.shape[-1]:
                found.argmax_equal &= bool((have.argmax(-1) == want.argmax(-1)).all())
            else:
                leaders[0].add(have, block)
                leaders[1].add(want, block)
    found.argmax_equal &= leaders[0].columns() == leaders[1].columns()
    return found


def _note_worst(found: Difference, ranked: Array, have: Array, want: Array, block: Block) -> None:
    local = tuple(map(int, numpy.unravel_index(int(ranked.argmax()), tuple(ranked.shape))))
    error = float(ranked[local])
    found.has_nonfinite_mismatch |= error == math.inf
    if error > found.worst[0]:
        index = tuple(piece.start + i for piece, i in zip(block, local, strict=True))
        found.worst = (error, index, have[local].item(), want[local].item())


def _norm(values: Array) -> float:
    """Scaled, so that the squares neither overflow nor vanish."""
    largest = float(abs(values).max())
    return largest * math.sqrt(float(((values / largest) ** 2).sum())) if largest else 0.0


def _rounded(values: Array, like: Array, on_device: bool) -> Array:
    if not on_device and not arrays.is_tensor(like):
        return values.astype(like.dtype).astype("float64")
    torch = cuda.torch()
    rounded = torch.as_tensor(values).to(getattr(torch, arrays.type_name(like))).double()
    return rounded if on_device else rounded.numpy()


class _Leaders:
    """The argmax of rows that are longer than a block."""

    def __init__(self) -> None:
        self._best: dict[tuple[int, ...], tuple[float, int]] = {}

    def add(self, values: Array, block: Block) -> None:
        row, column = tuple(piece.start for piece in block[:-1]), int(values.argmax())
        entry = (float(values.reshape(-1)[column]), block[-1].start + column)
        if row not in self._best or entry[0] > self._best[row][0]:
            self._best[row] = entry

    def columns(self) -> list[int]:
        return [column for _, column in self._best.values()]
