"""The torch forms against the definition, one token at a time."""

import functools

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchrun.kernels.linear_attention import reference

FORMS = {
    "einsum": reference.einsum,
    "cumsum": reference.cumsum,
    "chunked": functools.partial(reference.chunked, chunk=4),
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def recurrence(q, k, v, carry):
    s, z = carry
    y = []
    for qt, kt, vt in zip(q.unbind(1), k.unbind(1), v.unbind(1), strict=True):
        s, z = s + kt[:, :, None] * vt[:, None, :], z + kt
        y.append((qt[:, :, None] * s).sum(1) / (qt * z).sum(1, keepdim=True))
    return torch.stack(y, 1), (s, z)


def operands(length=6, keys=3, values=2):
    torch.manual_seed(length)
    shapes = [(length, keys), (length, keys), (length, values), (keys, values), (keys,)]
    return [torch.rand(2, *shape, dtype=torch.float64).requires_grad_() for shape in shapes]


@every_form
@settings(max_examples=15)
@given(length=st.integers(1, 13), keys=st.integers(1, 5), values=st.integers(1, 5))
def test_outputs_and_gradients_follow_the_recurrence(form, length, keys, values):
    inputs = operands(length, keys, values)

    def results(form):
        y, (s, z) = form(*inputs[:3], inputs[3:])
        return y, s, z, torch.autograd.grad(sum(x.square().sum() for x in (y, s, z)), inputs)

    torch.testing.assert_close(results(form), results(recurrence))


@every_form
def test_no_carry_starts_from_zeros_and_returns_y_alone(form):
    q, k, v, s, z = operands()
    torch.testing.assert_close(form(q, k, v), recurrence(q, k, v, (0 * s, 0 * z))[0])


@every_form
def test_no_tokens_pass_the_carry_through(form):
    q, k, v, s, z = operands(length=0)
    torch.testing.assert_close(form(q, k, v, (s, z)), (v, (s, z)))


@every_form
@pytest.mark.parametrize("size", [0.0, 1e-13])
def test_a_guarded_token_gives_zeros_and_zero_gradients(form, size):
    q, k, v, _, _ = operands()
    q.data[:, 2] = size
    y = form(q, k, v)
    gradients = torch.autograd.grad(y.sum(), (q, k, v))
    assert not y[:, 2].any()
    assert not gradients[0][:, 2].any()
    assert all(x.isfinite().all() for x in gradients)


@every_form
def test_sums_of_bfloat16_are_kept_in_float32(form):
    ones = torch.ones(1, 301, 1, dtype=torch.bfloat16)  # bfloat16 has no 301
    y, (s, z) = form(ones, ones, ones, (ones.new_zeros(1, 1, 1), ones.new_zeros(1, 1)))
    assert (y.dtype, s.item(), z.item()) == (torch.bfloat16, 301, 301)


def test_a_chunk_of_no_tokens_is_refused():
    with pytest.raises(ValueError, match="chunk is 0"):
        reference.chunked(*operands()[:3], chunk=0)
