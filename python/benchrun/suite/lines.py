"""The line on which a key stands, which tomli does not keep."""

import re
from collections.abc import Iterator
from typing import TypeAlias

import tomli

KeyPath: TypeAlias = tuple[str | int, ...]

_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | \"\"\"(?:[^"\\]++|\\.|"(?!""))*+"{3,5}
    | '''.*?'{3,5}
    | "(?:[^"\\]++|\\.)*+"
    | '[^']*'
    | [\[\]{},=\n]
    | [^\s\[\]{},=\#"']+
    """,
    re.VERBOSE | re.DOTALL,
)


def find_line(text: str, path: KeyPath) -> int | None:
    """The first line, from 1, that defines `path` or something in it. `text` is valid TOML."""
    for found, offset in _Scanner(text).document():
        if path and found[: len(path)] == path:
            return text.count("\n", 0, offset) + 1
    return None


class _Scanner:
    """Yields the path and offset of each header, key and array element."""

    def __init__(self, text: str) -> None:
        self._tokens = (token for token in _TOKEN.finditer(text) if token[0][0] != "#")
        self._advance()

    def document(self) -> Iterator[tuple[KeyPath, int]]:
        table: KeyPath = ()
        last_index: dict[KeyPath, int] = {}
        while self._token:
            if self._token in ("\n", "]"):
                self._advance()
            elif self._token == "[":
                offset = self._offset
                table = self._header(last_index)
                yield table, offset
            else:
                yield from self._pair(table)

    def _header(self, last_index: dict[KeyPath, int]) -> KeyPath:
        self._advance()
        if is_array := self._token == "[":
            self._advance()
        *parents, name = self._key(until="]")
        table: KeyPath = ()
        for parent in parents:
            table += (parent,)
            if table in last_index:
                table += (last_index[table],)
        table += (name,)
        if is_array:
            last_index[table] = last_index.get(table, -1) + 1
            table += (last_index[table],)
        return table

    def _pair(self, table: KeyPath) -> Iterator[tuple[KeyPath, int]]:
        offset = self._offset
        path = (*table, *self._key(until="="))
        yield path, offset
        yield from self._value(path)

    def _value(self, path: KeyPath) -> Iterator[tuple[KeyPath, int]]:
        closer = {"[": "]", "{": "}"}.get(self._token)
        if closer is None:
            while self._token not in ("", "\n", ",", "]", "}"):
                self._advance()
            return
        self._advance()
        index = 0
        while self._token not in ("", closer):
            if self._token in ("\n", ","):
                self._advance()
            elif closer == "}":
                yield from self._pair(path)
            else:
                yield (*path, index), self._offset
                yield from self._value((*path, index))
                index += 1
        self._advance()

    def _key(self, until: str) -> list[str]:
        written = ""
        while self._token not in ("", until):
            written += self._token
            self._advance()
        self._advance()
        names, nested = [], tomli.loads(f"{written} = 0")
        while nested:
            ((name, nested),) = nested.items()
            names.append(name)
        return names

    def _advance(self) -> None:
        token = next(self._tokens, None)
        self._token, self._offset = (token[0], token.start()) if token else ("", 0)
