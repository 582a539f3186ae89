"""The functionals of the activations. With ``z = x + jy`` and ``r = |z|``, each gives its formula."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.activation import split
from complextorch_fast.ops.activation.formulas import FORMULAS
from complextorch_fast.ops.activation.op import REAL, activation, modulus
from complextorch_fast.runtime.checks import require_complex, require_device, require_tensor
from complextorch_fast.runtime.operator import Operator, is_transformed, may_be_skipped
from complextorch_fast.runtime.paths import record

RealFunction = Callable[[Tensor], Tensor]
# Up to this many elements on the CPU, autograd on a plain formula is done sooner than the template.
TINY = 2048


def is_tiny(input: Tensor) -> bool:
    return may_be_skipped() and input.is_cpu and 0 < input.numel() <= TINY and not is_transformed()


def apply(name: str, input: Tensor, parameter: Tensor | None = None, *constants: float) -> Tensor:
    """Run a formula of the template, whose one parameter, if it has any, broadcasts to the input."""
    require_complex("input", input)
    parameters = () if parameter is None else (parameter,)
    if is_tiny(input) and (output := _shortcut(name, input, *parameters, *constants)) is not None:
        return output
    if name == "mod":
        return modulus(input)
    return activation(input, None if parameter is None else _ranked(parameter[None], input), name, constants)


def _shortcut(name: str, input: Tensor, *args: Tensor | float) -> Tensor | None:
    output = FORMULAS[name].shortcut(input.resolve_conj(), *args)
    if output is not None:
        record(name, "torch", None, "the input is tiny")
    return output


def _ranked(parameters: Tensor, input: Tensor) -> Tensor:
    missing = input.dim() + 1 - parameters.dim()
    return parameters[(slice(None), *(None,) * missing)] if missing else parameters


def _real_parameter(name: str, value: Tensor | float, input: Tensor) -> Tensor:
    require_complex("input", input)
    dtype = REAL[input.dtype]
    if isinstance(value, int | float):
        return torch.full((), value, dtype=dtype, device=input.device)
    require_tensor(name, value)
    if not value.is_floating_point():
        raise RuntimeError(f"{name} must be real floating point, but got {value.dtype}")
    require_device(name, value, input.device)
    return value if value.dtype == dtype else value.to(dtype)


def _per_channel(name: str, value: Tensor | float, input: Tensor) -> Tensor:
    """One number, or one for each channel of an (N, C, *spatial) or (C,) input, shaped to broadcast."""
    value = _real_parameter(name, value, input)
    if value.dim() == 0:
        return value
    channels = input.shape[1:2] or input.shape
    if value.shape == (1,):
        return value[0]
    if value.shape != channels:
        raise RuntimeError(
            f"{name} must be one number or one for each channel, but has shape {tuple(value.shape)} "
            f"for an input of shape {tuple(input.shape)}"
        )
    return value.view(*channels, *(1,) * (input.dim() - 2))


def _split(op: Operator, input: Tensor, constants: Sequence[float] = (0.0, 0.0)) -> Tensor:
    require_complex("input", input)
    return op(input, *constants)


def _split_in_place(function: RealFunction, input: Tensor) -> Tensor:
    require_complex("input", input)
    if input.is_conj() or input.is_neg():
        return input.copy_(_split_in_place(function, input.clone()))
    function(torch.view_as_real(input))
    return input


def crelu(input: Tensor, inplace: bool = False) -> Tensor:
    """``relu(x) + j relu(y)``."""
    return _split_in_place(torch.relu_, input) if inplace else _split(split.RELU, input)


def split_tanh(input: Tensor) -> Tensor:
    """``tanh(x) + j tanh(y)``."""
    return _split(split.TANH, input)


def split_sigmoid(input: Tensor) -> Tensor:
    """``sigmoid(x) + j sigmoid(y)``."""
    return _split(split.SIGMOID, input)


def split_abs(input: Tensor) -> Tensor:
    """``|x| + j |y|``."""
    return _split(split.ABS, input)


def split_elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """``elu(x) + j elu(y)``, where ``elu(x) = alpha (exp(x) - 1)`` below 0."""
    if inplace:
        return _split_in_place(lambda parts: torch.nn.functional.elu_(parts, alpha), input)
    return _split(split.ELU, input, (alpha, 1.0))


def split_celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """``celu(x) + j celu(y)``, where ``celu(x) = alpha (exp(x / alpha) - 1)`` below 0."""
    if alpha == 0:
        raise ValueError("alpha must not be 0")
    if inplace:
        return _split_in_place(lambda parts: torch.celu_(parts, alpha), input)
    return _split(split.ELU, input, (alpha, 1 / alpha))


def split_gelu(input: Tensor, approximate: str = "none") -> Tensor:
    """``gelu(x) + j gelu(y)``."""
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', but got {approximate!r}")
    return _split(split.GELU if approximate == "none" else split.TANH_GELU, input)


def cprelu(input: Tensor, weight: Tensor) -> Tensor:
    """``prelu(x, weight[0]) + j prelu(y, weight[1])``."""
    weight = _real_parameter("weight", weight, input)
    if weight.shape != (2,):
        raise RuntimeError(f"weight must have shape (2,), but got {tuple(weight.shape)}")
    return activation(input, _ranked(weight, input), "prelu", ())


def split_activation(input: Tensor, real: RealFunction, imag: RealFunction) -> Tensor:
    """``real(x) + j imag(y)``. The functions get copies, and so may work in place."""
    require_complex("input", input)
    x, y = split.planes(input)
    return torch.complex(real(x).to(x.dtype), imag(y).to(y.dtype))


def polar_tanh(input: Tensor) -> Tensor:
    """``tanh(r) z / r``."""
    return apply("polar_tanh", input)


def polar_squash(input: Tensor) -> Tensor:
    """``r^2 / (1 + r^2) z / r``."""
    return apply("polar_squash", input)


def polar_log(input: Tensor) -> Tensor:
    """``ln(1 + r) z / r``."""
    return apply("polar_log", input)


def modrelu(input: Tensor, bias: Tensor | float = -0.1) -> Tensor:
    """``relu(r + bias) z / r``, with one bias, or one for each channel of an (N, C, *spatial) input."""
    return apply("modrelu", input, _per_channel("bias", bias, input))


def polar_activation(input: Tensor, magnitude: RealFunction, phase: RealFunction | None = None) -> Tensor:
    """``magnitude(r) exp(j phase(angle z))``, and 0 where z is. None keeps the phase."""
    r = mod(input)
    # Just above zero, the function's value gives its slope there, and its own gradient is finite.
    floor = 64 * torch.finfo(r.dtype).tiny
    value = magnitude(r.clamp_min(floor))
    if value.shape != r.shape or not value.is_floating_point():
        raise RuntimeError(
            f"magnitude must return a real tensor of the input's shape {tuple(r.shape)}, "
            f"but returned {value.dtype} of shape {tuple(value.shape)}"
        )
    value = value.to(r.dtype)
    if phase is None:
        return apply("rescale", input, value, floor)
    x, y = split.planes(apply("rescale", input, r.new_ones(()), floor))
    angle, value = phase(torch.atan2(y, x)), value * r.detach().sign()
    return torch.complex(value * angle.cos(), value * angle.sin())


def sigmoid(input: Tensor) -> Tensor:
    """``1 / (1 + exp(z))``, which is the logistic function of ``-z``."""
    return apply("sigmoid", input)


def zrelu(input: Tensor) -> Tensor:
    """``z`` where ``x >= 0`` and ``y >= 0``, and 0 elsewhere."""
    return apply("zrelu", input)


def zleaky_relu(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """``z`` where ``x > 0`` and ``y > 0``, and ``negative_slope z`` elsewhere."""
    return apply("zleaky_relu", input, None, negative_slope)


def zabs_relu(input: Tensor, threshold: Tensor | float = 0.0) -> Tensor:
    """``z`` where ``r >= threshold``, and 0 elsewhere. The threshold gets no gradient."""
    return apply("zabs_relu", input, _per_channel("threshold", threshold, input).detach())


def cardioid(input: Tensor) -> Tensor:
    """``(1 + x / r) z / 2``."""
    return apply("cardioid", input)


def siglog(input: Tensor, c: float = 1.0, r: float = 1.0) -> Tensor:
    """``z / (c + |z| / r)``."""
    if not (0 < c < math.inf and 0 < r < math.inf):
        raise ValueError(f"c and r must be positive and finite, but got c={c} and r={r}")
    return apply("siglog", input, None, c * r, r)


def mod(input: Tensor) -> Tensor:
    """``r``, as a real tensor."""
    return apply("mod", input)
