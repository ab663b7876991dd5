"""How many further calls are checked, on a host of a given pace."""

from types import SimpleNamespace

import pytest

from benchrun.cell.checks import repeats


def calls_checked(monkeypatch, call_s, each_s, stall_s, budget_s=0.03, may_stretch=True):
    made = []

    def bare_call(is_poisoned):
        made.append(each_s if made else each_s + stall_s)
        return further.output

    monkeypatch.setattr(repeats.clock, "now", lambda: sum(made))
    subject = SimpleNamespace(restore=list, reset=dict, bare_call=bare_call)
    further = repeats.Repeats(subject, SimpleNamespace(is_compared=True, is_random=False))
    further.call_s = call_s
    further.burst(budget_s, may_stretch=may_stretch)
    return len(made)


@pytest.mark.parametrize(
    ("call_s", "each_s", "stall_s", "count"),
    [
        pytest.param(5e-5, 1e-4, 0, 200, id="a quick host"),
        pytest.param(5e-5, 9e-4, 0, 100, id="a slow host"),
        pytest.param(2e-3, 3e-4, 0.061, 100, id="one stall"),
        pytest.param(5e-3, 9e-4, 0, 100, id="a call that was first timed on a busy card"),
        pytest.param(5e-5, 7e-3, 0, 4, id="a dear comparison"),
        pytest.param(5e-5, 9e-4, 0.1, 23, id="a long stall"),
        pytest.param(0.05, 0.05, 0, 0, id="a long call"),
    ],
)
def test_a_quick_call_is_checked_a_hundred_times_if_that_is_cheap(
    monkeypatch, call_s, each_s, stall_s, count
):
    assert calls_checked(monkeypatch, call_s, each_s, stall_s) == count


def test_a_larger_budget_and_one_that_may_not_stretch_stand(monkeypatch):
    assert calls_checked(monkeypatch, 5e-5, 3e-3, 0, budget_s=0.2) == 66
    assert calls_checked(monkeypatch, 5e-5, 9e-4, 0, may_stretch=False) == 33
