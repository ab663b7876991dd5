"""How many times the throughput of one device eight give, on cells that sleep.

It runs the real command on stand-in cards, so it measures the scheduler and no GPU. It needs cc.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

_STAND_IN = Path(__file__).parents[1] / "tests" / "support" / "fake_cuda.c"
_SLOTS = 8
_WORKLOAD = """
import time, benchrun

def build(row, nap_s):
    return benchrun.Case(lambda: time.sleep(nap_s), check=False)
"""


def _cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _sweep(folder: Path, slots: int) -> tuple[float, float]:
    """Wall and CPU seconds of the whole command, its start included."""
    env = {"LD_LIBRARY_PATH": str(folder), "FAKE_CARDS": ",".join(["Stand-in"] * slots)}
    command = [sys.executable, "-m", "benchrun", "naps.toml", "--device=cuda:all"]
    command += [f"--out=on-{slots}", "--samples=10", "--inner=1", "--overlap=1"]
    start_s, start_cpu_s = time.perf_counter(), _cpu_s()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start_s, _cpu_s() - start_cpu_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=48, help="each of two cells")
    parser.add_argument("--nap", type=float, default=0.1, help="the seconds of one call")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = folder / "libcuda.so.1"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, _STAND_IN], check=True)
        (folder / "libnvidia-ml.so.1").symlink_to(library)
        (folder / "naps.py").write_text(_WORKLOAD)
        (folder / "naps.toml").write_text(
            '[[bench]]\nworkload = "naps.py:build"\nimpls = ["a", "b"]\n'
            f"params.nap_s = {args.nap}\naxes.row = {list(range(args.rows))}\n"
        )
        wall_s = {}
        for slots in (_SLOTS, 1):
            wall_s[slots], cpu_s = _sweep(folder, slots)
            rate = f"{2 * args.rows / wall_s[slots]:.2f} cells/s"
            print(f"on {slots}: {wall_s[slots]:.1f} s, {rate}, {cpu_s:.1f} s of CPU", flush=True)
    print(f"{_SLOTS} slots give {wall_s[1] / wall_s[_SLOTS]:.2f}× the throughput of one")


if __name__ == "__main__":
    main()
