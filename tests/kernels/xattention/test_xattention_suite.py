"""The suite's cases pass their own checks, and those checks can tell a wrong answer."""

import pytest
import torch

import benchrun
from benchrun.suites import xattention as suite

CPU = torch.device("cpu")
ROWS = {
    "scores": {},
    "block_sums": {"block": 128, "segment": "block"},
    "estimate": {"block": 512},
}


def build(bench, impl, device, context=2048):
    torch.manual_seed(0)
    return getattr(suite, bench)(impl, device, context=context, heads=2, **ROWS[bench])


def error(case, result):
    """The largest relative L2 error of a part."""
    actual = case.observe(result) if case.observe else result
    expected = case.reference(*case.args)
    parts = [(actual[n], expected[n]) for n in expected] if case.observe else [(actual, expected)]
    assert all(a.shape == e.shape for a, e in parts)
    return max(((a.float() - e.float()).norm() / e.float().norm()).item() for a, e in parts)


TRITON_CELLS = [
    ("scores", "triton"),
    ("block_sums", "triton"),
    ("estimate", "two_stage"),
    ("estimate", "fused"),
]


@pytest.mark.parametrize(
    ("bench", "impl"), [("scores", "cublas"), ("block_sums", "torch"), ("estimate", "cublas")]
)
def test_torch_cells_are_right_on_a_cpu(bench, impl):
    case = build(bench, impl, CPU)
    assert error(case, case.fn(*case.args)) < 4e-3


@pytest.mark.parametrize(("bench", "impl"), TRITON_CELLS)
def test_triton_cells_are_skipped_on_a_cpu(bench, impl):
    with pytest.raises(benchrun.Skip, match="need a CUDA GPU"):
        build(bench, impl, CPU)


@pytest.mark.gpu
@pytest.mark.parametrize(("bench", "impl"), TRITON_CELLS)
def test_triton_cells_are_right_on_a_gpu(bench, impl, device):
    case = build(bench, impl, device, context=16384)
    assert error(case, case.fn(*case.args)) < (case.tolerance or suite.BFLOAT16_TOLERANCE)


def test_flat_block_sums_fail_the_check_at_the_largest_block():
    case = suite.block_sums("torch", CPU, context=16384, heads=1, block=512, segment="row")
    result = case.fn(*case.args)
    assert error(case, torch.full_like(result, result.mean())) > 3 * suite.TWO_STAGE_TOLERANCE


def test_a_lost_row_of_scores_fails_the_check_though_it_is_not_sampled():
    case = build("scores", "cublas", CPU)
    result = case.fn(*case.args)
    result[:, :, 1] = 0
    assert error(case, result) > case.tolerance
