"""What autograd keeps between calls, which would make a sound backward pass look wrong."""

import contextlib
import functools
import gc
import weakref
from collections.abc import Iterator
from typing import Any

from .. import cuda
from . import arrays


class Gradients:
    """Made when the case is built. It finds the tensors of closures and modules too."""

    def __init__(self) -> None:
        torch = cuda.torch()
        tensors = list(filter(arrays.is_tensor, gc.get_objects())) if torch else []
        # What torch.compile has traced with lingers, and is no data.
        tensors = [t for t in tensors if not isinstance(t, torch._subclasses.FakeTensor)]
        self.parameter_ids = {id(t) for t in tensors if isinstance(t, torch.nn.Parameter)}
        self._results = [weakref.ref(t) for t in tensors if t.grad_fn is not None]
        self.has_retained_graph = bool(self._results)
        self.has_run_retained_graph = False
        leaves = [t for t in tensors if t.requires_grad and t.is_leaf]
        self._accumulating = [weakref.ref(leaf) for leaf in leaves if leaf.grad is None]
        self._filled = [weakref.ref(leaf) for leaf in leaves if leaf.grad is not None]

    @contextlib.contextmanager
    def watch(self) -> Iterator[None]:
        """Held around the first call, to learn what it does with what the build has left.

        A gradient that the build has filled in is an input, as it is to an optimiser's step, unless
        the call adds to it: then a warm-up left it.
        """
        with contextlib.ExitStack() as hooks:
            for result in _alive(self._results):
                if result.grad_fn is not None:
                    hooks.callback(result.grad_fn.register_prehook(self._note_run).remove)
            for leaf in _alive(self._filled):
                hooks.callback(leaf.register_hook(functools.partial(self._adopt, leaf)).remove)
            yield

    def clear(self) -> None:
        for leaf in _alive(self._accumulating):
            _zero_gradient(leaf)

    def _note_run(self, _: object) -> None:
        self.has_run_retained_graph = True

    def _adopt(self, leaf: Any, _: object) -> None:
        if not any(known is leaf for known in _alive(self._accumulating)):
            self._accumulating.append(weakref.ref(leaf))
            _zero_gradient(leaf)


def _alive(references: list[weakref.ref[Any]]) -> Iterator[Any]:
    return (tensor for reference in references if (tensor := reference()) is not None)


def _zero_gradient(leaf: Any) -> None:
    """In place, since a captured graph accumulates into the same memory."""
    if leaf.grad is not None:
        with cuda.torch().inference_mode():
            leaf.grad.zero_()
