import pytest
import torch

from benchrun.kernels import _device
from benchrun.kernels.linear_attention import linear_attention, reference

Q, V = torch.ones(2, 5, 4), torch.ones(2, 5, 3)
S, Z = torch.ones(2, 4, 3), torch.ones(2, 4)


@pytest.mark.parametrize(
    "form", [linear_attention, reference.einsum, reference.cumsum, reference.chunked]
)
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([1.0], Q, V), TypeError, "q must be a tensor, not list"),
        ((Q.long(), Q, V), TypeError, "q is torch.int64"),
        ((Q[0, 0], Q, V), ValueError, r"q has shape \(4,\)"),
        ((Q, Q, V[..., :0]), ValueError, "at least one channel"),
        ((Q, V, V), ValueError, r"k has shape .* must be \(2, 5, 4\)"),
        ((Q, Q, V[:, :4]), ValueError, r"v has shape .* must be \(2, 5, 3\)"),
        ((Q, Q.half(), V), TypeError, "k is torch.float16, but q is torch.float32"),
        ((Q, Q, V.to("meta")), ValueError, "v is on meta"),
        ((Q, Q, V, S), TypeError, "carry must be a pair"),
        ((Q, Q, V, (S, None)), TypeError, "z must be a tensor"),
        ((Q, Q, V, (S.mT, Z)), ValueError, r"S has shape .* must be \(2, 4, 3\)"),
        ((Q, Q, V, (S, Z.double())), TypeError, "z is torch.float64"),
    ],
)
def test_a_misfit_is_named(form, arguments, error, message):
    with pytest.raises(error, match=message):
        form(*arguments)


@pytest.mark.parametrize(
    ("shape", "dtype", "error", "message"),
    [
        ((5, 4), torch.float64, TypeError, "float64, not float32"),
        ((5, 129), torch.float32, ValueError, "129 channels"),
        ((2**31, 4), torch.float32, ValueError, "joined by the carry"),
    ],
)
def test_what_the_kernels_cannot_take_is_refused(device, shape, dtype, error, message):
    x = torch.ones((), dtype=dtype, device=device).expand(shape)
    with pytest.raises(error, match=message):
        linear_attention(x, x, x)


@pytest.mark.skipif(_device.INTERPRETED, reason="the interpreter takes CPU tensors")
def test_cpu_tensors_are_pointed_to_the_reference():
    with pytest.raises(ValueError, match=r"need a CUDA device; reference\.chunked"):
        linear_attention(Q, Q, V)
