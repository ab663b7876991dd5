"""How long `--list` takes on 100,000 cells, whole and sharded, the interpreter's start included."""

import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_CELLS = 100_000
_RUNS = 5


def _suite(impls: int) -> str:
    return f"""
[[bench]]
workload = "workload.py:build"
impls = {[f"impl{index}" for index in range(impls)]}
params.dtype = "bfloat16"
axes.m = {list(range(_CELLS // impls // 1000))}
axes.n = {list(range(100))}
axes.k = {list(range(10))}
"""


def _cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _time(suite: Path, words: list[str]) -> str:
    command = [sys.executable, "-m", "benchrun", str(suite), "--list", *words]
    walls_s, start_cpu_s = [], _cpu_s()
    for _ in range(_RUNS):
        start_s = time.perf_counter()
        lines = subprocess.run(command, capture_output=True, check=True).stdout.count(b"\n")
        walls_s.append(time.perf_counter() - start_s)
    cpu_s = (_cpu_s() - start_cpu_s) / _RUNS
    return f"{lines:7,} lines in {statistics.median(walls_s):.2f} s, {cpu_s:.2f} s of CPU"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "large.toml")
        suite.with_name("workload.py").write_text("def build(m, n, k, dtype): ...\n")
        for impls in (1, 4):
            suite.write_text(_suite(impls))
            for words in ([], ["--shard=3/16"]):
                title = " ".join([f"{_CELLS // impls:,} rows of {impls}, --list", *words])
                print(f"{title:<40}{_time(suite, words)}", flush=True)


if __name__ == "__main__":
    main()
