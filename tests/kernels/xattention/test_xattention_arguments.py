"""Bad arguments are refused by name, before anything is launched."""

import pytest
import torch

from benchrun.kernels import _device, xattention

Q = torch.zeros(1, 4, 32, 16)


@pytest.mark.parametrize("estimate", [xattention.estimate, xattention.reference.estimate])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": Q[0]}, r"q has shape \(4, 32, 16\); pass \(B, H, Lq, D\)"),
        ({"k": Q[:, :, :0]}, "k has shape .* no empty axis"),
        ({"q": Q.double()}, "q is torch.float64"),
        ({"k": Q.half()}, "k is torch.float16, but q is torch.float32"),
        ({"k": Q[..., :8]}, "head sizes must be equal"),
        ({"k": Q[:, :3]}, "4 heads, which is no multiple of k's 3"),
        ({"stride": 0}, "stride is 0"),
        ({"stride": 4.0}, "stride is 4.0; pass an integer"),
        ({"block_size": 24}, r"block_size is 24; pass the stride \(4\) times a power of two"),
        ({"block_size": 1024}, "block_size is 1024"),
        ({"norm": float("nan")}, "norm is nan"),
        ({"chunk_start": -1}, "chunk_start is -1"),
        ({"causal": True, "chunk_start": 2}, "must start on a block"),
        ({"real_q_len": -1}, "real_q_len is -1"),
    ],
)
def test_estimate_names_the_bad_argument(estimate, change, message):
    with pytest.raises(ValueError, match=f"^estimate: .*{message}"):
        estimate(**{"q": Q, "k": Q, "stride": 4, "block_size": 16} | change)


@pytest.mark.parametrize("segment_size", [0, 2, 12])
def test_a_segment_must_be_a_power_of_two_of_blocks(segment_size):
    with pytest.raises(ValueError, match=f"block_sums: segment_size is {segment_size}"):
        xattention.block_sums(Q, head_dim=16, stride=4, block_size=16, segment_size=segment_size)


@pytest.mark.parametrize("threshold", [-0.1, 1.1, float("nan")])
def test_a_threshold_must_be_a_fraction(threshold):
    with pytest.raises(ValueError, match="pass a number from 0 to 1"):
        xattention.select_blocks(Q, threshold=threshold)


@pytest.mark.skipif(_device.INTERPRETED, reason="the interpreter takes CPU tensors")
def test_cpu_tensors_are_refused():
    with pytest.raises(ValueError, match="q is on cpu, but this kernel needs a CUDA device"):
        xattention.scores(Q, Q, stride=4)
