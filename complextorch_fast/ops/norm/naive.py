"""Batch norm of the real and imaginary parts apart, as one call of torch's real batch norm on 2C channels."""

import torch
from torch import Tensor

from complextorch_fast.runtime.checks import require, require_complex
from complextorch_fast.runtime.layout import is_channels_last
from complextorch_fast.runtime.views import as_complex, as_real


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
    last, channels = is_channels_last(input) or input.dim() == 2, input.shape[1]
    pairs = as_real(input.movedim(1, -1) if last else input)
    state = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    for name, tensor in state.items():
        require(name, tensor, shape=(channels, 2), dtype=pairs.dtype, device=input.device)
    mean, var, weight, bias = (None if tensor is None else tensor.flatten() for tensor in state.values())

    real = pairs.flatten(-2).flatten(0, -2) if last else pairs.movedim(-1, 2).flatten(1, 2)
    real = torch.nn.functional.batch_norm(real, mean, var, weight, bias, training, momentum, eps)
    for running, flat in ((running_mean, mean), (running_var, var)):
        if training and running is not None and flat is not None and not running.is_contiguous():
            running.copy_(flat.view(channels, 2))
    if last:
        return as_complex(real.reshape(pairs.shape)).movedim(-1, 1)
    return torch.complex(*real.unflatten(1, (channels, 2)).unbind(2)).contiguous()
