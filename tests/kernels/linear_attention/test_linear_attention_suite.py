import pytest
import torch

import benchrun
from benchrun.suites.linear_attention import build

CPU = torch.device("cpu")


@pytest.mark.parametrize("impl", ["einsum", "cumsum", "chunked"])
@pytest.mark.parametrize(
    ("direction", "parts"), [("forward", "y S z"), ("forward_backward", "y S z dq dk dv")]
)
def test_a_torch_cell_agrees_with_its_reference(impl, direction, parts):
    case = build(impl, CPU, 2, 70, 8, "float32", direction)
    actual = case.fn(*case.args)
    assert list(actual) == parts.split()
    expected = case.reference(*case.args)
    torch.testing.assert_close(actual, expected, rtol=1e-5, atol=1e-5, check_dtype=False)


@pytest.mark.parametrize("impl", ["triton", "fla", "fla_unnormalized"])
def test_triton_cells_are_skipped_on_a_cpu(impl):
    with pytest.raises(benchrun.Skip, match="GPU"):
        build(impl, CPU, 2, 70, 8, "float32", "forward")


def test_an_unknown_direction_is_named():
    with pytest.raises(ValueError, match='direction is "backward"'):
        build("chunked", CPU, 2, 70, 8, "float32", "backward")
