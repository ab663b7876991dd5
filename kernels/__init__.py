"""Triton kernels, each beside its plain torch reference. Import the op that you need."""
