"""Runs KDA's Gluon kernels on CPU tensors, as Python over torch: Triton's interpreter cannot.

Layouts and barriers are ignored, and programs run one after another. Rounding to bf16 and TF32 is
the card's. Every access is checked against its tensor's bounds, and an asynchronous copy lands only
when it is waited for, in shared memory that holds NaN until then.
"""

import contextlib
import itertools
import types
from types import SimpleNamespace
from unittest import mock

import torch
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonJITFunction
from triton.experimental.gluon.language.nvidia import ampere, hopper
from triton.experimental.gluon.nvidia.hopper import TensorDescriptor
from triton.runtime.jit import ConstexprFunction

from benchrun.kernels import _device
from benchrun.kernels.kda import _renamed

DTYPES = {getattr(torch, name): getattr(gl, name) for name in ["float32", "float16", "bfloat16"]}
program = SimpleNamespace(ids=(), grid=(), pending=[], groups=[], stores=[])


class Pointer:
    def __init__(self, memory, offset):
        self.memory, self.offset = memory, offset
        self.dtype = SimpleNamespace(element_ty=memory.dtype)

    @classmethod
    def to(cls, tensor):
        span = 1 + sum((n - 1) * s for n, s in zip(tensor.shape, tensor.stride(), strict=True))
        return cls(tensor.as_strided([span if tensor.numel() else 0], [1]), torch.tensor(0))

    def __add__(self, offset):
        return Pointer(self.memory, self.offset + torch.as_tensor(offset).long())

    def _select(self, mask):
        offset, mask = torch.broadcast_tensors(self.offset, torch.as_tensor(mask))
        chosen = offset[mask]
        if chosen.numel() and not 0 <= chosen.min() <= chosen.max() < len(self.memory):
            raise IndexError("access out of bounds")
        return chosen, mask

    def load(self, mask=True, other=0, **hints):
        chosen, mask = self._select(mask)
        return self.memory.new_full(mask.shape, other).masked_scatter(mask, self.memory[chosen])

    def store(self, value, mask=True, **hints):
        chosen, mask = self._select(mask)
        self.memory[chosen] = torch.as_tensor(value).expand(mask.shape)[mask].to(self.memory.dtype)


class Shared:
    def __init__(self, data):
        self.data, self.shape, self.dtype = data, data.shape, data.dtype

    @classmethod
    def allocate(cls, dtype, shape, layout, value=None):
        shared = cls(torch.full(shape, torch.nan).to(dtype))
        if value is not None:
            shared.store(value)
        return shared

    def load(self, layout):
        return self.data.clone()

    def store(self, value):
        assert (value.shape, value.dtype) == (self.shape, self.dtype)
        self.data.copy_(value)

    def slice(self, start, length, dim=0):
        return Shared(self.data.narrow(dim, start, length))

    def permute(self, order):
        return Shared(self.data.permute(order))

    def _keep_alive(self):
        pass


def _box(table, corner):
    (row, column), (rows, columns) = corner, table.block_shape
    assert row >= 0
    return table.base.view(table.shape).narrow(0, row, rows).narrow(1, column, columns)


def _bulk_load(table, corner, signal, shared):
    assert signal.expected == shared.data.nbytes
    signal.land = lambda: shared.store(_box(table, corner))


def _copy(shared, pointer, mask=True, **hints):
    program.pending.append((shared, pointer.load(mask)))


def _commit():
    program.groups.append(program.pending)
    program.pending = []


def _wait_group(outstanding):
    while len(program.groups) > outstanding:
        for shared, value in program.groups.pop(0):
            shared.store(value)


def _store_wait(outstanding):
    while len(program.stores) > outstanding:
        table, corner, shared = program.stores.pop(0)
        _box(table, corner).copy_(shared.data)


def _mma(a, b, accumulator, precision):
    assert a.dtype == b.dtype
    a, b = ((x.float().view(torch.int32) & -(1 << 13)).view(torch.float32) for x in (a, b))
    return accumulator + a @ b


def _assembly(code, constraints, args, *rest):
    """All but the reciprocal only steer the compiler."""
    return 1 / args[0] if code.startswith("rcp.") else args[0]


