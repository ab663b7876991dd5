"""The decay and the write strength of a gated delta rule."""

import functools

import torch
import triton
import triton.language as tl

from .. import _opaque, _operands, _overlap
from .._launch import Launch

_TILE_ELEMENTS = 512
_WARPS = 8


def gated_delta_prepare(
    a: torch.Tensor, b: torch.Tensor, neg_exp_a_log: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns g = neg_exp_a_log·softplus(a + bias) and beta = sigmoid(b), each (rows, H).

    Args:
        a: (rows, H or more), of which the first H columns count. Rows may have any stride, so a
            slice of a wider projection needs no copy. The results have its dtype.
        b: Like `a`.
        neg_exp_a_log: (H,) float32. It already holds −exp(A_log), and is used as it is.
        bias: (H,) float32.
    """
    op = "gated_delta_prepare"
    _operands.check(op, a=a, b=b, neg_exp_a_log=neg_exp_a_log, bias=bias)
    _operands.check_half(op, a=a, b=b)
    _operands.check_contiguous(op, neg_exp_a_log=neg_exp_a_log, bias=bias)
    if neg_exp_a_log.dtype != torch.float32 or bias.dtype != torch.float32:
        raise TypeError(
            f"{op}: neg_exp_a_log and bias are {neg_exp_a_log.dtype} and {bias.dtype}; "
            "convert both to float32"
        )
    if bias.ndim != 1 or bias.shape != neg_exp_a_log.shape:
        raise ValueError(
            f"{op}: neg_exp_a_log and bias have shapes {tuple(neg_exp_a_log.shape)} and "
            f"{tuple(bias.shape)}; expected (H,) for both"
        )
    heads = bias.shape[0]
    for name, tensor in (("a", a), ("b", b)):
        if tensor.ndim != 2 or tensor.shape[0] != a.shape[0] or tensor.shape[1] < heads:
            raise ValueError(
                f"{op}: {name} has shape {tuple(tensor.shape)}; "
                f"expected (rows, {heads} or more), with the same rows in a and b"
            )
        if heads > 1 and tensor.stride(1) != 1:
            raise ValueError(
                f"{op}: the columns of {name} are {tensor.stride(1)} apart, but must be adjacent; "
                f"pass {name}.contiguous()"
            )
    return (_operator if torch.compiler.is_compiling() else _run)(a, b, neg_exp_a_log, bias)


def _allocate(
    a: torch.Tensor, b: torch.Tensor, neg_exp_a_log: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    rows, heads = a.shape[0], bias.shape[0]
    return a.new_empty(rows, heads), a.new_empty(rows, heads)


def _run(
    a: torch.Tensor, b: torch.Tensor, neg_exp_a_log: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    g, beta = _allocate(a, b, neg_exp_a_log, bias)
    rows, heads = g.shape
    if rows and heads:
        launch = _prepare(a.device, a.dtype, rows, a.stride(0), b.stride(0), heads)
        launch(a, b, neg_exp_a_log, bias, g, beta)
    return g, beta


_operator = _opaque.operator("gated_delta_prepare", _run, _allocate)


@functools.lru_cache(maxsize=1024)
def _prepare(
    device: torch.device, dtype: torch.dtype, rows: int, a_stride: int, b_stride: int, heads: int
) -> Launch:
    columns = triton.next_power_of_2(heads)
    tile_rows = max(1, _TILE_ELEMENTS // columns)
    scalars = (rows, a_stride, b_stride, heads, tile_rows, columns)
    return Launch(_gate, device, triton.cdiv(rows, tile_rows), scalars, warps=_WARPS)


@triton.jit(do_not_specialize=["rows"])
def _gate(
    a: tl.tensor,
    b: tl.tensor,
    neg_exp_a_log: tl.tensor,
    bias: tl.tensor,
    g: tl.tensor,
    beta: tl.tensor,
    rows: tl.tensor,
    a_stride: tl.tensor,
    b_stride: tl.tensor,
    H: tl.constexpr,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    OVERLAP: tl.constexpr,
) -> None:
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    head = tl.arange(0, COLUMNS)[None, :]
    inside = (row < rows) & (head < H)
    if OVERLAP:
        _overlap.wait()
        _overlap.release(True)
    step = tl.load(a + row * a_stride + head, inside).to(tl.float32)
    strength = tl.load(b + row * b_stride + head, inside).to(tl.float32)
    rate = tl.load(neg_exp_a_log + head, head < H)
    step += tl.load(bias + head, head < H)
    tl.store(g + row * H + head, rate * _softplus(step), inside)
    tl.store(beta + row * H + head, tl.sigmoid(strength), inside)


@triton.jit
def _softplus(t: tl.tensor) -> tl.tensor:
    """max(t, 0) + log1p(exp(−|t|)), which neither overflows nor loses a very negative t."""
    u = tl.exp(-tl.abs(t))
    # Below 2⁻⁷, 1 + u drops more of u than the series' next term, u⁴/4, is worth.
    series = u * (1 - u * (1 / 2 - u * (1 / 3)))
    return tl.maximum(t, 0.0) + tl.where(u < 2**-7, series, tl.log(1 + u))
