"""A tuned workload: the distance from each query to its nearest point, in chunks of queries."""

from functools import partial

import torch

import benchrun

CANDIDATES = [{"chunk": chunk} for chunk in (64, 256, 1024)]


def whole(queries, points):
    return torch.cdist(queries, points).amin(1)


def chunked(queries, points, chunk=256):
    return torch.cat([whole(part, points) for part in queries.split(chunk)])


def build(impl, device, config, points, width):
    """`config` is one of the candidates under --tune or --tuned, and otherwise None."""
    return benchrun.Case(
        whole if impl == "whole" else partial(chunked, **(config or {})),
        args=tuple(torch.randn(points, width, device=device) for _ in range(2)),
        reference=lambda queries, points: whole(queries.double(), points.double()),
        candidates=CANDIDATES if impl == "chunked" else (),
    )
