"""The checks of a cell: before it is timed, while it is, and afterwards with new inputs."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

from .. import clock, cuda
from ..channel import Channel, Phase
from ..failure import Uncapturable, Wrong
from ..memory import Footprint
from ..timers.timer import SLOW_CALL_S, Timer
from .calling import poison
from .calling.subject import Subject
from .comparing import remarks
from .expected.judge import Judge, Role
from .repeats import Repeats
from .values import outputs
from .values.produced import Produced

if TYPE_CHECKING:
    from ..timers.graph import GraphTimer

_SECOND_CHECK = (
    "right at first, but wrong on new inputs: {problem}. It may remember an answer, leave output "
    "unwritten, count on a `torch.empty` being zero, or keep state outside `args`. If it uses data "
    "made from `args` when it was built, give the case a `refill`"
)
# For the further calls before timing. Those after it get a quarter as long.
_HOST_BURST_S, _DEVICE_BURST_S = 0.2, 0.03


class Checker:
    def __init__(self, subject: Subject, judge: Judge, channel: Channel) -> None:
        self.subject, self.judge, self.channel = subject, judge, channel
        self.findings = judge.findings
        self.repeats = Repeats(subject, judge.findings)
        self.is_timed_afresh = False
        """Whether each timed call gets new inputs."""
        self._is_graph_trusted = False

    @property
    def footprint(self) -> Footprint:
        held = self.subject.footprint, outputs.footprint(self.repeats.output.everything)
        return Footprint(*map(sum, zip(*held, strict=True)))

    @property
    def burst_s(self) -> float:
        return _DEVICE_BURST_S if cuda.is_active() else _HOST_BURST_S

    def first_call(self) -> float:
        """Returns the seconds that it took."""
        if self.subject.case.check:
            self.subject.remember()
        self.repeats.output, seconds = self.subject.first_call(is_moved=self.subject.is_strict)
        return seconds

    def check(self, role: Role, call_s: float) -> None:
        """`call_s` is a rough figure for a warm call."""
        if self.subject.case.check:
            self.repeats.call_s = call_s
            self.judge.first(self.repeats.output, role)

    def check_more_calls(self) -> None:
        """Before there is a timer."""
        self.repeats.burst(self.burst_s, may_stretch=True)
        if not self.is_timed_afresh:
            self.repeats.learn_whether_alike(self.burst_s)

    def check_timer(self, timer: Timer) -> None:
        """A launch on another stream runs during the capture, and is in no replay."""
        self._is_graph_trusted = False
        if self.subject.case.check and (graph := _as_graph(timer)):
            self.subject.restore(fields=False)
            self._demand_same(self._replay(graph, poison_all=not self.subject.can_refill()))

    def sample(self, timer: Timer) -> float:
        repeats, start = self.repeats, clock.now()
        is_watched = repeats.should_watch()
        with self.doubting(timer, is_watched), self.subject.call.context():
            seconds = timer.sample(repeats.watch if is_watched else None)
        repeats.charge(clock.now() - start, seconds)
        return seconds

    @contextlib.contextmanager
    def doubting(self, timer: Timer, is_checked: bool) -> Iterator[None]:
        """Until the timed graph has been right, a wrong answer may be the capture's fault."""
        try:
            yield
        except Wrong as wrong:
            if _as_graph(timer) and not self._is_graph_trusted:
                raise Uncapturable(f"a replay does not recompute the output: {wrong}") from None
            raise
        self._is_graph_trusted |= is_checked

    def check_again(self, role: Role, timer: Timer) -> None:
        subject, judge, graph = self.subject, self.judge, _as_graph(timer)
        if not subject.case.check:
            return
        self._check_timed_calls(timer)
        if not (self.findings.is_compared or role == "write" or graph or judge.peers):
            return
        # A graph may use tensors that the first call put in a field, so there they must stay.
        is_restored = not (graph and subject.fields and subject.fields.have_changed())
        subject.restore(fields=not graph)
        if not (is_restored or subject.case.reference):
            self.channel.warn(
                "checked at most once: under a CUDA graph the attributes of `args` cannot be "
                "restored; give the case a `reference`"
            )
        if not (is_restored and (self.findings.is_compared or role == "write")):
            role = ""
        has_new_inputs = self._refill()
        # The replay goes first, while names such as `x.grad` still mean the captured tensors.
        replayed = graph and self._replay(graph, poison_all=False)
        if graph:
            subject.restore(fields=False)
        self.check_new_inputs(
            Phase.CHECK_AGAIN, role, 1 if subject.refill.is_done else 0, has_new_inputs
        )
        if replayed:
            self._demand_same(replayed)
        if is_restored:
            self.repeats.burst(self.burst_s / 4)

    def _check_timed_calls(self, timer: Timer) -> None:
        """One more sample, into poison: a timed call's memory may well hold its answer already."""
        subject, repeats = self.subject, self.repeats
        subject.demand_inputs_intact()
        if repeats.are_alike and self.findings.is_compared and timer.call_s < SLOW_CALL_S:
            subject.restore(fields=False)
            with subject.call.context():
                timer.poison_outputs()
                with poison.fresh_memory():
                    timer.watched(repeats.watch)
        rebinds_graph = _as_graph(timer) and subject.call.traits.is_read_by_name
        if not rebinds_graph and (warning := repeats.drift()):
            self.channel.warn(warning)
        if not (repeats.are_alike or _as_graph(timer)):  # no timed call could be compared
            repeats.burst(self.burst_s / 4, most=1)

    def _refill(self) -> bool:
        """Whether the inputs are now new."""
        if not self.subject.can_refill():
            return False
        if warning := self.subject.draw(1):
            self.channel.warn(warning)
        return not warning

    def check_new_inputs(self, phase: Phase, role: Role, draw: int | None, are_new: bool) -> None:
        subject, repeats = self.subject, self.repeats
        first, got = repeats.output, subject.checked_call(is_moved=subject.is_strict)
        is_unmoved = are_new and remarks.is_unmoved(first, got, subject.case.tolerance)
        repeats.output = got
        del first
        try:
            found = self.judge.judge(got, phase, role, draw)
        except Wrong as wrong:
            raise Wrong(_SECOND_CHECK.format(problem=wrong)) from None
        if found and is_unmoved and not self.findings.is_vacuous:
            self.channel.warn(
                "new inputs give the same expected output, so a kernel that ignores them would "
                "pass; vary what it depends on, or compare more in `observe`"
            )

    def _replay(self, graph: "GraphTimer", *, poison_all: bool) -> Produced:
        self.subject.reset()
        with self.subject.call.context():
            return self.subject.read(*graph.replay_into_poison(poison_all=poison_all)).kept()

    def _demand_same(self, replayed: Produced) -> None:
        if problem := self.repeats.problem(replayed):
            raise Uncapturable(f"a replay does not recompute the output: {problem}")


def _as_graph(timer: Timer) -> "GraphTimer | None":
    return cast("GraphTimer", timer) if timer.name == "graph" else None
