"""The whitening norms: ``G (V + eps I)^(-1/2) (z - mean) + b`` on (real, imaginary) pairs, and RMS norm.

V is the 2x2 covariance, with divisor n. ``weight`` G is real, (2, 2, ...) as [out, in, ...], and ``bias`` b
is real, (2, ...).
"""

import math
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch import Tensor

from complextorch_fast.ops.norm.op import add_norm, norm, norm_moments
from complextorch_fast.ops.norm.ranks import merged_moments
from complextorch_fast.runtime.checks import require, require_complex
from complextorch_fast.runtime.layout import is_channels_last
from complextorch_fast.runtime.modes import is_traced, takes_formulas
from complextorch_fast.runtime.precision import real_dtype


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
    """Whiten each channel of (N, C, *spatial) over the batch and over space.

    Training moves ``running_mean`` (2, C) and ``running_var`` (2, 2, C) towards the batch's mean and
    ``V + eps I``. Otherwise they are used in place of those.
    """
    return general_batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)[0]


def batch_norm_crelu(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
    residual: Tensor | None = None,
) -> Tensor:
    """``crelu(batch_norm(input, ...) + residual)`` as one op."""
    arguments = (running_mean, running_var, weight, bias, training, momentum, eps)
    return general_batch_norm(input, *arguments, crelu=True, residual=residual)[0]


def general_batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    crelu: bool = False,
    residual: Tensor | None = None,
    ranks: "dist.ProcessGroup | None" = None,
) -> tuple[Tensor, int]:
    """Batch norm over the shards of ``ranks``, if given; and the count of values in each channel."""
    weight = _checked_by_channel(input, weight, bias, eps)
    _check_running_statistics(input, running_mean, running_var)
    require("residual", residual, shape=input.shape, dtype=input.dtype, device=input.device)
    count, last = input.shape[0] * math.prod(input.shape[2:]), is_channels_last(input)
    if not training:
        if running_mean is None or running_var is None:
            raise RuntimeError("running_mean and running_var must be given outside training")
        frozen = torch.cat([running_var, running_mean.unsqueeze(0)]).detach().double()
        return norm(input, "frozen", 0, eps, last, frozen, crelu, False, weight, bias, residual, "", True)[
            0
        ], count

    merged, name = None, ""
    if ranks is not None:
        merged, count = merged_moments(norm_moments(input.detach(), "batch", 0, eps, last), count, ranks)
        name = ranks.group_name
    if count == 1:
        raise ValueError(f"training needs more than 1 value per channel, but input is {tuple(input.shape)}")
    tracked = running_mean is not None and merged is None
    output, measured, _, _ = norm(
        input, "batch", 0, eps, last, merged, crelu, tracked, weight, bias, residual, name, True
    )
    if running_mean is not None and running_var is not None and count and input.shape[1]:
        _track(running_mean, running_var, measured if merged is None else merged, momentum)
    return output, count


def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Whiten each channel of each sample of (N, C, *spatial) over space.

    The running statistics follow the batch's average of each sample's moments.
    """
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    weight = _checked_by_channel(input, weight, bias, eps)
    _check_running_statistics(input, running_mean, running_var)
    if math.prod(input.shape[2:]) == 1:
        raise ValueError(
            f"instance norm needs more than 1 spatial element, but input is {tuple(input.shape)}"
        )
    output, moments = _per_sample(input, "instance", 0, eps, weight, bias, tracked=running_mean is not None)
    if running_mean is not None and running_var is not None and input.numel():
        _track(running_mean, running_var, moments.unflatten(-1, input.shape[:2]).mean(-2), momentum)
    return output


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Whiten each sample of (N, C, *spatial) over space and over each group of C / num_groups channels."""
    weight = _checked_by_channel(input, weight, bias, eps)
    if num_groups < 1 or input.shape[1] % num_groups:
        raise RuntimeError(
            f"num_groups must divide the input's {input.shape[1]} channels, but got {num_groups}"
        )
    return _per_sample(input, "group", num_groups, eps, weight, bias)[0]


