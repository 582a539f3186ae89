"""Activation layers. In their formulas, ``z = x + jy`` and ``r = |z|``."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.module import Module

__all__ = [
    "AdaptiveModReLU",
    "CPReLU",
    "CReLU",
    "CVCardiod",
    "CVPolarLog",
    "CVPolarSquash",
    "CVPolarTanh",
    "CVSigLog",
    "CVSigmoid",
    "CVSplitAbs",
    "CVSplitCELU",
    "CVSplitELU",
    "CVSplitGELU",
    "CVSplitSigmoid",
    "CVSplitTanh",
    "GeneralizedPolarActivation",
    "GeneralizedSplitActivation",
    "Mod",
    "modReLU",
    "zAbsReLU",
    "zLeakyReLU",
    "zReLU",
]


class GeneralizedSplitActivation(nn.Module):
    """Any two real layers, one on each part: ``activation_r(x) + j activation_i(y)``."""

    def __init__(self, activation_r: nn.Module, activation_i: nn.Module) -> None:
        super().__init__()
        self.activation_r = activation_r
        self.activation_i = activation_i

    def forward(self, input: Tensor) -> Tensor:
        return F.split_activation(input, self.activation_r, self.activation_i)


class CReLU(nn.Module):
    """ReLU on each part: ``relu(x) + j relu(y)``."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Tensor) -> Tensor:
        return F.crelu(input, self.inplace)

    def extra_repr(self) -> str:
        return "inplace=True" if self.inplace else ""


class CPReLU(Module):
    """PReLU on each part, with a learnt slope for each: ``prelu(x, weight[0]) + j prelu(y, weight[1])``."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(2))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        nn.init.constant_(self.weight, 0.25)

    def forward(self, input: Tensor) -> Tensor:
        return F.cprelu(input, self.weight)


class CVSplitTanh(nn.Module):
    """``tanh(x) + j tanh(y)``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.split_tanh(input)


class CVSplitSigmoid(nn.Module):
    """``sigmoid(x) + j sigmoid(y)``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.split_sigmoid(input)


class CVSplitAbs(nn.Module):
    """``|x| + j |y|``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.split_abs(input)


class _Exponential(nn.Module):
    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        super().__init__()
        self.alpha = alpha
        self.inplace = inplace

    def extra_repr(self) -> str:
        return f"alpha={self.alpha}" + (", inplace=True" if self.inplace else "")


class CVSplitELU(_Exponential):
    """``elu(x) + j elu(y)``, where ``elu(x) = alpha (exp(x) - 1)`` below 0."""

    def forward(self, input: Tensor) -> Tensor:
        return F.split_elu(input, self.alpha, self.inplace)


class CVSplitCELU(_Exponential):
    """``celu(x) + j celu(y)``, where ``celu(x) = alpha (exp(x / alpha) - 1)`` below 0."""

    def forward(self, input: Tensor) -> Tensor:
        return F.split_celu(input, self.alpha, self.inplace)


class CVSplitGELU(nn.Module):
    """``gelu(x) + j gelu(y)``."""

    def __init__(self, approximate: str = "none") -> None:
        super().__init__()
        self.approximate = approximate

    def forward(self, input: Tensor) -> Tensor:
        return F.split_gelu(input, self.approximate)

    def extra_repr(self) -> str:
        return f"approximate={self.approximate!r}"


class GeneralizedPolarActivation(nn.Module):
    """``activation_mag(r) exp(j activation_phase(angle z))``, and 0 where z is. None keeps the phase."""

    def __init__(self, activation_mag: nn.Module, activation_phase: nn.Module | None = None) -> None:
        super().__init__()
        self.activation_mag = activation_mag
        self.activation_phase = activation_phase

    def forward(self, input: Tensor) -> Tensor:
        phase = None if type(self.activation_phase) is nn.Identity else self.activation_phase
        return F.polar_activation(input, self.activation_mag, phase)


class CVPolarTanh(nn.Module):
    """``tanh(r) z / r``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.polar_tanh(input)


class CVPolarSquash(nn.Module):
    """``r^2 / (1 + r^2) z / r``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.polar_squash(input)


class CVPolarLog(nn.Module):
    """``ln(1 + r) z / r``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.polar_log(input)


class modReLU(Module):
    """``relu(r + bias) z / r``, with one bias, or one for each channel of an (N, C, *spatial) input."""

    bias: Tensor

    def __init__(self, bias: float | Sequence[float] | Tensor = -0.1, learnable: bool = False) -> None:
        super().__init__()
        self._first_bias = bias.tolist() if isinstance(bias, Tensor) else copy.copy(bias)
        values = torch.as_tensor(bias, dtype=torch.get_default_dtype()).detach().clone()
        if values.dim() > 1:
            raise ValueError(
                f"bias must be one number or one for each channel, but has shape {tuple(values.shape)}"
            )
        if learnable:
            self.bias = nn.Parameter(values)
        else:
            self.register_buffer("bias", values)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.bias.copy_(torch.tensor(self._first_bias, dtype=self.bias.dtype, device=self.bias.device))

    def forward(self, input: Tensor) -> Tensor:
        return F.modrelu(input, self.bias)

    def extra_repr(self) -> str:
        channels = f"channels={len(self.bias)}, " if self.bias.dim() else ""
        return f"{channels}learnable={isinstance(self.bias, nn.Parameter)}"


class AdaptiveModReLU(modReLU):
    """``relu(r + bias) z / r``, with a learnt bias for each channel."""

    def __init__(self, num_features: int, init: float = -0.1) -> None:
        super().__init__([init] * num_features, learnable=True)
        self.num_features = num_features


class CVSigmoid(nn.Module):
    """``1 / (1 + exp(z))``, which is the logistic function of ``-z``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.sigmoid(input)


class zReLU(nn.Module):
    """``z`` where ``x >= 0`` and ``y >= 0``, and 0 elsewhere."""

    def forward(self, input: Tensor) -> Tensor:
        return F.zrelu(input)


class zLeakyReLU(nn.Module):
    """``z`` where ``x > 0`` and ``y > 0``, and ``negative_slope z`` elsewhere."""

    def __init__(self, negative_slope: float = 0.01) -> None:
        super().__init__()
        self.negative_slope = negative_slope

    def forward(self, input: Tensor) -> Tensor:
        return F.zleaky_relu(input, self.negative_slope)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class zAbsReLU(Module):
    """``z`` where ``r >= a``, and 0 elsewhere. ``a`` only places a step, so it gets no gradient."""

    def __init__(self, a_init: float = 0.0) -> None:
        super().__init__()
        self.a_init = float(a_init)
        self.a = nn.Parameter(torch.tensor(self.a_init))

    def reset_parameters(self) -> None:
        nn.init.constant_(self.a, self.a_init)

    def forward(self, input: Tensor) -> Tensor:
        return F.zabs_relu(input, self.a)


class CVCardiod(nn.Module):
    """``(1 + x / r) z / 2``."""

    def forward(self, input: Tensor) -> Tensor:
        return F.cardioid(input)


class CVSigLog(nn.Module):
    """``z / (c + |z| / r)``, where ``c`` and ``r`` are positive constants."""

    def __init__(self, c: float = 1.0, r: float = 1.0) -> None:
        super().__init__()
        self.c = c
        self.r = r

    def forward(self, input: Tensor) -> Tensor:
        return F.siglog(input, self.c, self.r)

    def extra_repr(self) -> str:
        return f"c={self.c}, r={self.r}"


class Mod(nn.Module):
    """``r``, as a real tensor."""

    def forward(self, input: Tensor) -> Tensor:
        return F.mod(input)
