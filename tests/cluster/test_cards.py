"""Several cards in one machine, through the real command."""

import json
import subprocess
import sys
from collections import defaultdict
from itertools import pairwise

import pytest
from support.fake_cuda import command_with_probes, uuid
from support.runner import COMMAND, Swept, benchrun, records, write_suite

BRIEF = ["--samples=2", "--inner=1"]

# No row ends before `cards` cards hold one, so every card must take part, and at the same time.
MEETING = """
import os, pathlib, time
HERE, CARD = pathlib.Path(__file__).parent, os.environ["CUDA_VISIBLE_DEVICES"]

def meet(cards):
    (HERE / f"seen-{CARD}").touch()
    while len(list(HERE.glob("seen-*"))) < cards:
        time.sleep(0.01)
"""
NAMING = f"""{MEETING}
def build(cards, row):
    meet(cards)
    return Case(lambda: 1, metrics={{"visible": CARD}})
"""
HEALTH = """
import os, pathlib, benchrun

def health():
    if pathlib.Path(__file__).with_name("dead-" + os.environ["CUDA_VISIBLE_DEVICES"]).exists():
        raise RuntimeError("it has fallen off the bus")
    return benchrun.Case(lambda: 1)
"""


def grid(cards, rows, impls="a"):
    axes = f"axes.row = {list(range(rows))}"
    return f'timeout = "60s"\nimpls = {json.dumps(list(impls))}\nparams.cards = {cards}\n{axes}'


def run_on(env, suite, device, *words):
    probes, out = suite.with_name("probes.py"), suite.with_name("out")
    command = command_with_probes(probes) if probes.exists() else COMMAND
    words = [suite, f"--device={device}", f"--out={out}", *BRIEF, *words]
    done = subprocess.run([*command, *words], env=env, capture_output=True, text=True, timeout=300)
    return Swept(done.returncode, done.stdout, done.stderr, out, records(out))


def suite_with_health(folder, workload, bench):
    (folder / "probes.py").write_text(HEALTH)
    return write_suite(folder, MEETING + workload, bench)


def test_only_a_gpu_run_from_0_1_is_timed_afresh(fake_cuda, tmp_path):
    released = "0fdc018f"  # what 0.1 stored for these settings, on either kind of device
    for device, is_kept in [("cpu", True), ("cuda", False)]:
        suite = write_suite(tmp_path / device, "def build():\n    return Case(lambda: 1)", "")
        (cell,) = run_on(fake_cuda.env(["Model A"]), suite, device, "--full").cells
        assert (cell["fingerprint"]["settings"] == released) == is_kept


@pytest.mark.parametrize(
    ("device", "visible", "expected"),
    [
        ("cuda:all", None, [0, 1, 2, 3]),
        ("cuda:0,2", None, [0, 2]),
        ("cuda:0,2", "3,0,1", [3, 1]),
        ("cuda:all", f"{uuid(2)},{uuid(1)[:12]}", [2, 1]),
        ("cuda:1,1", None, [1]),
        ("auto", "2,3", [2]),
    ],
)
def test_each_chosen_card_runs_whole_rows_and_is_named_in_them(
    fake_cuda, tmp_path, device, visible, expected
):
    suite = write_suite(tmp_path, NAMING, grid(len(expected), 4, "ab"))
    swept = run_on(fake_cuda.env(["Model A"] * 4, visible), suite, device)
    assert swept.status == 0, swept.stderr
    assert sorted(cell["position"] for cell in swept.cells) == list(range(8))
    cards = {uuid(card): card for card in expected}
    assert {cell["device_uuid"] for cell in swept.cells} == cards.keys()
    assert len({(cell["params"]["row"], cell["device_uuid"]) for cell in swept.cells}) == 4
    for cell in swept.cells:
        assert cell["device"] == "Model A"
        assert cell["metrics"]["visible"] == cell["device_uuid"]
        assert cell["clocks"]["sm_max_mhz"] == 1000 + cards[cell["device_uuid"]]
    environment = json.loads((swept.folder / "run.json").read_text())["environment"]
    assert [card["uuid"] for card in environment["devices"]] == list(cards)
    assert environment["driver"] == "1.2.3"


