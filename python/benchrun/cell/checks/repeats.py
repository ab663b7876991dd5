"""Holds further calls, timed ones among them, to an output that has passed its check."""

import math
from typing import Any

from .. import clock, cuda
from ..call import Arguments
from .calling.snapshot import Snapshot
from .calling.subject import Subject
from .comparing import comparison
from .expected.findings import Findings
from .values.produced import Produced

_MOST_CALLS = 200  # which miss a fault of one call in twenty 4 times in 100,000
_ENOUGH_CALLS, _ENOUGH_BUDGET_S = 100, 0.12  # which miss it 6 times in 1,000
_POISON_GAP = 8  # on a GPU, where finding the free blocks takes longer than most calls
_WATCHED_SHARE = 0.05
_DRIFT, _LEAST_DRIFT_S, _DRIFT_ROUNDS, _DRIFT_BUDGET_S = 1.5, 10e-6, 9, 0.5


class Repeats:
    def __init__(self, subject: Subject, findings: Findings) -> None:
        self._subject, self._findings = subject, findings
        self.output = Produced({}, {}, {})
        self.are_alike = False
        """Whether calls with nothing reset between them, as timed ones are, give that output."""
        self.call_s = 0.0
        self._spent_s = self._sampled_s = 0.0

    def problem(self, got: Produced, *, with_state: bool = False) -> str | None:
        """Each of the two may be a tolerance away from the truth."""
        if got.equals(self.output):
            return None
        if self._subject.call.compare and not self._findings.expected:
            return None
        expected = self._findings.expected or self.output
        state = self._findings.checked_state(expected) if with_state else {}
        verdict = comparison.weigh(self._subject, got, expected._replace(state=state), slack=2)
        return verdict.problem or self._findings.types.coarsening(got)

    def _demand(self, got: Produced, which: str, *, with_state: bool = False) -> None:
        if problem := self.problem(got, with_state=with_state):
            self._findings.fail(
                f"right at first, but wrong in {which} on the same inputs: {problem}. It may have "
                "a race, leave output unwritten, or keep state outside `args`"
            )

    def burst(self, budget_s: float, most: int = _MOST_CALLS, *, may_stretch: bool = False) -> None:
        """As many calls as fit, each from the first one's state.

        The host sets a quick call's pace, so such a call `may_stretch` the budget to have enough.
        """
        subject = self._subject
        may_stretch = may_stretch and self.call_s < budget_s
        taken_s: list[float] = []
        for count in range(most if self._findings.is_compared else 0):
            start, each_s = clock.now(), sum(taken_s) / count if count else self.call_s
            if sum(taken_s) + each_s > budget_s and not (may_stretch and _is_in_reach(taken_s)):
                return
            subject.restore()
            subject.reset(reseed=self._findings.is_random)
            is_poisoned = not cuda.is_active() or count % _POISON_GAP == 0
            got = subject.bare_call(is_poisoned=is_poisoned)
            self._demand(got, "a later call", with_state=True)
            del got  # or its memory would be neither free nor poisoned in the next call
            taken_s.append(clock.now() - start)

    def learn_whether_alike(self, budget_s: float) -> None:
        """With state, they are if a second call leaves everything as the first one did."""
        subject = self._subject
        self.are_alike = self._findings.is_compared and not self._findings.is_random
        if not (self.are_alike and (subject.call.mutates or subject.has_gradients)):
            return
        self.are_alike = False
        if self.call_s < budget_s and not subject.call.traits.changes_fields:
            subject.restore()
            first, state = subject.checked_call(), self._mutable_state()
            self._demand(first, "a later call")
            is_same = subject.bare_call().equals(first)
            self.are_alike = is_same and not any(map(state.change_in, state.inputs))

    def _mutable_state(self) -> Snapshot:
        call = self._subject.call
        return Snapshot([arg if i in call.mutates else None for i, arg in enumerate(call.args)])

    def should_watch(self) -> bool:
        is_affordable = self._spent_s <= _WATCHED_SHARE * self._sampled_s
        return self.are_alike and self._findings.is_compared and is_affordable

    def charge(self, sampled_s: float, call_s: float) -> None:
        """A call that has become quick is cheap to check, and the likelier to be wrong."""
        self._sampled_s += sampled_s
        self.call_s = min(self.call_s, call_s)

    def watch(self, result: Any, arguments: Arguments) -> None:
        start = clock.now()
        self._demand(self._subject.read(result, arguments), "a timed call")
        self._spent_s += clock.now() - start

    def drift(self) -> str | None:
        """After timing: a warning, if a call on its own output is not as long as on its inputs."""
        subject, call = self._subject, self._subject.call
        if not subject.changed or call.case.setup or call.traits.changes_fields:
            return None
        states, best_s = (subject.snapshot, self._mutable_state()), [math.inf, math.inf]
        began = clock.now()
        for count in range(_DRIFT_ROUNDS):
            for side in (count % 2, 1 - count % 2):
                states[side].restore(call.mutates)
                best_s[side] = min(best_s[side], subject.seconds())
            is_spent = clock.now() - began > _DRIFT_BUDGET_S
            if (count or is_spent) and max(best_s) < _DRIFT * min(best_s) + _LEAST_DRIFT_S:
                return None
            if count and is_spent:
                break
        return (
            f"it is timed on its own output, where it takes {best_s[1] / best_s[0]:.2g} times as "
            f"long as on {subject.changed[0].label} as built; restore that in a `setup`"
        )


def _is_in_reach(taken_s: list[float]) -> bool:
    """Whether enough calls are still to come, and cheap. The first one alone may have stalled."""
    is_quick = len(taken_s) < 2 or _ENOUGH_CALLS * min(taken_s) < _ENOUGH_BUDGET_S
    return is_quick and len(taken_s) < _ENOUGH_CALLS and sum(taken_s) < _ENOUGH_BUDGET_S
