"""Batch norm of the real and imaginary parts apart, as one call of torch's real batch norm on 2C channels."""

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require, require_complex
from complextorch_fast.runtime.layout import is_channels_last
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.precision import real_dtype
from complextorch_fast.runtime.views import as_real


def naive_batch_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """``torch.nn.functional.batch_norm`` of each part. Statistics and parameters are real, (C, 2)."""
    require_complex("input", input)
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, *spatial), but got {tuple(input.shape)}")
    channels, last = input.shape[1], is_channels_last(input) or input.dim() == 2
    state = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    for name, tensor in state.items():
        require(name, tensor, shape=(channels, 2), dtype=real_dtype(input), device=input.device)
    mean, var, weight, bias = (None if tensor is None else tensor.flatten() for tensor in state.values())

    if last and input.numel():  # Already a real tensor with 2C channels.
        pairs = as_real(input.movedim(1, -1))
        real = pairs.reshape(-1, 2 * channels)
    else:
        real, last = _split_parts(input), False
    real = torch.nn.functional.batch_norm(real, mean, var, weight, bias, training, momentum, eps)
    for running, flat in ((running_mean, mean), (running_var, var)):
        if training and running is not None and flat is not None and not running.is_contiguous():
            running.copy_(flat.view(channels, 2))
    return torch.view_as_complex(real.reshape(pairs.shape)).movedim(-1, 1) if last else _join_parts(real)


# Each is the other's gradient. Autograd would copy pair by pair, and keep the arguments of torch.complex.
@Operator
def _split_parts(input: Complex) -> Tensor:
    return torch.view_as_real(input).movedim(-1, 2).clone(memory_format=torch.contiguous_format).flatten(1, 2)


@_split_parts.fake
def _(input: Complex) -> Tensor:
    return input.new_empty((input.shape[0], 2 * input.shape[1], *input.shape[2:]), dtype=real_dtype(input))


@_split_parts.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": _join_parts(grad)}


@Operator
def _join_parts(parts: Tensor) -> Complex:
    return torch.complex(parts[:, 0::2], parts[:, 1::2], out=_joined(parts))


@_join_parts.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"parts": _split_parts(grad)}


def _joined(parts: Tensor) -> Tensor:
    shape = (parts.shape[0], parts.shape[1] // 2, *parts.shape[2:])
    return parts.new_empty(shape, dtype=parts.dtype.to_complex())


_join_parts.fake(_joined)
_split_parts.formula(lambda input: input.movedim(-1, 2).flatten(1, 2))
_join_parts.formula(lambda parts: parts.unflatten(1, (parts.shape[1] // 2, 2)).movedim(2, -1))
