from pathlib import Path

import pytest
from support.runner import sweep, write_suite

CASES = Path(__file__).with_name("check_cases.py")
WRONG = {
    "zeros_for_tiny_values": ("check", "relative L2 error 1,"),
    "last_row": ("check", "output[599, 49"),
    "one_nan": ("check", "output[7, 9] is nan"),
    "unwritten": (None, "output[19, 0] is nan"),
    "unwritten_zeros": (None, "is nan, but expected is 0"),
    "unwritten_buffer": ("check again", "leave output unwritten"),
    "remembered": ("check again", "may remember"),
    "remembered_on_its_input": ("check again", "may remember"),
    "remembered_with_refill": ("check again", "may remember"),
    "changes_input": ("check", "changed args[0][3, 4]"),
    "wrong_shape": ("check", "has shape (1, 6, 500), but expected is (6, 500)"),
    "wrong_structure": ("check", "gives output['b'], but expected is output['c']"),
    "wrong_part": ("check", "output[1]['s'][1]["),
    "one_bit": ("check", "bit equality"),
}
SOUND = [
    *["other_order", "half_precision", "exact", "masked", "in_place", "aliased_views", "stateful"],
    *["module_in_args", "fresh_arguments", "random_numbers", "backward_alone", "python_values"],
    *["backward_retained", "loose", "all_zeros", "backward_retained_with_setup"],
    *["backward_warmed_up", "gradient_as_input", "gradient_changed", "module_as_output"],
    *["generators", "number_from_the_inputs", "own_seed"],
]
ANY_TIMER = [
    *["python_values", "generators", "backward_retained", "backward_retained_with_setup"],
    "backward_warmed_up",
]
COMPARED = ["baseline", "same", "wrong", "remembered_", "other_inputs", "uncheckable"]


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def swept(request, tmp_path_factory):
    suite = tmp_path_factory.mktemp("checks") / "suite.toml"
    suite.write_text(f"""
        [[bench]]
        workload = "{CASES}:build"
        name = "in_graphs"
        impls = {[impl for impl in SOUND if impl not in ANY_TIMER]}
        [[bench]]
        workload = "{CASES}:build"
        impls = {ANY_TIMER + list(WRONG)}
        [[bench]]
        workload = "{CASES}:against_baseline"
        impls = {COMPARED}
        [[bench]]
        workload = "{CASES}:in_place_or_not"
        impls = ["adds", "adds_in_place"]
        [[bench]]
        workload = "{CASES}:counter"
        impls = ["counts", "counts_slowly"]
        [[bench]]
        workload = "{CASES}:held_weights"
        impls = ["weights", "other_weights"]
    """)
    return sweep(suite, "--quick", "--samples=2", device=request.param)


@pytest.mark.parametrize("impl", WRONG)
def test_a_wrong_kernel_is_told_where_and_gets_no_time(swept, impl):
    cell, (phase, message) = swept[impl], WRONG[impl]
    assert cell["status"] == "wrong", cell["failure"]
    assert message in cell["failure"]["message"]
    assert phase in (None, cell["failure"]["phase"])
    assert (cell["speedup"], cell["median_s"]) == (None, None)


@pytest.mark.parametrize("impl", SOUND)
def test_a_sound_kernel_passes(swept, impl):
    cell = swept[impl]
    assert cell["status"] == "ok", cell["failure"]
    assert cell["check"]["against"] == "reference"
    assert cell["check"]["relative_l2"] < 5e-3
    if cell["device_uuid"] and impl not in ANY_TIMER:
        assert cell["timer"] == "graph", cell["warnings"]


def test_the_figures_are_reported(swept):
    assert swept["exact"]["check"] == {
        "max_abs": 0,
        "relative_l2": 0,
        "argmax_equal": True,
        "against": "reference",
    }
    assert swept["last_row"]["check"]["max_abs"] == pytest.approx(0.5, abs=0.05)
    assert swept["zeros_for_tiny_values"]["check"]["argmax_equal"] is False
    assert swept["one_nan"]["check"]["max_abs"] is None


