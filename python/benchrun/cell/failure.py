"""From an exception in a cell to the message that names its cause."""

import errno
import os
import re
import traceback
from typing import Any

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_LONGEST_MESSAGE = 2000
_LONGEST_STACK = 20_000
_OUT_OF_MEMORY = re.compile(
    r"CUDA (error: )?out of memory|CUDA_ERROR_OUT_OF_MEMORY|\[CUDA\]: out of memory"
    r"|_STATUS_ALLOC_FAILED|can't allocate memory|std::bad_alloc|RESOURCE_EXHAUSTED: Out of memory"
)
_SKIPS = {("benchrun.case", "Skip"), ("builtins", "Skipped")}  # the second is pytest's
_NO_DRIVER = "RuntimeError: 0 active drivers"  # Triton's words for "no GPU"
_NO_DRIVER_REMEDY = (
    "Triton found no GPU. TRITON_INTERPRET=1 checks a kernel without one, but triton.autotune "
    "must then have a single config."
)


class Wrong(Exception):
    """A check has failed. The message says where, and by how much."""


class Misuse(Exception):
    """The workload breaks the contract. No traceback would add to the message."""


class Uncapturable(Exception):
    """A CUDA graph cannot stand for this call, for the reason in the message."""


def is_skip(error: BaseException) -> bool:
    """By name, since the workload's `benchrun` need not be the runner's."""
    names = ((kind.__module__, kind.__name__) for kind in type(error).__mro__)
    return not _SKIPS.isdisjoint(names)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno == errno.ENOMEM:
        return True
    is_named = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return is_named or (isinstance(error, RuntimeError) and bool(_OUT_OF_MEMORY.search(str(error))))


def headline(error: BaseException) -> str:
    """The exception's type and the first line of its message."""
    return _summary(error).partition("\n")[0]


def describe(error: BaseException) -> dict[str, Any]:
    """The arguments of the `Channel.send` that ends the cell."""
    if isinstance(error, Uncapturable):
        return {"kind": "uncapturable", "reason": str(error)}
    stack = None
    if isinstance(error, Wrong | Misuse) or is_skip(error):
        status = "skipped" if is_skip(error) else "wrong" if isinstance(error, Wrong) else "error"
        message = str(error)
    else:
        status = "oom" if is_out_of_memory(error) else "error"
        message, stack = _summary(error), _shorten(_user_traceback(error), _LONGEST_STACK)
        if message.startswith(_NO_DRIVER):
            message += f" {_NO_DRIVER_REMEDY}"
    message = _shorten(message, _LONGEST_MESSAGE)
    return {"kind": "failed", "status": status, "message": message, "stack": stack}


def _summary(error: BaseException) -> str:
    try:
        text = str(error).strip()
    except Exception:
        text = "(its message cannot be printed)"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _user_traceback(error: BaseException) -> str:
    """If no frame is the user's, as when a kernel's fault shows at our sync, all are kept."""
    report = traceback.TracebackException.from_exception(error)
    ours = (_OWN_FOLDER, "<frozen importlib")
    theirs = [frame for frame in report.stack if not frame.filename.startswith(ours)]
    if theirs or isinstance(error, SyntaxError):  # which names its own place
        report.stack[:] = theirs
    return "".join(report.format()).rstrip()


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}\n...\n{text[-length // 2 :]}"
