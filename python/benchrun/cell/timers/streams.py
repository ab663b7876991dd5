"""Brackets device work with events, on every stream at once."""

import collections
from collections.abc import Callable, Sequence

import torch

from .. import clock, cuda
from ..call import Call

_CYCLES_PER_S = 2e9  # no card is much faster, and a slower one only sleeps longer
_LEAST_LEAD_S = 100e-6
_LEAST_LATER_LEAD_S = 25e-6  # the host is ahead by then, and need only stay so
_MOST_LEAD_S = 50e-3
_JOIN_S = 4e-6  # joining idle streams takes 1.3 µs on an H100
_HOST_GAP_S = 200e-6


def pause() -> None:
    """The shortest kernel there is."""
    torch.cuda._sleep(1)


class Streams:
    def __init__(self) -> None:
        self._brackets: collections.defaultdict[int, tuple[torch.cuda.Event, torch.cuda.Event]]
        self._brackets = collections.defaultdict(_bracket)
        self.was_queued_in_time = True
        """Whether the device still slept when the host had queued the last bracket."""
        self._fork, self._join = torch.cuda.Event(), torch.cuda.Event()
        self._join.record()  # torch makes the event when it is first recorded

    def fork(self) -> None:
        """Holds every stream until the current one gets here."""
        if cuda.can_span_streams():
            self._fork.record()
            cuda.hold_all_streams_for(self._fork)

    def join(self) -> None:
        """Holds the current stream until every other gets here."""
        if cuda.can_span_streams():
            cuda.record_on_all_streams(self._join)
            self._join.wait()

    def time(self, enqueue: Callable[[], object], host_s: float) -> float:
        """The device's time for the work. It sleeps through the `host_s` that launching takes."""
        return self.time_each([enqueue], host_s)[0]

    def time_each(self, enqueues: Sequence[Callable[[], object]], host_s: float) -> list[float]:
        """As `time`, but the host queues them all before it waits."""
        brackets = [self._brackets[index] for index in range(len(enqueues))]
        for index, (start, end) in enumerate(brackets):
            _sleep_through(host_s, _LEAST_LATER_LEAD_S if index else _LEAST_LEAD_S)
            start.record()
            enqueues[index]()
            end.record()
        self.was_queued_in_time = not start.query()
        end.synchronize()
        return [_seconds(*bracket) for bracket in brackets]

    def span(self, work: Callable[[], object]) -> float:
        """The time by the device's clock from before `work` until after it."""
        start, end = _bracket()
        start.record()
        work()
        end.record()
        end.synchronize()
        return _seconds(start, end)

    def outlasts_current(self, call: Call, host_s: float) -> bool:
        """Whether the call leaves work running on another stream."""
        probes = (self._probe(call, host_s) for _ in range(3))
        return all(gap_s > (_JOIN_S if in_time else _HOST_GAP_S) for gap_s, in_time in probes)

    def is_waited_for(self, call: Call, host_s: float) -> bool:
        """Whether the call returns only after the device has woken, as it does after `.item()`."""
        return not any(self._probe(call, host_s)[1] for _ in range(3))

    def _probe(self, call: Call, host_s: float) -> tuple[float, bool]:
        """How long other streams outlast the current one, and whether all was queued in time."""
        arguments = call.arguments()
        torch.cuda.synchronize()
        (start, end), (middle, _) = self._brackets[0], self._brackets[1]
        _sleep_through(host_s + _HOST_GAP_S, _LEAST_LEAD_S)
        start.record()
        self.fork()
        call.fn(*arguments)
        middle.record()
        self.join()
        if not cuda.can_span_streams():
            torch.cuda.synchronize()
        end.record()
        was_queued_in_time = not start.query()
        end.synchronize()
        return _seconds(middle, end), was_queued_in_time


def _bracket() -> tuple[torch.cuda.Event, torch.cuda.Event]:
    return torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)


def _sleep_through(host_s: float, least_s: float) -> None:
    torch.cuda._sleep(int(min(least_s + 1.5 * host_s, _MOST_LEAD_S) * _CYCLES_PER_S))


def _seconds(start: torch.cuda.Event, end: torch.cuda.Event) -> float:
    """By the base class, whose methods no workload can replace."""
    return float(torch._C._CudaEventBase.elapsed_time(start, end)) / 1e3


def launch_time(call: Call) -> float:
    """How long one call keeps the host."""
    arguments = call.arguments()
    torch.cuda.synchronize()
    start = clock.now()
    call.fn(*arguments)
    seconds = clock.now() - start
    torch.cuda.synchronize()
    return seconds
