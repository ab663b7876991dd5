"""The steps of a process that explains a cell. It takes no sample, since CUPTI would slow it."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import cuda
from ..call import Call
from ..channel import Channel
from ..failure import Misuse, Uncapturable
from . import ncu, trace
from .kernels import Kernel


class Explainer:
    """`build` is the command that built the call."""

    def __init__(self, call: Call, build: Mapping[str, Any], channel: Channel) -> None:
        self._call, self._build, self._channel = call, build, channel
        self._kernels: list[Kernel] = []
        self._is_cold = False

    def explain(self, timer: str, cache: str, call_s: float) -> None:
        """The arguments say how the call was timed, and what came out."""
        call, self._is_cold = self._call, cache == "cold"
        with call.context():
            if cuda.is_active():
                try:
                    self._explain_on_device(timer, call_s)
                except Uncapturable as reason:  # which would ask for another timer, too late
                    raise Misuse(str(reason)) from None
            else:
                self._kernels = trace.on_host(call, call_s) if cuda.torch() else []
                self._channel.facts(kernels=self._kernels)

    def _explain_on_device(self, timer: str, call_s: float) -> None:
        from . import energy, functions, occupancy
        from .replay import Replay

        spills = functions.spill_bytes(self._call)
        may_move = not self._build["spec"]["inner"]
        replay = Replay(self._call, call_s, in_graph=timer == "graph", may_move=may_move)
        self._kernels, waits = trace.on_device(replay, is_cold=self._is_cold)
        card = occupancy.this_card()
        for kernel in (each for each in self._kernels if each["kind"] == "kernel"):
            kernel["spill_bytes"] = spills.get((kernel["name"], kernel["registers"]))
            kernel |= card.fit(kernel["block"], kernel["registers"], kernel["shared_bytes"])
        self._channel.facts(kernels=self._kernels, synchronisations=waits)
        if (joules := energy.of_call(replay)) is not None:
            self._channel.facts(energy_j=joules / float(self._call.case.units))

    def count(self, metrics: Sequence[str]) -> None:
        """No `metrics` means the default ones."""
        try:
            if self._build["spec"]["device"] != "cuda":
                raise ncu.Unavailable("they are a GPU's, and this run is on a CPU")
            if cuda.is_active():
                ncu.add_counters(self._kernels, self._build, metrics, is_cold=self._is_cold)
        except ncu.Unavailable as reason:
            self._channel.facts(no_counters=str(reason))
        finally:
            self._channel.facts(kernels=self._kernels)
