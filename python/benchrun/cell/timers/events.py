"""Device time with no graph. The device sleeps while the host queues the calls."""

import functools
import operator
import statistics
import sys
from collections.abc import Callable

import numpy
import torch

from .. import cuda
from ..call import Arguments, Call
from ..checks.values import arrays, outputs
from .device import DeviceTimer
from .flush import PLACES
from .streams import Streams, pause
from .timer import Method

# A flush, a fork and a join took 103 µs of the host beside an H200. With too short a sleep the
# device waits for the host in the bracket that is subtracted, and the calls read too fast.
_OUR_LAUNCHES_S = 150e-6
_PROBED_CALLS, _PROBES = 6, 5


class EventsTimer(DeviceTimer):
    name = "events"

    def __init__(
        self, call: Call, method: Method, streams: Streams, host_s: float, has_side_work: bool
    ) -> None:
        super().__init__(call, method, streams, host_s)
        self._has_side_work = has_side_work
        self._handover_s = self._measure_handover() if has_side_work else 0.0
        self.calibrate()
        if not method.inner:
            self._shorten()

    def _shorten(self) -> None:
        """A host whose queue is full waits for the device, which then has to wait for the host."""
        if self.calls > 1 and self._is_queued_in_time(1):
            while self.calls > 1 and not self._is_queued_in_time(self.calls):
                self.inner = self.calls = self.calls // 2
                self.has_fixed_flush |= self.method.is_cold and self.calls < PLACES

    def _is_queued_in_time(self, calls: int) -> bool:
        self._time(self._work(self.prepare()), calls)
        return self.streams.was_queued_in_time

    def _measure_handover(self) -> float:
        """What passing from the current stream to another and back adds: 1 to 7 µs on Hopper."""
        on_side = self._on_all_streams(self._least_side_work())
        on_side()  # JAX compiles it

        def difference() -> float:
            there = self._time(on_side, _PROBED_CALLS)[0]
            return (there - self._time(pause, _PROBED_CALLS)[0]) / _PROBED_CALLS

        return statistics.median(difference() for _ in range(_PROBES))

    def _least_side_work(self) -> Callable[[], object]:
        """JAX's own for a call of JAX's, since it puts events round each launch."""
        if self.call.traits.is_deferred:
            return functools.partial(operator.neg, sys.modules["jax"].device_put(numpy.zeros(1)))
        side = torch.cuda.Stream()

        def on_side() -> None:
            with torch.cuda.stream(side):
                pause()

        return on_side

    def prepare(self) -> Arguments:
        self.release()
        arguments = self.call.arguments()
        torch.cuda.synchronize()
        return arguments

    def with_calls(self, arguments: Arguments) -> float:
        seconds, result = self._time(self._work(arguments), self.calls)
        self.last = (result, arguments)
        return seconds

    def without_calls(self) -> float:
        return self._time(lambda: None, self.calls)[0] + self.calls * self._handover_s

    def _work(self, arguments: Arguments) -> Callable[[], object]:
        def work() -> object:
            return self.call.fn(*arguments)

        return self._on_all_streams(work) if self._has_side_work else work

    def _on_all_streams(self, work: Callable[[], object]) -> Callable[[], object]:
        def spanning() -> object:
            self.streams.fork()
            result = work()
            if not (self.call.traits.is_deferred and _join_by_dlpack(result)):
                self.streams.join()
            if not cuda.can_span_streams():
                torch.cuda.synchronize()
            return result

        return spanning

    def _time(self, work: Callable[[], object], calls: int) -> tuple[float, object]:
        results = []

        def enqueue() -> None:
            self.streams.fork()
            results.append(self.sequence(work, calls))
            if not self._has_side_work:
                self.streams.join()

        ours_s = 2 * _OUR_LAUNCHES_S if self.call.traits.is_deferred else _OUR_LAUNCHES_S
        return self.streams.time(enqueue, (calls + 2) * (self.host_s + ours_s)), results.pop()


def _join_by_dlpack(result: object) -> bool:
    """Holds the current stream until JAX's arrays are made, and says whether it could.

    A join of all streams would also wait for JAX's callback to the host, which took 60 µs.
    """
    foreign = [leaf for _, leaf in outputs.leaves(result) if arrays.is_foreign(leaf)]
    return bool(foreign) and all(arrays.is_tensor(arrays.adopted(leaf)) for leaf in foreign)
