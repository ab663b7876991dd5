"""The code that runs inside a cell.

It may run under another interpreter than the runner's, beside another version of `benchrun`. So it
is pure Python, imports its own modules relatively and nothing else of `benchrun`, and imports torch
only if the workload has.
"""
