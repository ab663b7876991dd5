"""The kernels compile for Ampere and Hopper, and fit their shared memory."""

import pytest
import torch

from benchrun.kernels import xattention


def test_the_products_compile_to_tensor_core_instructions(compiled):
    q = torch.empty(1, 2, 4096, 128, dtype=torch.bfloat16)
    xattention.scores(q, q, stride=8)
    xattention.estimate(q, q, stride=8, block_size=64)
    for kernel in compiled[:2]:
        hopper = kernel.metadata.target.arch == 90
        assert ("wgmma.mma_async" if hopper else "mma.sync") in kernel.asm["ptx"]


@pytest.mark.parametrize(("dtype", "block_size"), [(torch.float16, 2), (torch.float32, 32)])
def test_a_ragged_causal_estimate_compiles(compiled, dtype, block_size):
    q = torch.empty(1, 2, 1001, 40, dtype=dtype)
    xattention.estimate(q, q[:, :1], stride=2, block_size=block_size, causal=True)
    assert len(compiled) == 2


@pytest.mark.parametrize("segment_size", [None, 64])
def test_block_sums_load_16_bytes_at_a_time_from_ragged_rows(compiled, segment_size):
    scores = torch.empty(1, 1, 16, 2016, dtype=torch.bfloat16)[..., :2001]
    xattention.block_sums(
        scores, head_dim=128, stride=8, block_size=128, causal=True, segment_size=segment_size
    )
    ptx = compiled[0].asm["ptx"]
    assert "ld.global.v4.b32" in ptx or "cp.async.cg" in ptx
