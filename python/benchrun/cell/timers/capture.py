"""Makes the CUDA graphs of one call, for its timer or for the profiler."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from .. import cuda
from ..call import Arguments, Call
from ..failure import Uncapturable, headline, is_out_of_memory


class Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    result: Any
    nodes: int


class Capturer:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        # After torch 2.11, the end of one graph frees a cuBLAS workspace that the others may use.
        self._all: list[torch.cuda.CUDAGraph] = []

    @contextlib.contextmanager
    def on_stream(self) -> Iterator[None]:
        """That of the captures. Libraries set up each stream on its first use."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.synchronize()

    def call_eagerly(self, *each: Arguments) -> None:
        with self.on_stream():
            for arguments in each:
                self._call.fn(*arguments)

    def capture(self, launch: Callable[[], Any], *, has_own_pool: bool = False) -> Graph:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        cuda.release_cache()  # the graphs' pool cannot take what the common one has cached
        torch.clear_autocast_cache()  # or a replay would use casts of weights that it never makes
        try:
            with torch.cuda.stream(self._stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The CUDA Graph is empty")
                graph.capture_begin(None if has_own_pool else self._pool)
                result = launch()
                nodes = cuda.captured_nodes(self._stream)
                graph.capture_end()
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise Uncapturable(f"the capture failed: {headline(error)}") from error
        torch.cuda.synchronize()
        self._all.append(graph)
        return Graph(graph, result, nodes)

    def capture_copies(
        self, copies: Sequence[Arguments], launch: Callable[[int], Any], nodes: int
    ) -> list[Graph]:
        """A graph of this many `nodes` for each copy of `args`, which `launch` takes by its index.

        Gives none if the call refuses other tensors, or does more for them, such as packing.
        """
        try:
            self.call_eagerly(*copies)
        except Exception:  # say, a gradient for a weight that a closure also holds
            return []
        finally:
            self.call_eagerly(self._call.args)
        graphs = []
        for index in range(len(copies)):
            graphs.append(self.capture(functools.partial(launch, index), has_own_pool=True))
            if graphs[-1].nodes != nodes:
                self.call_eagerly(self._call.args)
                return []
        return graphs
