"""A sweep from its start to its table."""

import os
import signal
import sys
from pathlib import Path

from benchrun.cli.progress import Progress
from benchrun.cli.streams import say
from benchrun.errors import BenchrunError
from benchrun.report.formats import write
from benchrun.store import folder as store
from benchrun.store.run import HEADER, OTHER_CELLS, Run, has_failed, read_run, standing
from benchrun.suite.spelling import listed
from benchrun.sweep import header as headers
from benchrun.sweep import jobs, tuned
from benchrun.sweep.drive import Outcome, drive
from benchrun.sweep.plan import Planner
from benchrun.sweep.prepare import prepare
from benchrun.sweep.resume import Remainder, remainder
from benchrun.sweep.selection import Selection
from benchrun.text import counted


def sweep(selection: Selection, out: Path | None, form: str, *, resume: bool, retry: bool) -> int:
    """Returns the exit status."""
    options, suites = selection.options, selection.suites
    refuse_the_unmeasurable(selection)
    planner = Planner(selection.devices, options, quick=selection.quick)
    header = headers.describe(suites, selection.devices, selection.describe())
    if out is None and resume:
        out = store.latest_folder([str(suite.path) for suite in suites])
    folder = out or store.new_folder("+".join(suite.name for suite in suites))
    with store.claim(folder) as journal:
        earlier = None
        if store.holds_run(folder):
            if not resume:
                raise BenchrunError(
                    f"{folder} already holds a run; add --resume, or choose another --out"
                )
            earlier = read_run(folder)
            _demand_resumable(earlier, selection)
            journal.mend()
        for suite in suites:
            if suite.prepare:
                say(f"preparing {suite.name}: {suite.prepare}")
                prepare(suite, folder / "prepare.log")
        left = Remainder([planner.row(placed) for placed in selection.rows])
        if options.tuned and not any(cell["config"] for row in left.rows for cell in row["cells"]):
            say(f"{options.tuned} has no winner for any of these cells", label="warning")
        if earlier:
            left = remainder(left.rows, earlier, header["environment"], retry_failed=retry)
            header = headers.resumed(earlier.header, header)
            for note in earlier.problems + left.notes:
                say(note)
        store.write_json(folder / HEADER, header | {OTHER_CELLS: len(left.others)})
        say(f"results go to {folder}")
        with Progress(left.rows) as progress:
            outcome = drive(planner.to_json(left.rows), journal, progress)
        run = Run(header, standing(left.kept + outcome.records), folder)
        write(run, form, sys.stdout)
        if options.tune and not outcome.error:
            count = tuned.write_winners(folder, standing(left.others + run.cells))
            say(f"{counted(count, 'winner')} saved, for --tuned {folder / tuned.FILE_NAME}")
    return _conclude(run, outcome, selection.cell_count)


def refuse_the_unmeasurable(selection: Selection) -> None:
    """Raises where an option cannot be honoured, and warns where a setting will mislead."""
    options = selection.options
    options.demand_confinable()
    benches = {placed.row.bench for placed in selection.rows}
    settings = {bench: options.settings(bench) for bench in benches}
    if selection.devices[0].kind == "cpu" and any(
        each.timer in ("graph", "events") or each.cache == "cold" for each in settings.values()
    ):
        say("on a CPU the timer is always wall, and the cache warm")
    envs = (jobs.cell_env(b, impl, each) for b, each in settings.items() for impl in b.impls)
    if any({**os.environ, **env}.get("TRITON_INTERPRET") == "1" for env in envs):
        say(
            "TRITON_INTERPRET=1: Triton kernels will be checked, but their times will be the "
            "interpreter's and mean nothing; unset it to measure",
            label="warning",
        )


def _demand_resumable(earlier: Run, selection: Selection) -> None:
    folder, header = earlier.folder, earlier.header
    held = {cell["suite"] for cell in earlier.cells}
    held |= {suite["name"] for suite in header.get("suites") or () if suite.get("name")}
    if held and not any(suite.name in held for suite in selection.suites):
        raise BenchrunError(f"{folder} holds a run of {listed(sorted(held))}; choose another --out")
    shard = (header.get("selection") or {}).get("shard")
    if shard != selection.describe()["shard"]:
        what = f"shard {'/'.join(map(str, shard))}" if shard else "a run with no --shard"
        raise BenchrunError(f"{folder} holds {what}; resume it as that, or choose another --out")


def _conclude(run: Run, outcome: Outcome, planned: int) -> int:
    kept = f"{len(run.cells):,} of {counted(planned, 'cell')} are in {run.folder}"
    advice = f"{kept}; to go on, run the same command with --resume"
    if outcome.error:
        raise BenchrunError(f"{outcome.error}\n{advice}")
    if outcome.stopped_by:
        say(f"stopped by {signal.Signals(outcome.stopped_by).name}: {advice}")
        return 128 + outcome.stopped_by
    return int(any(map(has_failed, run.cells)))
