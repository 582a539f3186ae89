"""The functionals of the activations. With ``z = x + jy`` and ``r = |z|``, each gives its formula."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.activation import split
from complextorch_fast.ops.activation.formulas import FORMULAS, RESCALE, prelu_on_pairs
from complextorch_fast.ops.activation.op import activation, modulus
from complextorch_fast.ops.planes import copied_parts, is_zero
from complextorch_fast.ops.shortcuts import FEW, is_tiny, tame_divisor
from complextorch_fast.runtime.checks import require_complex, require_device, require_tensor
from complextorch_fast.runtime.operator import Operator
from complextorch_fast.runtime.paths import record
from complextorch_fast.runtime.precision import real_dtype
from complextorch_fast.runtime.views import as_real, resolved

RealFunction = Callable[[Tensor], Tensor]


def apply(name: str, input: Tensor, parameter: Tensor | None = None, *constants: float) -> Tensor:
    """Run a formula of the template, whose one parameter, if it has any, broadcasts to the input."""
    require_complex("input", input)
    formula, parameters = FORMULAS[name], () if parameter is None else (parameter,)
    if is_tiny(input, formula.few):
        output = formula.shortcut(input.resolve_conj(), *parameters, *constants)
        if output is not None:
            record(name, "torch", None, "the input is small")
            return output
    if formula.real_output:
        return modulus(input)
    return activation(input, None if parameter is None else _ranked(parameter[None], input), name, constants)


def _ranked(parameters: Tensor, input: Tensor) -> Tensor:
    missing = input.dim() + 1 - parameters.dim()
    return parameters[(slice(None), *(None,) * missing)] if missing else parameters


def _real_parameter(name: str, value: Tensor | float, input: Tensor) -> Tensor:
    require_complex("input", input)
    dtype = real_dtype(input)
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
    stored = resolved(input)
    function(as_real(stored))
    return input if stored is input else input.copy_(stored)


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
    if is_tiny(input, FORMULAS["prelu"].few):
        record("prelu", "torch", None, "the input is small")
        return prelu_on_pairs(input.resolve_conj(), weight)
    return activation(input, _ranked(weight, input), "prelu", ())


def split_activation(input: Tensor, real: RealFunction, imag: RealFunction) -> Tensor:
    """``real(x) + j imag(y)``. The functions get copies, and so may work in place."""
    require_complex("input", input)
    tiny = is_tiny(input, FEW) and input.is_contiguous()
    x, y = torch.ops.aten.unbind_copy.int(as_real(input), -1) if tiny else copied_parts(input)
    return torch.complex(_applied("real", real, x), _applied("imag", imag, y))


def _applied(name: str, function: RealFunction, argument: Tensor) -> Tensor:
    value = function(argument)
    if not value.is_floating_point():
        raise RuntimeError(f"{name} must return a real floating-point tensor, but returned {value.dtype}")
    return value if value.dtype == argument.dtype else value.to(argument.dtype)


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
    # The function's own passes cannot be fused, so on the CPU plain ops are as quick at any size.
    divisor = tame_divisor(r) if is_tiny(input, math.inf) else None
    # Just above zero, the function's value gives its slope there, and its own gradient is finite.
    floor = 64 * torch.finfo(r.dtype).tiny
    # Either way it gets a copy, and so may work in place.
    value = _applied("magnitude", magnitude, r.clone() if divisor is r else r.clamp_min(floor))
    if value.shape != r.shape:
        raise RuntimeError(
            f"magnitude must keep the input's shape {tuple(r.shape)}, but gave {tuple(value.shape)}"
        )
    if divisor is None:
        output = apply("rescale", input, value, floor)
        if phase is None:
            return output
        # The gradient of an angle divides by r^2, so the angle is taken of a unit vector.
        unit = apply("rescale", input, r.new_ones(()), floor)
        return output * (_with_phase(phase, unit, r.new_ones(()), is_zero(r)) * unit.conj())
    if phase is None:
        return RESCALE.of_modulus(input, r, divisor, value, floor)
    if divisor is r:
        return _with_phase(phase, input, value, None)
    return _with_phase(phase, input, value * r.detach().sign(), is_zero(r))


def _with_phase(phase: RealFunction, input: Tensor, value: Tensor, zero: Tensor | None) -> Tensor:
    """``zero`` moves zeros to 1, where the angle has second derivatives."""
    # The gradient of torch.polar is wrong for a negative modulus, so the value stays outside it.
    if is_tiny(input, 2 * FEW):
        angle = (input if zero is None else input + zero).angle()
        return value * torch.polar(value.new_ones(()), _applied("phase", phase, angle))
    x, y = copied_parts(input)
    angle = _applied("phase", phase, torch.atan2(y, x if zero is None else x + zero))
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
