"""`benchrun new NAME`: a suite and a workload to start from."""

import importlib.util
import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

from benchrun.cli.arguments import new_parser
from benchrun.errors import BenchrunError
from benchrun.suite.spelling import quoted
from benchrun.suite.values import to_toml
from benchrun.text import printable

_STARTER = Path(__file__).parent.parent / "starter"


def main(argv: Sequence[str]) -> int:
    parser = new_parser(
        "new", "Writes NAME.toml and NAME.py, which run as they are. It overwrites nothing."
    )
    parser.add_argument("name", metavar="NAME", help='such as "softmax" or "benchmarks/softmax"')
    folder, name = _split(parser.parse_args(argv).name)
    suite, workload = folder / f"{name}.toml", folder / f"{name}.py"
    if not os.path.lexists(workload) and (os.path.isdir(folder / name) or _is_module(name)):
        workload = folder / f"{name}_workload.py"  # a torch.py would hide torch from its folder
    template = Template((_STARTER / "suite.toml.in").read_text())
    _create(
        {
            suite: template.substitute(workload=to_toml(f"{workload.name}:build")),
            workload: (_STARTER / "workload.py.in").read_text(),
        }
    )
    word = f"./{suite}" if str(suite).startswith("-") else str(suite)
    print(printable(f"wrote {suite} and {workload}; run them with\n  benchrun {shlex.quote(word)}"))
    return 0


def _split(written: str) -> tuple[Path, str]:
    folder, name = os.path.split(written)
    name = name.removesuffix(".toml").removesuffix(".py")
    if not name.strip(".") or name != name.strip() or not name.isprintable():
        raise BenchrunError(
            f'{quoted(written)} cannot name a suite; end it with a name, such as "softmax"'
        )
    return Path(folder), name


def _is_module(name: str) -> bool:
    if name in sys.modules:
        return True
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    return spec is not None and spec.origin is not None


def _create(texts: Mapping[Path, str]) -> None:
    """All of the files, or none."""
    if taken := [str(path) for path in texts if os.path.lexists(path)]:
        raise BenchrunError(
            f"{' and '.join(taken)} would be overwritten, so nothing was written; choose another "
            "name or folder"
        )
    created = []
    try:
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                created.append(path)
                file.write(text)
    except OSError as error:
        for unfinished in created:
            unfinished.unlink()
        raise BenchrunError(
            f"cannot write {path}: {error.strerror}; choose another name or folder"
        ) from None
