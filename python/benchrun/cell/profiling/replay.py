"""Makes a call again as its timer did: in a CUDA graph, or launch by launch."""

import collections
import functools
from collections.abc import Callable

import torch

from ..call import Arguments, Call
from ..timers import placements
from ..timers.capture import Capturer
from ..timers.streams import launch_time

_CYCLES_PER_S = 2e9
_LEAST_LEAD_S = 1e-3
_MOST_LEAD_S = 50e-3
_BURST_S = 1e-3
_MOST_CALLS = 200


class Replay:
    """A graph matters: there a copy runs on another engine, and kernels may overlap."""

    def __init__(self, call: Call, call_s: float, *, in_graph: bool, may_move: bool) -> None:
        self.call, self.call_s = call, call_s
        self._host_s = launch_time(call)
        # A graph's addresses are fixed, so it cannot take what each `setup` makes anew.
        self.is_graph = in_graph and call.arguments() is call.args
        if self.is_graph:
            self._capturer = Capturer(call)
            self._capturer.call_eagerly(call.arguments())
            call.arguments()
            self._graphs = collections.deque([self._capturer.capture(self._calls)])
            if may_move and call.takes_copies and not call.case.setup:
                self._spread()

    def _spread(self) -> None:
        """Has the calls go round the copies of `args` that a brief run's timer makes."""
        call, capturer = self.call, self._capturer
        self._copies = copies = placements.others(call.args, self.call_s) or []
        if not copies:
            return
        nodes = self._graphs.pop().nodes  # a call on a copy may free what this one reads
        self._graphs += capturer.capture_copies(copies, lambda i: call.fn(*copies[i]), nodes)
        self._graphs.append(capturer.capture(self._calls))
        for each in self._graphs:
            each.graph.replay()  # the first replay uploads it

    def prepare(self) -> Arguments:
        if self.is_graph:
            self._graphs.rotate()
        arguments = self.call.arguments()
        torch.cuda.synchronize()
        return arguments

    def hold_device(self) -> None:
        """Keeps it asleep until the host has queued what follows."""
        torch.cuda._sleep(int(min(_LEAST_LEAD_S + 4 * self._host_s, _MOST_LEAD_S) * _CYCLES_PER_S))

    def launch(self, arguments: Arguments) -> None:
        if self.is_graph:
            self._graphs[0].graph.replay()
        else:
            self.call.fn(*arguments)

    def burst(self) -> tuple[Callable[[], object], int]:
        """A function that keeps the device busy with calls, and how many it makes."""
        count = min(int(_BURST_S / max(self.call_s, 1e-9)), _MOST_CALLS)
        if self.is_graph and count > 1 and not self.call.case.setup:
            return self._capturer.capture(functools.partial(self._calls, count)).graph.replay, count
        return lambda: self.launch(self.call.arguments()), 1

    def _calls(self, count: int = 1) -> None:
        for _ in range(count):
            self.call.fn(*self.call.args)
