"""The strategies of a matrix product, and the rules for choosing among them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.matmul import kernel, portable
from complextorch_fast.ops.matmul.problem import Matmul
from complextorch_fast.runtime.cpu import prefers_onednn
from complextorch_fast.runtime.strategies import Chooser, Strategy

KERNEL = Strategy("gauss", "kernel", lambda problem: (kernel.gauss(problem),))
GAUSS = Strategy("gauss", "torch", lambda problem: (portable.gauss(problem),))
BLOCK = Strategy("block", "torch", lambda problem: (portable.block(problem),))
NATIVE = Strategy("native", "torch", lambda problem: (portable.native(problem),))

# Complex multiplications below which torch's own op has finished before ours has been dispatched.
SMALL_FOR_ONEDNN = 2**22
SMALL = 2**27


def is_small(input: Tensor, work: int) -> bool:
    return work < SMALL_FOR_ONEDNN or (work < SMALL and not prefers_onednn(input))


def block_wins_on_cpu(problem: Matmul) -> bool:
    smallest, middle, largest = sorted(problem.sizes)
    if problem.input.dtype != torch.complex64 or not prefers_onednn(problem.input):
        return False
    return 4 * smallest * middle * largest >= portable.ONEDNN_WORK and smallest >= 8 and middle >= 32


def rule(problem: Matmul) -> Sequence[Strategy]:
    if problem.half is not None:
        return (BLOCK,)  # In 16 bits, Gauss's subtractions would swamp a small imaginary part.
    if problem.input.is_cuda:
        if min(problem.sizes) < 32:
            return (NATIVE,)
        # At full precision only the kernel uses tensor cores. With TF32 it must earn back its packing.
        likely = problem.precision == "full" or min(problem.sizes) >= 1024
        return (KERNEL, NATIVE, BLOCK) if likely else (NATIVE, KERNEL, BLOCK)
    return (BLOCK,) if block_wins_on_cpu(problem) else (NATIVE,)


chooser = Chooser("matmul", (KERNEL, GAUSS, BLOCK, NATIVE), rule, reference=NATIVE)