def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Whiten each sample over the trailing axes, whose shape is ``normalized_shape``."""
    shape = _trailing_shape(input, normalized_shape)
    weight = _checked_affine(input, shape, weight, bias, eps)
    return _per_sample(input, "layer", len(shape), eps, weight, bias)[0]


def add_layer_norm(
    input: Tensor,
    residual: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """``layer_norm(input + residual, ...)`` as one op, and that sum, which a pre-norm block carries on."""
    shape = _trailing_shape(input, normalized_shape)
    weight = _checked_affine(input, shape, weight, bias, eps)
    require_complex("residual", residual)
    require("residual", residual, shape=input.shape, dtype=input.dtype, device=input.device)
    return add_norm(input, "layer", len(shape), eps, False, residual, weight, bias)[:2]


def rms_norm(
    input: Tensor, normalized_shape: int | Sequence[int], weight: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """``G z / sqrt(mean(|z|^2) + eps)``, with the mean over the trailing axes."""
    shape = _trailing_shape(input, normalized_shape)
    weight = _checked_affine(input, shape, weight, None, eps)
    return _per_sample(input, "rms", len(shape), eps, weight, None)[0]


def _per_sample(
    input: Tensor,
    kind: str,
    size: int,
    eps: float,
    weight: Tensor | None,
    bias: Tensor | None,
    tracked: bool = False,
) -> tuple[Tensor, Tensor]:
    """The output, and the moments if ``tracked``."""
    spatial = kind in ("group", "instance")
    last = spatial and is_channels_last(input)
    # Or else what the op keeps would depend on the spatial size, and tie a graph to it.
    keep = spatial and is_traced()
    return norm(input, kind, size, eps, last, None, False, tracked, weight, bias, None, "", keep)[:2]


def _track(running_mean: Tensor, running_var: Tensor, moments: Tensor, momentum: float) -> None:
    moments = moments.to(running_mean.dtype)
    if not takes_formulas():
        torch._foreach_lerp_([running_mean, running_var], [moments[2], moments[:2]], momentum)
        return
    try:
        running_var.copy_(running_var.lerp(moments[:2], momentum))
        running_mean.copy_(running_mean.lerp(moments[2], momentum))
    except RuntimeError as error:
        raise RuntimeError(
            "running_mean and running_var cannot be updated under this torch.func transform: use eval mode "
            "or track_running_stats=False, or pass the buffers in as arguments, batched under vmap"
        ) from error


def _trailing_shape(input: Tensor, normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    require_complex("input", input)
    shape = tuple(normalized_shape) if isinstance(normalized_shape, Sequence) else (normalized_shape,)
    if not shape or input.shape[-len(shape) :] != shape:
        raise RuntimeError(
            f"normalized_shape must be trailing axes of the input's {tuple(input.shape)}, but got {shape}"
        )
    return shape


def _checked_by_channel(
    input: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    require_complex("input", input)
    if input.dim() < 2:
        raise RuntimeError(f"input must have shape (N, C, *spatial), but got {tuple(input.shape)}")
    return _checked_affine(input, (input.shape[1],), weight, bias, eps)


def _checked_affine(
    input: Tensor, shape: tuple[int, ...], weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor | None:
    """The weight, which is the identity where only a bias is given."""
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but got {eps}")
    dtype, device = real_dtype(input), input.device
    require("weight", weight, shape=(2, 2, *shape), dtype=dtype, device=device)
    require("bias", bias, shape=(2, *shape), dtype=dtype, device=device)
    if weight is None and bias is not None:
        return torch.eye(2, dtype=dtype, device=device).view(2, 2, *[1] * len(shape)).expand(2, 2, *shape)
    return weight


def _check_running_statistics(input: Tensor, mean: Tensor | None, var: Tensor | None) -> None:
    if (mean is None) != (var is None):
        raise ValueError("running_mean and running_var must be given together")
    channels, dtype, device = input.shape[1], real_dtype(input), input.device
    require("running_mean", mean, shape=(2, channels), dtype=dtype, device=device)
    require("running_var", var, shape=(2, 2, channels), dtype=dtype, device=device)
