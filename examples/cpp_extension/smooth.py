"""A C++ extension against a loop in torch. If it segfaults, only its own cell is lost."""

from pathlib import Path

import torch
from torch.utils import cpp_extension

import benchrun


def load_extension():
    """Compiles it, unless torch's cache already holds this source."""
    source = str(Path(__file__).with_name("smooth.cpp"))
    cpp_extension.load("smooth", [source], extra_cflags=["-O3"], is_python_module=False)
    return torch.ops.example.smooth


def torch_smooth(x, decay):
    y = x.clone()
    for step in range(1, len(y)):
        y[step].add_(y[step - 1], alpha=decay)
    return y


def build(impl, steps, channels):
    return benchrun.Case(
        load_extension() if impl == "cpp" else torch_smooth,
        args=(torch.randn(steps, channels), 0.9),
        reference=lambda x, decay: torch_smooth(x.double(), decay),
    )


if __name__ == "__main__":
    load_extension()
