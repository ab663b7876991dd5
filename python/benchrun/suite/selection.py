"""Applying `--quick` and `--set` to benches, without crossing their axes."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchrun.model.cell import Params, identity
from benchrun.model.suite import Axis, Bench, Suite
from benchrun.suite.choices import Choice
from benchrun.suite.spelling import listed, quoted, suggest
from benchrun.suite.values import to_word


@dataclass(frozen=True)
class Grid:
    """What is left of a bench to run. Each fixed param is an axis of one point."""

    suite: Suite
    bench: Bench
    impls: tuple[str, ...]
    axes: tuple[Axis, ...]

    @property
    def title(self) -> str:
        return _title(self.suite, self.bench)

    @property
    def cell_count(self) -> int:
        """Before any exclude."""
        return len(self.impls) * math.prod(len(axis.points) for axis in self.axes)


def select(
    suites: Sequence[Suite], choices: Mapping[str, Choice], *, quick: Container[Suite]
) -> tuple[list[Grid], list[str]]:
    """The grids that the choices leave, and notes for the user. `quick` get their small ones."""
    selector = _Selector(choices, quick, listed(suite.path.name for suite in suites))
    benches = [(suite, bench) for suite in suites for bench in suite.benches]
    if "bench" in choices:
        names = selector.keep("bench", [bench.name for _, bench in benches])
        selector.check_values()
        benches = [(suite, bench) for suite, bench in benches if bench.name in names]
    selector.check_names(bench for _, bench in benches)
    grids = [grid for suite, bench in benches if (grid := selector.narrow(suite, bench))]
    selector.check_values()
    commas = [note for choice in choices.values() for note in choice.comma_notes()]
    return grids, commas + selector.notes


@dataclass
class _Selector:
    """Remembers what each selecting word was tried on, since it need match in one bench only."""

    choices: Mapping[str, Choice]
    quick: Container[Suite]
    files: str
    notes: list[str] = field(default_factory=list)
    offered: dict[str, list[Any]] = field(default_factory=dict)
    matched: dict[tuple[str, str], bool] = field(default_factory=dict)

    def keep(self, name: str, known: Sequence[Any]) -> set[object]:
        """The identities of the values among `known` that the choice for `name` selects."""
        self.offered.setdefault(name, []).extend(known)
        available, kept = set(map(identity, known)), set[object]()
        for word, value in self.choices[name].values(known, strict=False).items():
            self.matched.setdefault((name, word), False)
            if identity(value) in available:
                self.matched[name, word] = True
                kept.add(identity(value))
        return kept

    def check_values(self) -> None:
        for (name, word), matched in self.matched.items():
            if not matched:
                raise self.choices[name].error(
                    f"no {name} is {quoted(word)} in {self.files}; "
                    f"{suggest(word, self.offered[name])}"
                )

    def check_names(self, benches: Iterable[Bench]) -> None:
        names = dict.fromkeys(name for bench in benches for name in _names(bench))
        scope = "the chosen benches of " if "bench" in self.choices else ""
        for name, choice in self.choices.items():
            if name not in names:
                raise choice.error(
                    f"nothing is named {quoted(name)} in {scope}{self.files}; "
                    f"{suggest(name, names)}"
                )

    def narrow(self, suite: Suite, bench: Bench) -> Grid | None:
        title, names = _title(suite, bench), _names(bench)
        if lacking := [name for name in self.choices if name not in names]:
            self.notes.append(f"{title} is left out: it has no {listed(map(quoted, lacking))}")
            return None
        impls = bench.impls
        if "impl" in self.choices:
            kept = self.keep("impl", impls)
            impls = tuple(impl for impl in impls if impl in kept)
        axes = []
        for full, written in zip(bench.full_axes(), bench.written_axes(), strict=True):
            current = bench.quick.get(full.name, full) if suite in self.quick else full
            points = self._points(current, full, written, title)
            axes.append(Axis(full.name, tuple(points), full.is_table))
        if not impls or not all(axis.points for axis in axes):
            what = "impl" if not impls else next(axis.name for axis in axes if not axis.points)
            self.notes.append(f"{title} is left out: it has no such {what}")
            return None
        return Grid(suite, bench, impls, tuple(axes))

    def _points(self, current: Axis, full: Axis, written: Axis, title: str) -> Sequence[Params]:
        name, keys = written.name, written.parameters()
        choice = self.choices.get(name)
        if not written.is_table:
            if choice is None:
                return current.points
            values = choice.values(written.values(name)).values()
            return _distinct({name: value} for value in values)
        selecting = [key for key in keys if key in self.choices]
        if choice is None or (name in keys and not choice.has_tables):
            return self._filter(current, full, selecting, title)
        if not choice.has_tables:
            key, value = next(iter(full.points[0].items()))
            raise choice.error(
                f"{quoted(name)} is an axis of tables; select by one of its keys, as in "
                f"{key}={to_word(value)}, or give an inline table"
            )
        given = Axis(name, _distinct(choice.tables(written)), is_table=True)
        return self._filter(given, given, [key for key in selecting if key != name], title)

    def _filter(self, current: Axis, full: Axis, keys: list[str], title: str) -> Sequence[Params]:
        """The selected tables. A value that the quick grid lacks is found in the full one."""
        if not keys:
            return current.points
        wanted = {key: self.keep(key, current.values(key) + full.values(key)) for key in keys}

        def selected(axis: Axis) -> list[Params]:
            return [
                point
                for point in axis.points
                if all(key in point and identity(point[key]) in wanted[key] for key in keys)
            ]

        points = selected(current)
        covered = {(key, identity(point[key])) for point in points for key in keys}
        borrowed = [
            point
            for point in selected(full)
            if any((key, identity(point[key])) not in covered for key in keys)
        ]
        if borrowed:
            self.notes.append(
                f"{title}: the chosen {full.name} is not in the quick grid; using the full one's"
            )
        return points + borrowed


def _title(suite: Suite, bench: Bench) -> str:
    return f"bench {quoted(bench.name)} of {quoted(suite.name)}"


def _names(bench: Bench) -> list[str]:
    own = (name for axis in bench.written_axes() for name in (axis.name, *axis.parameters()))
    return ["bench", "impl", *own]


def _distinct(points: Iterable[Params]) -> tuple[Params, ...]:
    return tuple({identity(point): point for point in points}.values())
