"""What every timer has in common."""

import abc
from dataclasses import dataclass

from ..call import Call

_SLOW_CALL_S = 0.25


@dataclass(frozen=True)
class Method:
    is_cold: bool
    inner: int | None
    is_quick: bool


class Timer(abc.ABC):
    """Made, and used, inside the case's context. Making it calibrates it."""

    name: str
    inner = 1
    """The calls in one sample."""
    call_s = 0.0
    """A rough figure for one call."""

    def __init__(self, call: Call, method: Method) -> None:
        self.call, self.method = call, method

    @abc.abstractmethod
    def untimed(self) -> None:
        """Makes at least one call."""

    @abc.abstractmethod
    def timed(self) -> float:
        """The seconds that `inner` calls take."""

    def sample(self) -> float:
        """Seconds per call. An untimed call first takes the device back from the last cell."""
        if self.call_s < _SLOW_CALL_S:
            self.untimed()
        return max(self.timed(), 0.0) / self.inner

    def calls_to_fill(self, span_s: float, each_s: float, most: int) -> int:
        span_s /= 3 if self.method.is_quick else 1
        return self.method.inner or max(1, min(int(span_s / max(each_s, 1e-9)), most))
