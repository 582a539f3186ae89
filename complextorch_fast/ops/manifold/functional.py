"""Layers on the manifold of scalings and rotations. Each squares its weights and scales them to sum to 1."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.manifold.mean import mean_direction, mean_log, points
from complextorch_fast.ops.planes import angle
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.checks import per_axis, require, require_complex, require_tensor
from complextorch_fast.runtime.layout import dense, is_channels_last
from complextorch_fast.runtime.modes import is_onnx_export
from complextorch_fast.runtime.precision import real_dtype, without_autocast

Size = int | Sequence[int]
# Up to this many elements, one convolution of all four planes is cheaper than one of each.
LARGEST_JOINED = 2**14


def wfm_conv1d(input: Tensor, weight: Tensor, stride: Size = 1, padding: Size = 0) -> Tensor:
    """The weighted Fréchet mean of each window of (N, C, L) or (C, L). ``weight`` is real, (out, C, k)."""
    return _checked_conv(input, weight, stride, padding, 1)


def wfm_conv2d(input: Tensor, weight: Tensor, stride: Size = 1, padding: Size = 0) -> Tensor:
    """:func:`wfm_conv1d` over the last two axes."""
    return _checked_conv(input, weight, stride, padding, 2)


def wfm_relu(input: Tensor, weight_mag: Tensor, weight_phase: Tensor) -> Tensor:
    """``max(r, |m|) (cos t + j relu(sin t)) m / |m|`` for (N, C, *), and 0 at zero.

    ``m`` is the weighted Fréchet mean over the channels at each position, and ``t`` the angle from it.
    """
    require_complex("input", input)
    if input.dim() < 2 or 0 in input.shape[1:]:
        raise RuntimeError(f"input must be (N, C, *), empty only in N, but has shape {tuple(input.shape)}")
    require_tensor("weight_mag", weight_mag)
    if input.shape[1] != weight_mag.numel():
        raise RuntimeError(
            f"input must have {weight_mag.numel()} channels, but has shape {tuple(input.shape)}"
        )
    _require_weight("weight_mag", weight_mag, input.shape[1:2], input)
    _require_weight("weight_phase", weight_phase, input.shape[1:2], input)
    per_channel = (-1, *(1,) * (input.dim() - 2))
    of_mag, of_phase = weight_mag.square().view(per_channel), weight_phase.square().view(per_channel)
    z = points(input)
    modulus, cos, sin = z.directions
    floor = mean_log(*((plane * of_mag).sum(1, keepdim=True) for plane in (z.logs, z.counts))).exp() * z.unit
    mean = mean_direction(*((plane * of_phase).sum(1, keepdim=True) for plane in (cos, sin)))
    behind = mean.cross(z.directions).relu_()
    modulus = floor + (-floor + modulus).relu_()
    real, imag = (behind * -mean.sin).add_(cos), (behind * mean.cos).add_(sin)
    return dense(torch.complex(real * modulus, imag * modulus), is_channels_last(input))


def wfm_distance(input: Tensor, weights: Tensor, combine_weight: Tensor, bias: Tensor) -> Tensor:
    """``a0^2 |arg(z / m)| + a1^2 |ln |z / m||`` for each element of (N, *), and 0 at zero.

    ``a`` is ``combine_weight``, and ``m`` the sample's Fréchet mean times ``exp(bias[1] + j bias[0])``.
    """
    require_complex("input", input)
    require_tensor("weights", weights)
    if input.dim() < 2 or math.prod(input.shape[1:]) != weights.numel() or not weights.numel():
        raise RuntimeError(
            f"input must have {weights.numel()} elements in each sample, but has shape {tuple(input.shape)}"
        )
    _require_weight("weights", weights, (weights.numel(),), input)
    _require_weight("combine_weight", combine_weight, (2,), input)
    _require_weight("bias", bias, (2,), input)
    shares, axes = weights.square().view(input.shape[1:]), tuple(range(1, input.dim()))
    z = points(input)
    _, cos, sin = z.directions
    sums = [(plane * shares).sum(axes, keepdim=True) for plane in (z.logs, z.counts, cos, sin)]
    mean = mean_direction(*sums[2:])
    (turn, growth), (of_phase, of_mag) = bias.unbind(), combine_weight.square().unbind()
    radial = z.logs + (-growth - mean_log(*sums[:2]))
    angular = torch.atan2(sin, cos if z.present is None else cos + (1 - z.present))
    angular = angular + (-turn - angle(mean.cos, mean.sin))
    angular = angular.add_(angular.detach().div(math.tau).round_(), alpha=-math.tau)
    # No angle is measured from a mean that has no direction.
    distance = (radial.abs() * of_mag).add_(angular.abs() * (of_phase * mean.modulus.detach().sign()))
    distance = distance if z.present is None else distance * z.present
    return dense(distance, is_channels_last(input))


def _checked_conv(input: Tensor, weight: Tensor, stride: Size, padding: Size, rank: int) -> Tensor:
    require_complex("input", input)
    require_tensor("weight", weight)
    shape = tuple(input.shape)
    if input.dim() not in (rank + 1, rank + 2) or 0 in shape[-rank - 1 :]:
        raise RuntimeError(
            f"input must be {rank + 1}-D or {rank + 2}-D, empty only in its batch, but has shape {shape}"
        )
    if weight.dim() != rank + 2 or 0 in weight.shape:
        raise RuntimeError(f"weight must be {rank + 2}-D and not empty, but has shape {tuple(weight.shape)}")
    if shape[-rank - 1] != weight.shape[1]:
        raise RuntimeError(f"input must have {weight.shape[1]} channels, but has shape {shape}")
    _require_weight("weight", weight, weight.shape, input)
    stride, padding = per_axis("stride", stride, rank), per_axis("padding", padding, rank)
    if min(stride) < 1 or min(padding) < 0:
        raise RuntimeError(
            f"stride must be positive and padding not negative, but got {stride} and {padding}"
        )
    if any(n + 2 * p < k for n, p, k in zip(shape[-rank:], padding, weight.shape[2:], strict=True)):
        raise RuntimeError(f"the kernel spans {tuple(weight.shape[2:])}, more than the padded input {shape}")
    if input.dim() == rank + 1:
        return _conv(input.unsqueeze(0), weight, stride, padding).squeeze(0)
    return _conv(input, weight, stride, padding)


def _conv(input: Tensor, weight: Tensor, stride: tuple[int, ...], padding: tuple[int, ...]) -> Tensor:
    last, shares, ones = is_channels_last(input), weight.square(), (1,) * len(stride)
    # oneDNN's strided 1x1 kernels write past their buffers on narrow channels-last tensors.
    if max(weight.shape[2:]) == 1 and not any(padding):
        input, stride = input[tuple(slice(None, None, step) for step in (1, 1, *stride))], ones

    def total(plane: Tensor) -> Tensor:
        # Neither TF32 nor 16 bits would keep the layer equivariant.
        with without_autocast(plane):
            geometry = (stride, padding, ones, False, (0,) * len(stride), 1)
            if is_onnx_export() or not plane.is_cuda:
                return torch.convolution(plane, shares, None, *geometry)
            return torch._convolution(plane, shares, None, *geometry, False, True, True, allow_tf32=False)

    z = points(input)
    planes = z.logs, z.counts, z.directions.cos, z.directions.sin
    if is_tiny(input, LARGEST_JOINED):
        sums = total(torch.cat(planes)).split([len(plane) for plane in planes])
    else:
        sums = tuple(map(total, planes))
    modulus, mean = mean_log(*sums[:2]).exp() * z.unit, mean_direction(*sums[2:])
    return dense(torch.complex(mean.cos * modulus, mean.sin * modulus), last)


def _require_weight(name: str, weight: Tensor, shape: Sequence[int], input: Tensor) -> None:
    require(name, weight, shape=shape, dtype=real_dtype(input), device=input.device)
