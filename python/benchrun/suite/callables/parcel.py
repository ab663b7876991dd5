"""What travels from the caller to one impl's cells, and how a cell opens it."""

import functools
import importlib.util
import linecache
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple


class Parcel(NamedTuple):
    """One pickle, so that what its parts share stays shared."""

    fn: Callable[..., Any]
    args: Any
    fields: Mapping[str, Any]
    """Those of its `Case`."""
    objects: Mapping[str, Sequence[tuple[Any, Any]]]
    """For each parameter, its values as results show them, each with what the caller wrote."""
    held: Sequence[Any]
    """Where there are no `args`: the arrays that every impl holds, which are then its inputs."""


class Surroundings(NamedTuple):
    """What a cell needs before it can unpickle a parcel."""

    path: Sequence[str]
    sources: Mapping[str, list[str]]
    """The lines of each file whose functions travel by value. A notebook's cell is on no disk."""
    switches: Sequence[Callable[[], object]]
    """Each sets one of torch's global switches as the caller has it."""


@functools.cache
def unpack(path: str) -> Parcel:
    with open(f"{path}.surroundings", "rb") as file:
        surroundings: Surroundings = pickle.load(file)
    sys.path[:] = dict.fromkeys([*surroundings.path, *sys.path])
    for name, lines in surroundings.sources.items():
        linecache.cache[name] = (0, None, lines, name)  # with no time, it is never checked
    for switch in surroundings.switches:
        switch()
    with open(path, "rb") as file:
        parcel: Parcel = pickle.load(file)
    return parcel


def use_threads(count: int) -> None:
    """Setting even the present count makes MKL use all of them, on the smallest inputs too."""
    import torch

    if count != torch.get_num_threads():
        torch.set_num_threads(count)


class Globals(NamedTuple):
    """Those of functions that travel by value. Dynamo imports them, so they get a module."""

    name: str
    number: int
    """Two namespaces may have one name."""
    file: str | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _module_globals, tuple(self)


def _module_globals(name: str, number: int, file: str | None) -> dict[str, Any]:
    module = ModuleType(f"{name.replace('.', '_')}_{number}")
    vars(module).update(__file__=file, __package__=name.rpartition(".")[0])
    sys.modules[module.__name__] = module
    return vars(module)


class Memory(NamedTuple):
    """That of one or more tensors."""

    path: Path | None
    is_on_card: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return _storage, tuple(self)


def _storage(path: Path, is_on_card: bool) -> Any:
    """A cell's own copy of a tensor's memory. A cell sees one card."""
    import torch

    loaded = torch.empty(os.path.getsize(path), dtype=torch.uint8, device="cpu")
    with path.open("rb") as file:
        file.readinto(loaded.numpy().data)
    return (loaded.cuda() if is_on_card else loaded).untyped_storage()


def typed(memory: Any, dtype: Any) -> Any:
    import torch

    dtype = dtype or torch.uint8  # torch gives its newer types an untyped storage
    return torch.storage.TypedStorage(wrap_storage=memory, dtype=dtype, _internal=True)


def cached(function: Any, parameters: Mapping[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def compiled(original: Any, backend: Any, fullgraph: bool, dynamic: bool | None) -> Any:
    """As `torch.compile` ends."""
    import torch._dynamo

    return torch._dynamo.optimize(backend=backend, nopython=fullgraph, dynamic=dynamic)(original)


def kernel(kind: Any, function: Any, options: Mapping[str, Any], names: Mapping[str, Any]) -> Any:
    """Triton also looks up `names` that no bytecode uses, such as those in annotations."""
    function.__globals__.update(names)
    return kind(function, **options)


def extension(name: str, path: str) -> ModuleType:
    """A compiled module that is on no search path, as `load_inline` gives."""
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module
