"""CuPy's and JAX's arrays are checked through DLPack, and their work is timed."""

import importlib.util
from pathlib import Path

import pytest
import torch
from support.runner import sweep

from benchrun.cell.checks.calling.snapshot import Snapshot
from benchrun.cell.checks.comparing.verdict import compare
from benchrun.cell.checks.values import inputs, outputs

CASES = Path(__file__).with_name("foreign_cases.py")
ON_GPU = [pytest.param(("cuda", name), marks=pytest.mark.gpu) for name in ("cupy", "jax")]


class Foreign:
    """The least that the DLPack protocol asks of an array."""

    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    def __dlpack__(self, **options): ...

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(tensor):
        return Foreign(tensor)


def test_a_foreign_array_is_compared_guarded_and_copied_as_its_own_kind():
    x = torch.arange(6.0)
    assert compare(outputs.parts(Foreign(x)), outputs.parts(x), None).problem is None
    assert compare(outputs.parts(Foreign(x + 1)), outputs.parts(x), None).problem
    snapshot = Snapshot([Foreign(x)])
    x[4] = 0
    assert list(map(snapshot.change_in, snapshot.inputs)) == ["args[0][4]"]
    (copy,) = snapshot.copies()
    assert isinstance(copy, Foreign)
    assert inputs.find([copy])[0].value[4] == 4


@pytest.mark.parametrize("where", [("cpu", "jax"), *ON_GPU], ids="-".join)
def test_another_library_shares_a_row_with_torch(tmp_path, where):
    device, name = where
    if not importlib.util.find_spec(name):
        pytest.skip(f"needs {name}")
    (tmp_path / "suite.toml").write_text(f"""
        [[bench]]
        workload = "{CASES}:build"
        impls = ["torch", "{name}", "{name}_wrong", "{name}_stale"]
        params.size = {4096 if device == "cuda" else 1500}
    """)
    swept = sweep(tmp_path / "suite.toml", "--quick", "--samples=4", device=device)
    statuses = [cell["status"] for cell in swept.cells]
    assert statuses == ["ok", "ok", "wrong", "wrong"], [cell["failure"] for cell in swept.cells]
    assert swept[name]["check"]["relative_l2"] < 1e-6
    assert swept[name]["timer"] == swept["torch"]["timer"]
    assert "no work" not in " ".join(swept[name]["warnings"])
    assert swept[name]["speedup"] < 20  # its dispatch alone would read as hundreds


@pytest.mark.gpu
@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_jax_does_not_pay_for_its_dispatch(tmp_path, cache):
    """Both sines are bound by memory."""
    pytest.importorskip("jax")
    suite = f'[[bench]]\nworkload = "{CASES}:build"\nimpls = ["torch", "jax"]\nparams.size = 6144'
    (tmp_path / "suite.toml").write_text(suite)
    swept = sweep(tmp_path / "suite.toml", f"--cache={cache}", device="cuda")
    assert swept["jax"]["speedup"] == pytest.approx(1, abs=0.1)