@pytest.mark.parametrize("visible", ["2", uuid(2)])
def test_a_lone_visible_card_is_watched_by_its_uuid_and_not_as_card_zero(
    fake_cuda, tmp_path, visible
):
    suite = write_suite(tmp_path, NAMING, grid(1, 1))
    cell = run_on(fake_cuda.env(["Model A"] * 4, visible), suite, "cuda")["a"]
    assert (cell["device_uuid"], cell["clocks"]["sm_max_mhz"]) == (uuid(2), 1002)
    assert cell["metrics"]["visible"] == visible


def test_mixed_models_run_only_when_asked_for(fake_cuda, tmp_path):
    suite, env = write_suite(tmp_path, NAMING, grid(2, 2)), fake_cuda.env(["Model A", "Model B"])
    refused = run_on(env, suite, "cuda:all")
    assert refused.status == 2
    assert "cuda:0 Model A, cuda:1 Model B" in refused.stderr
    assert "--allow-mixed-devices" in refused.stderr
    assert not refused.folder.exists()
    allowed = run_on(env, suite, "cuda:all", "--allow-mixed-devices")
    assert sorted(cell["device"] for cell in allowed.cells) == ["Model A", "Model B"]


@pytest.mark.parametrize(
    ("device", "variables", "message"),
    [
        ("cuda:0,2", {}, "CUDA sees only cuda:0 Model A, cuda:1 Model A"),
        ("cuda:all", {"CUDA_VISIBLE_DEVICES": ""}, 'no card (CUDA_VISIBLE_DEVICES is "")'),
        ("cuda:0,", {}, "write auto, cpu, cuda"),
        ("auto", {"FAKE_DRIVER": "999"}, "does not answer (cuInit: the stand-in is sick)"),
        ("cuda", {"FAKE_DRIVER": "abort"}, "does not answer (asking it ended with SIGABRT)"),
    ],
)
def test_a_card_that_cannot_be_had_is_explained(fake_cuda, tmp_path, device, variables, message):
    suite = write_suite(tmp_path, NAMING, grid(1, 1))
    swept = run_on(fake_cuda.env(["Model A"] * 2) | variables, suite, device)
    assert swept.status == 2
    assert message in swept.stderr


def test_each_suite_runs_on_its_own_device_and_at_that_devices_size(fake_cuda, tmp_path):
    def suite(name, run=""):
        sizes = 'params.cards = 1\naxes.row = ["full"]\nquick.row = ["quick"]'
        return write_suite(tmp_path, NAMING, sizes, name=name, run=run)

    def places(out, cards, *words):
        done = benchrun(*words, *BRIEF, "--out", tmp_path / out, env=fake_cuda.env(cards))
        assert done.returncode == 0, done.stderr
        cells = records(tmp_path / out) or records(tmp_path / out / "old")
        return {c["suite"]: (c["metrics"]["visible"], c["params"]["row"]) for c in cells}

    host, free = suite("host", 'device = "cpu"'), suite("free")
    second, two = suite("second", 'device = "cuda:1"'), ["Model A"] * 2
    cpu, apart = ("", "quick"), {"host": ("", "quick"), "free": (uuid(0), "full")}
    assert places("none", [], free, host) == {"host": cpu, "free": cpu}
    assert places("told", two, free, host, "--device=cpu") == {"host": cpu, "free": cpu}
    assert places("apart", two, host, free) == apart
    assert places("apart", two, free, host, "--resume") == apart
    assert len(records(tmp_path / "apart")) == 2
    ab = ["ab", "--against", sys.executable, "--threshold=1e6"]
    assert places("ab", two, *ab, host, free) == apart
    card = (uuid(1), "full")
    assert places("led", two, free, host, second) == {"host": cpu, "free": card, "second": card}


def test_a_dead_card_is_retired_and_its_row_runs_on_another(fake_cuda, tmp_path):
    workload = f"""
def build(cards, row):
    meet(cards)
    if CARD == "{uuid(1)}":
        (HERE / f"dead-{{CARD}}").touch()
        os.abort()
    return Case(lambda: 1)
"""
    suite = suite_with_health(tmp_path, workload, grid(3, 5, "ab"))
    swept = run_on(fake_cuda.env(["Model A"] * 3), suite, "cuda:all")
    assert swept.status == 0, swept.stderr
    assert sorted(cell["position"] for cell in swept.cells) == list(range(10))
    assert {cell["device_uuid"] for cell in swept.cells} == {uuid(0), uuid(2)}
    assert swept.stderr.count("cuda:1 (Model A) has stopped answering") == 1


