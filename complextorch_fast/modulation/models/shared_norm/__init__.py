"""The paper's batch norm of complex features: a real one, with I and Q in the same statistics."""

from typing import Any

import torch
from torch import Tensor

from complextorch_fast.modulation.models.shared_norm.op import shared_norm
from complextorch_fast.nn.module import Module
from complextorch_fast.nn.normalization.batch import FORMS
from complextorch_fast.nn.normalization.state import check_input, count_batch, next_momentum
from complextorch_fast.runtime.checks import require
from complextorch_fast.runtime.layout import channels_last
from complextorch_fast.runtime.precision import real_dtype


class SharedBatchNorm(Module, torch.nn.BatchNorm1d):
    """``relu(norm(z) + residual)`` on each part of (N, C, L), with torch's state. Gives channels-last."""

    def __init__(self, channels: int, relu: bool = True) -> None:
        super().__init__(channels)
        self.relu = relu

    def forward(self: Any, input: Tensor, residual: Tensor | None = None) -> Tensor:
        check_input(input, *FORMS[1], self.num_features)
        require("weight", self.weight, shape=input.shape[1:2], dtype=real_dtype(input), device=input.device)
        require("residual", residual, shape=input.shape, dtype=input.dtype, device=input.device)
        if residual is not None and not self.relu:  # The kernels add it only on its way to a ReLU.
            return self.forward(input) + residual
        frozen = None if self.training else torch.stack([self.running_var + self.eps, self.running_mean])
        output, statistics, _, _ = shared_norm(
            channels_last(input), self.weight, self.bias, frozen, self.eps, self.relu, residual
        )
        if self.training and input.numel():
            count = 2 * input.numel() // self.num_features
            variance, mean = statistics.to(self.running_mean.dtype)
            momentum = next_momentum(self)
            self.running_mean.lerp_(mean, momentum)
            self.running_var.lerp_((variance - self.eps) * (count / (count - 1)), momentum)
            count_batch(self)
        return output
