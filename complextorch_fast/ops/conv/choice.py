"""The strategies of a convolution, and the rules for choosing among them."""

import functools
import math
from collections.abc import Iterator, Sequence

import torch

from complextorch_fast.ops.conv import costs
from complextorch_fast.ops.conv.fft import Fourier
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.real import Block, Depthwise, Planes
from complextorch_fast.ops.conv.unfold import Unfold
from complextorch_fast.ops.conv.vendor import is_too_deep_for_channels_last
from complextorch_fast.ops.conv.winograd import Winograd
from complextorch_fast.runtime.cpu import has_onednn
from complextorch_fast.runtime.precision import gpu_precision
from complextorch_fast.runtime.strategies import Chooser, Results, Strategy

_NARROWEST_GAUSS = 32
_NARROWEST_GAUSS_ON_CPU = 8
_LONG_KERNEL = 31


def _run_kernel(problem: Conv) -> Results:
    from complextorch_fast.ops.conv.kernel import Gauss  # It imports Triton.

    return Gauss.run(problem)


def _not_depthwise(problem: Conv) -> str | None:
    return None if problem.geometry.is_depthwise else "each group must have one input and one output channel"


def _matmul_is_coarser(problem: Conv) -> str | None:
    if problem.weight.is_cuda and problem.precision == "full" and gpu_precision("matmul", None) != "full":
        return "it rests on matmuls, for which TF32 is allowed, and for convolutions it is not"
    return None


def _too_long_or_coarser(problem: Conv) -> str | None:
    if max(problem.geometry.span) > costs.WINOGRAD_TILES[-1]:
        return f"the kernel must span at most {costs.WINOGRAD_TILES[-1]} points on each axis"
    return _matmul_is_coarser(problem)


KERNEL = Strategy("gauss", "kernel", _run_kernel)
PLANES = Strategy("gauss", "torch", Planes.run)
BLOCK = Strategy("block", "torch", Block.run)
DEPTHWISE = Strategy("depthwise", "torch", Depthwise.run, _not_depthwise)
UNFOLD = Strategy("unfold", "torch", Unfold.run, _matmul_is_coarser)
FFT = Strategy("fft", "torch", Fourier.run, _matmul_is_coarser)
WINOGRAD = Strategy("winograd", "torch", Winograd.run, _too_long_or_coarser)


def rule(problem: Conv) -> Sequence[Strategy]:
    g, weight = problem.geometry, problem.weight
    if weight.is_cuda:
        return _contenders_on_gpu(problem)
    if not weight.is_cpu:
        return (BLOCK,)
    uses_onednn = has_onednn(weight) and weight.dtype == torch.complex64
    return (
        _cheapest_on_cpu(
            g, problem.channels_last, uses_onednn, problem.half is not None, problem.wanted.weight
        ),
    )


@functools.lru_cache(maxsize=4096)
def _cheapest_on_cpu(g: Geometry, last: bool, uses_onednn: bool, is_half: bool, backward: bool) -> Strategy:
    def cost(strategy: Strategy) -> float:
        changes_layout = strategy is PLANES and is_too_deep_for_channels_last(g, last)
        return costs.nanoseconds(strategy.algorithm, g, last and not changes_layout, backward)

    return min(contenders_on_cpu(g, last, uses_onednn, is_half), key=cost)


def contenders_on_cpu(g: Geometry, last: bool, uses_onednn: bool, is_half: bool) -> Iterator[Strategy]:
    too_deep = is_too_deep_for_channels_last(g, last)
    if is_half or (uses_onednn and not too_deep):
        yield BLOCK
        if g.is_depthwise:
            yield DEPTHWISE
    # In 16 bits, Gauss's subtractions would swamp a small imaginary part. The FFT stays in single precision.
    if not is_half:
        yield UNFOLD
        if uses_onednn and (too_deep or min(g.x_width, g.y_width) >= _NARROWEST_GAUSS_ON_CPU):
            yield PLANES
        if max(g.span) <= costs.WINOGRAD_TILES[-1]:
            yield WINOGRAD
    if g.taps >= (_LONG_KERNEL if is_half else 5):
        yield FFT


def _contenders_on_gpu(problem: Conv) -> Sequence[Strategy]:
    g, width = problem.geometry, min(problem.geometry.x_width, problem.geometry.y_width)
    # A tile's outputs are its inputs less the kernel's span, thinned by the stride.
    fft_saves = g.taps / math.prod(g.stride) / math.prod(g.dilation)
    likely: list[Strategy] = []
    possible: list[Strategy] = []
    if fft_saves >= 7:
        (likely if max(g.kernel) >= _LONG_KERNEL <= fft_saves else possible).append(FFT)
    if g.is_depthwise:
        likely.append(DEPTHWISE)
    if problem.half is None and width >= _NARROWEST_GAUSS:
        # At full precision only the kernel uses tensor cores. With TF32 it must earn back its packing.
        (likely if problem.precision == "full" or width >= 256 else possible).append(KERNEL)
        possible.append(PLANES)
    if problem.half is None and g.x_width * g.taps <= 32:
        possible.append(UNFOLD)
    return *likely, BLOCK, *possible


chooser = Chooser("conv", (KERNEL, PLANES, BLOCK, DEPTHWISE, UNFOLD, FFT, WINOGRAD), rule, reference=BLOCK)
