"""The baseline's output, passed through a file to the cells that have no reference."""

import os
import pickle
import random
import zlib
from typing import NamedTuple

import numpy.random

from .. import cuda
from ..call import Call
from . import arrays
from .outputs import Parts
from .snapshot import Snapshot


class Question(NamedTuple):
    """Enough to tell whether two cells were given the same inputs."""

    checksums: frozenset[int]
    generators: int
    is_refilled: bool
    has_weights_elsewhere: bool

    def is_like(self, other: "Question") -> bool:
        """Inputs that a closure holds are unseen. They match if the generators moved alike."""
        ours, theirs = self.checksums, other.checksums
        if self.is_refilled or other.is_refilled:
            return ours == theirs and self.is_refilled == other.is_refilled
        is_whole = not (self.has_weights_elsewhere or other.has_weights_elsewhere)
        if ours and ours == theirs and is_whole:
            return True
        return (ours <= theirs or theirs <= ours) and self.generators == other.generators


def generator_state() -> int:
    states = [repr(random.getstate()).encode(), pickle.dumps(numpy.random.get_state())]
    if (torch := cuda.torch()) is not None:
        states.append(torch.get_rng_state().numpy().tobytes())
    if cuda.is_active():
        states.append(torch.cuda.get_rng_state().numpy().tobytes())
    return zlib.crc32(b"".join(states))


def checksums(call: Call, snapshot: Snapshot) -> frozenset[int]:
    """Buffers that the call writes may start as anything, so they count only if they are all."""
    read_only = [each for each in snapshot.inputs if each.position not in call.mutates]
    return frozenset(
        arrays.checksum(value) if arrays.is_array(value) else zlib.crc32(repr(value).encode())
        for value in map(snapshot.saved, read_only or snapshot.inputs)
    )


def write(fd: int, output: Parts, question: Question) -> None:
    """Leaves the file empty if it fails."""
    content = (output, tuple(question))
    try:
        with open(fd, "wb", closefd=False) as file:
            file.seek(0)
            file.truncate()
            if any(map(arrays.is_tensor, output.values())):
                cuda.torch().save(content, file)
            else:
                pickle.dump(content, file, protocol=5)
    except BaseException:
        os.ftruncate(fd, 0)
        raise


def exists(fd: int) -> bool:
    return os.fstat(fd).st_size > 0


def read(fd: int) -> tuple[Parts, Question]:
    path = f"/proc/self/fd/{fd}"
    if os.pread(fd, 2, 0) == b"PK":
        import torch

        output, question = torch.load(path, map_location="cpu", weights_only=False, mmap=True)
    else:
        with open(path, "rb") as file:
            output, question = pickle.load(file)
    return output, Question(*question)
