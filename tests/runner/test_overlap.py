"""Rows that prepare side by side, under `--overlap`."""

import functools
import os
import resource
import signal
import subprocess

import pytest
from support.processes import marked, new_mark
from support.runner import COMMAND, records, sweep, wait_until, write_suite
from support.suites import load_text

from benchrun.machine.devices import Device
from benchrun.sweep.options import Options
from benchrun.sweep.plan.planner import Planner
from benchrun.sweep.selection import Selection

ROWS = 3
GRID = f"axes.n = {list(range(ROWS))}\n"
# Every cell has a thread that writes a line whenever it runs, into one file.
WATCHED = f"""
import os, pathlib, threading, time

FOLDER = pathlib.Path(__file__).parent
LOG = os.open(FOLDER / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)

def note(n, what):
    os.write(LOG, f"{{n}} {{what}}\\n".encode())

def beat(n):
    def for_ever():
        while True:
            note(n, "alive")
            time.sleep(0.001)
    threading.Thread(target=for_ever, daemon=True).start()

def meet(n):
    (FOLDER / f"here{{n}}").touch()
    while len(list(FOLDER.glob("here*"))) < {ROWS}:
        time.sleep(0.005)

def is_in(step):
    import traceback
    return any(frame.f_code.co_name == step for frame, _ in traceback.walk_stack(None))
"""


def intruders(folder, what):
    """For each row, the other rows that ran between its first such line and its last."""
    lines = [line.split() for line in (folder / "log").read_text().splitlines()]
    found = []
    for n in map(str, range(ROWS)):
        first, *_, last = [i for i, line in enumerate(lines) if line == [n, what]]
        found.append({row for row, _ in lines[first:last]} - {n})
    return found


@pytest.mark.parametrize("impls", [["a"], ["a", "b"]])
def test_rows_build_together_and_nothing_else_runs_while_one_is_timed(tmp_path, impls):
    workload = """
def build(impl, n):
    beat(n)
    meet(n)
    def call():
        if is_in("warm_up") or is_in("sample"):
            note(n, "timed")
        time.sleep(0.002)
        return n
    return Case(call)
"""
    suite = write_suite(tmp_path, WATCHED + workload, f"impls = {impls}\ntimeout = 30\n{GRID}")
    cells = sweep(suite, "--overlap=3").cells
    found = [(cell["params"]["n"], cell["impl"], cell["status"]) for cell in cells]
    assert found == [(n, impl, "ok") for n in range(ROWS) for impl in impls]
    assert all(cell["paired"] and not cell["warnings"] for cell in cells if cell["impl"] == "b")
    assert intruders(tmp_path, "timed") == [set()] * ROWS


def test_rows_make_their_last_checks_together_once_all_are_timed(tmp_path):
    workload = """
def build(n):
    return Case(int, check=False, metrics=lambda: meet(n) or {})
"""
    suite = write_suite(tmp_path, WATCHED + workload, f"timeout = 10\n{GRID}")
    cells = sweep(suite, "--overlap=3", "--quick").cells
    assert [(cell["status"], cell["warnings"]) for cell in cells] == [("ok", [])] * ROWS


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_autotuner_times_itself_alone(tmp_path, fake_cuda, device):
    """On a GPU, first calls run together until they wait for the device."""
    workload = """
import torch

def build(n, device):
    beat(n)
    torch._C._cuda_synchronize = own = lambda: None
    def call():
        if is_in("first_call"):
            if device.type == "cuda":
                meet(n)
                torch._C._cuda_synchronize()
            note(n, "tuning")
            time.sleep(0.2)
            note(n, "tuning")
    return Case(call, check=False, metrics=lambda: {"own": torch._C._cuda_synchronize is own})
"""
    suite = write_suite(tmp_path, WATCHED + workload, f"timeout = 60\n{GRID}")
    swept = sweep(suite, "--overlap=3", "--quick", device=device, env=fake_cuda.env(["Model A"]))
    assert [(cell["status"], cell["metrics"]["own"]) for cell in swept.cells] == [("ok", 1)] * ROWS
    assert not any("timed out" in text for cell in swept.cells for text in cell["warnings"])
    assert intruders(tmp_path, "tuning") == [set()] * ROWS


def test_a_row_waits_for_the_threads_of_others_that_are_slow_to_stop(tmp_path):
    """A write to a file runs to its end, whatever signal short of a fatal one comes."""
    workload = """
def scribble():
    file, block = os.memfd_create("scribbles"), bytes(64 << 20)
    while True:
        os.pwrite(file, block, 0)

def build(n):
    (FOLDER / f"process{n}").symlink_to(f"/proc/{os.getpid()}")
    threading.Thread(target=scribble, daemon=True).start()
    meet(n)
    def call():
        if is_in("first_call"):
            for other in FOLDER.glob(f"process[!{n}]"):
                for stat in other.glob("task/*/stat"):
                    note(n, stat.read_text().rpartition(")")[2].split()[0])
    return Case(call, check=False)
"""
    suite = write_suite(tmp_path, WATCHED + workload, f"timeout = 60\n{GRID}")
    cells = sweep(suite, "--overlap=3", "--quick").cells
    assert [cell["status"] for cell in cells] == ["ok"] * ROWS
    assert set((tmp_path / "log").read_text().split()[1::2]) == {"T"}


