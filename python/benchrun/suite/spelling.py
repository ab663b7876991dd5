"""How messages show what the user wrote, and what they may have meant."""

import difflib
import json
from collections.abc import Iterable

_MAX_WIDTH = 120
_MAX_LISTED = 12
_MAX_COMPARED = 2000


def quoted(value: object) -> str:
    """`value` on one short line, with any character that does not print escaped."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    if len(text) > _MAX_WIDTH:
        text = text[:_MAX_WIDTH] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def listed(words: Iterable[str]) -> str:
    """The distinct words, or the first few of them."""
    distinct = list(dict.fromkeys(words))
    hidden = len(distinct) - _MAX_LISTED
    return ", ".join(distinct[:_MAX_LISTED]) + (f" and {hidden:,} more" if hidden > 0 else "")


def suggest(wrong: object, valid: Iterable[object]) -> str:
    """The remedy that ends a message: the nearest valid name, or else the choices."""
    choices = list(valid)
    if isinstance(wrong, str):
        names = {name.casefold(): name for name in choices[:_MAX_COMPARED] if isinstance(name, str)}
        if close := difflib.get_close_matches(wrong[:_MAX_WIDTH].casefold(), names, n=1):
            return f"did you mean {quoted(names[close[0]])}?"
    return f"choose from {listed(map(quoted, choices))}" if choices else "there are none to choose"
