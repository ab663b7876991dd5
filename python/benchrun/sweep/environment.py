"""The software and the checkout that a run used, found without importing torch."""

import contextlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

# Variables that can change what a kernel does, or how fast.
_TELLING = re.compile(
    r"(TRITON|TORCH|PYTORCH|CUDA_|CUBLAS|CUDNN|NVIDIA_TF32|OMP_|MKL_|OPENBLAS_).*"
    r"|PYTHONPATH|LD_PRELOAD"
)
_INCIDENTAL = re.compile(r".*(_DIR|_HOME|_CACHE_PATH|_VISIBLE_DEVICES)|.*(KEY|TOKEN|SECRET).*")


def version_of(package: str) -> str | None:
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def torch_cuda_version() -> str | None:
    """None for a build of torch that has no CUDA."""
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    with contextlib.suppress(OSError):
        text = Path(spec.origin).with_name("version.py").read_text()
        if found := re.search(r"^cuda\b[^=]*= *['\"](.+)['\"]", text, re.MULTILINE):
            return found[1]
    return None


def software() -> dict[str, str | None]:
    versions = {package: version_of(package) for package in ("torch", "triton", "numpy")}
    return {"python": platform.python_version(), **versions, "cuda": torch_cuda_version()}


def variables() -> dict[str, str]:
    names = (name for name in sorted(os.environ) if _TELLING.fullmatch(name))
    return {name: os.environ[name] for name in names if not _INCIDENTAL.fullmatch(name)}


def machine() -> dict[str, Any]:
    return {
        "host": platform.node(),
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cores": len(os.sched_getaffinity(0)),
        "interpreter": sys.executable,
    }


def git_state(folder: Path) -> dict[str, Any] | None:
    """None outside a repository. Untracked files, such as results, do not make it dirty."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    lines = done.stdout.decode(errors="replace").splitlines()
    facts = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit, branch = facts["branch.oid"], facts["branch.head"]
    return {
        "commit": None if commit == "(initial)" else commit,
        "branch": None if branch == "(detached)" else branch,
        "dirty": len(lines) > len(facts),
    }
