"""The cells of a round begin on one core."""

import json
import os
import threading
import time

import pytest
from support.runner import sweep, write_suite

from benchrun.cell.timers.cores import Cores

ALLOWED = os.sched_getaffinity(0)
pytestmark = pytest.mark.skipif(len(ALLOWED) < 2, reason="needs two cores")

# It notes each core that it is moved to, and how many it may use during a call.
WORKLOAD = """
import ctypes, json, os, pathlib
def build(impl):
    visited, free, move = [], set(), os.sched_setaffinity
    def noting(pid, cores):
        move(pid, cores)
        if len(cores) == 1:
            visited.append(ctypes.CDLL(None).sched_getcpu())
    os.sched_setaffinity = noting
    def metrics():
        pathlib.Path(__file__).with_name(impl).write_text(json.dumps([visited, [*free]]))
        return {}
    return Case(lambda: free.add(len(os.sched_getaffinity(0))), check=False, metrics=metrics)
"""


def test_cells_visit_the_same_cores_and_stay_free_to_use_all(tmp_path):
    swept = sweep(write_suite(tmp_path, WORKLOAD, 'impls = ["a", "b"]'), "--samples=9")
    assert swept.status == 0, swept.stderr
    (first, free), (second, _) = (json.loads((tmp_path / impl).read_text()) for impl in "ab")
    assert first[-6:] == second[-6:]
    assert len(first) >= 6
    assert free == [len(ALLOWED)]


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


@pytest.mark.parametrize("core", [None, max(ALLOWED) + 1])
def test_a_core_that_is_unknown_or_forbidden_is_not_visited(monkeypatch, core):
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: pytest.fail("it moved"))
    cores = Cores()
    spin(0.01)
    cores.move_to(core)


def test_a_call_with_workers_stays_where_it_is(monkeypatch):
    monkeypatch.setattr(os, "sched_setaffinity", lambda *_: pytest.fail("it moved"))
    cores = Cores()
    (worker := threading.Thread(target=spin, args=[0.05])).start()
    spin(0.01)
    worker.join()
    cores.move_to(min(ALLOWED))
