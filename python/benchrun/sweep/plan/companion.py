"""The workload that takes turns with a cell that would otherwise have the card to itself.

In a process that has built a few CUDA graphs, each kernel of a graph starts about 0.3 µs later
until another context has done some work. This is the least such work, and needs no torch.
"""

import ctypes
import os

from benchrun import Case

_PTX = b"""
.version 6.0
.target sm_70
.address_size 64
.visible .entry nothing() { ret; }
"""


def empty_kernel() -> Case:
    os.environ["CUDA_DEVICE_MAX_CONNECTIONS"] = "1"  # which halves what its context costs
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *args: object) -> None:
        if code := getattr(driver, name)(*args):
            raise RuntimeError(f"CUDA error {code} in {name}")

    card = ctypes.c_int()
    context, module, kernel = (ctypes.c_void_p() for _ in range(3))
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(card), 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), card)
    call("cuCtxSetCurrent", context)
    call("cuModuleLoadData", ctypes.byref(module), _PTX)
    call("cuModuleGetFunction", ctypes.byref(kernel), module, b"nothing")

    def launch() -> None:
        grid = block = (1, 1, 1)
        call("cuLaunchKernel", kernel, *grid, *block, 0, None, None, None)
        call("cuCtxSynchronize")

    return Case(launch, check=False)
