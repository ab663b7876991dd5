import contextlib

import pytest
import torch
import triton
import triton.language as tl

import benchrun
from benchrun.suites.linear_attention import _tuned_at_first, build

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


def test_a_peer_inherits_winners_only_from_a_cell_of_its_own_shape(compiled, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton, "AsyncCompileMode", lambda *_, **__: contextlib.nullcontext())
    timed = []
    monkeypatch.setattr(triton.testing, "do_bench", lambda *_, **__: timed.append(1) or [1.0] * 3)

    def times_candidates(*shape):
        """Each has a tuner of its own, as a cell's process has."""
        configs = [triton.Config({"BLOCK": block}) for block in (32, 64)]

        @triton.autotune(configs, key=[], cache_results=True)
        @triton.jit
        def clear(x, BLOCK: tl.constexpr):
            tl.store(x + tl.arange(0, BLOCK), 0.0)

        timed.clear()
        call = _tuned_at_first(lambda x: clear[(1,)](x))
        for _ in range(2):
            call(torch.empty(shape))
        return len(timed)

    shapes = [(1, 64), (16, 64), (1, 128), (16, 64)]
    assert [times_candidates(*shape) for shape in shapes] == [2, 2, 2, 0]
