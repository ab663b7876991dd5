"""Compares two runs that did not take turns."""

from benchrun import _core
from benchrun.compare.differences import vet_methods
from benchrun.compare.findings import Comparison, Finding, matched
from benchrun.errors import BenchrunError
from benchrun.model.result import Result
from benchrun.model.run import Run
from benchrun.report import overview
from benchrun.text import counted


def compare(old: Run, new: Run, threshold: float, *, force: bool = False) -> Comparison:
    findings = list(matched(old.results, new.results))
    shared = [(f.old, f.new) for f in findings if f.old and f.new]
    if not shared:
        held = (
            f"{r.folder} has {counted(len(r.results), 'cell')} of {overview.title(r)}"
            for r in (old, new)
        )
        remedy = "compare runs of one suite, with the same --quick, --full and --set"
        if unfinished := next((run for run in (new, old) if run.missing), None):
            remedy = f"{unfinished.folder} is unfinished, so run its command again with --resume"
        raise BenchrunError(f"the two have no cell in common ({'; '.join(held)}); {remedy}")
    notes = vet_methods(shared, force=force)
    if left := old.missing:
        notes.append(f"The old run is unfinished: it lacks {counted(left, 'cell')}.")
    for name, run in (("old", old), ("new", new)):
        if run.problems:
            notes.append(f"Part of the {name} run cannot be read: {run.problems[0]}")
    overall, spread = _judge([f for f in findings if f.kind == "same"], threshold)
    noise = f"each cell's own, and {spread:.1%} between the runs"
    if overall is not None:
        noise += f"; the median cell moved {overall - 1:+.1%}"
        if max(overall, 1 / overall) > 1 + threshold:
            notes.append(
                f"The whole sweep moved, by {overall - 1:+.1%} in the median cell. A busy or hot "
                "machine does that too; `benchrun ab` tells the code from the machine."
            )
    return Comparison(old, new, threshold, findings, noise, notes)


def _judge(findings: list[Finding], threshold: float) -> tuple[float | None, float]:
    families: dict[tuple[str, ...], int] = {}
    timed, cells = [], []
    for finding in findings:
        old, new = finding.old, finding.new
        if old and new and old.median_s and new.median_s:
            family = (finding.cell.suite, finding.cell.bench, finding.cell.impl)
            number = families.setdefault(family, len(families))
            cells.append((number, (_repeats(old), old.median_ci), (_repeats(new), new.median_ci)))
            timed.append(finding)
        else:
            finding.kind, finding.remark = "unsure", "it has no time"
    changes, overall, spread = _core.changes(cells, threshold)
    for finding, change in zip(timed, changes, strict=True):
        finding.ratio, finding.interval, finding.kind = change
        if finding.kind != "same" and any(r and r.starved for r in (finding.old, finding.new)):
            finding.kind, finding.remark = "unsure", "the CPU was busy"
    return overall, spread


def _repeats(cell: Result) -> list[list[float]]:
    """The samples of each process."""
    assert cell.median_s
    samples, counts = list(cell.samples_s or [cell.median_s]), cell.samples_per_repeat or ()
    if sum(counts) != len(samples) or min(counts) < 1:
        return [samples]
    rest = iter(samples)
    return [[next(rest) for _ in range(count)] for count in counts]
