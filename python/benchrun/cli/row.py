"""`python -m benchrun --row SUITE NAME=VALUE...`: one cell, in this very process."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchrun.cli import arguments
from benchrun.cli.streams import say
from benchrun.errors import BenchrunError
from benchrun.store.run import Run, cell_key, has_failed
from benchrun.suite.loader import load_suite
from benchrun.suite.pick import pick_cell
from benchrun.sweep import devices, header, jobs
from benchrun.sweep.prepare import prepare
from benchrun.sweep.rerun import rerun_command
from benchrun.sweep.tuned import read_winners


def _parser() -> argparse.ArgumentParser:
    parser = arguments.new_parser(
        "--row",
        "Runs one cell in this process, for pdb, gdb, ncu, nsys or compute-sanitizer.\n"
        "An exception is not caught. Only limits that are given here apply.",
    )
    add = parser.add_argument
    add("--row", action="store_true", help=argparse.SUPPRESS)
    add("--uncapturable", help=argparse.SUPPRESS)
    add("suite", metavar="SUITE")
    add("values", metavar="NAME=VALUE", nargs="*", help="enough to leave one cell")
    add("--format", choices=arguments.RUN_FORMATS, default="table", help="of the result")
    add("--config", metavar="JSON", type=arguments.parsed_by(_config), help="a candidate to run")
    add("--with-baseline", action="store_true", help="run the baseline first, to check against")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--profile", action="store_true", help="bracket one warm call for ncu or nsys")
    instead("--trace", metavar="FILE", type=Path, help="write one warm call's trace for Perfetto")
    arguments.add_cell_options(parser)
    return parser


def _config(text: str) -> dict[str, Any]:
    config = json.loads(text)
    if not isinstance(config, dict):
        raise ValueError("""write a JSON object, such as '{"block": 64}'""")
    return config


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    options, suite = arguments.to_options(args), load_suite(args.suite)
    device = devices.resolve(devices.choice_for([suite], options.device), allow_mixed=True)[0]
    quick = device.kind == "cpu" if options.quick is None else options.quick
    row = pick_cell(suite, args.values, quick=quick)
    bench, impl, settings = row.bench, row.impls[0], options.settings(row.bench)
    cell = {"suite": suite.name, "bench": bench.name, "impl": impl, "params": dict(row.params)}
    config = args.config
    if config is None and options.tuned:
        config = read_winners(options.tuned).get(cell_key(cell))
    if args.trace and not os.access(args.trace.parent, os.W_OK):
        raise BenchrunError(f"--trace {args.trace}: its folder is missing, or cannot be written")
    if args.uncapturable is None:
        prepare(suite)
    rerun = f"{rerun_command(row, impl, options, quick=quick)} --device {device.label}"
    described = header.describe([suite], [device], {"quick": quick, "cells": 1})
    inherited = dict(os.environ)
    env = jobs.cell_env(bench, impl, settings) | device.env
    os.environ.update(env)
    if not sys.flags.safe_path and sys.path[0] == os.getcwd():
        del sys.path[0]  # `python -m` put it there, and no cell of a sweep has it
    sys.path[:0] = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))

    from benchrun.cell.failure import Uncapturable
    from benchrun.report.formats import write
    from benchrun.sweep.solo import Solo

    spec = jobs.cell_spec(
        bench.workload, suite.path.parent, settings, kind=device.kind, quick=quick
    )
    with Solo(spec, cell, config, options) as solo:
        if args.profile or args.trace:
            say(solo.profile(args.trace))
            return 0
        try:
            baseline = bench.baseline if args.with_baseline else None
            record = solo.measure(settings.samples, baseline, args.uncapturable)
        except Uncapturable as reason:
            # A failed capture can leave CUDA unusable. exec starts afresh, and keeps the process.
            solo.close()
            again = [*sys.orig_argv, f"--uncapturable={reason}"]
            os.execve(sys.executable, again, inherited)
    record |= {"device": device.name, "device_uuid": device.uuid}
    if record["failure"]:
        record["failure"]["rerun"] = rerun
    for warning in record["warnings"]:
        say(warning, label="warning")
    write(Run(described, [record]), args.format, sys.stdout)
    return int(has_failed(record))
