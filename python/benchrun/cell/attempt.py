"""One process's run of one cell. Each public step is a command of the protocol."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import clock, cuda, memory, once
from .call import Call
from .channel import Channel, Phase
from .checks.calling.subject import Subject
from .checks.checker import Checker
from .checks.expected.judge import Judge, Role
from .checks.expected.switches import Ops
from .checks.strict import oracle
from .checks.strict.checker import StrictChecker
from .failure import Uncapturable, is_out_of_memory
from .pause import Pause
from .profiling import arithmetic, host
from .script import FUNCTION
from .sources import Sources
from .timers.choice import choose
from .timers.cores import Cores
from .timers.starvation import Starvation
from .timers.timer import Timer
from .workload import Workload, seed_generators

if TYPE_CHECKING:
    from .script.line import Line


class Attempt:
    call: Call
    _checker: Checker
    _timer: Timer
    _cores: Cores

    def __init__(
        self, channel: Channel, answer_fds: Sequence[int], await_command: Callable[[], object] = str
    ) -> None:
        self._channel, self._answer_fds = channel, answer_fds
        self._pause = Pause(channel, await_command)
        self._sources = Sources()
        self._has_timer = False
        self._starvation = Starvation()

    def report_sources(self) -> None:
        if files := self._sources.fresh():
            self._channel.send("sources", files=files)

    def allow(self, device_bytes: int) -> None:
        cuda.cap_allocator(device_bytes)

    def build(
        self,
        spec: Mapping[str, Any],
        impl: str,
        params: Mapping[str, Any],
        config: Mapping[str, Any] | None,
        uncapturable: str | None,
        workload: "Workload | Line | None" = None,
    ) -> None:
        self._spec, self._uncapturable = spec, uncapturable
        self._channel.phase(Phase.IMPORT)
        seed_generators(spec["seed"])
        ops, workload = Ops(), workload or Workload(spec)
        self.report_sources()
        arguments = workload.arguments(impl, params, config)
        if "once" in spec["given"]:
            arguments["once"] = functools.partial(once.made, self._answer_fds[1])
        for name, remedy in workload.unreceived(params, spec["awaited"]).items():
            self._channel.warn(f'the workload never receives "{name}"; {remedy}')
        self._channel.phase(Phase.BUILD)
        start = clock.now()
        self.call = call = workload.build(arguments, spec["seed"])
        self._settle()
        build_s, case = clock.now() - start, call.case
        self._built_device_bytes = cuda.allocated_bytes()
        is_strict = bool(spec["strict"] and case.check)
        subject = Subject(
            call, lambda seed: workload.build(arguments, seed), spec["seed"], is_strict
        )
        judge = Judge(subject, impl, ops, self._answer_fds, self._channel)
        self._checker = (StrictChecker if is_strict else Checker)(subject, judge, self._channel)
        cuda.release_cache()
        self.report_sources()
        self._channel.facts(
            build_s=build_s,
            wants_answer=bool(case.check) and case.reference is None,
            question=judge.question,
            candidates=[dict(candidate) for candidate in case.candidates or ()],
            flops=None if case.flops is None else float(case.flops),
            bytes=None if case.bytes is None else float(case.bytes),
            units=float(case.units),
        )

    def build_and(self, then: Callable[[], object], **command: Any) -> None:
        """Whatever follows the build goes in `then`, since a script must stay on the stack."""
        if command["spec"]["function"] == FUNCTION:
            from .script.line import Line

            Line(self, self._channel, command).build_and(then)
        else:
            self.build(**command)
            then()

    def _settle(self) -> None:
        if self._spec["device"] == "cuda":
            cuda.adopt_foreign_context()
        cuda.synchronize()

    def first_call(self, is_shared: bool) -> None:
        """`is_shared` says that other rows use the device, now and during the check."""
        self._channel.phase(Phase.FIRST_CALL)
        self._is_shared = is_shared
        with self._pause.watching(self._spec["device"]) if is_shared else contextlib.nullcontext():
            seconds = self._checker.first_call()
        self._channel.facts(first_call_s=max(seconds - self._pause.waited_s, 0.0))
        self._settle()
        if self.call.case.flops:
            self._channel.facts(compute_type=arithmetic.compute_type(self.call))
        self.report_sources()

    def answer(self, question: str) -> None:
        """In place of every step after the build, in the process that --strict trusts."""
        self._channel.phase(Phase.REFERENCE)
        oracle.answer(self._checker.subject, self._checker.judge, self._answer_fds[1], question)

    def check(self, answer: Role) -> None:
        self._channel.phase(Phase.MEASURE_MEMORY)
        peaks, call_s = memory.measure(self.call, self._checker.footprint)
        self._channel.facts(**peaks)
        self._checker.check(answer, call_s)
        if self._is_shared:
            cuda.synchronize()
            cuda.release_cache()

    def warm_up(self, timer: str | None) -> None:
        """It comes a second time, with a `timer`, if another cell of the row needs that one."""
        self._channel.phase(Phase.WARM_UP)
        spec = self._spec
        if self._has_timer:
            del self._timer  # and its graphs
        else:
            self._checker.check_more_calls()
        self._has_timer = True
        if timer:
            spec = {**spec, "timer": timer}
            self._channel.warn(f"timed by {timer} in the end, so that its whole row has one timer")
        cuda.release_cache()
        with self._sparing_graphs(spec["timer"] not in ("events", "wall")):
            with self.call.context():
                host_s = host.report(self.call, self._channel)
                self._timer = choose(
                    self.call,
                    spec,
                    self._uncapturable,
                    self._built_device_bytes,
                    host_s,
                    self._channel,
                    is_moved=self._checker.is_timed_afresh,
                )
            self._checker.check_timer(self._timer)
        cuda.release_cache()
        with self.call.context():
            for _ in range(spec["warmup"] or 0):
                self._timer.untimed()
        cuda.synchronize()
        self._channel.facts(
            timer=self._timer.name,
            cache="cold" if self._timer.method.is_cold else "warm",
            inner=self._timer.inner,
            launches=self._timer.launches,
            has_fixed_flush=self._timer.has_fixed_flush,
            shows_host=self._timer.shows_host,
            lacks_room=self._timer.lacks_room,
        )
        self._channel.phase(Phase.TIME)
        self._cores = Cores()

    def sample(self, core: int | None = None) -> None:
        if not cuda.is_active():
            self._cores.move_to(core)
        by_host = (
            self._starvation.watching if self._timer.name == "wall" else contextlib.nullcontext
        )
        with self._sparing_graphs(self._timer.name == "graph"), by_host():
            seconds = self._checker.sample(self._timer)
        cuda.synchronize()
        self._channel.send("sample", seconds=seconds / float(self.call.case.units))

    def read_clock(self, least_s: float) -> None:
        """The runner times this step too."""
        with self.call.context():
            self._channel.facts(clock_s=self._timer.stretch(least_s))

    def check_again(self, answer: Role, median_s: float) -> None:
        self.median_s = median_s
        if starved := self._starvation.warning():
            self._channel.warn(starved)
        self._channel.facts(metrics=self.call.metrics(), is_starved=bool(starved))
        self._channel.phase(Phase.CHECK_AGAIN)
        with self._sparing_graphs(self._timer.name == "graph"):
            self._checker.check_again(answer, self._timer)
        self._settle()
        self.report_sources()

    @contextlib.contextmanager
    def _sparing_graphs(self, may_hold_graphs: bool) -> Iterator[None]:
        """Each graph keeps an output of its own, which a call that fits should not pay for."""
        try:
            yield
        except Exception as error:
            is_graphed = may_hold_graphs and cuda.is_active() and not self._uncapturable
            if is_graphed and is_out_of_memory(error):
                self._channel.facts(lacks_room=True)
                raise Uncapturable("the card has no room for its graphs' outputs") from None
            raise
