"""`benchrun.bench`."""

import dataclasses
import inspect
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from benchrun.api.keywords import OPTIONS, to_options
from benchrun.api.results import Run
from benchrun.case import Case
from benchrun.errors import BenchrunError, demand_working_folder
from benchrun.model import run as model
from benchrun.model.events import Ended, Event, Note
from benchrun.report.progress import Progress
from benchrun.suite.callables.packing import Packer
from benchrun.suite.callables.source import to_suite
from benchrun.suite.spelling import quoted, suggest
from benchrun.sweep import warmth
from benchrun.sweep.run import sweep

Impl: TypeAlias = Callable[..., Any]
_FIELDS = [field.name for field in dataclasses.fields(Case) if field.kw_only]


def bench(
    impls: Mapping[str, Impl] | Sequence[Impl] | Impl,
    args: Sequence[Any] | Callable[..., Any] = (),
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    name: str = "bench",
    **keywords: Any,
) -> Run:
    """Checks and times callables, each in a process of its own. The first is the baseline.

    `args` is a tuple, of which each cell gets a copy, or a function that makes one from `device`
    and the row's parameters. It also takes the fields of `Case` and the options of `run`. Nothing
    is stored unless there is an `out`.
    """
    frame = inspect.currentframe()
    caller = frame.f_back.f_globals if frame and frame.f_back else {}
    stem = Path(caller.get("__file__") or "python").stem.strip("<>")
    return bench_for(caller, stem, impls, args, axes=axes, name=name, **keywords)


def bench_for(
    caller: Mapping[str, Any],
    suite_name: str,
    /,
    impls: Any,
    args: Any = (),
    *,
    axes: Mapping[str, Iterable[Any]] | None = None,
    name: str,
    **keywords: Any,
) -> Run:
    """`caller` is the globals of the module that asks."""
    demand_working_folder()
    for unknown in keywords.keys() - {*_FIELDS, *OPTIONS}:
        remedy = suggest(unknown, ["axes", *_FIELDS, *OPTIONS])
        raise BenchrunError(f"there is no option {quoted(unknown)}; {remedy}")
    fields = {key: value for key in _FIELDS if (value := keywords.pop(key, None)) is not None}
    options = to_options(keywords, ["benchrun.bench"])
    if options.quick is None:  # somebody is waiting, and a short call would sample for a second
        options = replace(options, quick=True)
    if options.resume:
        raise BenchrunError("bench cannot resume: there is no telling whether a callable changed")
    if options.script_args:
        raise BenchrunError("bench runs no script; give `script_args` to benchrun.run")
    finished: list[model.Run] = []

    def hear(event: Event) -> None:
        if isinstance(event, Ended):
            finished.append(event.run if options.out else _unstored(event.run))
        if not isinstance(event, Note) or event.is_warning:
            progress(event)

    with (
        tempfile.TemporaryDirectory(prefix="benchrun-") as scratch,
        Progress(sys.stderr) as progress,
    ):
        suite = to_suite(
            impls,
            args,
            axes or {},
            fields,
            names=(suite_name, name),
            path=Path(caller.get("__file__") or suite_name).absolute(),
            packer=Packer(Path(scratch), caller.get("__name__")),
            device=options.device,
        )
        for text in suite.notes:
            hear(Note(text, is_warning=True))
        stored = replace(options, out=options.out or Path(scratch, "run"))
        try:
            sweep([suite], stored, hear, warmth.kept())
        except BaseException as cause:
            if finished:  # in place of the advice to resume
                cause.__notes__ = [f"{Run(run)}" for run in finished if run.results]
                warmth.release()
            raise
    return Run(finished[0])


def _unstored(run: model.Run) -> model.Run:
    results = [replace(result, log=None, sources=None) for result in run.results]
    return replace(run, results=results, folder=None)
