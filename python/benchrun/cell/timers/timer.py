"""What every timer has in common."""

import abc
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from .. import clock, cuda
from ..call import Arguments, Call
from ..checks.calling.placement import Placement

Watch: TypeAlias = Callable[[Any, Arguments], None] | None
"""Is shown the result and the arguments of the last timed call."""

SLOW_CALL_S = 0.25


@dataclass(frozen=True)
class Method:
    is_cold: bool
    inner: int | None
    is_quick: bool
    is_moved: bool = False
    """Each call is timed by itself, by `Timer.moved`."""


class Timer(abc.ABC):
    """Made, and used, inside the case's context. Making it calibrates it."""

    name: str
    inner = 1
    """The calls in one sample."""
    call_s = 0.0
    """A rough figure for one call."""
    launches = 0
    """Those of one call that it knows of."""
    shows_host = False
    """Whether the host's time is in its samples only because this call waits for the device."""
    lacks_room = False
    """Whether more free memory would have it time the call in more places."""
    has_fixed_flush = False
    """Whether the flushes that it subtracts all read one buffer."""

    def __init__(self, call: Call, method: Method) -> None:
        self.call, self.method = call, method
        self.last: tuple[Any, Arguments] = (None, ())
        self._placement: Placement | None = None

    @abc.abstractmethod
    def untimed(self) -> None:
        """Makes at least one call."""

    @abc.abstractmethod
    def timed(self) -> float:
        """The seconds that `inner` calls take."""

    @abc.abstractmethod
    def timed_once(self, arguments: Arguments) -> float: ...

    def prepare(self) -> Arguments:
        """Runs `setup`."""
        return self.call.arguments()

    def outcome(self) -> tuple[Any, Arguments]:
        """After `timed`: the result and the arguments of a timed call on `args` themselves."""
        return self.last

    def release(self) -> float:
        """Lets go of the last result, and returns what that adds to the time."""
        self.last = (None, ())
        return 0.0

    def poison_outputs(self) -> None:  # noqa: B027
        """Those that the timer holds from call to call."""

    def sample(self, watch: Watch) -> float:
        """Seconds per call. An untimed call first takes the device back from the last cell."""
        if self.call_s < SLOW_CALL_S:
            self.untimed()
        return max(self.watched(watch), 0.0) / self.inner

    def watched(self, watch: Watch) -> float:
        seconds = self.timed()
        if watch:
            watch(*self.outcome())
        return seconds + self.release()

    def place(self, arguments: Arguments) -> Placement:
        return Placement(self.call, arguments)

    def moved(self, watch: Watch) -> float:
        """The seconds of one call, whose arguments are at new addresses."""
        arguments = self.prepare()
        self._placement = self.place(arguments)
        with self._placement.lent() as given:
            seconds = self.timed_once(given)
        if watch:
            watch(self.last[0], arguments)
        return seconds + self.release()

    def rewarm(self) -> None:
        """Making new inputs evicts the call's code, so it runs once more on its last ones."""
        call, placement = self.call, self._placement
        has_state = call.case.setup or call.traits.is_read_by_name or call.traits.changes_fields
        if placement and placement.is_whole and not has_state and self.call_s < SLOW_CALL_S:
            call.finished(call.fn(*placement.arguments))

    def stretch(self, least_s: float) -> float:
        """Makes calls for a while, and says how long that took by this timer's clock."""
        start, end = time.perf_counter(), clock.now() + least_s
        self.untimed()
        while clock.now() < end:
            self.untimed()
        cuda.synchronize()
        return time.perf_counter() - start

    def calls_to_fill(self, span_s: float, each_s: float, most: int) -> int:
        span_s /= 3 if self.method.is_quick else 1
        return self.method.inner or max(1, min(int(span_s / max(each_s, 1e-9)), most))
