"""Makes a call again as its timer did: in a CUDA graph, or launch by launch."""

from collections.abc import Callable

import torch

from .. import cuda
from ..call import Arguments, Call
from ..timers.streams import launch_time

_CYCLES_PER_S = 2e9
_LEAST_LEAD_S = 1e-3
_MOST_LEAD_S = 50e-3
_BURST_S = 1e-3
_MOST_CALLS = 200


class Replay:
    """A graph matters: there a copy runs on another engine, and kernels may overlap."""

    def __init__(self, call: Call, call_s: float, *, in_graph: bool) -> None:
        self.call, self.call_s = call, call_s
        self._host_s = launch_time(call)
        self._graphs: list[torch.cuda.CUDAGraph] = []
        # A graph's addresses are fixed, so it cannot take what each `setup` makes anew.
        self.is_graph = in_graph and call.arguments() is call.args
        if self.is_graph:
            self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
            torch.cuda.synchronize()
            with torch.cuda.stream(self._stream):  # libraries set up each stream on its first use
                call.fn(*call.arguments())
            torch.cuda.synchronize()
            call.arguments()
            self._one = self._capture(1)

    def prepare(self) -> Arguments:
        arguments = self.call.arguments()
        torch.cuda.synchronize()
        return arguments

    def hold_device(self) -> None:
        """Keeps it asleep until the host has queued what follows."""
        torch.cuda._sleep(int(min(_LEAST_LEAD_S + 4 * self._host_s, _MOST_LEAD_S) * _CYCLES_PER_S))

    def launch(self, arguments: Arguments) -> None:
        if self.is_graph:
            self._one()
        else:
            self.call.fn(*arguments)

    def burst(self) -> tuple[Callable[[], object], int]:
        """A function that keeps the device busy with calls, and how many it makes."""
        count = min(int(_BURST_S / max(self.call_s, 1e-9)), _MOST_CALLS)
        if self.is_graph and count > 1 and not self.call.case.setup:
            return self._capture(count), count
        return lambda: self.launch(self.call.arguments()), 1

    def _capture(self, count: int) -> Callable[[], None]:
        self._graphs.append(graph := torch.cuda.CUDAGraph())  # the end of one can spoil the others
        torch.cuda.synchronize()
        cuda.release_cache()
        torch.clear_autocast_cache()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool)
            for _ in range(count):
                self.call.fn(*self.call.args)
            graph.capture_end()
        return graph.replay
