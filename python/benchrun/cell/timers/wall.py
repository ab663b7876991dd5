"""What a Python caller waits for: back-to-back calls, and one synchronisation."""

import gc
import itertools
import time
from collections.abc import Callable, Sequence

from .. import cuda
from ..call import Arguments, Call
from .timer import Method, Timer

_SPAN_S = 6e-3
_LONGEST_STALL_S = 25e-3  # as when a pool's threads wake. One must not pass for the call's time
_MOST_CALLS = 100_000
_MOST_COPIES = 1024
_NEGLIGIBLE_BYTES = 1 << 16


class WallTimer(Timer):
    """A flush between calls would hide their dispatch, so a cold cache comes from copies of `args`.

    Where there is a `setup`, a closure holds tensors, or the call refuses the copies, each call is
    timed by itself.
    """

    name = "wall"

    def __init__(self, call: Call, method: Method, built_device_bytes: int) -> None:
        super().__init__(call, method)
        self._flush: Callable[[], None] = lambda: None
        self._copies = [call.args]
        self.is_one_by_one = call.case.setup is not None or method.is_moved
        self.is_flushing_each = False
        self._fn = call.fn
        if call.traits.is_deferred and not cuda.is_active():  # nothing else would wait for it
            self._fn = lambda *arguments: call.finished(call.fn(*arguments))
        start = time.perf_counter()
        self.call_s = self._rough_s()
        if time.perf_counter() - start < _LONGEST_STALL_S:
            self.call_s = min(self.call_s, self._rough_s())
        self.inner = self.calls_to_fill(_SPAN_S, self.call_s, _MOST_CALLS)
        if method.is_cold:
            self._make_cold(built_device_bytes)
        if self.call_s < _SPAN_S:
            self.watched(None)

    def _rough_s(self) -> float:
        start, count = time.perf_counter(), 0
        while not count or (time.perf_counter() - start < _SPAN_S / 6 and count < 1000):
            self.untimed()
            count += 1
        cuda.synchronize()
        return (time.perf_counter() - start) / count

    def _make_cold(self, built_device_bytes: int) -> None:
        from ..checks.values import arrays, inputs
        from .flush import Flush

        self._flush = flush = Flush()
        tensors = [e.value for e in inputs.find(self.call.args) if arrays.is_on_device(e.value)]
        seen_bytes = arrays.held_bytes(tensors)
        unseen_bytes = built_device_bytes - seen_bytes
        are_all_seen = unseen_bytes <= max(_NEGLIGIBLE_BYTES, seen_bytes // 20)
        if tensors and are_all_seen and self.call.takes_copies and not self.is_one_by_one:
            # A copy may come round again once the others have pushed it out of the cache.
            needed = -(-flush.size_bytes // max(sum(t.nbytes for t in tensors), 1))
            if self._rotate(needed):
                return
        self.is_flushing_each = not self.is_one_by_one
        self.is_one_by_one = True
        self.inner = self.calls_to_fill(_SPAN_S, self.call_s + 100e-6, _MOST_CALLS)

    def _rotate(self, needed: int) -> bool:
        """Makes the copies, and says whether the call takes them."""
        from . import placements

        if needed > _MOST_COPIES:
            self.inner = self.method.inner or min(self.inner, _MOST_COPIES)
        if (count := min(needed, self.inner)) > 1:
            copies = placements.copies(self.call.args, count - 1)
            try:
                self.call.fn(*copies[0])
            except Exception:  # say, for a tensor's Python attribute, which a copy lacks
                return False
            self._copies += copies
        return True

    def untimed(self) -> None:
        self._fn(*self.call.arguments())

    def timed(self) -> float:
        if self.is_one_by_one:
            return sum(self.release() + self.timed_once(self.prepare()) for _ in range(self.inner))
        return self._time(list(itertools.islice(itertools.cycle(self._copies), self.inner))[::-1])

    def timed_once(self, arguments: Arguments) -> float:
        return self._time([arguments])

    def release(self) -> float:
        """Freeing a result is a part of every other call's time."""
        result, self.last = self.last[0], (None, ())
        if result is None:
            return 0.0
        start = time.perf_counter()
        del result
        return time.perf_counter() - start

    def _time(self, batch: Sequence[Arguments]) -> float:
        fn, now, earlier, last = self._fn, time.perf_counter, batch[:-1], batch[-1]
        is_on_device = cuda.is_active()
        self._flush()
        cuda.synchronize()
        was_collecting = gc.isenabled()
        gc.disable()
        start = now()
        for arguments in earlier:
            fn(*arguments)
        result = fn(*last)
        if is_on_device:
            self.call.finished(result)
            cuda.synchronize()
        seconds = now() - start
        if was_collecting:
            gc.enable()
        self.last = (result, last)
        return seconds
