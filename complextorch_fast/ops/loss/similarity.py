"""The structural similarity of real images. The op saves only its inputs."""

from collections.abc import Iterator

import torch
from torch import Tensor

from complextorch_fast.ops.formulas import pullback, widened
from complextorch_fast.ops.loss import windows
from complextorch_fast.ops.loss.common import matched, reduced, require_reduction
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.checks import require_device, require_tensor
from complextorch_fast.runtime.operator import Call, Gradients, Operator
from complextorch_fast.runtime.paths import record

DataRange = Tensor | float | None
# On the CPU this many pixels are done at a time, so that their temporaries stay in cache.
PIXELS_AT_ONCE = 2**16


def ssim(
    input: Tensor,
    target: Tensor,
    data_range: DataRange = None,
    win_size: int = 7,
    k1: float = 0.01,
    k2: float = 0.03,
    reduction: str = "mean",
) -> Tensor:
    """The SSIM of each ``win_size`` square of two real (N, C, H, W) tensors, channel by channel.

    ``data_range`` is one number or one for each sample, and 1 by default.
    """
    require_tensor("input", input)
    if not input.is_floating_point():
        raise RuntimeError(f"input must be real floating point, but got {input.dtype}")
    if input.element_size() < 4:  # As from a layer under autocast.
        input, target = input.float(), target.float() if target.dtype == input.dtype else target
    target = matched(input, target)
    require_reduction(reduction)
    require_images(input, win_size)
    ranges = _squared_ranges(data_range, input)
    # With a range of 0, two black windows are still equal.
    least = torch.finfo(ranges.dtype).tiny ** 0.5
    c1, c2 = (ranges * k1**2).add_(least), (ranges * (k2**2 * (1 - 1 / win_size**2))).add_(least)
    x, y = input.flatten(0, 1), target.flatten(0, 1)
    if is_tiny(input, windows.LARGEST_POOLED // 4) or ranges.requires_grad:
        values = _formula(x, y, c1, c2, win_size)
    else:
        values = _ssim(x, y, c1, c2, win_size)
    return reduced(values.unflatten(0, input.shape[:2]), reduction)


def require_images(input: Tensor, win_size: int) -> None:
    if win_size < 2:
        raise ValueError(f"win_size must be at least 2, but got {win_size}")
    if input.dim() != 4 or input.shape[2] < win_size or input.shape[3] < win_size:
        raise RuntimeError(
            f"input must be (N, C, H, W) with H and W at least {win_size}, but has shape {tuple(input.shape)}"
        )


def _squared_ranges(data_range: DataRange, input: Tensor) -> Tensor:
    """One for each channel of each sample."""
    batch, channels = input.shape[:2]
    if not isinstance(data_range, Tensor):
        square = 1 if data_range is None else float(data_range) ** 2
        return widened(input.new_empty(batch * channels, 1, 1)).fill_(square)
    if data_range.is_complex() or data_range.shape not in ((), (1,), (batch,)):
        raise RuntimeError(
            f"data_range must be real, with one value or {batch}, "
            f"but got {data_range.dtype} of shape {tuple(data_range.shape)}"
        )
    require_device("data_range", data_range, input.device)
    return widened(data_range).square().reshape(-1, 1).expand(batch, channels).reshape(-1, 1, 1)


def _formula(input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int) -> Tensor:
    return windows.similarity(input, target, c1, c2, size).to(input.dtype)


def _empty_map(input: Tensor, size: int) -> Tensor:
    images, height, width = input.shape
    return input.new_empty(images, height - size + 1, width - size + 1)


def _blocks(input: Tensor, size: int) -> Iterator[tuple[slice, slice, slice]]:
    """The images of each block, its rows of windows, and the rows of pixels that those cover."""
    images, height, width = input.shape
    pixels = PIXELS_AT_ONCE if input.is_cpu else input.numel()
    together, rows = max(pixels // (height * width), 1), max(pixels // width, 8 * size)
    for first in range(0, images, together):
        for top in range(0, height - size + 1, rows):
            yield slice(first, first + together), slice(top, top + rows), slice(top, top + rows + size - 1)


@Operator
def _ssim(input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int) -> Tensor:
    record("ssim", "torch", None, "SSIM is built from torch's own ops on every device")
    output = _empty_map(input, size)
    for images, rows, covered in _blocks(input, size):
        x, y = input[images, covered], target[images, covered]
        output[images, rows] = windows.similarity(x, y, c1[images], c2[images], size)
    return output


@_ssim.fake
def _(input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int) -> Tensor:
    return _empty_map(input, size)


@_ssim.gradient(keep=("input", "target", "c1", "c2"))
def _(call: Call, grad: Tensor) -> Gradients:
    grad_input, grad_target = _ssim_backward(grad, call.input, call.target, call.c1, call.c2, call.size)
    return {"input": grad_input, "target": grad_target}


@Operator
def _ssim_backward(
    grad: Tensor, input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int
) -> tuple[Tensor, Tensor]:
    totals = torch.zeros_like(input), torch.zeros_like(target)
    for images, rows, covered in _blocks(input, size):
        x, y = input[images, covered], target[images, covered]
        shares = windows.gradients(grad[images, rows], x, y, c1[images], c2[images], size)
        for total, share in zip(totals, shares, strict=True):
            total[images, covered].add_(share.to(total.dtype))
    return totals


@_ssim_backward.fake
def _(
    grad: Tensor, input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int
) -> tuple[Tensor, Tensor]:
    return torch.empty_like(input), torch.empty_like(target)


_ssim.formula(_formula)


@_ssim_backward.formula
def _(grad: Tensor, input: Tensor, target: Tensor, c1: Tensor, c2: Tensor, size: int) -> tuple[Tensor, ...]:
    return tuple(pullback(lambda x, y: _formula(x, y, c1, c2, size), grad, input, target))