def _ignore(*args, **kwargs):
    return None


def _binary(function):
    return lambda a, b: function(torch.as_tensor(a), torch.as_tensor(b))


LANGUAGE = SimpleNamespace(
    **{name: getattr(torch, name) for name in ["float32", "int32", "int64", "abs", "exp2", "log"]},
    rsqrt=torch.rsqrt,
    sum=lambda x, axis: x.sum(axis, dtype=x.dtype),
    where=lambda condition, a, b: torch.where(torch.as_tensor(condition), a, b),
    maximum=_binary(torch.maximum),
    minimum=_binary(torch.minimum),
    arange=lambda start, end, layout: torch.arange(start, end, dtype=torch.int32),
    full=lambda shape, value, dtype, layout: torch.full(shape, value, dtype=dtype),
    cast=lambda x, dtype, bitcast: x.view(dtype),
    convert_layout=lambda x, layout: x,
    static_range=range,
    program_id=lambda axis: torch.tensor(program.ids[axis], dtype=torch.int32),
    num_programs=lambda axis: program.grid[axis],
    load=Pointer.load,
    store=Pointer.store,
    allocate_shared_memory=Shared.allocate,
    inline_asm_elementwise=_assembly,
    BlockedLayout=_ignore,
    SliceLayout=_ignore,
    SwizzledSharedLayout=_ignore,
)
MODULES = {
    gl: LANGUAGE,
    ampere: SimpleNamespace(mma_v2=_mma),
    ampere.async_copy: SimpleNamespace(commit_group=_commit, wait_group=_wait_group),
    hopper: SimpleNamespace(
        fence_async_shared=_ignore,
        mbarrier=SimpleNamespace(
            MBarrierLayout=_ignore,
            init=_ignore,
            expect=lambda signal, size: setattr(signal, "expected", size),
            wait=lambda signal, phase: signal.land(),
        ),
        tma=SimpleNamespace(store_wait=_store_wait),
    ),
}
RENAMED = {
    _renamed.barrier: _ignore,
    _renamed.async_load: _copy,
    _renamed.bulk_load: _bulk_load,
    _renamed.bulk_store: lambda *store: program.stores.append(store),
}


class _Scope(dict):
    """A module's globals, as an emulated kernel sees them."""

    def __init__(self, names):
        super().__init__(__builtins__=__builtins__)
        self.names = names

    def __missing__(self, name):
        self[name] = _translate(self.names[name])
        return self[name]

    __getattr__ = __missing__


def _translate(value):
    if isinstance(value, GluonJITFunction):
        return types.FunctionType(value.fn.__code__, _Scope(value.fn.__globals__))
    if isinstance(value, ConstexprFunction):
        return lambda *args: value.fn(*(DTYPES.get(arg, arg) for arg in args))
    if isinstance(value, gl.constexpr):
        return value.value
    if isinstance(value, types.ModuleType):
        return MODULES.get(value) or _Scope(vars(value))
    return RENAMED[value]


def _argument(value, constant):
    if isinstance(value, gl.constexpr):
        return value.value
    if constant or value is None or isinstance(value, TensorDescriptor):
        return value
    if isinstance(value, tuple):
        return tuple(_argument(part, False) for part in value)
    if isinstance(value, torch.Tensor):
        return Pointer.to(value)
    return torch.tensor(value, dtype=torch.int32 if isinstance(value, int) else torch.float32)


def _run(kernel, *args, grid, warmup, **kwargs):
    given = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
    arguments = [_argument(given[p.name], p.is_constexpr) for p in kernel.params]
    function = _translate(kernel)
    for ids in itertools.product(*map(range, grid)):
        vars(program).update(ids=ids, grid=grid, pending=[], groups=[], stores=[])
        function(*arguments)


@contextlib.contextmanager
def emulating(capability=90):
    """Within this, launchers take CPU tensors, and act as on a card of this capability."""
    with (
        mock.patch.object(GluonJITFunction, "run", _run),
        mock.patch.object(_device, "INTERPRETED", False),
        mock.patch.object(_device, "launchable", return_value=True),
        mock.patch.object(_device, "capability", return_value=capability),
    ):
        yield
