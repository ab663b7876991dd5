import pytest
import torch
from support.gluon import emulating

from benchrun.kernels import _device


@pytest.fixture(params=["twin", "emulated", pytest.param("gpu", marks=pytest.mark.gpu)])
def target(request):
    """A device, on which a pool runs the torch twins, the emulated kernels or the real ones.

    Emulation stands in for Triton's interpreter, so it belongs to that pass of the tests.
    """
    if request.param == "gpu":
        yield torch.device("cuda")
    elif (request.param == "emulated") != _device.INTERPRETED:
        pytest.skip("runs in the other pass: with or without TRITON_INTERPRET=1")
    elif request.param == "twin":
        yield torch.device("cpu")
    else:
        with emulating():
            yield torch.device("cpu")
