"""Run these on an idle card."""

import shutil
from collections import Counter
from pathlib import Path

import pynvml
import pytest

import benchrun
from benchrun.report.diagnosis import diagnose
from benchrun.report.host import needing_graphs
from benchrun.report.kernels import dram_bytes

pytestmark = pytest.mark.gpu

CAUSES = {
    "spills": "spills",
    "few_programs": "few programs",
    "last_wave": "last wave",
    "occupancy": "occupancy",
    "tiny_launches": "tiny launches",
    "hidden_copy": "hidden copy",
    "synchronisation": "synchronisation",
    "cublas": "compute ceiling",
    "cublas_float32": "compute ceiling",
    "copy_kernel": "memory ceiling",
}


def results(folder, function, rows, **options):
    workload = f"{Path(__file__).with_name('slow_cases.py')}:{function}"
    benches = (f'[[bench]]\nname = "{r[0]}"\nworkload = "{workload}"\nimpls = {r}\n' for r in rows)
    (suite := folder / "suite.toml").write_text("".join(benches))
    return benchrun.run(suite, device="cuda", quick=True, out=folder / "out", **options).results


def test_each_slow_kernel_gets_its_own_cause_and_cublas_only_the_ceiling(tmp_path):
    cells = results(tmp_path, "build", [[impl] for impl in CAUSES], explain=True)
    found = {cell.impl: [cause.name for cause in diagnose(cell)] for cell in cells}
    assert found == {impl: [cause] for impl, cause in CAUSES.items()}
    cublas = next(cell for cell in cells if cell.impl == "cublas")
    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByUUID(cublas.device_uuid)
    limit_w = pynvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1e3
    assert 0.3 < cublas.energy_j / cublas.median_s / limit_w < 1.4  # it throttles when sustained


def test_a_short_call_is_explained_in_as_many_places_as_it_was_timed(tmp_path, monkeypatch):
    (places := tmp_path / "places").mkdir()
    monkeypatch.setenv("PLACES", str(places))
    expected = {"takes_copies": 8, "refuses_copies": 1, "packs_the_last": 2}
    cells = results(tmp_path, "placed", [list(expected)], explain=True)
    assert [[kernel.calls for kernel in cell.kernels] for cell in cells] == [[1]] * 3
    by_process = Counter(tuple(file.name.split()[:2]) for file in places.iterdir())
    counts = sorted((impl, count) for (impl, _), count in by_process.items())
    assert counts == sorted([*expected.items()] * 2)


def test_a_slow_wrapper_is_noted(tmp_path):
    plain, fused = results(tmp_path, "wrapped", [["plain", "fused"]])
    assert fused.host_s > 5 * plain.host_s
    assert needing_graphs([plain, fused]) == [fused]


def test_a_product_is_held_to_the_ceiling_of_its_type(tmp_path):
    cells = results(tmp_path, "build", [["cublas", "cublas_float32", "triton_tf32"]])
    assert [cell.compute_type for cell in cells] == ["bfloat16", "float32", "tf32"]
    assert all(0.7 < cell.metrics["compute_ceiling_share"] < 1.3 for cell in cells[:2])


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_the_counters_see_the_bytes_of_a_large_copy(tmp_path):
    cells = results(tmp_path, "build", [["memcpy", "copy_kernel"]], counters=True)
    assert [dram_bytes(cell) / cell.bytes for cell in cells] == pytest.approx([1, 1], abs=0.1)
