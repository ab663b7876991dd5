"""Suite files for tests of the loader."""

import json
import re
from pathlib import Path

from benchrun.suite.grid import expand
from benchrun.suite.loader import load_suite

MANUAL = (Path(__file__).parents[2] / "docs" / "suites.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```toml\n(.*?)```", MANUAL, re.DOTALL)[1]
BENCH = '[[bench]]\nworkload = "matvec.py:build"\n'


def load_text(folder, text, name="matvec.toml"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "matvec.py").write_text("raise SystemExit('the loader imported the workload')\n")
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_suite(str(folder / name))


def cells(*suites, quick=False, sets=()):
    rows = expand(suites, quick=quick, sets=sets).rows
    return [(row.bench.name, impl, row.params) for row in rows for impl in row.impls]


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def toml_document(table):
    return "".join(f"{toml(key)} = {toml(value)}\n" for key, value in table.items())
