"""What both paths read and fill. Complex tensors are dense and channels-last."""

from typing import NamedTuple

from torch import Tensor


class Job(NamedTuple):
    input: Tensor
    weight: Tensor
    eps: float
    relu: bool
    frozen: bool
    """Whether the statistics are given and constant, as in eval mode."""
    output: Tensor
    statistics: Tensor
    """Float64, (2, C): the variance plus eps, and the mean."""
    whitening: Tensor
    gates: Tensor
    """With ``whitening``, what the kernels keep for their backward pass."""
