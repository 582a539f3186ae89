"""Initialisers of complex weights. Each fills its tensor in place, with a given variance ``E|w|^2``."""

import math
from typing import Any

import torch
from torch import Tensor

__all__ = [
    "kaiming_normal_",
    "kaiming_uniform_",
    "trabelsi_independent_",
    "trabelsi_standard_",
    "xavier_normal_",
    "xavier_uniform_",
]

Generator = torch.Generator | None


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Tensor:
    """Circular normal, with variance ``gain^2 / fan``. The gain is torch's for ``nonlinearity`` and ``a``."""
    return _normal(tensor, _kaiming_variance(tensor, a, mode, nonlinearity), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0.0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator = None,
) -> Tensor:
    """Uniform in each part, with the variance of :func:`kaiming_normal_`."""
    return _uniform(tensor, _kaiming_variance(tensor, a, mode, nonlinearity), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator = None) -> Tensor:
    """Circular normal, with variance ``2 gain^2 / (fan_in + fan_out)``."""
    return _normal(tensor, gain**2 * _trabelsi_variance(tensor, "xavier"), generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator = None) -> Tensor:
    """Uniform in each part, with the variance of :func:`xavier_normal_`."""
    return _uniform(tensor, gain**2 * _trabelsi_variance(tensor, "xavier"), generator)


def trabelsi_standard_(tensor: Tensor, kind: str = "glorot", generator: Generator = None) -> Tensor:
    """A Rayleigh modulus and a uniform phase, which together are a circular normal.

    The variance is ``2 / (fan_in + fan_out)`` for "glorot" or "xavier", and ``2 / fan_in`` for "he" or
    "kaiming".
    """
    return _normal(tensor, _trabelsi_variance(tensor, kind), generator)


@torch.no_grad()
def trabelsi_independent_(tensor: Tensor, kind: str = "glorot", generator: Generator = None) -> Tensor:
    """A random semi-unitary (out, the rest) matrix, with the variance of :func:`trabelsi_standard_`."""
    variance = _trabelsi_variance(tensor, kind)
    if tensor.dim() < 2:
        raise ValueError(f"tensor must have at least 2 dimensions, but has shape {tuple(tensor.shape)}")
    rows, columns = len(tensor), math.prod(tensor.shape[1:])
    tall = tensor.new_empty(max(rows, columns), min(rows, columns)).normal_(generator=generator)
    basis, triangle = torch.linalg.qr(tall)
    # The phases of the diagonal make every such matrix equally likely.
    basis *= triangle.diagonal().sgn() * math.sqrt(variance * len(tall))
    return tensor.copy_((basis if rows >= columns else basis.T).reshape(tensor.shape))


def _fans(tensor: Tensor) -> dict[str, int]:
    if not (isinstance(tensor, Tensor) and tensor.is_complex()):
        raise TypeError(f"tensor must be complex, but got {getattr(tensor, 'dtype', type(tensor).__name__)}")
    fan_out, fan_in = tensor.shape[:2] if tensor.dim() > 1 else (tensor.numel(),) * 2
    taps = math.prod(tensor.shape[2:])
    return {"fan_in": max(fan_in * taps, 1), "fan_out": max(fan_out * taps, 1)}


def _kaiming_variance(tensor: Tensor, a: float, mode: str, nonlinearity: Any) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f"mode must be one of {tuple(fans)}, but got {mode!r}")
    return torch.nn.init.calculate_gain(nonlinearity, a) ** 2 / fans[mode]


def _trabelsi_variance(tensor: Tensor, kind: str) -> float:
    fans = _fans(tensor)
    if kind in ("glorot", "xavier"):
        return 2 / sum(fans.values())
    if kind in ("he", "kaiming"):
        return 2 / fans["fan_in"]
    raise ValueError(f"kind must be 'glorot', 'xavier', 'he' or 'kaiming', but got {kind!r}")


@torch.no_grad()
def _normal(tensor: Tensor, variance: float, generator: Generator) -> Tensor:
    _stored_parts(tensor).normal_(0, math.sqrt(variance / 2), generator=generator)
    return tensor


@torch.no_grad()
def _uniform(tensor: Tensor, variance: float, generator: Generator) -> Tensor:
    bound = math.sqrt(3 * variance / 2)
    _stored_parts(tensor).uniform_(-bound, bound, generator=generator)
    return tensor


def _stored_parts(tensor: Tensor) -> Tensor:
    """Every distribution here is its own conjugate, so a lazy conjugate may be filled as it is stored."""
    return torch.view_as_real(tensor.conj() if tensor.is_conj() else tensor)
