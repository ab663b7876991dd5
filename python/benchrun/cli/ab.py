"""`benchrun ab SUITE --against REF|PYTHON`."""

import argparse
import contextlib
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchrun.ab import against as opponents
from benchrun.ab import imports, sides, trial
from benchrun.ab.against import Commit
from benchrun.ab.turns import Stopped, Turns
from benchrun.cli import arguments
from benchrun.cli.output import deliver
from benchrun.cli.streams import say
from benchrun.cli.sweep import refuse_the_unmeasurable
from benchrun.cli.verdicts import add_force_option, add_verdict_options
from benchrun.errors import BenchrunError
from benchrun.nightly import verdict
from benchrun.nightly.differences import vet_methods
from benchrun.nightly.findings import Comparison, Finding
from benchrun.report.notes import reason
from benchrun.store import folder as store
from benchrun.sweep.prepare import prepare
from benchrun.sweep.rerun import method_words
from benchrun.sweep.selection import Selection

# To `git bisect run`, 1 to 127 is "bad", but for 125, which is "skip". Any more ends the search.
_SKIP, _ABORT = 125, 128
_EPILOG = """exit status: 0 if nothing got worse, 1 if something did, 2 if there is no comparing.
With --bisect: 0 good, 1 bad, 125 if this commit cannot be tested, 128 if no commit could be."""


class _Untestable(BenchrunError):
    """The trouble is the working tree's, so another commit may do better."""


def _parser() -> argparse.ArgumentParser:
    parser = arguments.new_parser(
        "ab",
        "Runs the working tree against a git ref or another interpreter. The two sides take\n"
        "turns on the device, and each suspect is tried again in fresh processes.",
        epilog=_EPILOG,
    )
    add = parser.add_argument
    add("suites", metavar="SUITE", nargs="+", help='a TOML file, or a bundled suite such as "kda"')
    add("--against", metavar="REF|PYTHON", required=True, help="the old side")
    add("--out", metavar="DIR", type=Path, help="for old/ and new/; default: under results/")
    add("--bisect", choices=("slowdown", "failure"), help="what `git bisect run` is looking for")
    # It does nothing, but ends some rerun commands in stored runs.
    add("--with-baseline", action="store_true", help=argparse.SUPPRESS)
    add_verdict_options(parser)
    add_force_option(parser)
    arguments.add_grid_options(parser)
    arguments.add_cell_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    try:
        args = _parser().parse_intermixed_args(argv)
    except SystemExit as stop:
        if stop.code and any(word.partition("=")[0] == "--bisect" for word in argv):
            return _ABORT
        raise
    try:
        comparison = _compare(args)
        deliver(args, lambda form, stream: verdict.write(comparison, form, stream))
    except Stopped as stop:
        say(f"stopped by {signal.Signals(stop.signal).name}, with no verdict; results are kept")
        return 128 + stop.signal
    except BenchrunError as error:
        if not args.bisect:
            raise
        say(str(error), label="error")
        return _SKIP if isinstance(error, _Untestable) else _ABORT
    if not args.bisect:
        return int(comparison.is_worse)
    if comparison.of_kind("slower" if args.bisect == "slowdown" else "broke"):
        return 1
    doubts = comparison.of_kind("broke", "missing", "unsure")
    if args.bisect == "failure":
        return _SKIP if any(finding.ratio is None for finding in doubts) else 0
    return _SKIP if any((finding.ratio or 1) >= 1 for finding in doubts) else 0


@contextlib.contextmanager
def _on_the_new_side() -> Iterator[None]:
    try:
        yield
    except BenchrunError as error:
        raise _Untestable(str(error)) from None


def _compare(args: argparse.Namespace) -> Comparison:
    options = arguments.to_options(args)
    with _on_the_new_side():
        selection = Selection(args.suites, options)
    refuse_the_unmeasurable(selection)
    against = opponents.resolve(args.against, selection.suites[0].path)
    for note in selection.notes:
        say(note)
    with tempfile.TemporaryDirectory(prefix="benchrun-ab-", ignore_cleanup_errors=True) as scratch:
        old = sides.old_side(selection, against, Path(scratch).resolve())
        new = sides.new_side(selection, against)
        folder = _new_folder(args.out, selection)
        turns = Turns(selection, old, new, folder, _again(against, selection))
        say(f"results go to {folder / 'old'} and {folder / 'new'}")
        _prepare(old, folder)  # first, so that what both write ends as the working tree left it
        with _on_the_new_side():
            _prepare(new, folder)
        first = {key: trial.observed(pair) for key, pair in turns.take(turns.keys).items()}
        files = {name: ledger.imported() for name, ledger in turns.ledgers.items()}
        if isinstance(against, Commit) and old.root:
            imports.demand_no_leak(files["old"], against, old.root)
        paired = imports.pair_up(files["old"], files["new"], (old.root, new.root))
        _demand_comparable(list(first.values()))
        with _on_the_new_side():
            shared = [(f.old, f.new) for f in first.values() if f.old and f.new]
            notes = old.notes + vet_methods(shared, force=args.force)
        findings = trial.judge(turns, first, args.threshold, say)
    versions = [{**side.header["environment"], "interpreter": None} for side in (old, new)]
    if versions[0] == versions[1] and all(p["relation"] in ("equal", "same file") for p in paired):
        notes.append(
            "Both sides ran the same code: no file that they imported differs, and nor does a "
            "version. If that is a surprise, see the imported files for an installed copy that "
            "both found."
        )
    noise = "the sides took turns, and each suspect was tried in fresh processes"
    runs = (turns.ledgers["old"].run(), turns.ledgers["new"].run())
    return Comparison(*runs, args.threshold, findings, noise, notes, paired)


def _new_folder(out: Path | None, selection: Selection) -> Path:
    folder = out or store.new_folder("ab-" + "+".join(suite.name for suite in selection.suites))
    if any(store.holds_run(each) for each in (folder, folder / "old", folder / "new")):
        raise BenchrunError(f"{folder} already holds results; choose another --out")
    try:
        for name in ("old", "new"):
            (folder / name).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BenchrunError(f"cannot write {folder}: {error.strerror}") from None
    return folder


def _again(against: Commit | opponents.Interpreter, selection: Selection) -> list[str]:
    options = selection.options
    return [
        f"--against={against.sha if isinstance(against, Commit) else against.path}",
        *method_words(options, quick=selection.quick),
        *["--tune"] * options.tune,
        *([f"--tuned={options.tuned.absolute()}"] if options.tuned else []),
    ]


def _prepare(side: sides.Side, folder: Path) -> None:
    for suite in side.suites:
        if suite.prepare:
            say(f"preparing the {side.name} side of {suite.name}: {suite.prepare}")
            prepare(suite, folder / side.name / "prepare.log")


def _demand_comparable(findings: Sequence[Finding]) -> None:
    """An old side that cannot even import its workload would make every cell look fixed."""
    old = [finding.old for finding in findings if finding.old and finding.new]
    if not old:
        raise _Untestable("the two cannot be compared: their suites have no cell in common")
    if all(c["status"] not in ("ok", "skipped") and c["build_s"] is None for c in old):
        raise BenchrunError(
            "the two cannot be compared: the old side cannot build any cell. It has only what is "
            f'committed or installed, and what "prepare" makes. The first says: {reason(old[0])}'
        )
    if all(finding.kind == "skipped" for finding in findings):
        raise BenchrunError(f"the two cannot be compared: every cell is skipped ({reason(old[0])})")
