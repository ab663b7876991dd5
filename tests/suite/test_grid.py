import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.suites import BENCH, EXAMPLE, cells, load_text, toml

from benchrun.errors import BenchrunError
from benchrun.model.suite import Row
from benchrun.suite.choices import parse_choices
from benchrun.suite.grid import expand, parse_shard, shard

TWO_BENCHES = EXAMPLE + BENCH + 'name = "other"\nimpls = ["torch", "cute"]\naxes.m = [1]'


def column(suite, name, **options):
    return list(dict.fromkeys(params[name] for _, _, params in cells(suite, **options)))


def test_the_first_axis_varies_slowest_and_exclude_drops_impls(tmp_path):
    rows = expand([load_text(tmp_path, EXAMPLE)], quick=False, sets=[]).rows
    assert rows[1].params == {"dtype": "bfloat16", "m": 1, "label": "kv", "n": 1024, "k": 4096}
    assert [row.params["m"] for row in rows] == [1, 1, 2, 2, 4, 4, 8, 8]
    assert [row.impls for row in rows] == [("torch", "triton")] * 6 + [("torch",)] * 2


def test_quick_replaces_params_and_axes_and_set_comes_after(tmp_path):
    text = "params = { a = 9, b = 9, c = [9] }\naxes.m = [8, 9]\n"
    suite = load_text(tmp_path, BENCH + text + "quick = { a = 1, b = [2], c = [3, 4], m = 5 }")
    quick = {"a": 1, "b": 2, "c": [3, 4], "m": 5}
    assert cells(suite, quick=True) == [("build", "default", quick)]
    assert cells(suite, quick=True, sets=["m=6"]) == [("build", "default", quick | {"m": 6})]


@pytest.mark.parametrize(
    ("written", "given", "expected"),
    [
        ("[1]", " 2, 007,1_000,1e3,0x10,-1,", [2, 7, 1000, 16, -1]),
        ("[1]", "01,02,10,0", [1, 2, 10, 0]),
        ('["a"]', "1,024", ["1", "024"]),
        ("[0.5]", "1,0.5", [1.0, 0.5]),
        ("[0.5]", "1,.25,1e-3", [1.0, 0.25, 0.001]),
        ("[1, 0.5]", "1.0,2,2.5", [1, 2, 2.5]),
        ('["a"]', "8,true,1.10,a=b,it's,x y", ["8", "true", "1.10", "a=b", "it's", "x y"]),
        ('["a"]', "\"a,b\",'',[1,2]", ["a,b", "", "[1,2]"]),
        ('["a,b", "c"]', "a,b", ["a,b"]),
        ("[true]", "False,yes", [False, True]),
        ("[[1, 2]]", "[3, 4],[],5", [[3, 4], [], [5]]),
        ('["auto", 1]', 'none,2,"3",true', ["none", 2, "3", True]),
    ],
)
def test_set_reads_values_as_the_type_of_their_axis(tmp_path, written, given, expected):
    suite = load_text(tmp_path, f"{BENCH}axes.x = {written}")
    assert repr([params["x"] for *_, params in cells(suite, sets=[f"x={given}"])]) == repr(expected)


def test_a_name_that_is_set_again_gains_values(tmp_path):
    suite = load_text(tmp_path, EXAMPLE)
    assert column(suite, "dtype", sets=["dtype=a", "dtype=b,a"]) == ["a", "b"]


def test_set_selects_tables_by_key_or_replaces_them(tmp_path):
    suite = load_text(tmp_path, EXAMPLE)
    assert column(suite, "label", sets=["n=1024", "k=4096"]) == ["kv"]
    assert column(suite, "n", sets=['shape={label="a,}", n=1},{n=2}']) == [1, 2]


def test_a_table_that_quick_lacks_comes_from_the_full_grid(tmp_path):
    suite = load_text(tmp_path, EXAMPLE.replace("m = [1]", 'shape = { label = "qo", n = 8 }'))
    assert column(suite, "n", quick=True, sets=["label=qo"]) == [8]
    assert column(suite, "n", quick=True, sets=["label=qo,kv"]) == [8, 1024]
    assert "not in the quick grid" in expand([suite], quick=True, sets=["label=kv"]).notes[0]


@pytest.mark.parametrize(
    ("sets", "kept", "notes"),
    [
        (["bench=other"], "other", []),
        (["label=kv"], "linear", ['bench "other" of "matvec" is left out: it has no "label"']),
        (["impl=cute"], "other", ['bench "linear" of "matvec" is left out: it has no such impl']),
    ],
)
def test_benches_that_lack_a_choice_are_left_out_with_a_note(tmp_path, sets, kept, notes):
    expansion = expand([load_text(tmp_path, TWO_BENCHES)], quick=False, sets=sets)
    assert {row.bench.name for row in expansion.rows} == {kept}
    assert expansion.notes == notes


