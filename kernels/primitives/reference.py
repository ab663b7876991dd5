"""The primitives in plain torch, with the kernels' signatures and their float32 arithmetic."""

import torch
import torch.nn.functional as F

from ..gemv.reference import gemv

__all__ = [
    "gated_delta_prepare",
    "matvec",
    "partial_rope_qk",
    "smallm_matmul",
    "split_qkv_broadcast",
]


def matvec(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return gemv(x, weight)


def smallm_matmul(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return gemv(x, weight)


def split_qkv_broadcast(
    packed: torch.Tensor, *, q_heads: int, k_heads: int, v_heads: int
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    counts = [q_heads, k_heads, v_heads]
    q, k, v = packed.unflatten(1, (sum(counts), -1)).split(counts, dim=1)
    return _to_heads(q, v_heads), _to_heads(k, v_heads), _to_heads(v, v_heads)


def _to_heads(x: torch.Tensor, heads: int) -> torch.Tensor:
    if heads % x.shape[1] == 0:  # one copy, with no index tensor to build
        return x.repeat_interleave(heads // x.shape[1], dim=1)
    return x.index_select(1, torch.arange(heads, device=x.device) * x.shape[1] // heads)


def partial_rope_qk(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    rotary = cos.shape[1]
    cosine, sine = cos[:, None].float(), sin[:, None]

    def rotated(x: torch.Tensor) -> torch.Tensor:
        partner = torch.cat([-x[..., rotary // 2 : rotary], x[..., : rotary // 2]], dim=-1)
        # The sine product is rounded to x's dtype; the cosine product and the sum are float32.
        front = partner * sine + x[..., :rotary] * cosine
        return torch.cat([front.to(x.dtype), x[..., rotary:]], dim=-1)

    return rotated(q), rotated(k)


def gated_delta_prepare(
    a: torch.Tensor, b: torch.Tensor, neg_exp_a_log: torch.Tensor, bias: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    heads = bias.shape[0]
    g = neg_exp_a_log * F.softplus(a[:, :heads] + bias)
    return g.to(a.dtype), torch.sigmoid(b[:, :heads])
