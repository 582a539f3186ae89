"""The strategies of a convolution, and the rules for choosing among them."""

from collections.abc import Sequence

from complextorch_fast.ops.conv.fft import Tiles
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.real import Block, Depthwise, Planes
from complextorch_fast.ops.conv.unfold import Unfold
from complextorch_fast.runtime.precision import gpu_precision
from complextorch_fast.runtime.strategies import Chooser, Results, Strategy


def _run_kernel(problem: Conv) -> Results:
    from complextorch_fast.ops.conv.kernel import Gauss  # It imports Triton.

    return Gauss.run(problem)


def _not_depthwise(problem: Conv) -> str | None:
    g = problem.geometry
    return None if g.x_width == 1 == g.y_width else "each group must have one input and one output channel"


def _matmul_is_coarser(problem: Conv) -> str | None:
    if problem.weight.is_cuda and problem.precision == "full" and gpu_precision("matmul", None) != "full":
        return "it rests on matmuls, for which TF32 is allowed, and for convolutions it is not"
    return None


KERNEL = Strategy("gauss", "kernel", _run_kernel)
PLANES = Strategy("gauss", "torch", Planes.run)
BLOCK = Strategy("block", "torch", Block.run)
DEPTHWISE = Strategy("depthwise", "torch", Depthwise.run, _not_depthwise)
UNFOLD = Strategy("unfold", "torch", Unfold.run, _matmul_is_coarser)
FFT = Strategy("fft", "torch", Tiles.run, _matmul_is_coarser)


def rule(problem: Conv) -> Sequence[Strategy]:
    return (BLOCK,)


chooser = Chooser("conv", (KERNEL, PLANES, BLOCK, DEPTHWISE, UNFOLD, FFT), rule)
