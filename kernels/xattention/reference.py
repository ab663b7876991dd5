"""The estimate in plain torch, on any device. Each function has the signature of its kernel."""

import torch
import torch.nn.functional as F

from ._arguments import Pooling, check_integer, check_tensor, pooling, score_shape

__all__ = ["block_sums", "estimate", "scores"]


def scores(
    q: torch.Tensor, k: torch.Tensor, *, stride: int, causal: bool = False, chunk_start: int = 0
) -> torch.Tensor:
    """The antidiagonal sums. The future ones, which the kernel leaves unspecified, are zero."""
    m, n = score_shape("scores", q, k, stride)
    check_integer("scores", "chunk_start", chunk_start, least=0)
    a = _antidiagonals(q, k, m, n, stride).to(q.dtype)
    return a.tril(chunk_start) if causal else a


def block_sums(
    scores: torch.Tensor,
    *,
    head_dim: int,
    stride: int,
    block_size: int,
    norm: float = 1.0,
    causal: bool = False,
    chunk_start: int = 0,
    real_q_len: int | None = None,
    segment_size: int | None = None,
) -> torch.Tensor:
    """The softmax of each row, summed over blocks. `segment_size` has no effect."""
    check_tensor("block_sums", "scores", scores, "(B, H, m, n)")
    pool = pooling(
        "block_sums", *scores.shape[2:], head_dim=head_dim, stride=stride, block_size=block_size,
        norm=norm, causal=causal, chunk_start=chunk_start, real_q_len=real_q_len,
    )  # fmt: skip
    return _pooled_softmax(scores.float(), pool, causal, chunk_start).to(scores.dtype)


def estimate(
    q: torch.Tensor,
    k: torch.Tensor,
    *,
    stride: int,
    block_size: int,
    norm: float = 1.0,
    causal: bool = False,
    chunk_start: int = 0,
    real_q_len: int | None = None,
) -> torch.Tensor:
    """Both stages, with the scores kept in float32 between them."""
    m, n = score_shape("estimate", q, k, stride)
    pool = pooling(
        "estimate", m, n, head_dim=q.shape[3], stride=stride, block_size=block_size,
        norm=norm, causal=causal, chunk_start=chunk_start, real_q_len=real_q_len,
    )  # fmt: skip
    a = _antidiagonals(q, k, m, n, stride)
    return _pooled_softmax(a, pool, causal, chunk_start).to(q.dtype)


def _antidiagonals(q: torch.Tensor, k: torch.Tensor, m: int, n: int, s: int) -> torch.Tensor:
    """A[i, j] = Σ_t Q[is + s − 1 − t] · K[js + t], in float32."""
    k = k.repeat_interleave(q.shape[1] // k.shape[1], dim=1)
    q = F.pad(q.float(), (0, 0, 0, m * s - q.shape[2])).unflatten(2, (m, s))
    k = F.pad(k.float(), (0, 0, 0, n * s - k.shape[2])).unflatten(2, (n, s))
    return q.flip(3).flatten(3) @ k.flatten(3).mT


def _pooled_softmax(a: torch.Tensor, pool: Pooling, causal: bool, chunk_start: int) -> torch.Tensor:
    a = a[:, :, : pool.live_rows] * pool.scale
    m, n = a.shape[2:]
    if causal:
        future = torch.ones(m, n, dtype=torch.bool, device=a.device).triu(chunk_start + 1)
        a = a.masked_fill(future, -torch.inf)
    p = a.softmax(dim=-1)
    r, (rows, columns) = pool.ratio, pool.shape
    if (m, n) != (rows * r, columns * r):
        p = F.pad(p, (0, columns * r - n, 0, rows * r - m))
    by_rows = torch.unflatten(p, 2, (rows, r)).sum(3)
    return torch.unflatten(by_rows, 3, (columns, r)).sum(4)
