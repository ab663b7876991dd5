"""Checked, paired, crash-proof benchmarks for GPU kernels."""

from benchrun.case import Case, Skip

__all__ = ["Case", "Skip"]
