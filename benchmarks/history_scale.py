"""Times `benchrun history` over a year of made-up nights, and checks the steps that it finds.

python benchmarks/history_scale.py [--runs 365] [--cells 1000] [--samples 48] [--keep DIR]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

_STEPPED = 50  # one cell in this many gets 10% slower
_NOISE = 0.01


def _real_line(folder: Path) -> dict[str, object]:
    """So that lines are as long as a sweep's."""
    (folder / "w.py").write_text("import benchrun\ndef f(): return benchrun.Case(int)\n")
    (folder / "s.toml").write_text('[[bench]]\nworkload = "w.py:f"\n')
    words = [str(folder / "s.toml"), "--device", "cpu", "--out", str(folder / "real")]
    subprocess.run([sys.executable, "-m", "benchrun", *words], check=True, capture_output=True)
    return dict(json.loads((folder / "real/results.jsonl").read_text()))


def _start(cell: int, runs: int) -> int | None:
    return 2 + cell * 7919 % (runs - 4) if cell % _STEPPED == 0 else None


def _write_runs(folder: Path, runs: int, cells: int, samples: int) -> None:
    rng, line = random.Random(0), _real_line(folder)
    header = json.loads((folder / "real/run.json").read_text())
    line |= {"samples_per_repeat": [samples], "median_s": "@", "median_ci": "@"}
    line |= {"samples_s": [rng.gauss(1e-5, 1e-7) for _ in range(samples)]}
    pieces = []
    for cell in range(cells):
        params = {"dtype": "bfloat16", "m": cell // 20, "n": 256 << cell // 2 % 10, "k": 4096}
        own = {"impl": ("torch", "triton")[cell % 2], "params": params, "position": cell}
        pieces.append(json.dumps(line | own, separators=(",", ":")).split('"@"'))
    for run in range(runs):
        (night := folder / "runs" / f"{run:04}").mkdir(parents=True)
        started = datetime(2030, 1, 1, 2, tzinfo=UTC) + timedelta(days=run)
        git = {"commit": rng.randbytes(20).hex(), "branch": "main", "dirty": False}
        own = {"started_at": started.isoformat(), "git": git}
        (night / "run.json").write_text(json.dumps(header | own))
        with (night / "results.jsonl").open("w") as journal:
            for cell, (head, middle, tail) in enumerate(pieces):
                level_s = 1e-6 * (5 + cell) * (1.1 if run >= (_start(cell, runs) or runs) else 1)
                time_s = level_s * rng.lognormvariate(0, _NOISE)
                journal.write(f"{head}{time_s}{middle}[{time_s * 0.996},{time_s * 1.004}]{tail}\n")


def _measure(folder: Path, form: str) -> None:
    words = ["history", str(folder / "runs"), "--format", form, "--output", f"{folder}/out.{form}"]
    start = time.perf_counter()
    pid = os.posix_spawn(sys.executable, [sys.executable, "-m", "benchrun", *words], os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status:
        sys.exit(f"history ended with status {status}")
    print(
        f"{form:<8} {time.perf_counter() - start:5.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:5.1f} s of CPU, {usage.ru_maxrss / 1024:5.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--samples", type=int, default=48)
    parser.add_argument("--keep", type=Path, help="make the runs here, or use those made before")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as scratch:
        (folder := args.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        if not (folder / "runs").exists():
            _write_runs(folder, args.runs, args.cells, args.samples)
        size = sum(path.stat().st_size for path in folder.glob("runs/*/results.jsonl"))
        print(f"{args.runs} runs of {args.cells} cells: {size / 2**20:.0f} MiB of journals")
        for form in ("table", "html", "json"):
            _measure(folder, form)
        cells = json.loads((folder / "out.json").read_text())["cells"]
    found = {(index, step["run"]) for index, cell in enumerate(cells) for step in cell["steps"]}
    planted = {(cell, _start(cell, args.runs)) for cell in range(0, args.cells, _STEPPED)}
    print(f"{len(found & planted)} of {len(planted)} steps found, and {len(found - planted)} false")


if __name__ == "__main__":
    main()
