"""What autograd keeps between calls, which would make a sound backward pass look wrong."""

import gc
import weakref

from .. import cuda
from . import arrays


class Gradients:
    """Made when the case is built. It finds the tensors of closures and modules too."""

    def __init__(self) -> None:
        tensors = list(filter(arrays.is_tensor, gc.get_objects())) if cuda.torch() else []
        self.has_retained_graph = any(tensor.grad_fn is not None for tensor in tensors)
        # A gradient that the build has filled in is an input, as it is to an optimiser's step.
        leaves = (t for t in tensors if t.requires_grad and t.is_leaf and t.grad is None)
        self._leaves = [weakref.ref(leaf) for leaf in leaves]

    def clear(self) -> None:
        """In place, since a captured graph accumulates into the same memory."""
        for reference in self._leaves:
            if (leaf := reference()) is not None and leaf.grad is not None:
                with cuda.torch().inference_mode():
                    leaf.grad.zero_()
