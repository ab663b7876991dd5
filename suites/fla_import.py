"""Imports one module of flash-linear-attention, an optional peer."""

import importlib.util
import sys
from collections.abc import Sequence
from types import ModuleType

import benchrun


def import_fla(module: str, *, unrun: Sequence[str]) -> ModuleType:
    """A plain import loads all of fla's ops, seconds in every cell, so some packages stay unrun."""
    if importlib.util.find_spec("fla") is None:
        raise benchrun.Skip("fla is not installed: pip install fla-core")
    importlib.import_module("fla")
    for name in unrun:
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            sys.modules[name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(module)
