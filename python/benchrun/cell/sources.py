"""The files that a cell's result depends on, so that `--resume` can tell when one has changed."""

import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator

from . import sandbox

# The environment's fingerprint covers these by version, and the rest are torch's own needs.
_VERSIONED = frozenset({"torch", "torchgen", "functorch", "triton", "numpy", "sympy", "mpmath"})
_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".ptx", ".so")
_LARGEST_HASHED = 16 << 20
_STDLIB = sysconfig.get_path("stdlib")


def digest(path: str) -> str | None:
    """None if the file cannot be read."""
    try:
        status = os.stat(path)
        if status.st_size > _LARGEST_HASHED:
            return f"{status.st_size}@{status.st_mtime_ns}"
        with open(path, "rb") as file:
            return hashlib.sha256(file.read()).hexdigest()[:16]
    except OSError:
        return None


class Sources:
    def __init__(self) -> None:
        self._modules = set(sys.modules)
        self._folders: set[str] = set()

    def fresh(self) -> dict[str, str]:
        """The digests of what has been imported since the last call."""
        return {path: found for path in self._paths() if (found := digest(path))}

    def _paths(self) -> Iterator[str]:
        folders = [*sandbox.generated_code_folders(), os.environ.get("TMPDIR")]
        generated = tuple(os.path.join(folder, "") for folder in folders if folder)
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            package = name.partition(".")[0]
            if package in _VERSIONED or package in sys.stdlib_module_names:
                continue
            # Not getattr, which would wake a lazy module.
            path = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
            if not isinstance(path, str) or not os.path.isabs(path) or path.startswith(generated):
                continue
            is_installed = "-packages" + os.sep in path
            if is_installed or not path.startswith(_STDLIB):
                yield path
            if not is_installed:
                yield from self._native_beside(os.path.dirname(path))

    def _native_beside(self, parent: str) -> Iterator[str]:
        """What a just-in-time extension is built from, or ctypes loads, is never imported."""
        for folder in {parent, os.path.join(parent, "csrc")} - self._folders:
            self._folders.add(folder)
            if folder != _STDLIB and os.access(folder, os.R_OK) and os.path.isdir(folder):
                names = (name for name in os.listdir(folder) if name.endswith(_NATIVE))
                yield from (os.path.join(folder, name) for name in names)
