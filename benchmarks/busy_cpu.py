"""A/A rows on a CPU, idle and then beside busy processes: how many claim a change."""

import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import torch

import benchrun


def twins(rows: int, fn: Callable[..., Any], *shapes: tuple[int, ...]) -> str:
    run = benchrun.bench(
        {"a": fn, "b": fn},
        args=lambda: tuple(map(torch.randn, shapes)),
        axes={"row": range(rows)},
        device="cpu",
    )
    others = run.results[1::2]
    off = [b for b in others if not 1 / 1.1 < b.speedup < 1.1]
    sure = [b for b in others if b.speedup_ci and not b.speedup_ci[0] <= 1 <= b.speedup_ci[1]]
    return (
        f"{rows} rows: {sum(not b.speedup_ci for b in others)} with no interval, {len(sure)} with "
        f"one that misses 1, {len(off)} off by over 10%, {sum(b in sure for b in off)} of those "
        "as certain"
    )


print("idle,", twins(200, torch.sin, (2048,)))
spin = [sys.executable, "-c", "while True: pass"]
rivals = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
try:
    print("busy,", twins(20, torch.mm, (128, 256), (256, 128)))
finally:
    for rival in rivals:
        rival.kill()
