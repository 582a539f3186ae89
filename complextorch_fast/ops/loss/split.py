"""Losses that add a real loss of the real parts to one of the imaginary parts."""

import torch
from torch import Tensor

from complextorch_fast.ops.loss.common import (
    RealLoss,
    checked_target,
    in_layout_of,
    reduced,
    require_reduction,
)
from complextorch_fast.ops.loss.similarity import DataRange, require_images, ssim
from complextorch_fast.ops.planes import parts
from complextorch_fast.ops.shortcuts import needs_gradient
from complextorch_fast.runtime.views import as_real


def split_loss(
    input: Tensor, target: Tensor, loss_r: RealLoss, loss_i: RealLoss, reduction: str = "mean"
) -> Tensor:
    """``loss_r(Re input, Re target) + loss_i(Im input, Im target)``, reduced if those have not done so."""
    target = checked_target(input, target, reduction)
    # Dense copies pay in the backward pass only.
    (real, imag), (target_real, target_imag) = (
        parts(each) if needs_gradient(each) else as_real(each).unbind(-1) for each in (input, target)
    )
    return reduced(loss_r(real, target_real) + loss_i(imag, target_imag), reduction)


def split_ssim(
    input: Tensor,
    target: Tensor,
    data_range: DataRange = None,
    win_size: int = 7,
    k1: float = 0.01,
    k2: float = 0.03,
    reduction: str = "mean",
) -> Tensor:
    """The :func:`ssim` of the real parts plus that of the imaginary parts: 2 for equal inputs."""
    target = checked_target(input, target, reduction)
    require_images(input, win_size)
    values = ssim(_as_channels(input), _as_channels(target), data_range, win_size, k1, k2, "none")
    if reduction != "none":
        return 2 * values.mean() if reduction == "mean" else values.sum()
    return in_layout_of(input, torch.add(*values.unflatten(1, (input.shape[1], 2)).unbind(2)))


def split_ssim_loss(
    input: Tensor,
    target: Tensor,
    data_range: DataRange = None,
    win_size: int = 7,
    k1: float = 0.01,
    k2: float = 0.03,
    reduction: str = "mean",
) -> Tensor:
    """``2 - split_ssim`` for each window."""
    require_reduction(reduction)
    return reduced(2 - split_ssim(input, target, data_range, win_size, k1, k2, "none"), reduction)


def _as_channels(input: Tensor) -> Tensor:
    return torch.stack(parts(input), 2).flatten(1, 2)
