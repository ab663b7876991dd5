"""What the kernels compile to, with no GPU."""

import re
import subprocess

import pytest
import torch
import triton

from benchrun.kernels.linear_attention import linear_attention


def compile_both_passes(dtype, channels):
    x = torch.empty(2, 128, channels, dtype=dtype, requires_grad=True)
    carry = torch.empty(2, channels, channels), torch.empty(2, channels)
    y, _ = linear_attention(x, x, x, carry)
    y.backward(torch.empty_like(y))


def unwritten_reads(sass):
    """The instructions that read a uniform register before any earlier line has written it."""
    written, found = set(), []
    for name, operands in re.findall(r"\*/\s+(?:@\S+ )?([A-Z][\w.]*) (.*?) ?;", sass):
        target = re.match(r"(?:P\w, )?UR(\d+),", operands)
        reads = re.findall(r"(?<!gdesc\[)UR(\d+)", operands[target.end() if target else 0 :])
        if not written.issuperset(map(int, reads)):
            found.append(f"{name} {operands}")
        if target:
            width = 2 if ".64" in name or ".WIDE" in name else 1
            written.update(range(int(target[1]), int(target[1]) + width))
    return found


def test_the_scan_finds_an_unwritten_read():
    sass = "/*00*/ UMOV UR4, 0x1 ; /*10*/ UIADD3 UR5, UR4, URZ ; /*20*/ UIADD3 UR6, UR6, URZ ;"
    assert unwritten_reads(sass) == ["UIADD3 UR6, UR6, URZ"]


def test_every_matrix_descriptor_is_written_before_it_is_read(compiled, tmp_path):
    # ptxas can lose one when a tile is both a left and a right operand, and the GPU then faults.
    compile_both_passes(torch.bfloat16, 64)
    assert len(compiled) == 3
    for kernel in compiled:
        cubin = tmp_path / "kernel.cubin"
        cubin.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "-sass", cubin]
        sass = subprocess.check_output(command, text=True)
        assert ("HGMMA" if kernel.metadata.target.arch == 90 else "HMMA") in sass
        assert unwritten_reads(sass) == []


@pytest.mark.parametrize("compiled", [90], indirect=True)
def test_gradients_to_and_from_the_carry_compile(compiled):
    x = torch.empty(2, 128, 16, dtype=torch.float16)
    carry = [torch.empty(shape, requires_grad=True) for shape in ((2, 16, 16), (2, 16))]
    _, final = linear_attention(x, x, x, tuple(carry))
    torch.autograd.grad(final, carry, carry)
    assert len(compiled) == 3


@pytest.mark.parametrize("compiled", [80], indirect=True)
def test_the_largest_state_fits_99_kib_of_shared_memory(compiled):
    compile_both_passes(torch.float32, 128)
    assert max(kernel.metadata.shared for kernel in compiled) <= 99 * 1024