def test_a_failure_on_a_sound_card_is_the_cells_own(fake_cuda, tmp_path):
    suite = suite_with_health(tmp_path, "def build(row): return Case(lambda: 1 // row)", grid(1, 3))
    swept = run_on(fake_cuda.env(["Model A"]), suite, "cuda")
    assert [cell["status"] for cell in swept.cells] == ["error", "ok", "ok"]
    assert swept.status == 1


@pytest.mark.parametrize("overlap", [1, 3])
def test_losing_the_only_card_records_no_failure_and_can_be_resumed(fake_cuda, tmp_path, overlap):
    workload = """
def build(row):
    if row == 2 and not (HERE / "repaired").exists():
        (HERE / f"dead-{CARD}").touch()
        raise RuntimeError("unspecified launch failure")
    return Case(lambda: 1)
"""
    suite, env = suite_with_health(tmp_path, workload, grid(1, 4)), fake_cuda.env(["Model A"])
    lost = run_on(env, suite, "cuda", f"--overlap={overlap}")
    assert lost.status == 2
    assert "fallen off the bus" in lost.stderr
    assert "--resume" in lost.stderr
    assert [cell["status"] for cell in lost.cells] == ["ok", "ok"]
    (tmp_path / "dead-0").rename(tmp_path / "repaired")
    resumed = run_on(env, suite, "cuda", "--resume")
    assert resumed.status == 0, resumed.stderr
    assert resumed.cells[:2] == lost.cells
    assert [cell["params"]["row"] for cell in resumed.cells] == [0, 1, 2, 3]


def test_a_row_is_not_blamed_for_a_card_that_was_dead_before_it_came(fake_cuda, tmp_path):
    workload = f"""
def build():
    for card in {[uuid(0), uuid(1), uuid(2)]}:
        (HERE / f"dead-{{card}}").touch()
    raise RuntimeError("the driver is gone")
"""
    suite = suite_with_health(tmp_path, workload, grid(3, 1))
    swept = run_on(fake_cuda.env(["Model A"] * 3), suite, "cuda:all")
    assert (swept.status, swept.written) == (2, [])
    assert swept.stderr.count("it gets no more rows") == 3


def test_a_row_that_kills_two_sound_cards_is_recorded_and_spares_the_rest(fake_cuda, tmp_path):
    workload = """
def build(row):
    if row == 0:
        (HERE / f"dead-{CARD}").touch()
        os.abort()
    return Case(lambda: 1)
"""
    suite = suite_with_health(tmp_path, workload, grid(3, 4))
    swept = run_on(fake_cuda.env(["Model A"] * 3), suite, "cuda:all")
    assert swept.status == 1, swept.stderr
    statuses = sorted((cell["params"]["row"], cell["status"]) for cell in swept.cells)
    assert statuses == [(0, "crash"), (1, "ok"), (2, "ok"), (3, "ok")]
    assert len(list(tmp_path.glob("dead-*"))) == 2


def test_on_eight_cards_no_two_cells_ever_hold_one_turn(fake_cuda, tmp_path):
    workload = f"""{MEETING}
def build(impl, cards, row):
    meet(cards)
    def nap():
        start = time.monotonic()
        time.sleep(0.004)
        with open(HERE / "calls", "a") as calls:
            calls.write(f"{{CARD}} {{start}} {{time.monotonic()}} {{row}}{{impl}}\\n")
    return Case(nap, check=False)
"""
    suite = write_suite(tmp_path, workload, grid(8, 16, "abc"))
    swept = run_on(fake_cuda.env(["Model A"] * 8), suite, "cuda:all", "--samples=6", "--overlap=1")
    assert swept.status == 0, swept.stderr
    calls = defaultdict(list)
    for card, start, end, cell in map(str.split, (tmp_path / "calls").read_text().splitlines()):
        calls[card].append((float(start), float(end), cell))
    assert len(calls) == 8
    assert len({cell for each in calls.values() for *_, cell in each}) == len(swept.cells) == 48
    for each in calls.values():
        assert all(before[1] <= after[0] for before, after in pairwise(sorted(each)))
    everywhere = sorted(call for each in calls.values() for call in each)
    assert any(before[1] > after[0] for before, after in pairwise(everywhere))
