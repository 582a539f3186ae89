"""Linear and bilinear layers."""

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module, complex_dtype

__all__ = ["Bilinear", "Linear"]


class Linear(Module, nn.Linear):
    """``input @ weight.T + bias``, with a complex weight of shape (out_features, in_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.complex64,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, complex_dtype(dtype))

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Bilinear(Module, nn.Bilinear):
    """``conj(input1) @ weight[k] @ input2 + bias[k]`` for each k; ``conjugate=False`` drops the conj."""

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        conjugate: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = torch.complex64,
    ) -> None:
        super().__init__(in1_features, in2_features, out_features, bias, device, complex_dtype(dtype))
        self.conjugate = conjugate

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias, self.conjugate)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, conjugate={self.conjugate}"
