"""Sets benchrun's warm `graph` times beside CUPTI's kernel times and `triton.testing.do_bench`.

    python benchmarks/timers/against_cupti.py

It prints a Markdown table, and exits with 1 if a time is over 3% and 1 µs from CUPTI's, or an A/A
speedup is over 1% from 1. CUPTI traces a cell that takes turns with the timed ones, since a
kernel's time follows the clock, and the clock follows the load.
"""

import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import calls
import torch
import triton.testing


def sweep() -> list[dict[str, Any]]:
    suite = Path(__file__).with_name("timers.toml")
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "benchrun", suite, "--device=cuda", "--format=json"]
        done = subprocess.run([*command, "--out", out], stdout=subprocess.PIPE, check=True)
    return list(json.loads(done.stdout)["cells"])


def main() -> int:
    cells, misses = sweep(), 0
    print(f"{cells[0]['device']}, torch {torch.__version__}, Triton {triton.__version__}\n")
    print("| kernel | CUPTI, µs | benchrun, µs | off by | `do_bench`, µs | A/A speedup |")
    print("|---|--:|--:|--:|--:|--:|")
    rows = list(zip(cells[::3], cells[1::3], cells[2::3], strict=True))
    for cell, traced, twin in sorted(rows, key=lambda row: row[0]["median_s"]):
        true_us, ours_us = traced["metrics"]["cupti_us"], cell["median_s"] * 1e6
        case = calls.build("a", **cell["params"])
        call = functools.partial(case.fn, *case.args)
        theirs_us = triton.testing.do_bench(call, return_mode="median") * 1e3
        off_us = ours_us - true_us
        off = f"{off_us:+.2f} µs" if true_us < 1 / 0.03 else f"{off_us / true_us:+.1%}"
        misses += abs(off_us) > max(1, 0.03 * true_us) or abs(twin["speedup"] - 1) > 0.01
        name = "{op} {n}".format(**cell["params"])
        figures = f"{true_us:.2f} | {ours_us:.2f} | {off} | {theirs_us:.2f} | {twin['speedup']:.4f}"
        print(f"| {name} | {figures} |", flush=True)
    print(f"\n{misses} of {len(rows)} kernels miss")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
