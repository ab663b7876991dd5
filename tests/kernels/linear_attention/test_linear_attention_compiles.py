import pytest
import torch

from benchrun.kernels.linear_attention import linear_attention


@pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.bfloat16, 64), (torch.float32, 128)], ids=["usual", "largest"]
)
def test_both_passes_fit_the_card_and_use_tensor_cores(compiled, dtype, channels):
    x = torch.empty(2, 128, channels, dtype=dtype, requires_grad=True)
    carry = torch.empty(2, channels, channels), torch.empty(2, channels)
    y, _ = linear_attention(x, x, x, carry)
    y.backward(torch.empty_like(y))
    assert ["mma" in kernel.asm["ptx"] for kernel in compiled] == [True] * 3
