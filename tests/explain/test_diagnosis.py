"""Each rule, on made-up cells either side of its bound."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from report.runs import cell, run_of, written

from benchrun.compare import comparison_report
from benchrun.compare.findings import Comparison, Finding
from benchrun.model.result import Kernel
from benchrun.report.diagnosis import diagnose
from benchrun.report.kernels import longest, short_name

SOUND = {
    "name": "mine",
    "kind": "kernel",
    "calls": 1,
    "time_s": 1e-4,
    "grid": [1000, 10, 1],
    "block": [128, 1, 1],
    "registers": 64,
    "spill_bytes": 0,
    "shared_bytes": 0,
    "occupancy": 0.5,
    "limited_by": "registers",
    "resident_blocks": 8,
    "multiprocessors": 100,
}
LOW = {"occupancy": 0.125, "resident_blocks": 2}
COPY = {"name": "Memcpy DtoD (Device -> Device)", "kind": "copy", "grid": None}
RATES = {"flops": 1e9, "bytes": 1e8, "ceiling_flops_per_s": 1e14, "ceiling_bytes_per_s": 1e13}


def explained(*kernels, median_s=1e-4, **fields):
    return cell("a", median_s, kernels=[SOUND | kernel for kernel in kernels], **RATES | fields)


def causes(*kernels, **fields):
    return [cause.name for cause in diagnose(run_of(explained(*kernels, **fields)).results[0])]


@pytest.mark.parametrize(
    ("expected", "slow", "sound"),
    [
        ("spills", [{"spill_bytes": 64}], [{"spill_bytes": 32}]),
        ("spills", [{"spill_bytes": 999}], [{"spill_bytes": 999, "time_s": 2e-5}, {}]),
        ("spills", [{"spill_bytes": 128}], [{"spill_bytes": 128, "name": "sm80_xmma_gemm_f32f32"}]),
        ("hidden copy", [COPY | {"bytes": 1024}, {}], [COPY | {"bytes": 4}, {}]),
        ("few programs", [{"grid": [60, 1, 1]}], [{"grid": [61, 1, 1]}]),
        ("few programs", [{"grid": [1, 1, 1]}], [{"grid": [1, 1, 1], "time_s": 2e-6}]),
        ("last wave", [{"grid": [801, 1, 1]}], [{"grid": [1200, 1, 1]}]),
        ("last wave", [{"grid": [1601, 1, 1]}], [{"grid": [8001, 1, 1]}]),
        ("occupancy", [LOW], [LOW | {"name": "ampere_bf16_s16816gemm_bf16_256x128"}]),
        ("occupancy", [LOW | {"limited_by": "shared memory"}], [LOW | {"grid": [200, 1, 1]}]),
        ("tiny launches", [{"calls": 40}], [{"calls": 10}]),
        ("hidden copy", [COPY, {}], [COPY]),
        ("hidden copy", [{"name": "memcpy32_post"}, {}], [{"name": "memcpy_of_mine"}, {}]),
        ("hidden copy", [COPY | {"time_s": 2e-5}, {}], [COPY | {"time_s": 1e-5}, {}]),
    ],
)
def test_a_rule_applies_on_one_side_of_its_bound(expected, slow, sound):
    assert (causes(*slow), causes(*sound)) == ([expected], [])


def test_a_wait_for_the_device_comes_first_and_there_are_at_most_two_causes():
    kernels = ({"spill_bytes": 99, "time_s": 1e-3}, COPY | {"time_s": 5e-4})
    assert causes(*kernels, synchronisations=1) == ["synchronisation", "spills"]


def test_a_wait_says_how_much_of_the_call_its_launches_fill():
    (wait,) = diagnose(run_of(explained({"time_s": 2e-5}, synchronisations=1)).results[0])
    assert "Its launches fill 20.0 µs of 100 µs." in wait.evidence


def test_a_cell_at_a_ceiling_has_no_other_cause():
    assert causes({"spill_bytes": 999}, flops=9e9) == ["compute ceiling"]
    assert causes(LOW, bytes=9e8) == ["memory ceiling"]
    assert causes({}, bytes=9e8, cache="warm") == causes({}, bytes=9e8, units=2) == []
    assert causes(LOW, flops=7e9) == []


def test_launches_are_not_blamed_for_time_that_went_elsewhere():
    ops = [{"kind": "op", "name": "aten::add", "grid": None, "calls": 9, "time_s": 9e-6}]
    ops.append(ops[0] | {"name": "aten::clone", "calls": 1, "time_s": 6e-6})
    assert (causes(*ops, median_s=15e-6), causes(*ops)) == (["tiny launches", "hidden copy"], [])
    launches = [{"calls": 9, "time_s": 9e-6, "spill_bytes": 99}, COPY | {"time_s": 6e-6}]
    assert causes(*launches, timer="wall") == ["tiny launches"]


def test_a_cell_that_was_not_explained_has_no_cause():
    assert diagnose(run_of(cell("a", 1e-4, **RATES | {"flops": 1e10})).results[0]) == []


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
def test_a_page_gives_the_evidence_and_the_measured_bytes_beside_the_declared(form):
    counters = {"dram_bytes": 3 << 20, "l2_hit_rate": 0.41, "stall_barrier": 0.37}
    kernel = {"registers": 255, "spill_bytes": 1024, "counters": counters}
    page = written(run_of(explained(kernel, bytes=2 << 20, energy_j=0.0123)), form)
    for text in ("255 registers", "1,024 bytes", "3.00 MiB", "2.00 MiB", "41%", "12.3 mJ"):
        assert text in page
    assert "barrier 37%" in page


@pytest.mark.parametrize(
    ("timer", "median_us", "host_us", "is_noted"),
    [
        *[("graph", 2, 500, True), ("events", 2, 5.5, True)],
        *[("graph", 2, 2.5, False), ("graph", 5.9, 500, False), ("wall", 2, 500, False)],
    ],
)
def test_a_gain_that_the_host_would_take_away_is_noted(timer, median_us, host_us, is_noted):
    baseline = cell("a", 6e-6, host_s=5e-6, speedup=1, timer=timer)
    mine = cell("b", median_us / 1e6, host_s=host_us / 1e6, speedup=6 / median_us, timer=timer)
    for form in ("table", "markdown", "html"):
        page = " ".join(written(run_of(baseline, mine), form).split())
        assert ("needs a CUDA graph" in page) == is_noted
        assert form == "html" or ("5.00 µs" in page) == is_noted


@given(st.dictionaries(st.sampled_from(list(SOUND)[3:]), st.sampled_from([0, None, [], [0]])))
def test_a_kernel_with_empty_fields_is_refused_by_name_or_reported(fields):
    try:
        run = run_of(explained(fields, {"calls": 0}))
    except ValueError as error:
        assert "kernels" in str(error)  # noqa: PT017
    else:
        assert "mine" in written(run, "table")


def test_the_shortest_of_many_kernels_are_listed_as_one():
    kernels = [Kernel(name, 2, time_s) for name, time_s in zip("abcd", (3, 1, 9, 2), strict=True)]
    assert longest(kernels, 3) == [kernels[0], kernels[2], Kernel("2 others", 4, 3)]
    name = "void ns::(anonymous namespace)::scan<a::b<4>, (c)1>(float*, d<e>)"
    assert short_name(Kernel(name, 1, 1, "kernel")) == "scan"


def compared(old, new, form):
    before, after = run_of(old), run_of(new)
    finding = Finding("slower", before.results[0], after.results[0], 2.0)
    stream = io.StringIO()
    comparison_report.write(Comparison(before, after, 0.05, [finding]), form, stream)
    return stream.getvalue()


def test_a_comparison_says_what_changed_in_a_slower_cell_if_both_sides_were_explained():
    old = explained({}, {"name": "same"})
    new = explained({"time_s": 3e-4, "registers": 255, "spill_bytes": 96}, {"name": "same"}, COPY)
    changes = [
        "mine went from 100 µs to 300 µs (registers 64 to 255, spills 0 B to 96 B)",
        "Memcpy DtoD is new, and takes 100 µs",
    ]
    assert json.loads(compared(old, new, "json"))["cells"][0]["changes"] == changes
    for form in ("table", "markdown", "html"):
        assert "registers 64 to 255" in " ".join(compared(old, new, form).split())
    assert json.loads(compared(cell(), new, "json"))["cells"][0]["changes"] == []
