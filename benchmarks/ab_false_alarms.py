"""Runs `benchrun ab` on a tree against itself, and then with a planted slowdown of 3%.

    python benchmarks/ab_false_alarms.py --device cuda [--runs 10] [--cells 50] [--samples N]

Each run has --threshold 2. A cell is a chain of 100 dependent elementwise products; the planted
ones have 103. It ends with status 0 if no unchanged run raised an alarm, and the planted run named
exactly the planted cells. `--runs 5 --no-plant` and `--runs 0` do parts of the work.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

_PLANTED = (192, 256)
_SUITE = """
[[bench]]
name = "chain"
workload = "chain.py:build"
[bench.axes]
n = {sizes}
"""
_WORKLOAD = """
import torch
import benchrun

SLOWER = {slower}


def build(device, n):
    # The extra products are real work, and leave the answer alone, since w is all ones.
    def chain(w, x):
        for _ in range(103 if n in SLOWER else 100):
            x = w * x
        return x

    torch.set_num_threads(1)
    w, x = torch.ones(n, 64).to(device), torch.randn(n, 64).to(device)
    return benchrun.Case(chain, args=(w, x), reference=lambda w, x: x)
"""


def _ab(root: Path, name: str, args: argparse.Namespace) -> list[dict[str, Any]]:
    out = (args.out or root / "results").resolve() / name
    words = ["ab", "chain.toml", "--against", "HEAD", "--threshold", "2", "--format", "json"]
    words += ["--full", "--device", args.device, "--out", str(out)]
    words += ["--samples", str(args.samples)] if args.samples else []
    start = time.monotonic()
    command = [sys.executable, "-m", "benchrun", *words]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    if done.returncode > 1:
        sys.exit(done.stderr)
    (out / "verdict.json").write_text(done.stdout)
    cells: list[dict[str, Any]] = json.loads(done.stdout)["cells"]
    if failed := [cell["new"]["failure"] for cell in cells if cell["new"]["status"] != "ok"]:
        sys.exit(f"a cell failed: {failed[0]}")
    tally = ", ".join(f"{n} {kind}" for kind, n in Counter(c["verdict"] for c in cells).items())
    worst = max(abs(cell["ratio"] - 1) for cell in cells)
    suspects = sum(bool(cell["fresh_pairs"]) for cell in cells)
    seconds = time.monotonic() - start
    print(
        f"{name}: {tally}; {suspects} tried again; at most {worst:.2%}; {seconds:.0f} s", flush=True
    )
    return cells


def _alarms(cells: list[dict[str, Any]]) -> dict[int, str]:
    return {c["params"]["n"]: c["verdict"] for c in cells if c["verdict"] in ("slower", "faster")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", required=True)
    parser.add_argument("--runs", type=int, default=10, help="of the tree against itself")
    parser.add_argument("--cells", type=int, default=50)
    parser.add_argument("--samples", type=int, help="default: until the interval is tight")
    parser.add_argument("--no-plant", action="store_true", help="leave out the planted run")
    parser.add_argument("--out", type=Path, help="keep the results here")
    args = parser.parse_args()
    sizes = sorted([*_PLANTED, *range(264, 10**6, 8)][: args.cells])
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "chain.toml").write_text(_SUITE.format(sizes=sizes))
        (root / "chain.py").write_text(_WORKLOAD.format(slower=()))
        git = ["git", "-c", "user.name=benchrun", "-c", "user.email=benchrun@example.invalid"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "The old side"]):
            subprocess.run([*git, *words], cwd=root, check=True)
        false = sum(bool(_alarms(_ab(root, f"same-{i + 1}", args))) for i in range(args.runs))
        print(f"{false} of {args.runs} unchanged runs of {len(sizes)} cells raised an alarm")
        if args.no_plant:
            return int(false > 0)
        (root / "chain.py").write_text(_WORKLOAD.format(slower=_PLANTED))
        cells = _ab(root, "planted", args)
    for cell in (cell for cell in cells if cell["params"]["n"] in _PLANTED):
        print(f"planted n={cell['params']['n']}: {cell['ratio'] - 1:+.2%}, {cell['verdict']}")
    return int(false > 0 or _alarms(cells) != dict.fromkeys(_PLANTED, "slower"))


if __name__ == "__main__":
    sys.exit(main())
