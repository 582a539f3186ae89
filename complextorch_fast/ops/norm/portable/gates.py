"""A fused CReLU's memory of which parts it let through: one bit a part, in memory order.

A byte holds the four bits of two complex values, which is what one thread of a kernel has in hand.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from complextorch_fast.ops.norm.portable.plan import Cache

PARTS_PER_BYTE = 4
# Times these, the low bits of an int32's four bytes land side by side in its top byte, and back.
GATHER, SCATTER, LOW_BITS = 0x01020408, 0x00204081, 0x01010101


def byte_count(elements: int) -> int:
    return (elements + 1) // 2


def activate(output: Tensor, residual: Tensor | None, gates: Tensor) -> None:
    """Add the residual to ``output`` and apply CReLU, in place, and fill ``gates``."""
    for parts, bits, words in _tiles(output, gates):
        values = _parts(output)[parts]
        if residual is not None:
            values.add_(_parts(residual)[parts])
        words[-1:].zero_()
        words.view(torch.bool)[: len(values)].copy_(values.relu_())
        bits.copy_(words.mul_(GATHER).bitwise_right_shift_(24))


def gated(grad: Tensor, gates: Tensor, output: Tensor) -> Tensor:
    """``output``, filled with ``grad`` where the gates are open and with zero elsewhere."""
    for parts, bits, words in _tiles(grad, gates):
        values = _parts(output)[parts]
        words.copy_(bits).mul_(SCATTER).bitwise_and_(LOW_BITS)
        values.copy_(words.view(torch.uint8)[: len(values)])
        torch.ops.aten.threshold_backward.grad_input(_parts(grad)[parts], values, 0, grad_input=values)
    return output


def _parts(dense: Tensor) -> Tensor:
    return torch.view_as_real(dense).as_strided((2 * dense.numel(),), (1,))


def _tiles(tensor: Tensor, gates: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Each tile's span of real parts, its gates, and an int32 of scratch for each byte of those."""
    step = byte_count(Cache.of(tensor.device).tile)
    words = gates.new_empty(min(step, len(gates)), dtype=torch.int32)
    for start in range(0, len(gates), step):
        bits = gates[start : start + step]
        yield slice(start * PARTS_PER_BYTE, (start + step) * PARTS_PER_BYTE), bits, words[: len(bits)]
