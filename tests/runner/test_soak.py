import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parents[2] / "benchmarks" / "soak.py"


def test_a_small_soak_loses_repeats_and_leaves_nothing():
    command = [sys.executable, SOAK, "--cells=100", "--kills=5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no problem" in done.stdout
