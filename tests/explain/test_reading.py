"""What is read from the profiler and from ncu. ncu.csv is cut from its report of KDA on an H200."""

import threading
import time
from pathlib import Path

import pytest
import torch  # noqa: F401  (it demangles names)

from benchrun.cell.failure import Misuse
from benchrun.cell.profiling import energy, ncu, trace
from benchrun.cell.profiling.occupancy import Card

REPORT = Path(__file__).with_name("ncu.csv").read_text()
BUILD = {"spec": {"confine": False}}


def kernel(name, programs, calls=1, layers=1):
    shape = {"grid": [programs, layers, 1], "block": [128, 1, 1]}
    return {"name": name, "kind": "kernel", "calls": calls, **shape}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts an ncu on PATH that writes the given report. Its arguments go to the file returned."""
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))

    def install(report):
        (tmp_path / "report").write_text(report)
        (tmp_path / "ncu").write_text(
            f'#!/bin/sh\necho "$@" > {tmp_path}/arguments\nfor a; do case $a in --log-file=*)\n'
            f'/bin/cat {tmp_path}/report > "${{a#*=}}";; esac; done\n'
        )
        (tmp_path / "ncu").chmod(0o755)
        return tmp_path / "arguments"

    return install


def test_many_launches_are_sampled_and_their_sums_scaled_with_the_clocks_left_alone(stand_in):
    arguments = stand_in(REPORT)
    kernels = [kernel("_replay", 128, 272), kernel("_fold", 8, layers=34), kernel("unseen", 1)]
    ncu.add_counters(kernels, BUILD, [], is_cold=True)
    assert "--clock-control=none" in arguments.read_text()
    assert "--kernel-id=:::^(1|35|69|103|137|171|205|239)$" in arguments.read_text()
    replay, fold, unseen = (each.get("counters") for each in kernels)
    assert replay["dram_bytes"] == pytest.approx(272 * 9.8e6, rel=0.15)
    assert (fold["dram_bytes"], fold["l2_hit_rate"]) == (23538688, pytest.approx(0.4467))
    stalls = [name for name in fold if name.startswith("stall_")]
    assert stalls == ["stall_long_scoreboard", "stall_short_scoreboard", "stall_wait"]
    assert unseen is None


def test_a_hit_rate_of_over_100_percent_is_left_out():
    ncu.attach(kernels := [kernel("_prepare", 1)], ncu.read(REPORT.replace("93.26", "207"), ""), [])
    assert {"dram_bytes", "l2_hit_rate"} & kernels[0]["counters"].keys() == {"dram_bytes"}


def test_named_metrics_are_stored_alone_and_one_with_no_value_is_named():
    kernels = [kernel("_fold", 8, layers=34)]
    with pytest.raises(Misuse, match=r"no value for nope__x\.sum"):
        ncu.attach(kernels, ncu.read(REPORT, ""), ["dram__bytes.sum", "nope__x.sum"])
    assert kernels[0]["counters"] == {"dram__bytes.sum": 23538688}


def test_launches_that_ncu_never_saw_are_no_silent_lack():
    with pytest.raises(Misuse, match="other launches under ncu"):
        ncu.attach([kernel("_fold", 999)], ncu.read(REPORT, ""), [])


@pytest.mark.parametrize(
    ("error", "kind", "said"),
    [
        ("torch.OutOfMemoryError: CUDA out of memory.", Misuse, "no report: torch.OutOfMemory"),
        ("CUDA-capable device(s) is/are busy or unavailable", ncu.Unavailable, "exclusive-process"),
    ],
)
def test_why_the_process_under_ncu_failed_is_told(error, kind, said):
    printed = f"Traceback (most recent call last):\n  File x\n{error}\nFor debugging, try this\n"
    with pytest.raises(kind, match=said):
        ncu.read("==ERROR== The application returned an error code (1).\n", printed)


def test_a_copy_gets_the_bytes_of_the_whole_call(stand_in):
    arguments = stand_in('"ID","dram__bytes.sum"\n"","byte"\n"0","1,069,874,176"\n')
    copy = {"name": "Memcpy DtoD", "kind": "copy", "calls": 1, "bytes": 1 << 29}
    ncu.add_counters([copy], BUILD, [], is_cold=True)
    assert "--replay-mode=app-range" in arguments.read_text()
    assert copy["counters"] == {"dram_bytes": 1069874176}


def test_an_ncu_that_is_missing_or_refused_comes_with_the_remedy(stand_in):
    with pytest.raises(ncu.Unavailable, match="install Nsight Compute"):
        ncu.add_counters([kernel("k", 1)], BUILD, [], is_cold=True)
    stand_in("==ERROR== ERR_NVGPUCTRPERM - The user does not have permission\n")
    with pytest.raises(ncu.Unavailable, match="NVreg_RestrictProfilingToAdminUsers=0"):
        ncu.add_counters([kernel("k", 1)], BUILD, [], is_cold=True)
    stand_in("==ERROR== Profiling is not supported on device 0.\n")
    with pytest.raises(ncu.Unavailable, match="--list-chips"):
        ncu.add_counters([kernel("k", 1)], BUILD, [], is_cold=True)
    stand_in("==ERROR== LaunchFailed\n")
    with pytest.raises(Misuse, match="ncu gave no report: LaunchFailed"):
        ncu.add_counters([kernel("k", 1)], BUILD, [], is_cold=True)


@pytest.mark.parametrize(
    ("threads", "registers", "shared_bytes", "resident", "limit"),
    [
        (64, 12, 0, 32, "block size"),
        (128, 48, 0, 10, "registers"),
        (32, 200, 8464, 8, "registers"),
        (128, 255, 147456, 1, "shared memory"),
    ],
)
def test_as_many_blocks_fit_as_an_h200s_driver_says(
    threads, registers, shared_bytes, resident, limit
):
    fit = Card(132, 2048, 32, 65536, 233472, 1024).fit([threads, 1, 1], registers, shared_bytes)
    assert (fit["resident_blocks"], fit["limited_by"]) == (resident, limit)
    assert fit["occupancy"] == resident * threads / 2048


def event(category, name, start_us, length_us, correlation=None):
    args = {"correlation": correlation, "bytes": 8}
    return {"cat": category, "name": name, "ts": start_us, "dur": length_us, "args": args}


def test_a_calls_launches_add_up_with_overlap_counted_once_and_write_back_shared():
    """The device runs all of it long after the host has asked."""
    spans = [(trace._CLEAN, 10), (trace._CALL, 20), (trace._DIRTY, 30)]
    requests = [("Launch", 1, 1), ("Launch", 11, 2), ("GraphLaunch", 21, 3), ("Launch", 31, 9)]
    requests += [("StreamSynchronize", 23, 5), ("DeviceSynchronize", 40, 10)]
    work = [("setup", 90, 5, 1), ("flush", 100, 30, 2), ("a", 130, 10, 3), ("b", 136, 8, 3)]
    work += [("a", 150, 6, 4), ("flush", 160, 32, 9)]
    events = [event("user_annotation", name, start, 5) for name, start in spans]
    events += [event("cuda_runtime", f"cuda{name}", at, 1, number) for name, at, number in requests]
    events += [event("gpu_memset", *each) for each in work]
    kernels, waits = trace.read_device(events)
    found = [(each["name"], each["calls"], round(each["time_s"] * 1e6, 3)) for each in kernels]
    assert (found, waits) == ([("a", 2, 17.6), ("b", 1, 4.4)], 1)


@pytest.mark.parametrize(
    ("call_s", "expected"), [(5.0, [2, 4, 1]), (10.0, [4, 4, 2]), (20.0, [4, 4, 2])]
)
def test_only_a_graphs_copy_loses_what_the_trace_added(call_s, expected):
    traced = [("kernel", "memcpy32_post", 4), ("kernel", "memcpy_of_mine", 4), ("copy", "DtoD", 2)]
    kernels = [dict(zip(("kind", "name", "time_s"), each, strict=True)) for each in traced]
    assert [each["time_s"] for each in trace.with_true_copies(kernels, call_s)] == expected


def test_a_trace_with_nothing_of_the_card_is_not_a_call_that_launches_nothing():
    with pytest.raises(Misuse, match="sees nothing on the card"):
        trace.read_device([event("user_annotation", trace._CALL, 0, 5)])


def test_work_goes_on_while_the_energy_counter_is_read():
    """A reading ends only once two more steps have been made."""
    made, ticks = threading.Semaphore(0), iter(range(10**9))

    def step():
        time.sleep(1e-3)
        made.release()

    def read_j():
        while made.acquire(blocking=False):
            pass
        assert made.acquire(timeout=30)
        assert made.acquire(timeout=30)
        return next(ticks)

    assert energy.each_j(step, read_j) > 0


def test_energy_is_the_counters_slope_times_a_steps_time_and_nothing_if_it_stands_still():
    done = []

    def step():
        time.sleep(1e-3)
        done.append(time.perf_counter())

    joules = energy.each_j(step, lambda: 100 * (time.perf_counter() // 0.02 * 0.02))
    assert joules * len(done) / (done[-1] - done[0]) == pytest.approx(100, rel=0.3)
    assert energy.each_j(step, lambda: 7.0) == 0
