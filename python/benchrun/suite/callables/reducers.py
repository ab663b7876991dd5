"""How to pickle what torch, Triton and numpy cannot, or would pickle into something else."""

import importlib
import inspect
import operator
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy

from benchrun.suite.callables import parcel

Reduced: TypeAlias = tuple[Any, ...] | None

_JIT_OPTIONS = "do_not_specialize do_not_specialize_on_alignment debug noinline launch_metadata"
# Each is a getter and a setter in torch. The older precision switches come before the newer.
_SWITCHES = [
    ("get_default_dtype", "set_default_dtype"),
    ("is_grad_enabled", "set_grad_enabled"),
    ("get_deterministic_debug_mode", "set_deterministic_debug_mode"),
    ("get_float32_matmul_precision", "set_float32_matmul_precision"),
    ("_C._get_cudnn_allow_tf32", "_C._set_cudnn_allow_tf32"),
    ("_C._get_cudnn_benchmark", "_C._set_cudnn_benchmark"),
    ("_C._get_fp32_precision_getter", "_C._set_fp32_precision_setter", "generic", "all"),
    ("_C._get_fp32_precision_getter", "_C._set_fp32_precision_setter", "cuda", "matmul"),
    ("_C._get_fp32_precision_getter", "_C._set_fp32_precision_setter", "cuda", "conv"),
    *(("get_autocast_dtype", "set_autocast_dtype", kind) for kind in ("cpu", "cuda")),
    *(("is_autocast_enabled", "set_autocast_enabled", kind) for kind in ("cpu", "cuda")),
]


def switches() -> Iterator[Callable[[], object]]:
    """Calls that set torch's global switches as they are here."""
    if (torch := sys.modules.get("torch")) is None:
        return
    yield partial(parcel.use_threads, torch.get_num_threads())
    for get, put, *key in _SWITCHES:
        try:
            value = operator.attrgetter(get)(torch)(*key)
        except RuntimeError:  # torch refuses to read an older switch that a newer one contradicts
            continue
        yield partial(operator.attrgetter(put)(torch), *key, value)
    if (device := torch.get_default_device()).type != "cpu":
        yield partial(torch.set_default_device, device.type)


def defaults() -> dict[str, Any]:
    """The fields of a `Case` that the caller's state implies. Only a context can hold this mode."""
    torch = sys.modules.get("torch")
    return {"context": torch.inference_mode} if torch and torch.is_inference_mode_enabled() else {}


def of_array(array: numpy.ndarray[Any, Any]) -> Reduced:
    """A view stays a view, with its strides."""
    base = array.base
    if not isinstance(base, numpy.ndarray) or array.dtype.hasobject or not base.flags.forc:
        return None
    offset = array.ctypes.data - base.ctypes.data
    return numpy.ndarray, (array.shape, array.dtype, base, offset, array.strides)


def of_torch(torch: Any, value: Any) -> Reduced:
    if isinstance(value, torch.device) and value.type == "cuda":
        return torch.device, ("cuda:0",)  # a cell sees one card
    if isinstance(value, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return operator.attrgetter(f"ops.{value}"), (importlib.import_module("torch"),)
    if type(value).__name__ == "OptimizedModule":
        return _compiled(value._orig_mod, value.dynamo_ctx)
    if isinstance(value, torch.nn.Module) and (
        value._compiled_call_impl or torch.nn.utils.parametrize.is_parametrized(value)
    ):  # its own state forgets `.compile()`, and a parametrized one refuses to give any
        return object.__new__, (type(value),), vars(value)
    if inspect.isfunction(value) and vars(value).get("_torchdynamo_wrapper_id") == id(value):
        context = inspect.getclosurevars(value).nonlocals["self"]
        return _compiled(vars(value)["_torchdynamo_orig_callable"], context)
    return None


def _compiled(original: Any, context: Any) -> Reduced:
    import torch._dynamo.eval_frame as dynamo

    if isinstance(context, dynamo.DisableContext):
        return sys.modules["torch"].compiler.disable, (original,)
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    return parcel.compiled, (original, backend, context.fullgraph, context._dynamic)


def of_kernel(value: Any) -> Reduced:
    """A `@triton.jit` function is made again from its source, without its caches and locks."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    if "InterpretedFunction" in kinds:
        options = value.kwargs
    elif "JITFunction" in kinds:
        options = {name: getattr(value, name) for name in _JIT_OPTIONS.split()}
        options["repr"] = value._repr
    elif "ConstexprFunction" in kinds:
        options = {}
    else:
        return None
    function = value.fn
    words = re.findall(r"(\w+)\.\w*\.?constexpr", inspect.getsource(function))
    names = {word: function.__globals__[word] for word in words if word in function.__globals__}
    return parcel.kernel, (type(value), function, options, names)