@pytest.mark.parametrize("impl", ["loose", "all_zeros"])
def test_a_check_that_zeros_would_pass_is_reported(swept, impl):
    assert any("returns zeros would pass" in warning for warning in swept[impl]["warnings"])
    assert not any("zeros" in warning for warning in swept["exact"]["warnings"])


def test_with_no_reference_the_baseline_is_the_standard(swept):
    assert swept["same"]["check"]["against"] == "baseline"
    outcomes = [swept[impl]["status"] for impl in ("same", "wrong", "remembered_")]
    assert outcomes == ["ok", "wrong", "wrong"]
    assert swept["wrong"]["failure"]["rerun"].endswith("--with-baseline")


@pytest.mark.parametrize("impl", ["adds_in_place", "counts_slowly"])
def test_state_in_args_starts_as_the_baselines_does(swept, impl):
    cell = swept[impl]
    assert cell["status"] == "ok", cell["failure"]
    assert cell["check"]["against"] == "baseline"
    assert not any("check" in warning for warning in cell["warnings"])


@pytest.mark.parametrize(
    ("impl", "reason"),
    [("number_from_the_inputs", "changes the number args[1]"), ("own_seed", "the same `args`")],
)
def test_a_second_check_with_no_new_inputs_is_reported(swept, impl, reason):
    assert any(reason in warning for warning in swept[impl]["warnings"])
    assert not any("second check" in warning for warning in swept["exact"]["warnings"])


def test_a_cell_with_nothing_to_compare_with_is_unchecked(swept):
    for impl in ("baseline", "other_inputs", "other_weights", "uncheckable"):
        assert (swept[impl]["status"], swept[impl]["check"]) == ("ok", None)
    assert any("inputs differ" in warning for warning in swept["other_inputs"]["warnings"])


def test_an_unchecked_cell_says_why_and_what_to_do(tmp_path):
    workload = """
        def build(impl):
            return Case(sorted, ([3, 1, 2],), check=impl != "opted_out")
    """
    alone = sweep(write_suite(tmp_path / "a", workload, 'impls = ["alone"]'), "--samples=1")
    pair = sweep(write_suite(tmp_path / "b", workload, 'impls = ["opted_out", "b"]'), "--samples=1")
    assert pair["opted_out"]["warnings"] == []
    for cell in (alone["alone"], pair["b"]):
        (warning,) = cell["warnings"]
        assert warning.startswith("unchecked: ")
        assert warning.endswith("give the case a `reference`")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_sound_kernels_pass_strictly_too(tmp_path, device):
    impls = [impl for impl in SOUND if impl != "number_from_the_inputs"]  # it needs a `refill`
    suite = tmp_path / "suite.toml"
    suite.write_text(
        f'[[bench]]\nworkload = "{CASES}:build"\nimpls = {[*impls, "unwritten_buffer"]}'
    )
    swept = sweep(suite, "--quick", "--samples=2", "--strict", device=device)
    outcomes = {c["impl"]: c["failure"] or bool(c["check"]) for c in swept.cells}
    assert "leave output unwritten" in outcomes.pop("unwritten_buffer")["message"]
    assert outcomes == dict.fromkeys(impls, True)


def test_a_large_output_is_checked_in_little_more_than_its_own_memory(tmp_path):
    """Whole copies in float64 of these two would take 1.6 GB."""
    workload = """
        import numpy
        def build():
            def fn():
                out = numpy.ones(100_000_000, numpy.int8)
                out[-1] = 2
                return out
            return Case(fn, reference=lambda: numpy.ones(100_000_000, numpy.int8))
    """
    cell = sweep(write_suite(tmp_path, workload), "--memory-limit=400MB")["default"]
    assert "output[99999999] is 2, but expected is 1; 1 of" in cell["failure"]["message"]
