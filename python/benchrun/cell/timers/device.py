"""Device time as a difference: the calls with what surrounds them, less the surroundings alone.

The surroundings are a flush before and after each call if the cache is to be cold, and otherwise
one empty kernel in front. The subtraction also removes what the events and the launch cost.
"""

import abc
import functools
from collections.abc import Callable
from typing import Any

from ..call import Arguments, Call
from .flush import PLACES, Flush
from .streams import Streams, pause
from .timer import Method, Timer

_SPAN_S = 1.5e-3
_MOST_CALLS = 200
_MOST_DEFERRED_CALLS = 8  # from about a dozen on, JAX's dispatch has waited for the device
_MOST_LAUNCHING_S = 20e-3
_BRACKET_S = 300e-6  # what one pair of brackets costs beyond its work


class DeviceTimer(Timer):
    """With a `setup`, each call has brackets of its own. Otherwise many share one pair."""

    launches = 1
    calls = 1
    """In one bracket."""

    def __init__(self, call: Call, method: Method, streams: Streams, host_s: float) -> None:
        super().__init__(call, method)
        self.streams, self.host_s = streams, host_s
        self.flush = Flush() if method.is_cold else None
        self.has_fixed_flush = method.is_cold
        self.sequence(lambda: None, 1)  # loads its kernels

    @abc.abstractmethod
    def with_calls(self, arguments: Arguments) -> float: ...

    @abc.abstractmethod
    def without_calls(self) -> float: ...

    def sequence(self, work: Callable[[], Any], count: int, bracket: int = 0) -> Any:
        """Launches `work` in its surroundings, and returns its last result.

        Each call of each of a sample's brackets has its flushes in another place.
        """
        first, result = bracket * count, None
        if self.flush:
            self.flush(first)
        else:
            pause()
        for index in range(count):
            result = None  # so that the next call can reuse its memory
            result = work()
            if self.flush:
                self.flush(first + index + 1)
        return result

    def calibrate(self) -> None:
        """Sets `inner` and `calls`, from brackets of one call."""
        whole_s = self.with_calls(self.prepare())
        if whole_s < _SPAN_S:  # one stall would halve the calls in every sample
            whole_s = min(whole_s, self.with_calls(self.prepare()))
        surroundings_s = min(self.without_calls(), self.without_calls())
        self.call_s = max(whole_s - surroundings_s, 1e-6)
        self.release()
        if self.call.case.setup or self.method.is_moved:
            self.inner = self.calls_to_fill(2 * _SPAN_S, self.call_s + _BRACKET_S, _MOST_CALLS)
        else:
            self._each_s = self.call_s + (surroundings_s / 2 if self.flush else 0)
            self.divide_sample(1)
            if self.flush and self.inner >= PLACES:
                self.has_fixed_flush = not self.flush.spread()

    def divide_sample(self, brackets: int) -> None:
        """Shares a sample's calls among this many pairs of brackets."""
        most = _MOST_DEFERRED_CALLS if self.call.traits.is_deferred else _MOST_CALLS
        most = min(most, int(_MOST_LAUNCHING_S / self.host_s / brackets))
        self.calls = self.calls_to_fill(_SPAN_S / brackets, self._each_s, most)
        self.inner = self.calls * brackets

    def untimed(self) -> None:
        self.with_calls(self.prepare())
        self.release()

    def timed(self) -> float:
        return sum(self.timed_once(self.prepare()) for _ in range(self.inner // self.calls))

    def timed_once(self, arguments: Arguments) -> float:
        if self.flush and (self.call.case.setup or self.method.is_moved):
            self.flush()  # writing back what was prepared is not the call's work
        return self.with_calls(arguments) - self.without_calls()

    def stretch(self, least_s: float) -> float:
        """Its clock is that of the device's events."""
        return self.streams.span(functools.partial(super().stretch, least_s))
