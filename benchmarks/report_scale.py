"""Times every report format on a large synthetic run, and its page in Chromium.

python benchmarks/report_scale.py [--cells 10000] [--benches 1] [--keep DIR]
"""

import argparse
import importlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchrun.report.formats import FORMATS

TESTS = Path(__file__).resolve().parents[1] / "tests"
SAMPLES = 50
TABLE = "document.querySelectorAll('[data-widget=table]')[1]"
ACTIONS = {
    "sort by time": f"[...{TABLE}.querySelectorAll('th')].find(h => h.innerText == 'time').click()",
    "filter": f"Object.assign({TABLE}.querySelector('input'), {{value: 'triton'}}).oninput()",
    "open a row": f"{TABLE}.querySelector('tbody tr').click()",
    "draw the roofline": "document.querySelector('[data-widget=chart]').scrollIntoView()",
}


def make_run(folder: Path, cells: int, benches: int) -> None:
    """Copies of a real record, with other parameters and times."""
    stored = TESTS / "fixtures" / "run-v1"
    model = json.loads((stored / "results.jsonl").read_text().splitlines()[0])
    header = json.loads((stored / "run.json").read_text()) | {"selection": {"cells": cells}}
    rng, lines = random.Random(0), []
    for position in range(cells):
        row, impl = divmod(position, 4)
        m, n = 2 ** (row % 10), 256 * (1 + row // 10)
        samples = sorted(1e-9 * m * n / (1 + impl) * rng.gauss(1, 0.01) for _ in range(SAMPLES))
        median_s = samples[SAMPLES // 2]
        own = {
            "bench": f"bench{position * benches // cells}",
            "impl": ("loop", "compiled", "triton", "cuda")[impl],
            "params": {"m": m, "n": n, "dtype": "bfloat16"},
            "position": position,
            "median_s": median_s,
            "median_ci": [0.99 * median_s, 1.01 * median_s],
            "p90_s": samples[SAMPLES * 9 // 10],
            "speedup": 1.0 + impl,
            "speedup_ci": [0.99 + impl, 1.01 + impl],
            "flops": 2 * m * n,
            "bytes": 2 * (m + n),
            "samples_s": rng.sample(samples, SAMPLES),
            "samples_per_repeat": [SAMPLES],
        }
        lines.append(json.dumps(model | own) + "\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "run.json").write_text(json.dumps(header))
    (folder / "results.jsonl").write_text("".join(lines))


def time_formats(folder: Path) -> None:
    for form in FORMATS:
        output, start = folder / f"report.{form}", time.perf_counter()
        command = [sys.executable, "-m", "benchrun", "report", str(folder), f"--format={form}"]
        child = subprocess.Popen([*command, f"--output={output}"])
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"{form} failed")
        print(
            f"{form:<18}{time.perf_counter() - start:6.2f} s"
            f"{usage.ru_utime + usage.ru_stime:6.2f} s of CPU{output.stat().st_size / 1e6:7.1f} MB"
        )


def time_page(page: Path) -> None:
    sys.path.insert(0, str(TESTS))
    driver = importlib.import_module("report.browser")
    if driver.CHROMIUM is None:
        sys.exit("Chromium is not installed, so the page was not timed")
    with driver.Browser() as browser:
        browser.call("Performance.enable", timeDomain="threadTicks")

        def busy_s() -> float:
            """The CPU time of the page's thread, which a loaded machine does not stretch."""
            metrics = browser.call("Performance.getMetrics")["metrics"]
            return float(next(m["value"] for m in metrics if m["name"] == "ThreadTime"))

        before_s = 0.0  # opening counts all that the thread has done
        for name, script in {"open the page": None, **ACTIONS}.items():
            start = time.perf_counter()
            if script is None:
                browser.open(page)
            else:
                browser.evaluate(script)
                browser.settle()  # so that layout and paint count
            wall_s, after_s = time.perf_counter() - start, busy_s()
            print(f"{name:<18}{wall_s:6.2f} s{after_s - before_s:6.2f} s of CPU")
            before_s = after_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10_000)
    parser.add_argument("--benches", type=int, default=1)
    parser.add_argument("--keep", metavar="DIR", type=Path, help="leave the run and reports here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        make_run(folder, args.cells, args.benches)
        time_formats(folder)
        time_page(folder / "report.html")


if __name__ == "__main__":
    main()
