"""Slurm's commands. None of these needs its accounting daemon."""

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

from benchrun.errors import BenchrunError

_PATIENCE_S = 300


@dataclass(frozen=True)
class Job:
    id: str
    index: int | None
    """In its array, if it is part of one."""
    state: str
    """Such as "running", or "pending (Resources)"."""


def submit(words: Sequence[str]) -> str:
    """Returns the job's id."""
    printed = _call("sbatch", "--parsable", *words)
    # A site's wrapper may print more than the id.
    if found := re.search(r"^(\d+)(;\S+)?$", printed, re.MULTILINE):
        return found[1]
    raise BenchrunError(f"sbatch gave no job's id; it printed: {printed.strip() or 'nothing'}")


def queued(name: str) -> list[Job]:
    """The user's jobs of this name that have not ended. One that is being requeued is listed."""
    filters = [f"--user={os.getuid()}", f"--name={name}"]
    printed = _call("squeue", "--all", "--array", "--noheader", "--format=%i|%K|%T|%r", *filters)
    return [
        Job(
            job,
            int(index) if index.isdecimal() else None,
            state.lower() + (f" ({why})" if state == "PENDING" and why != "None" else ""),
        )
        for job, index, state, why in re.findall(r"^(.+?)\|(.*?)\|(.+?)\|(.*)", printed, re.M)
    ]


def requeue(job: str) -> None:
    _call("scontrol", "requeue", job)


def cancel(job: str) -> None:
    _call("scancel", job)


def ranges(indices: Sequence[int]) -> str:
    """As in "1-3,7", from indices in rising order."""
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][1] == index - 1:
            spans[-1][1] = index
        else:
            spans.append([index, index])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in spans)


def _call(program: str, *words: str) -> str:
    # A user's own filters would hide a running shard.
    env = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(
            [program, *words],
            env=os.environ if program == "sbatch" else env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_PATIENCE_S,
        )
    except FileNotFoundError:
        raise BenchrunError(
            f"there is no {program} on PATH; submit from a Slurm login node, or run each "
            "`--shard I/N` yourself and join them with `benchrun merge`"
        ) from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BenchrunError(f"{program} failed: {error}") from None
    if done.returncode:
        raise BenchrunError(
            f"{program} ended with status {done.returncode}:\n{done.stderr.strip()}"
        )
    return done.stdout
