"""Compiles what the real launchers would launch, for a card that this machine need not have."""

import contextlib
from unittest import mock

from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction, driver

from benchrun.kernels import _device

# The most shared memory that one block may ask for, from the CUDA C++ Programming Guide.
SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}
MULTIPROCESSORS = {80: 108, 90: 132}


class _Driver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return f"sm_{self.capability}"  # Triton keys its kernels by this

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


@contextlib.contextmanager
def compiling_for(capability):
    """Yields a list that gathers a CompiledKernel for each launch. Outputs stay unwritten."""
    kernels = []
    run = JITFunction.run

    def compile_only(self, *args, grid, warmup, **kwargs):
        kernel = run(self, *args, grid=grid, warmup=True, **kwargs)
        assert kernel.metadata.shared <= SHARED_BYTES[capability], kernel.name
        kernels.append(kernel)
        return kernel

    with (
        mock.patch.object(driver, "_active", _Driver(capability)),
        mock.patch.object(JITFunction, "run", compile_only),
        mock.patch.object(_device, "launchable", return_value=True),
        mock.patch.object(_device, "capability", return_value=capability),
        mock.patch.object(_device, "multiprocessors", return_value=MULTIPROCESSORS[capability]),
    ):
        yield kernels
