"""The backward pass alone of an nn.Module: what does recomputing its activations cost?"""

import copy

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import benchrun


def build(impl, device, tokens, width):
    layers = nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
    model = nn.Sequential(*layers).to(device)
    x = torch.randn(tokens, width, device=device, requires_grad=True)
    grad_y = torch.randn(tokens, width, device=device)

    def forward(x, grad_y):
        """Untimed, before each call. What it returns goes to `backward`."""
        if impl == "stored":
            return model(x), x, grad_y
        return checkpoint(model, x, use_reentrant=False, preserve_rng_state=False), x, grad_y

    def backward(y, x, grad_y):
        return torch.autograd.grad(y, (x, *model.parameters()), grad_y)

    def reference(x, grad_y):
        exact, x = copy.deepcopy(model).double(), x.detach().double().requires_grad_()
        return torch.autograd.grad(exact(x), (x, *exact.parameters()), grad_y.double())

    return benchrun.Case(backward, args=(x, grad_y), setup=forward, reference=reference)
