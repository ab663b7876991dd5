"""`NAME=V[,V...]` from the command line, read as the type of the parameter that it names."""

import itertools
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.model.cell import Params, identity
from benchrun.model.suite import Axis
from benchrun.suite.spelling import quoted, suggest
from benchrun.suite.values import check_value, from_toml, to_word

_STRING = r""""(?:[^"\\]|\\.)*"|'[^']*'"""
_QUOTED_WORD = re.compile(rf"\s*(?:{_STRING})\s*(?=,|\Z)")
_NESTING = re.compile(rf"{_STRING}|[\[\]{{}}]")
_GROUPED = re.compile(r"[+-]?(0|[1-9]\d*),0\d\S*")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[1-9][0-9]{2}")
_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_KINDS = {
    frozenset({bool}): "true or false",
    frozenset({int}): "whole numbers (fractions too, if the suite writes one such as 1.0)",
    frozenset({float}): "numbers",
    frozenset({int, float}): "numbers",
    frozenset({list}): "lists, such as [1,2]",
}


@dataclass(frozen=True)
class Choice:
    """What follows each `NAME=` for one name. `shown` is how messages quote it."""

    name: str
    texts: tuple[str, ...]
    shown: str

    def error(self, message: str) -> BenchrunError:
        return BenchrunError(f"{self.shown}: {message}")

    @property
    def has_tables(self) -> bool:
        return all(text.startswith("{") for text in self.texts)

    def comma_notes(self) -> Iterator[str]:
        """8,192 may well be two values, so it is not refused."""
        for text in self.texts:
            for pair, _ in _pairs_like(_THOUSANDS, text):
                if (whole := int(pair.replace(",", ""))).bit_count() == 1:
                    yield f"{self.shown}: {pair} is two values; for one, write {whole}"

    def values(self, known: Sequence[Any], *, strict: bool = True) -> dict[str, Any]:
        """Each word with its value, typed like those `known`.

        A word of another type is an error if `strict`, and otherwise stays text.
        """
        spelled = {
            value: value for value in known if isinstance(value, str) and value[:1] not in "\"'"
        }
        spelled |= {to_word(value): value for value in known}
        same = {identity(value): value for value in known}
        types = frozenset(map(type, known))
        values = {}
        for text in self.texts:
            if str not in types or types & {int, float}:
                self._check_not_grouped(text, spelled)
            for word in [text] if text in spelled else _split(text):
                value = spelled[word] if word in spelled else _read(word, types)
                if value is None and strict:
                    raise self.error(f"{self.name} takes {_KINDS[types]}, not {quoted(word)}")
                value = self._checked(word if value is None else value)
                values[word] = spelled.get(to_word(value), same.get(identity(value), value))
        return values

    def tables(self, axis: Axis) -> list[Params]:
        """Inline tables, as new points for `axis`."""
        keys = axis.parameters()
        points: list[Params] = []
        for word in (word for text in self.texts for word in _split(text)):
            point = from_toml(word)
            if not isinstance(point, dict) or not point:
                raise self.error(
                    f"{quoted(word)} is no TOML inline table with a key; quote it for the shell, "
                    f"""and the text inside it too, as in '{self.name}={{label="a",n=8}}'"""
                )
            for key, value in point.items():
                if key not in keys:
                    raise self.error(f"the axis has no key {quoted(key)}; {suggest(key, keys)}")
                self._checked(value)
            points.append(point)
        return points

    def _check_not_grouped(self, text: str, known: Container[str]) -> None:
        """In 1,024 and 0,05 the comma is the number's own, as the zero after it shows."""
        for pair, word in _pairs_like(_GROUPED, text):
            if word not in known:
                raise self.error(
                    f"{quoted(pair)} would be two values, since a comma separates them; write a "
                    "number with no comma in it, as 1024 or 0.05"
                )

    def _checked(self, value: Any) -> Any:
        try:
            check_value(value)
        except ValueError as error:
            raise self.error(str(error)) from None
        return value


def parse_choices(arguments: Sequence[str], *, option: str) -> dict[str, Choice]:
    """The choices by name. A name that is given again gains values."""
    texts: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, text = (part.strip() for part in argument.partition("="))
        if not name or not any(_split(text)):
            raise BenchrunError(
                f"{option} {quoted(argument)}: write a name and its values, as in m=1,2"
            )
        texts.setdefault(name, []).append(text)
    return {
        name: Choice(name, tuple(given), f"{option} {name}={','.join(given)}")
        for name, given in texts.items()
    }


def _pairs_like(number: re.Pattern[str], text: str) -> Iterator[tuple[str, str]]:
    """Each two words that, as typed with their comma, read as one number; and the second."""
    for before, word in itertools.pairwise(_split(text)):
        if number.fullmatch(pair := f"{before},{word}") and pair in text:
            yield pair, word


def _split(text: str) -> Iterator[str]:
    """Cuts at commas, but not inside a word that begins with a quote or a bracket."""
    start = 0
    while start < len(text):
        if text[start].isspace() or text[start] == ",":
            start += 1
            continue
        comma = text.find(",", _end_of_enclosure(text, start))
        end = len(text) if comma < 0 else comma
        yield text[start:end].rstrip()
        start = end


def _end_of_enclosure(text: str, start: int) -> int:
    if string := _QUOTED_WORD.match(text, start):
        return string.end()
    if text[start] not in "[{":
        return start
    depth = 0
    for token in _NESTING.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    return len(text)


def _read(word: str, types: frozenset[type]) -> Any:
    """`word` as a value of an axis that holds `types`, or None if it cannot be one."""
    value = from_toml(word)
    if isinstance(value, str):
        word = value
    if types == {str}:
        return word
    if types == {bool}:
        return _BOOLEANS.get(word.lower())
    if types == {list}:
        if value is None:
            return None if word[0] in "[({" else [word]
        return value if isinstance(value, list) else [value]
    if types <= {int, float}:
        return _read_number(word, types)
    return word if value is None else value


def _read_number(word: str, types: frozenset[type]) -> int | float | None:
    if int in types:
        for base in (10, 0):
            try:
                return int(word, base)
            except ValueError:
                continue
    try:
        number = float(word)
    except ValueError:
        return None
    if float in types:
        return number
    return int(number) if number.is_integer() else None