@pytest.mark.parametrize(
    ("fault", "status", "is_told"),
    [
        ("bytearray(1 << 60)", "ok", False),
        ("time.sleep(600)", "ok", True),
        ("1 / 0", "ok", True),
        ("return Case(lambda: 1 / 0)", "error", False),
    ],
)
def test_only_a_row_that_others_may_have_hindered_runs_again(tmp_path, fault, status, is_told):
    workload = f"""
        import pathlib, time
        def build(impl, n):
            tried = pathlib.Path(__file__).with_name("tried")
            if (impl, n) == ("b", 1) and not tried.exists():
                tried.touch()
                {fault}
            return Case(int)
    """
    suite = write_suite(tmp_path, workload, f'impls = ["a", "b"]\ntimeout = 3\n{GRID}')
    cells = sweep(suite, "--overlap=3").cells
    assert [cell["status"] for cell in cells] == ["ok"] * 3 + [status] + ["ok"] * 2
    assert all(cell["paired"] for cell in cells[1::2] if cell["status"] == "ok")
    told = [any("beside other rows" in text for text in cell["warnings"]) for cell in cells]
    assert told == [False, False, is_told, is_told, False, False]


def test_rows_that_each_need_one_port_all_get_it(tmp_path):
    workload = """
import socket

def build(n):
    build.held = socket.create_server(f"\\0{FOLDER}", family=socket.AF_UNIX)
    return Case(int, check=False)
"""
    cells = sweep(write_suite(tmp_path, WATCHED + workload, GRID), "--overlap=3").cells
    assert [cell["status"] for cell in cells] == ["ok"] * ROWS
    assert any("--overlap 1" in text for cell in cells for text in cell["warnings"])


@pytest.mark.parametrize(
    ("kind", "options", "rows"),
    [
        ("cuda", {}, None),
        ("cuda", {"strict": True}, 1),
        ("cuda", {"overlap": 1}, 1),
        ("cpu", {}, 1),
    ],
)
def test_only_a_card_overlaps_by_default(monkeypatch, kind, options, rows):
    monkeypatch.setattr("benchrun.sweep.plan.planner.holds_context", lambda _: False)
    planner = Planner([Device(kind, "Model A", 0)], Options(**options), quick=True)
    assert planner.plan([]).overlap == rows


@pytest.mark.parametrize(("name", "count"), [("CUDA_DEVICE_MAX_CONNECTIONS", 1), ("OTHER", 2)])
def test_probes_share_a_fork_server_that_only_has_fewer_queues(tmp_path, name, count):
    suite = load_text(tmp_path, f'[[bench]]\nworkload = "torch.nn:Identity"\nenv.{name} = 2')
    selection = Selection([suite], options := Options(device="cpu"))
    planner = Planner(selection.devices, options, quick=True)
    assert len(planner.plan(list(map(planner.row, selection.rows))).servers) == count


def test_a_fault_that_goes_is_named_beside_one_that_stays(tmp_path):
    workload = """
def build(impl, n):
    if impl == "bad":
        raise KeyError("always")
    if n == 1 and not (FOLDER / "tried").exists():
        (FOLDER / "tried").touch()
        raise ValueError("once")
    return Case(int, check=False)
"""
    suite = write_suite(tmp_path, WATCHED + workload, f'impls = ["good", "bad"]\n{GRID}')
    cells = sweep(suite, "--overlap=3").cells
    assert [cell["status"] for cell in cells] == ["ok", "error"] * ROWS
    first, second, third = (" ".join(cell["warnings"]) for cell in cells[::2])
    assert "beside other rows (ValueError: once)" in second
    assert not first + third


@pytest.mark.parametrize(
    ("mib", "call_s", "free_mib", "is_cramped"),
    [(4, 1e-5, 200, True), (4, 1e-5, 300, False), (4, 1e-3, 200, False), (257, 1e-5, 200, False)],
)
def test_a_short_call_knows_when_memory_alone_keeps_it_in_one_place(
    monkeypatch, mib, call_s, free_mib, is_cramped
):
    import torch

    from benchrun.cell.timers import placements

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free_mib << 20, 0))
    args = ([torch.empty(mib << 20, dtype=torch.uint8)], 1)
    assert placements.others(args, call_s) == []  # what is on the host never moves
    monkeypatch.setattr(placements.arrays, "is_on_device", torch.is_tensor)
    others = placements.others(args, call_s)
    assert (others is None, len(others or [])) == (is_cramped, 7 if free_mib == 300 else 0)


