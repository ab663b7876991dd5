"""No torch at all: the k largest of n numbers, in plain Python."""

import heapq
import random

import benchrun

IMPLS = {
    "sort": lambda k, values: sorted(values, reverse=True)[:k],
    "heap": heapq.nlargest,
}


def build(impl, n, k):
    values = [random.random() for _ in range(n)]  # seeded alike for each impl
    # With no reference, each impl must agree with the baseline; a tolerance of 0 means exactly.
    return benchrun.Case(IMPLS[impl], args=(k, values), tolerance=0)
