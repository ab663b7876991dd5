"""A user's git repository, with a suite whose time is set by src/lib.py."""

import os
import subprocess

from support.runner import write_suite

# By name, so that the fork server sees no reason to import torch.
WORKLOAD = """
import importlib
def build(n):
    lib = importlib.import_module("lib")
    return Case(lambda: lib.work(n))
"""
BRIEF = ["--device", "cpu", "--samples", "6", "--inner", "1", "--threshold", "100"]
_IDENTITY = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]


class Project:
    def __init__(self, root, run='pythonpath = ["src"]', sizes="[1]"):
        self.root = root
        self.suite = write_suite(root, WORKLOAD, f"[bench.axes]\nn = {sizes}", run=run)
        (root / "src").mkdir()
        self.write("time.sleep(0.002)")
        self.git("init", "-q")
        self.commit()

    def write(self, body):
        source = f"import os, time\ndef work(n):\n    {body}\n"
        (self.root / "src/lib.py").write_text(source)

    def git(self, *words):
        env = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *_IDENTITY, *map(str, words)]
        done = subprocess.run(command, cwd=self.root, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "a change")
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        """Every file, those of .git among them."""
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
