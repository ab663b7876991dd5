"""Sets benchrun's warm `graph` times beside CUPTI's kernel times and `triton.testing.do_bench`.

    python benchmarks/timers/against_cupti.py

It prints a Markdown table, and exits with 1 if a time is over 3% and 1 µs from CUPTI's, or an A/A
speedup is over 1% from 1.
"""

import functools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import calls
import torch
import triton.testing
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile


def sweep() -> list[dict[str, Any]]:
    suite = Path(__file__).with_name("timers.toml")
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "benchrun", suite, "--device=cuda", "--format=json"]
        done = subprocess.run([*command, "--out", out], stdout=subprocess.PIPE, check=True)
    return list(json.loads(done.stdout)["cells"])


def cupti_us(call: Callable[[], object], count: int) -> float:
    """The median, over back-to-back calls, of the time that each one's kernels ran."""
    call()
    torch.cuda.synchronize()
    with profile(activities=[ProfilerActivity.CUDA], acc_events=True) as profiler:
        torch.cuda._sleep(20_000_000)  # while the calls queue up
        for _ in range(count):
            call()
        torch.cuda.synchronize()
    by_name: dict[str, list[float]] = {}
    for event in profiler.events():
        if event.device_type == DeviceType.CUDA and "spin_kernel" not in event.name:
            by_name.setdefault(event.name, []).append(event.device_time)
    return sum(statistics.median(us) * round(len(us) / count) for us in by_name.values())


def main() -> int:
    cells, misses = sweep(), 0
    print(f"{cells[0]['device']}, torch {torch.__version__}, Triton {triton.__version__}\n")
    print("| kernel | CUPTI, µs | benchrun, µs | off by | `do_bench`, µs | A/A speedup |")
    print("|---|--:|--:|--:|--:|--:|")
    for cell, twin in sorted(
        zip(cells[::2], cells[1::2], strict=True), key=lambda p: p[0]["median_s"]
    ):
        case, ours_us = calls.build(**cell["params"]), cell["median_s"] * 1e6
        call = functools.partial(case.fn, *case.args)
        true_us = cupti_us(call, count=max(9, min(200, int(30_000 / ours_us))))
        theirs_us = triton.testing.do_bench(call, return_mode="median") * 1e3
        off_us = ours_us - true_us
        off = f"{off_us:+.2f} µs" if true_us < 1 / 0.03 else f"{off_us / true_us:+.1%}"
        misses += abs(off_us) > max(1, 0.03 * true_us) or abs(twin["speedup"] - 1) > 0.01
        name = "{op} {n}".format(**cell["params"])
        figures = f"{true_us:.2f} | {ours_us:.2f} | {off} | {theirs_us:.2f} | {twin['speedup']:.4f}"
        print(f"| {name} | {figures} |", flush=True)
    print(f"\n{misses} of {len(cells) // 2} kernels miss")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
