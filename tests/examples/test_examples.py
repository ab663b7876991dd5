"""Every example runs as its README says, from a copy outside the checkout."""

import re
import shutil
from pathlib import Path

import pytest
from support.runner import sweep

EXAMPLES = Path(__file__).parents[2] / "examples"
SUITES = re.findall(r"^\| `benchrun examples/(\S+toml)", (EXAMPLES / "README.md").read_text(), re.M)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """One sweep of them all, so that they share torch's import."""
    folder = tmp_path_factory.mktemp("examples")
    copy = shutil.copytree(EXAMPLES, folder / "copy")
    env = {"TRITON_INTERPRET": "1", "TORCH_EXTENSIONS_DIR": str(folder / "extensions")}
    return sweep(*(copy / suite for suite in SUITES), "--tune", "--samples", 2, env=env)


def test_the_readme_lists_every_example():
    found = {str(path.relative_to(EXAMPLES)) for path in EXAMPLES.glob("*/*.toml")}
    assert set(SUITES) == {suite for suite in found if not suite.startswith("nightly/")}


@pytest.mark.parametrize("suite", SUITES)
def test_each_example_is_checked_and_timed_against_its_baseline(swept, suite):
    cells = [cell for cell in swept.cells if cell["suite"] == Path(suite).stem]
    assert {cell["status"] for cell in cells} == {"ok"}, swept.stderr
    assert len({cell["impl"] for cell in cells}) == 2
    assert all(cell["check"] and cell["speedup"] for cell in cells[1::2])


def test_the_tuned_example_picks_among_its_candidates(swept):
    (cell,) = (cell for cell in swept.cells if cell["suite"] == "nearest" and cell["config"])
    assert cell["config"]["chunk"] in (64, 256, 1024)
    assert [candidate["status"] for candidate in cell["candidates"]] == ["ok"] * 3
