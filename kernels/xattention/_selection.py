"""From block sums to the mask of blocks worth computing."""

import torch

from ._arguments import check_integer, check_tensor


def select_blocks(
    sums: torch.Tensor, *, threshold: float = 0.9, causal: bool = False, start_block: int = 0
) -> torch.Tensor:
    """Keeps each row's heaviest blocks until they hold `threshold` of its mass.

    This is plain torch, for any device. Of equal blocks, the one with the lower index comes first.

    Args:
        sums: (B, H, query blocks, key blocks), from `estimate` or `block_sums`.
        threshold: From 0 to 1.
        causal: Whether row I sees only the blocks up to I + start_block. It then keeps that one and
            block 0 first, and counts their mass.
        start_block: The position of row 0 on the key axis, in blocks: chunk_start / r.

    Returns:
        A boolean tensor of the same shape.
    """
    check_tensor("select_blocks", "sums", sums, "(B, H, query blocks, key blocks)")
    check_integer("select_blocks", "start_block", start_block, least=0)
    if not 0 <= threshold <= 1:
        raise ValueError(f"select_blocks: threshold is {threshold!r}; pass a number from 0 to 1")
    rows, columns = (torch.arange(size, device=sums.device) for size in sums.shape[2:])
    diagonal = rows[:, None] + start_block
    forced = ((columns == 0) | (columns == diagonal)) & causal
    future = (columns > diagonal) & causal

    optional, order = sums.masked_fill(forced | future, 0).sort(descending=True, stable=True)
    head_start = sums.masked_fill(~forced, 0).sum(-1, keepdim=True, dtype=torch.float64)
    # kept[..., i] is the mass held before the i-th heaviest block is added; the last is the total.
    kept = torch.cat([head_start, optional], dim=-1).cumsum_(-1)
    needed = kept[..., :-1] < threshold * kept[..., -1:]
    return (torch.zeros_like(needed).scatter_(-1, order, needed) | forced) & ~future
