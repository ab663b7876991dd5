import copy
import json
import re
from importlib.resources import files

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator
from support.suites import EXAMPLE, MANUAL, load_text, toml_document

from benchrun.errors import BenchrunError
from benchrun.suite.bench import OWN_KEYS
from benchrun.suite.loader import bundled_suites
from benchrun.suite.quantities import _BYTES, _SECONDS, parse_duration, parse_size
from benchrun.suite.settings import SETTING_KEYS

SCHEMA = json.loads((files("benchrun.suite") / "schema.json").read_text())
VALIDATOR = Draft7Validator(SCHEMA)
RUN_KEYS = list(SCHEMA["properties"]["run"]["properties"])
BENCH_KEYS = list(SCHEMA["definitions"]["bench"]["properties"])

BASE = {"run": {}, "bench": {"workload": "matvec.py:build", "params": {}, "axes": {"m": [1, 2]}}}
PLACES = [
    *[(key,) for key in ("name", "run", "bench", "other")],
    *[("run", key) for key in (*RUN_KEYS, "impls")],
    *[("bench", key) for key in (*BENCH_KEYS, "device")],
    *[("bench", table, key) for table in ("params", "axes") for key in ("x", "impls", "a=b", "")],
]
VALUES = [
    *[-1, 0, 1, 2.0, 2.5, True, "", " ", ".", "a\nb", "default", "2 min", "16 gb", "wall", "warm"],
    *["0", "0 s", "00:00:00", "1h30m", "1h30", "1:30", "01:30:00", "1..5", "1e", "٣"],
    *["cuda:0,1", "cuda:", "matvec.py:build", "a.b:c", "matvec.py:"],
    *[[], [1, 2], [1, 1], ["."], ["a", "a"], [[1], []], [1, {"n": 1}], [{}], [{"m": 1}]],
    *[[{"n": 1}, {"n": 2}], {}, {"m": 1}, {"m": [{"n": {}}]}, {"device": 1}, {"spread": "m"}],
    *[{"default": {"A": 1}}, {"default": {"A": []}}, {"workload": "a:b"}, [{"workload": "a:b"}]],
]
# A schema cannot know the disk, nor compare one key with another.
CROSS_REFERENCES = re.compile(
    "there is no folder|is not one of the bench's impls|matches nothing|is set by both"
    "|is no param or axis|as it is in"
)


def test_the_schema_is_valid_and_it_and_the_manual_have_the_loaders_keys():
    Draft7Validator.check_schema(SCHEMA)
    assert set(BENCH_KEYS) == {*OWN_KEYS, *SETTING_KEYS}
    assert set(RUN_KEYS) == {*SETTING_KEYS, "device", "prepare"}
    documented = re.findall(r"^\| `(?:\[bench\.)?(\w+)", MANUAL, re.MULTILINE)
    assert set(documented) == {*RUN_KEYS, *BENCH_KEYS}


def test_the_example_and_the_bundled_suites_fit_the_schema():
    for text in [EXAMPLE, *(path.read_text() for path in bundled_suites().values())]:
        assert list(VALIDATOR.iter_errors(tomli.loads(text))) == []


@pytest.mark.parametrize("place", PLACES, ids=".".join)
def test_the_schema_and_the_loader_accept_the_same_values(tmp_path, place):
    for value in VALUES:
        table = document = copy.deepcopy(BASE)
        for key in place[:-1]:
            table = table[key]
        table[place[-1]] = value
        refusal = None
        try:
            load_text(tmp_path, toml_document(document))
        except BenchrunError as error:
            refusal = str(error)
        if not CROSS_REFERENCES.search(refusal or ""):
            assert VALIDATOR.is_valid(document) == (refusal is None), (value, refusal)


QUANTITIES = [("timeout", parse_duration), ("memory_limit", parse_size)]
UNITS = [*_SECONDS, *_BYTES]


def assert_agree(key, parse, text):
    try:
        refusal = parse(text) and None
    except ValueError as error:
        refusal = str(error)
    if "out of range" not in (refusal or ""):  # a pattern cannot do arithmetic
        assert VALIDATOR.is_valid({**BASE, "run": {key: text}}) == (refusal is None), text


@pytest.mark.parametrize(("key", "parse"), QUANTITIES)
def test_the_schema_and_the_loader_know_the_same_units(key, parse):
    for unit in UNITS:
        for spelling in (unit, unit.upper(), unit[:-1], unit + "s", "m" + unit):
            assert_agree(key, parse, f"2 {spelling}")


@pytest.mark.parametrize(("key", "parse"), QUANTITIES)
@given(parts=st.lists(st.sampled_from([*"112.._e-: ", "30", "h", "M", "ib"]), max_size=6))
def test_the_schema_and_the_loader_spell_quantities_alike(key, parse, parts):
    assert_agree(key, parse, "".join(parts))
