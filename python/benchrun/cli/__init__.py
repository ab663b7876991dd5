"""The command line. Each command is a module with a `main(argv)`, imported only when it is used."""

import importlib
import shlex
import signal
import sys
from collections.abc import Sequence

from benchrun.cli import streams
from benchrun.errors import BenchrunError, demand_working_folder

COMMANDS = {
    "new": "write a small suite to start from",
    "doctor": "check this machine for what would stop or disturb a sweep",
    "judge": "check and time generated kernels, in KernelBench's format",
    "report": "write a run's results in any format",
    "compare": "list what got slower, faster or broken between two runs",
    "ab": "run a suite against a git ref or another interpreter, in turns",
    "history": "follow each cell over many runs",
    "submit": "run a sweep's shards as a Slurm job array",
    "merge": "join shards into one run",
}


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which stops a command as Ctrl-C does."""


def _terminate(*_: object) -> None:
    raise _Terminated


def _with_script_args(words: list[str]) -> list[str]:
    """What follows `SCRIPT.py ... --` becomes one option, so that more can be added after it."""
    end = words.index("--") if "--" in words else 0
    if not any(word.endswith(".py") for word in words[:end]):
        return words
    return [*words[:end], f"--script-args={shlex.join(words[end + 1 :])}"]


def _run(name: str, words: list[str]) -> int:
    try:
        return int(importlib.import_module(f"benchrun.cli.{name}").main(words))
    except FileNotFoundError:
        demand_working_folder()  # not before, since help and absolute paths need none
        raise


def main(argv: Sequence[str] | None = None) -> int:
    words = _with_script_args(list(sys.argv[1:] if argv is None else argv))
    name = words.pop(0) if words and words[0] in COMMANDS else "row" if "--row" in words else "run"
    signal.signal(
        signal.SIGCHLD, signal.SIG_DFL
    )  # if it came ignored, no child would have a status
    if name != "row":  # which leaves the process as a debugger expects to find it
        streams.harden()
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell ignores it for `&`
        signal.signal(signal.SIGTERM, _terminate)
        signal.signal(signal.SIGHUP, lambda *_: None)  # a sweep outlives its terminal
    try:
        status = _run(name, words)
        if failure := streams.stdout_failure():
            raise BenchrunError(f"cannot write to stdout: {failure.strerror}")
        return status
    except BenchrunError as error:
        streams.say("\n".join([str(error), *getattr(error, "__notes__", ())]), label="error")
        return 2
    except KeyboardInterrupt as stop:
        if name == "row":
            raise
        streams.hurry()
        number = signal.SIGTERM if isinstance(stop, _Terminated) else signal.SIGINT
        for note in getattr(stop, "__notes__", ()):
            streams.say(f"stopped by {number.name}: {note}")
        return 128 + number
