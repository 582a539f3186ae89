"""Whitening batch norm."""

import torch
from torch import Tensor


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """``G (V + eps I)^(-1/2) (z - mean) + b`` for each channel."""
    axes = (0, *range(2, input.dim()))
    shape = (-1,) + (1,) * (input.dim() - 2)
    x, y = input.real.double(), input.imag.double()
    if training or running_mean is None or running_var is None:
        mean = torch.stack([x.mean(axes), y.mean(axes)])
        x, y = x - mean[0].view(shape), y - mean[1].view(shape)
        xx, xy, yy = (x * x).mean(axes) + eps, (x * y).mean(axes), (y * y).mean(axes) + eps
        if running_mean is not None and running_var is not None:
            running_mean.lerp_(mean.detach().to(running_mean), momentum)
            running_var.lerp_(torch.stack([xx, xy, xy, yy]).detach().view(2, 2, -1).to(running_var), momentum)
    else:
        x, y = x - running_mean[0].view(shape), y - running_mean[1].view(shape)
        xx, xy, _, yy = running_var.double().flatten(0, 1)
    root = (xx * yy - xy * xy).sqrt()
    matrix = torch.stack([yy + root, -xy, -xy, xx + root]).view(2, 2, -1) / (
        root * (xx + yy + 2 * root).sqrt()
    )
    if weight is not None:
        matrix = (weight[:, :, None] * matrix).sum(1)
    parts = [row[0].view(shape) * x + row[1].view(shape) * y for row in matrix]
    if bias is not None:
        parts = [part + offset.view(shape) for part, offset in zip(parts, bias, strict=True)]
    return torch.complex(*parts).to(input.dtype)
