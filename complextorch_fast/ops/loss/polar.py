"""Losses of the moduli and the phases. A phase difference is wrapped, and is 0 where either value is 0."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.loss.common import RealLoss, checked_target, in_layout_of, reduced
from complextorch_fast.ops.loss.penalties import share
from complextorch_fast.ops.loss.similarity import DataRange, require_images, ssim
from complextorch_fast.ops.planes import angle, is_tiny, is_zero, phasor

# Torch's own complex functions and their gradients are safe for moduli within this factor of 1.
MODERATE = 1e9
PERP_WINDOW = 7


def polar_loss(
    input: Tensor,
    target: Tensor,
    loss_mag: RealLoss,
    loss_phase: RealLoss,
    weight_mag: float = 1.0,
    weight_phase: float = 1.0,
    reduction: str = "mean",
) -> Tensor:
    """``weight_mag loss_mag(moduli) + weight_phase loss_phase(phases)``, reduced if those have not done so.

    The input's phase is given within pi of the target's.
    """
    target = checked_target(input, target, reduction)
    if _is_tiny_and_moderate(input, target):
        moduli, phase, turn = (input.abs(), target.abs()), target.angle(), (input / target).angle()
    else:
        x, y = phasor(input), phasor(target)
        moduli, phase, turn = (x.modulus, y.modulus), angle(y.cos, y.sin), x.angle_from(y)
    return reduced(weight_mag * loss_mag(*moduli) + weight_phase * loss_phase(phase + turn, phase), reduction)


def log_error(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``|ln(input / target)|^2``. A zero counts as the dtype's smallest positive modulus."""
    target = checked_target(input, target, reduction)
    if _is_tiny_and_moderate(input, target):
        squares = torch.view_as_real((input / target).log()).square()
        if reduction == "none":
            return in_layout_of(input, squares.sum(-1))
        return squares.sum() * share(input.numel(), reduction)
    x, y = phasor(input), phasor(target)
    growth, turn = _log(x.modulus) - _log(y.modulus), x.angle_from(y)
    return reduced(growth.square().addcmul_(turn, turn), reduction)


def perp_ssim_loss(
    input: Tensor, target: Tensor, data_range: DataRange = None, alpha: float = 0.5, reduction: str = "mean"
) -> Tensor:
    """``alpha mean(P) + (1 - alpha) (1 - SSIM of the moduli)`` for each sample of (N, C, H, W) images.

    ``P = |target| |sin t|`` for a phase difference t up to 90 degrees, and ``|target| (2 - |sin t|)`` beyond.
    """
    target = checked_target(input, target, reduction)
    require_images(input, PERP_WINDOW)
    if not 0 <= alpha <= 1:
        raise ValueError(f"alpha must be from 0 to 1, but got {alpha}")
    x, y = phasor(input), phasor(target)
    with torch.no_grad():
        twice_behind = x.dot(y).lt_(0).mul_(2)
    perpendicular = y.modulus * torch.addcmul(twice_behind, x.cross(y).abs(), 1 - twice_behind)
    similarity = ssim(x.modulus, y.modulus, data_range, PERP_WINDOW, reduction="none")
    image = (1, 2, 3)
    return reduced(torch.lerp(1 - similarity.mean(image), perpendicular.mean(image), alpha), reduction)


def _log(modulus: Tensor) -> Tensor:
    limits = torch.finfo(modulus.dtype)
    zero = is_zero(modulus)
    return (modulus + zero).log().add_(zero, alpha=math.log(limits.tiny) + math.log(limits.eps))


def _is_tiny_and_moderate(input: Tensor, target: Tensor) -> bool:
    if not (is_tiny(input, 2**12) and input.numel()):
        return False
    least, most = torch.stack([input.detach(), target.detach()]).abs().aminmax()
    return least.item() >= 1 / MODERATE and most.item() <= MODERATE
