"""How long `benchrun --help` takes, beside an interpreter that does nothing.

    python benchmarks/startup.py

It exits 1 if the median is over the target.
"""

import resource
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

RUNS = 21
TARGET_S = 0.3


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(title: str, command: list[str]) -> float:
    """Prints the medians of wall and CPU time, and returns the first."""
    walls_s, cpus_s = [], []
    for _ in range(RUNS):
        start_s, start_cpu_s = time.perf_counter(), children_cpu_s()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        walls_s.append(time.perf_counter() - start_s)
        cpus_s.append(children_cpu_s() - start_cpu_s)
    wall_s = statistics.median(walls_s)
    print(f"{title:<20} {wall_s:.3f} s, {statistics.median(cpus_s):.3f} s of CPU")
    return wall_s


def main() -> int:
    benchrun = str(Path(sysconfig.get_path("scripts"), "benchrun"))
    measure("python -c pass", [sys.executable, "-c", "pass"])
    return int(measure("benchrun --help", [benchrun, "--help"]) > TARGET_S)


if __name__ == "__main__":
    raise SystemExit(main())
