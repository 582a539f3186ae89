"""Losses of the moduli and the phases. A phase difference is wrapped, and is 0 where either value is 0."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.loss.common import RealLoss, checked_target, in_layout_of, reduced
from complextorch_fast.ops.loss.penalties import share
from complextorch_fast.ops.loss.similarity import DataRange, require_images, ssim
from complextorch_fast.ops.planes import add_product, is_zero, phasor, polar
from complextorch_fast.ops.shortcuts import is_tiny

# Torch's own complex functions and their gradients are safe for moduli within this factor of 1.
MODERATE = 1e9
PERP_WINDOW = 7
LOG_OF_ZERO = math.log(2.0**-149)
Pair = tuple[Tensor, Tensor]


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
    moduli, phases = _polar_forms(input, target, _is_tiny_and_moderate(input, target))
    of_mag, of_phase = _times(weight_mag, loss_mag(*moduli)), _times(weight_phase, loss_phase(*phases))
    return reduced(of_mag + of_phase, reduction)


def log_error(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """``|ln(input / target)|^2``. A zero counts as 2^-149, the smallest positive float32."""
    target = checked_target(input, target, reduction)
    if _is_tiny_and_moderate(input, target):
        squares = torch.view_as_real((input / target).log()).square()
        if reduction == "none":
            return in_layout_of(input, squares.sum(-1))
        return squares.sum() * share(input.numel(), reduction)
    moduli, phases = _polar_forms(input, target, False)
    growth, turn = _log(moduli[0]) - _log(moduli[1]), phases[0] - phases[1]
    return reduced(add_product(growth.square(), turn, turn), reduction)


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
        twice_behind = x.dot(y).clamp_max_(0).sign_().mul_(-2)
    perpendicular = y.modulus * torch.addcmul(twice_behind, x.cross(y).abs(), 1 - twice_behind)
    similarity = ssim(x.modulus, y.modulus, data_range, PERP_WINDOW, reduction="none")
    image = (1, 2, 3)
    return reduced(torch.lerp(1 - similarity.mean(image), perpendicular.mean(image), alpha), reduction)


def _polar_forms(input: Tensor, target: Tensor, moderate: bool) -> tuple[Pair, Pair]:
    """Both moduli, and both phases: within pi of each other, and 0 where either value is."""
    (r, a), (s, b) = ((z.abs(), z.angle()) if moderate else polar(z) for z in (input, target))
    with torch.no_grad():
        turns = (b - a).div_(math.tau).round_()
    a = a.add(turns, alpha=math.tau)
    if moderate:
        return (r, s), (a, b)
    present = torch.minimum(r.detach(), s.detach()).sign_()
    return (r, s), (a.mul_(present), b * present)


def _times(weight: float, loss: Tensor) -> Tensor:
    return loss if isinstance(weight, int | float) and weight == 1 else weight * loss


def _log(modulus: Tensor) -> Tensor:
    zero = is_zero(modulus)
    return (modulus + zero).log().add_(zero, alpha=LOG_OF_ZERO)


def _is_tiny_and_moderate(input: Tensor, target: Tensor) -> bool:
    if not (is_tiny(input, 2**12) and input.numel()):
        return False
    # The sum of the parts' sizes stands in for the modulus, which is slow to find.
    sizes = torch.view_as_real(torch.stack([input.detach(), target.detach()])).abs_()
    least, most = torch.add(*sizes.unbind(-1)).aminmax()
    return least.item() >= 1 / MODERATE and most.item() <= MODERATE
