"""What each path reads and fills. Complex tensors are dense, in the problem's layout."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

Average = Callable[[Tensor], Tensor]
"""Turns averages over this rank's share of each group into averages over all ranks."""


class Forward(NamedTuple):
    input: Tensor
    weight: Tensor | None
    """(2, 2, *channels). It is there whenever ``bias`` is."""
    bias: Tensor | None
    given: Tensor | None
    """Batch norm only: moments to use in place of the input's own."""
    moments: Tensor | None
    whitening: Tensor | None
    output: Tensor | None
    gates: Tensor | None = None
    """Batch norm only: apply CReLU, and record here which parts it let through."""
    residual: Tensor | None = None
    """Added just before the CReLU."""
    addend: Tensor | None = None
    """Layer norm only: added to the input, with the sum written to ``total``."""
    total: Tensor | None = None


class Backward(NamedTuple):
    grad: Tensor
    input: Tensor
    weight: Tensor | None
    whitening: Tensor | None
    """If it was not kept, the input is measured again."""
    gates: Tensor | None
    grad_total: Tensor | None
    """Added to the input's gradient."""
    grad_input: Tensor
    grad_weight: Tensor | None
    grad_bias: Tensor | None
    """There whenever ``grad_weight`` is."""
    grad_residual: Tensor | None
    average: Average | None
