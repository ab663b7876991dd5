"""Matrix products on tensor cores, with each operand held as a sum of bfloat16 pieces.

A piece carries 8 bits of the significand and all of float32's exponent, so three hold a float32
exactly. Unlike TF32, bfloat16 tiles can be read transposed by Hopper's matrix instructions, so a
tile is split and staged in shared memory once for every product that uses it.
"""

import triton
import triton.language as tl

from .. import _device

_INTERPRETED = tl.constexpr(_device.INTERPRETED)


# Two floats at a time: their nearest bfloat16s, packed, and what is left of each. Triton's own
# casts would convert one at a time, on a unit with a quarter of the throughput.
_PEEL = tl.constexpr("""{
    .reg .b32 pair, first, second;
    cvt.rn.bf16x2.f32 pair, $4, $3;
    shl.b32 first, pair, 16;
    and.b32 second, pair, 0xffff0000;
    sub.f32 first, $3, first;
    sub.f32 $2, $4, second;
    mov.b32 $1, first;
    mov.b32 $0, pair;
}""")


@triton.jit
def split(x: tl.tensor, PIECES: tl.constexpr) -> tl.tuple:
    """The leading pieces of `x`, largest first."""
    pieces = ()  # type: tl.tuple
    for _ in tl.static_range(PIECES - 1):
        x = x.to(tl.float32)
        if _INTERPRETED:
            piece = x.to(tl.bfloat16)
            x -= piece.to(tl.float32)
        else:
            piece, x = tl.inline_asm_elementwise(
                _PEEL, "=r,=r,=r,r,r", [x], (tl.bfloat16, tl.float32), is_pure=True, pack=2
            )
        pieces += (piece,)
    pieces += (x.to(tl.bfloat16),)
    return pieces


@triton.jit
def transposed(pieces: tl.tuple) -> tl.tuple:
    result = (tl.trans(pieces[0]),)  # type: tl.tuple
    for i in tl.static_range(1, len(pieces)):
        result += (tl.trans(pieces[i]),)
    return result


@triton.jit
def product(a: tl.tuple, b: tl.tuple, total: tl.tensor) -> tl.tensor:
    """total + a·b, without terms below the finer operand's last piece."""
    # Small terms go first, because tensor cores truncate as they accumulate.
    for order in tl.static_range(max(len(a), len(b)) - 1, -1, -1):
        for i in tl.static_range(order + 1):
            if i < len(a) and order - i < len(b):
                left, right = a[i], b[order - i]
                if _INTERPRETED:  # which has no bfloat16 arithmetic
                    left, right = left.to(tl.float32), right.to(tl.float32)
                total = tl.dot(left, right, total)
    return total


@triton.jit
def accumulate(state: tl.tensor, a: tl.tuple, b: tl.tuple) -> tl.tensor:
    """state + a·b."""
    if len(b) == 1:
        state = product(a, b, state)
    else:
        # A rounded addition: the tensor cores' truncation would drift over a long sequence.
        state += product(a, b, tl.zeros_like(state))
    return state


@triton.jit
def settled(x: tl.tensor) -> tl.tensor:
    """x, once the product that makes it has finished.

    Otherwise Triton leaves it running into the next iteration, and ptxas, which cannot follow
    that, waits after every single matrix instruction of the kernel.
    """
    if not _INTERPRETED:
        x = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    return x


@triton.jit
def exact(mask: tl.tensor) -> tl.tuple:
    """A matrix of zeros and ones, which needs one piece."""
    return (mask.to(tl.float32).to(tl.bfloat16),)
