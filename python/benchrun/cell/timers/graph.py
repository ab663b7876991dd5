"""Device time under CUDA graphs, which keep all of the host's work out."""

import collections
import functools
from typing import Any

import torch

from .. import clock
from ..call import Arguments, Call
from ..checks.calling import poison
from ..checks.calling.placement import Placement
from ..checks.values import arrays, inputs, outputs
from . import placements
from .capture import Capturer, Graph
from .device import DeviceTimer
from .streams import Streams
from .timer import Method


class NothingCaptured(Exception):
    """The call put no work on the current stream."""


class GraphTimer(DeviceTimer):
    name = "graph"

    def __init__(self, call: Call, method: Method, streams: Streams, host_s: float) -> None:
        super().__init__(call, method, streams, host_s)
        self._capturer = capturer = Capturer(call)
        self._setup: Graph | None = None
        self._copies: list[Arguments] = []
        self._launch_s = 0.0
        self._moved: collections.deque[tuple[Placement, Graph]] = collections.deque()
        with capturer.on_stream():
            self._lasting = self._lasting_outputs()
        self._arguments = call.arguments()
        if not _are_same(self._arguments, call.arguments()):
            self._arguments = ()
            self._setup = capturer.capture(call.arguments)
            self._arguments = self._setup.result
        self._empty = self._capture_calls(None)
        reserved_bytes = torch.cuda.memory_reserved()
        self._one = self._capture_calls(self._arguments)
        self._pool_bytes = max(torch.cuda.memory_reserved() - reserved_bytes, 0)
        self.launches = self._one.nodes - self._empty.nodes
        if not self.launches:
            raise NothingCaptured
        self._use([self._one], [self._empty])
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
                self._capturer.call_eagerly(given)
                self._moved.append((placement, graph := self._capture_calls(given)))
                graph.graph.replay()  # the first replay uploads it

    def _lengthen(self) -> None:
        """Replaces the graphs of one call with graphs of many, one for each placement of `args`."""
        graphs = []
        if self.call.takes_copies and not self.method.inner:
            graphs = self._capture_copies(0 if self.method.is_quick else self.launches)
        if not graphs and placements.are_many(self._copies):
            graphs = self._capture_copies(0)  # the call's own cache may hold fewer
        if not graphs:
            self._copies = []
            self._divide(1)
        empties = [self._capture_calls(None, 1 + index) for index in range(len(graphs))]
        graphs.append(self._capture_calls(self._arguments))
        # Captured last, so that whatever the call binds to a name is this graph's tensor.
        call_once = functools.partial(self.sequence, lambda: self.call.fn(*self._arguments), 1)
        self._one = self._capturer.capture(call_once)
        self._use(graphs, [*empties, self._empty])

    def _capture_copies(self, launches: int) -> list[Graph]:
        """Each try has new copies: what a call caches in an abandoned capture is never computed."""
        others = placements.others(self.call.args, self.call_s, launches, self._pool_bytes)
        self._copies, self.lacks_room = others or [], others is None
        if not others:
            return []
        self._divide(placements.in_a_sample(1 + len(self._copies)))
        return self._capturer.capture_copies(
            self._copies,
            lambda index: self._launch_calls(self._copies[index], 1 + index),
            self._empty.nodes + self.calls * self.launches,
        )

    def _divide(self, brackets: int) -> None:
        self.divide_sample(brackets)
        self._empty = self._capture_calls(None)

    def _lasting_outputs(self) -> set[int]:
        """The storages that every call returns. Any other is the allocator's to hand out again."""
        first = _device_tensors(self.call.fn(*self.call.arguments()))
        if 4 * sum(tensor.nbytes for tensor in first) > torch.cuda.mem_get_info()[0]:
            return set()
        second = _device_tensors(self.call.fn(*self.call.arguments()))
        return set(map(arrays.address, first)) & set(map(arrays.address, second))

    def _capture_calls(self, arguments: Arguments | None, bracket: int = 0) -> Graph:
        return self._capturer.capture(lambda: self._launch_calls(arguments, bracket))

    def _launch_calls(self, arguments: Arguments | None, bracket: int) -> Any:
        work = (lambda: None) if arguments is None else (lambda: self.call.fn(*arguments))
        return self.sequence(work, self.calls, bracket)

    def _use(self, graphs: list[Graph], empties: list[Graph]) -> None:
        """The first replay uploads a graph, so it is a later one whose launch is timed."""
        self._own = graphs[-1]
        self._pairs = collections.deque(zip(graphs, empties, strict=True))
        for each in empties:
            each.graph.replay()
        for each in [*graphs, graphs[0]]:
            self.prepare()
            torch.cuda.synchronize()
            start = clock.now()
            each.graph.replay()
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
        if len(self._pairs) == 1:
            return super().timed()
        runs = 1 if self.flush else 2  # the first of two brings a placement into the cache
        pairs = list(self._pairs)[: self.inner // self.calls]
        self._pairs.rotate(-len(pairs))
        graphs = [each.graph for own, empty in pairs for each in (*[own] * runs, empty)]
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
        if self._own is not self._one and self.call.traits.is_read_by_name:
            return self.replay_into_poison(poison_all=False)
        if self._pairs[-1][0] is not self._own:  # the sample ended on a copy
            self.untimed()
        return self._own.result, self._arguments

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

    def _poison(self, graph: Graph, spared: set[int]) -> None:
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
