"""The weighted Fréchet mean: the mean of ``ln r``, in the direction of the mean of ``z / r``.

Zero has neither, so it is left out, like padding, and the other weights are scaled to sum to 1.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.ops.planes import Phasor, is_zero, phasor
from complextorch_fast.runtime.operator import may_be_skipped


class Points(NamedTuple):
    """The samples of a batch, each measured in a unit of its own."""

    directions: Phasor
    logs: Tensor
    """``ln(r / unit)``, and 0 at zero."""
    unit: Tensor
    present: Tensor | None
    """0 at zero and 1 elsewhere; None if there is no zero."""

    @property
    def counts(self) -> Tensor:
        """The plane whose weighted sum is the total weight. One sample of ones serves for all."""
        return torch.ones_like(self.logs[:1]) if self.present is None else self.present


def mean_log(logs: Tensor, counts: Tensor) -> Tensor:
    """From the weighted sums of those two planes."""
    return logs / (counts + is_zero(counts))


def mean_direction(cos: Tensor, sin: Tensor) -> Phasor:
    """From the weighted sums of those two planes. It is 0 where the directions cancel."""
    return phasor(torch.complex(cos, sin))


def points(input: Tensor) -> Points:
    directions = phasor(input)
    modulus = directions.modulus
    axes = tuple(range(1, input.dim()))
    least, most = modulus.detach().amin(axes, keepdim=True), modulus.detach().amax(axes, keepdim=True)
    # Elsewhere, looking at a value would stall the device.
    if input.is_cpu and may_be_skipped() and least.all():
        unit = _between(least, most)
        return Points(directions, (modulus / unit).log(), unit, None)
    zero = is_zero(modulus)
    most = most + is_zero(most)
    unit = _between(torch.addcmul(modulus.detach(), zero, most).amin(axes, keepdim=True), most)
    return Points(directions, (modulus / unit).add_(zero).log(), unit, 1 - zero)


def _between(least: Tensor, most: Tensor) -> Tensor:
    """The unit cancels, but keeps logarithms small, and so as accurate at a scale of 1e30 as at 1."""
    return least.sqrt() * most.sqrt()
