"""Device time under CUDA graphs, which keep all of the host's work out."""

import collections
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import clock, cuda
from ..call import Arguments, Call
from ..checks.calling import poison
from ..checks.calling.placement import Placement
from ..checks.values import arrays, inputs, outputs
from ..failure import Uncapturable, headline, is_out_of_memory
from . import placements
from .device import DeviceTimer
from .streams import Streams
from .timer import Method


class NothingCaptured(Exception):
    """The call put no work on the current stream."""


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    result: Any
    nodes: int


class GraphTimer(DeviceTimer):
    name = "graph"

    def __init__(self, call: Call, method: Method, streams: Streams, host_s: float) -> None:
        super().__init__(call, method, streams, host_s)
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._setup: _Graph | None = None
        self._copies: list[Arguments] = []
        # After torch 2.11, the end of one graph frees a cuBLAS workspace that the others may use.
        self._all: list[torch.cuda.CUDAGraph] = []
        self._launch_s = 0.0
        self._moved: collections.deque[tuple[Placement, _Graph]] = collections.deque()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):  # libraries set up each stream on its first use
            self._lasting = self._lasting_outputs()
        torch.cuda.synchronize()
        self._arguments = call.arguments()
        if not _are_same(self._arguments, call.arguments()):
            self._arguments = ()
            self._setup = self._capture(call.arguments)
            self._arguments = self._setup.result
        self._empty = self._capture_calls(None)
        self._one = self._capture_calls(self._arguments)
        self.launches = self._one.nodes - self._empty.nodes
        if not self.launches:
            raise NothingCaptured
        self._use([self._one])
        self.calibrate()
        if method.is_moved:
            self._capture_moved()
        elif self.calls > 1:
            self._lengthen()

    def _capture_moved(self) -> None:
        """A graph's addresses are fixed, so there is one for each of a few placements."""
        placement = Placement(self.call, self._arguments)
        if placement.is_empty:
            self._moved.append((placement, self._one))
            return
        count = placements.count(placement.size_bytes, self.call_s)
        for index in range(1 if self.call.traits.is_read_by_name else count):
            placement = Placement(self.call, self._arguments) if index else placement
            self.prepare()
            with placement.lent() as given:
                self._call_eagerly(given)
                self._moved.append((placement, graph := self._capture_calls(given)))
                graph.graph.replay()  # the first replay uploads it

    def _lengthen(self) -> None:
        """Replaces the graphs of one call with graphs of many, one for each placement of `args`."""
        if self.call.takes_copies and not self.method.inner:
            others = placements.others(self.call.args, self.call_s)
            self._copies, self.lacks_room = others or [], others is None
        graphs = self._capture_copies() if self._copies else []
        if not graphs:
            self._copies = []
            self._divide(1)
        graphs.append(self._capture_calls(self._arguments))
        # Captured last, so that whatever the call binds to a name is this graph's tensor.
        self._one = self._capture(lambda: self.sequence(lambda: self.call.fn(*self._arguments), 1))
        self._use(graphs)

    def _capture_copies(self) -> list[_Graph]:
        """Gives none if the call refuses other tensors, or does more for them, such as packing."""
        self._divide(1 + len(self._copies))
        try:
            self._call_eagerly(*self._copies)
        except Exception:  # say, a gradient for a weight that a closure also holds
            return []
        finally:
            self._call_eagerly(self._arguments)
        graphs = []
        for copy in self._copies:
            graphs.append(self._capture_calls(copy, torch.cuda.graph_pool_handle()))
            if graphs[-1].nodes != self._empty.nodes + self.calls * self.launches:
                self._call_eagerly(self._arguments)
                return []
        return graphs

    def _divide(self, brackets: int) -> None:
        self.divide_sample(brackets)
        self._empty = self._capture_calls(None)

    def _call_eagerly(self, *each: Arguments) -> None:
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            for arguments in each:
                self.call.fn(*arguments)

    def _lasting_outputs(self) -> set[int]:
        """The storages that every call returns. Any other is the allocator's to hand out again."""
        first = _device_tensors(self.call.fn(*self.call.arguments()))
        if 4 * sum(tensor.nbytes for tensor in first) > torch.cuda.mem_get_info()[0]:
            return set()
        second = _device_tensors(self.call.fn(*self.call.arguments()))
        return set(map(arrays.address, first)) & set(map(arrays.address, second))

    def _capture_calls(self, arguments: Arguments | None, pool: Any = None) -> _Graph:
        work = (lambda: None) if arguments is None else (lambda: self.call.fn(*arguments))
        return self._capture(lambda: self.sequence(work, self.calls), pool)

    def _capture(self, launch: Callable[[], Any], pool: Any = None) -> _Graph:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        cuda.release_cache()  # the graphs' pool cannot take what the common one has cached
        torch.clear_autocast_cache()  # or a replay would use casts of weights that it never makes
        try:
            with torch.cuda.stream(self._stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The CUDA Graph is empty")
                graph.capture_begin(pool or self._pool)
                result = launch()
                nodes = cuda.captured_nodes(self._stream)
                graph.capture_end()
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise Uncapturable(f"the capture failed: {headline(error)}") from error
        torch.cuda.synchronize()
        self._all.append(graph)
        return _Graph(graph, result, nodes)

    def _use(self, graphs: list[_Graph]) -> None:
        """The first replay uploads a graph, so it is a later one whose launch is timed."""
        self._timed = [each.graph for each in graphs]
        self._own = graphs[-1]
        self._empty.graph.replay()
        for graph in [*self._timed, self._timed[0]]:
            self.prepare()
            torch.cuda.synchronize()
            start = clock.now()
            graph.replay()
            self._launch_s = clock.now() - start

    def prepare(self) -> Arguments:
        if self._setup:
            self._setup.graph.replay()
        elif self.call.case.setup:
            self.call.arguments()
        return self._arguments

    def with_calls(self, arguments: Arguments) -> float:
        return self.streams.time(self._own.graph.replay, self._launch_s)

    def timed(self) -> float:
        """A wait after each placement's bracket would take a third of the sample."""
        if len(self._timed) == 1:
            return super().timed()
        runs = 1 if self.flush else 2  # the first of two brings a placement into the cache
        graphs = [each for own in self._timed for each in (*[own] * runs, self._empty.graph)]
        seconds = self.streams.time_each([graph.replay for graph in graphs], self._launch_s)
        if not self.streams.was_queued_in_time:
            seconds = [self.streams.time(graph.replay, self._launch_s) for graph in graphs]
        return sum(seconds[runs - 1 :: runs + 1]) - sum(seconds[runs :: runs + 1])

    def place(self, arguments: Arguments) -> Placement:
        self._moved.rotate()
        return self._moved[0][0]

    def timed_once(self, arguments: Arguments) -> float:
        if not self._moved:
            return super().timed_once(arguments)
        graph = self._moved[0][1]
        if self.flush:
            self.flush()
        self.last = (graph.result, arguments)
        return self.streams.time(graph.graph.replay, self._launch_s) - self.without_calls()

    def outcome(self) -> tuple[Any, Arguments]:
        """Names are bound to the tensors of the graph that was captured last."""
        if self._own is self._one or not self.call.traits.is_read_by_name:
            return self._own.result, self._arguments
        return self.replay_into_poison(poison_all=False)

    def without_calls(self) -> float:
        return self.streams.time(self._empty.graph.replay, self._launch_s)

    def replay_into_poison(self, *, poison_all: bool) -> tuple[Any, Arguments]:
        """One call's result, and its arguments. Lasting outputs may be state, so are spared."""
        arguments = self.prepare()
        self._poison(self._one, set() if poison_all else self._lasting)
        self._one.graph.replay()
        torch.cuda.synchronize()
        return self._one.result, arguments

    def poison_outputs(self) -> None:
        self._poison(self._own, self._lasting)

    def _poison(self, graph: _Graph, spared: set[int]) -> None:
        found = inputs.find([*self.call.args, *self._arguments])
        spared = spared | {arrays.address(e.value) for e in found if arrays.is_tensor(e.value)}
        # Under a captured `setup` an output may reuse memory that the call first reads.
        if not self._setup:
            written = _device_tensors(graph.result)
            poison.tensors(t for t in written if arrays.address(t) not in spared)


def _device_tensors(value: Any) -> list[torch.Tensor]:
    return [t.detach() for _, t in outputs.leaves(value) if arrays.is_plain(t) and t.is_cuda]


def _are_same(first: Arguments, second: Arguments) -> bool:
    """Whether two runs of `setup` gave the same memory, so that it can run outside any graph."""

    def identity(leaf: Any) -> object:
        if arrays.is_plain(leaf) and leaf.grad_fn is None:
            return (leaf.data_ptr(), leaf.shape, leaf.stride())
        return leaf if isinstance(leaf, int | float | str) else id(leaf)

    if len(first) == len(second) and all(a is b for a, b in zip(first, second, strict=True)):
        return True
    ours, theirs = ([identity(v) for _, v in outputs.leaves(list(a))] for a in (first, second))
    return ours == theirs
