"""SSIM of (images, H, W) planes, and its gradient.

A variance is a difference of two large numbers when the mean is large, so all of it is in double precision.
The similarity is ``(1 - (ux - uy)^2 / brightness) * (1 - var(x - y) / contrast)``: 1 for equal windows.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from complextorch_fast.ops.formulas import widened
from complextorch_fast.ops.planes import add_product
from complextorch_fast.runtime.modes import is_transformed

# Up to this many values, one call of torch's slow pooling beats several fast additions.
LARGEST_POOLED = 2**12


class _Terms(NamedTuple):
    mean_x: Tensor
    mean_y: Tensor
    brightness: Tensor
    """``ux^2 + uy^2 + C1``."""
    contrast: Tensor
    """``var x + var y + C2``, over the factor that makes variances unbiased."""
    mean_gap: Tensor
    variance_gap: Tensor
    """The shares of those two that are lost."""


def similarity(x: Tensor, y: Tensor, c1: Tensor, c2: Tensor, size: int) -> Tensor:
    """One value for each window. ``c1`` and ``c2`` are (images, 1, 1). Autograd can differentiate this."""
    terms = _terms(widened(x), widened(y), c1, c2, size)
    return (1 - terms.mean_gap) * (1 - terms.variance_gap)


def gradients(grad: Tensor, x: Tensor, y: Tensor, c1: Tensor, c2: Tensor, size: int) -> tuple[Tensor, Tensor]:
    x, y = widened(x), widened(y)
    mean_x, mean_y, brightness, contrast, mean_gap, variance_gap = _terms(x, y, c1, c2, size)
    grad = widened(grad) * 2
    by_mean = (1 - variance_gap).mul_(grad).div_(brightness)
    height, width = grad.shape[1:]
    border = size - 1
    padded = x.new_zeros(4, len(x), height + 2 * border, width + 2 * border)
    of_x, of_y, of_energy, of_error = padded[..., border : border + height, border : border + width]
    torch.div((1 - mean_gap).mul_(grad), contrast, out=of_error)
    torch.mul(of_error, variance_gap, out=of_energy)
    apart = (of_error - by_mean).mul_(mean_x - mean_y)
    together = by_mean.mul_(mean_gap).sub_(of_energy)
    torch.addcmul(apart, together, mean_x, out=of_x)
    torch.addcmul(apart.neg_(), together, mean_y, out=of_y)
    # The transpose of a window's mean is the same mean over a border of zeros.
    of_x, of_y, of_energy, of_error = _means(padded, size)
    of_error.mul_(x - y)
    return of_x.addcmul_(of_energy, x).sub_(of_error), of_y.addcmul_(of_energy, y).add_(of_error)


def _terms(x: Tensor, y: Tensor, c1: Tensor, c2: Tensor, size: int) -> _Terms:
    maps = torch.stack([x, y, add_product(x.square(), y, y), (x - y).square()])
    mean_x, mean_y, energy, error = _means(maps, size).unbind()
    power = add_product(mean_x.square(), mean_y, mean_y)
    offset = (mean_x - mean_y).square()
    # Rounding must neither make a flat window's contrast negative nor give it an error.
    slack = 8 * torch.finfo(x.dtype).eps
    brightness = power + c1
    contrast = (energy - power).clamp_min(energy.detach() * slack) + c2
    variance = error - offset
    margin = torch.sub(variance.detach(), error.detach(), alpha=slack)
    variance = variance * (margin >= 0 if is_transformed() else margin.ge_(0))
    return _Terms(mean_x, mean_y, brightness, contrast, offset / brightness, variance / contrast)


def _means(maps: Tensor, size: int) -> Tensor:
    if maps.requires_grad or not maps.is_cpu or maps.numel() <= LARGEST_POOLED:
        return F.avg_pool2d(maps.flatten(0, 1).unsqueeze(1), size, 1).squeeze(1).unflatten(0, maps.shape[:2])
    return _sums(_sums(maps, -2, size), -1, size).mul_(1 / size**2)


def _sums(values: Tensor, dim: int, size: int) -> Tensor:
    """Sums of ``size`` neighbours, by doubling. A running sum would carry rounding from window to window."""
    if size == 1:
        return values
    count = values.shape[dim] - size + 1
    halves = _sums(values, dim, size // 2)
    sums = halves.narrow(dim, 0, count) + halves.narrow(dim, size // 2, count)
    return sums.add_(values.narrow(dim, size - 1, count)) if size % 2 else sums