@pytest.mark.parametrize(
    ("sets", "said"),
    [
        (["m"], "write a name and its values"),
        (["m=,"], "write a name and its values"),
        (["dtyp=a"], 'in matvec.toml; did you mean "dtype"?'),
        (["bench=liner"], 'did you mean "linear"?'),
        (["impl=torch,tritn"], 'did you mean "triton"?'),
        (["bench=other", "label=kv"], "in the chosen benches"),
        (["n=7"], "choose from 4096, 1024"),
        (["m=1.5"], "takes whole numbers"),
        (["m=1 # 2"], "takes whole numbers"),
        ([f"m={2**63}"], "64 bits"),
        (["dtype=\udcff"], "not valid Unicode"),
        (["shape=qo"], "as in label=qo"),
        (["shape={label=qo}"], "no TOML inline table"),
        (['shape={lable="a"}'], 'did you mean "label"?'),
        (["shape={n=nan}"], "strict JSON"),
        (["label=qo", "n=1024"], "no cell is left"),
        (["impl=triton", "m=8"], '"exclude" drops every chosen cell'),
    ],
)
def test_a_set_that_matches_nothing_is_refused(tmp_path, sets, said):
    with pytest.raises(BenchrunError, match=re.escape(said)):
        cells(load_text(tmp_path, TWO_BENCHES), sets=sets)


def test_a_suite_named_twice_runs_once_and_namesakes_are_refused(tmp_path):
    suite = load_text(tmp_path, EXAMPLE)
    assert cells(suite, load_text(tmp_path, EXAMPLE)) == cells(suite)
    with pytest.raises(BenchrunError, match='both named "matvec"'):
        cells(suite, load_text(tmp_path, EXAMPLE, "copy.toml"))


def test_a_vast_grid_is_refused_unexpanded_but_can_be_narrowed(tmp_path):
    axes = dict.fromkeys("abcdef", list(range(1000)))  # noqa: RUF024
    suite = load_text(tmp_path, f"{BENCH}axes = {toml(axes)}\nexclude = {{ a = 1, f = 2 }}")
    with pytest.raises(BenchrunError, match="over the limit of 1,000,000 cells"):
        cells(suite)
    assert len(cells(suite, sets=[f"{name}=0" for name in "abcde"])) == 1000


SOME = st.lists(st.integers(0, 2), min_size=1, max_size=2)
IMPLS = st.sampled_from([["x"], ["y"]])
ENTRY = st.fixed_dictionaries({}, optional={"impl": IMPLS, "a": SOME, "b": SOME}).filter(bool)


@given(exclude=st.lists(ENTRY, max_size=4))
def test_exclude_drops_exactly_the_cells_that_match_an_entry(tmp_path_factory, exclude):
    axes = {"a": [0, 1, 2, 3], "t": [{"b": 0}, {"b": 1}, {"b": 2}, {"c": 0}]}
    text = f'{BENCH}impls = ["x", "y", "z"]\naxes = {toml(axes)}\nexclude = {toml(exclude)}'
    expected = []
    for a, table, impl in itertools.product(*axes.values(), "xyz"):
        cell = {"a": a, "impl": impl, **table}
        if not any(all(cell.get(key) in entry[key] for key in entry) for entry in exclude):
            expected.append(("build", impl, {"a": a, **table}))
    assert cells(load_text(tmp_path_factory.getbasetemp(), text)) == expected


def numbered_rows(sizes):
    return [Row(None, None, {"i": i}, ("impl",) * size) for i, size in enumerate(sizes)]


@given(sizes=st.lists(st.integers(1, 4), max_size=40), count=st.integers(1, 7))
def test_shards_partition_the_rows_evenly_and_in_order(sizes, count):
    shards = [shard(numbered_rows(sizes), index, count) for index in range(1, count + 1)]
    numbers = [[row.params["i"] for row in rows] for rows in shards]
    assert sorted(itertools.chain(*numbers)) == list(range(len(sizes)))
    assert numbers == [sorted(part) for part in numbers]
    assert max(map(len, shards)) - min(map(len, shards)) <= 1
    loads = [sum(len(row.impls) for row in rows) for rows in shards]
    assert max(loads) - min(loads) <= max(sizes, default=0)


def test_no_shard_keeps_one_value_of_the_fastest_axis():
    assert {row.params["i"] % 4 for row in shard(numbered_rows([1] * 16), 1, 4)} == {0, 1, 2, 3}


def test_a_shard_counts_from_one():
    assert parse_shard("2/3") == (2, 3)
    for text in ["0/3", "4/3", "2", "-1/3", "1/0", "a/b"]:
        with pytest.raises(ValueError, match="I from 1 to N"):
            parse_shard(text)


@pytest.mark.parametrize(
    ("given", "meant"),
    [("8,192", ["8192"]), ("512,32,768", ["32768"]), ("8, 192", []), ("64,512,128,256", [])],
)
def test_set_notes_a_common_size_that_a_comma_has_cut_in_two(given, meant):
    (choice,) = parse_choices([f"x={given}"], option="--set").values()
    assert [note.split()[-1] for note in choice.comma_notes()] == meant


@pytest.mark.parametrize(
    ("written", "given"),
    [
        *(("[1]", given) for given in ("1,024,4,096", "512,1,048,576", "-1,000")),
        ("[0.5]", "0,05"),
        ('["auto", 1]', "1,024"),
        ("[[1, 2]]", "1,024"),
        ("[{ n = 4 }, { n = 96 }]", "4,096"),
    ],
)
def test_set_refuses_a_number_with_a_comma_in_it(tmp_path, written, given):
    suite = load_text(tmp_path, f"{BENCH}axes.x = {written}")
    with pytest.raises(BenchrunError, match="would be two values"):
        cells(suite, sets=[f"{'n' if '{' in written else 'x'}={given}"])