@pytest.mark.parametrize(
    ("mib", "call_s", "launches", "free_mib", "places", "in_a_sample"),
    [
        (1, 2e-6, 1, 9999, 31, 4),
        (1, 1e-4, 100, 9999, 31, 4),
        (1, 2e-5, 1, 9999, 8, 8),
        (1, 2e-6, 0, 9999, 8, 8),
        (4, 2e-6, 1, 300, 8, 8),
        (67, 2e-6, 1, 99999, 8, 8),
        (1, 1e-3, 1000, 9999, 1, 1),
    ],
)
def test_tiny_kernels_get_more_places_if_those_are_cheap(
    monkeypatch, mib, call_s, launches, free_mib, places, in_a_sample
):
    import torch

    from benchrun.cell.timers import placements

    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free_mib << 20, 0))
    monkeypatch.setattr(placements.arrays, "is_on_device", torch.is_tensor)
    monkeypatch.setattr(placements, "copies", lambda args, count: [args] * count)
    others = placements.others((torch.empty(mib << 20, dtype=torch.uint8),), call_s, launches)
    assert (1 + len(others), placements.in_a_sample(1 + len(others))) == (places, in_a_sample)


def test_an_import_that_hangs_is_not_waited_for_in_every_wave(tmp_path):
    workload = 'note(0, "import")\ntime.sleep(600)'
    suite = write_suite(tmp_path, WATCHED + workload, f"timeout = 1\naxes.n = {list(range(8))}")
    assert [cell["status"] for cell in sweep(suite, "--overlap=2").cells] == ["timeout"] * 8
    assert (tmp_path / "log").read_text().count("import") <= 4  # twice in a wave, twice alone


def test_a_wave_has_no_more_cells_than_the_limit_of_open_files_allows(tmp_path):
    """Past it, logs would be lost. Each row of a wave has a fork server of its own."""
    workload = """
        import os, pathlib
        def build(impl, n):
            print("logged")
            keeper = pathlib.Path(f"/proc/{os.getppid()}/stat").read_text()
            return Case(int, check=False, metrics={"server": keeper.split()[3]})
    """
    suite = write_suite(tmp_path, workload, f'impls = ["a", "b", "c"]\n{GRID}')
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_NOFILE, (80, 80))
    swept = sweep(suite, "--overlap=3", "--samples=2", preexec_fn=limit)
    assert [(swept.folder / cell["log"]).read_text() for cell in swept.cells] == ["logged\n"] * 9
    assert len({cell["metrics"]["server"] for cell in swept.cells}) == 2


def test_rows_that_give_an_extension_one_name_each_compile_their_own_source(tmp_path):
    workload = """
from torch.utils import cpp_extension

def compile(name, sources, *more, **keywords):
    time.sleep(0.2)
    return pathlib.Path(sources[0]).read_text()

def build(n):
    cpp_extension._jit_compile = compile
    meet(n)
    compiled = cpp_extension.load_inline("kernel", f"// {n}")
    return Case(int, check=False, metrics={"n": int(compiled.split()[-1])})
"""
    suite = write_suite(tmp_path, WATCHED + workload, f"timeout = 60\n{GRID}")
    cells = sweep(suite, "--overlap=3", env={"TORCH_EXTENSIONS_DIR": str(tmp_path)}).cells
    assert [cell["metrics"]["n"] for cell in cells] == list(range(ROWS))


def test_an_interrupt_ends_every_row_of_a_wave_and_the_run_resumes(tmp_path):
    workload = """
def build(n):
    if n >= 3 and not (FOLDER / "open").exists():
        meet(n)
        (FOLDER / "stuck").touch()
        time.sleep(600)
    return Case(int)
"""
    suite, mark = (
        write_suite(tmp_path, WATCHED + workload, "axes.n = [0, 1, 2, 3, 4, 5]"),
        new_mark(),
    )
    command = [*COMMAND, suite, "--device=cpu", "--overlap=3", "--out", tmp_path / "out"]
    with subprocess.Popen(command, env=os.environ | mark, stdout=subprocess.DEVNULL) as runner:
        wait_until((tmp_path / "stuck").exists)
        runner.send_signal(signal.SIGINT)
    assert runner.returncode == 130
    assert [cell["params"]["n"] for cell in records(tmp_path / "out")] == [0, 1, 2]
    wait_until(lambda: not marked(mark))
    (tmp_path / "open").touch()
    assert [cell["params"]["n"] for cell in sweep(suite, "--resume").cells] == list(range(6))
