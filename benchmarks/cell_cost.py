"""What one trivial torch cell costs under --quick, beside a fresh process.

    python benchmarks/cell_cost.py [--device cuda]

A cell's cost is the mean gap between two results of a sweep, so it holds all of a cell's life and
none of the sweep's start.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WORKLOAD = """
import torch, benchrun

def build(device, n):
    x = torch.randn(1024, device=device)
    return benchrun.Case(torch.neg, (x,), reference=torch.neg)
"""
SUITE = '[[bench]]\nworkload = "trivial.py:build"\nimpls = {impls}\naxes.n = {rows}\n'


def fresh_process_s(device: str) -> float:
    code = "import torch, triton" + "; torch.zeros(1, device='cuda').item()" * (device != "cpu")
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return time.perf_counter() - start


def cell_s(device: str, impls: int, cells: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "trivial.py").write_text(WORKLOAD)
        rows = list(range(cells // impls + 1))
        Path(folder, "s.toml").write_text(SUITE.format(impls=[*"abcd"[:impls]], rows=rows))
        command = [sys.executable, "-m", "benchrun", "s.toml", "--quick", "--device", device]
        command += ["--overlap", "1"]
        with subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as sweep:
            shown = [time.perf_counter() for line in sweep.stderr or () if line.startswith("[")]
    if sweep.returncode:
        raise SystemExit(f"the sweep ended with status {sweep.returncode}")
    return (shown[-1] - shown[impls - 1]) / (len(shown) - impls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--cells", type=int, default=40)
    args = parser.parse_args()
    costs = {impls: cell_s(args.device, impls, args.cells) for impls in (1, 4)}
    fresh_s = statistics.median(fresh_process_s(args.device) for _ in range(3))
    print(f"a fresh process: {fresh_s:.3f} s")
    for impls, cost_s in costs.items():
        print(f"a cell in a row of {impls}: {cost_s:.3f} s, or 1/{fresh_s / cost_s:.1f} of that")


if __name__ == "__main__":
    main()
