"""Running one of torch's real, channel-by-channel layers on both parts at once.

Its fast kernels want many channels, innermost. A channels-last complex tensor is such a real one as it
stands; on the CPU a contiguous one is worth transposing there and back, a few planes at a time.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from complextorch_fast.ops.planes import parts
from complextorch_fast.ops.shortcuts import is_tiny
from complextorch_fast.runtime.checks import require_complex
from complextorch_fast.runtime.layout import dense, is_channels_last
from complextorch_fast.runtime.modes import surely, takes_formulas
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator
from complextorch_fast.runtime.views import as_real

RealLayer = Callable[[Tensor], Tensor]
# How many planes to interleave, best first: enough to fill a vector, and few enough to transpose in cache.
GROUPS = (8, 12, 10, 9, 14, 15, 11, 13, 7, 6, 5, 4)
# Up to these sizes, a call for each part is cheaper than the views, and than the transposes.
LARGEST_SPLIT, LARGEST_UNGROUPED = 2**9, 2**14


def require_spatial(input: Tensor, rank: int) -> None:
    require_complex("input", input)
    if input.dim() not in (rank + 1, rank + 2) or 0 in input.shape[-rank - 1 :]:
        raise RuntimeError(
            f"input must have {rank + 1} or {rank + 2} dimensions, and be empty only along its batch axis, "
            f"but has shape {tuple(input.shape)}"
        )


def has_channels_last(input: Tensor, rank: int) -> bool:
    return input.dim() == rank + 2 and is_channels_last(input)


def on_each_part(layer: RealLayer, input: Tensor, rank: int) -> Tensor:
    real, imag = parts(input)
    return dense(torch.complex(layer(real), layer(imag)), has_channels_last(input, rank))


def on_both_parts(layer: RealLayer, layer_channels_last: RealLayer, input: Tensor, rank: int) -> Tensor:
    """The two layers do the same. The second gets (images, *spatial, channels), and returns that order."""
    if has_channels_last(input, rank) and not is_tiny(input, LARGEST_SPLIT):
        return _interleaved(layer_channels_last, input.movedim(1, -1)).movedim(-1, 1)
    if (group := planes_to_interleave(input, rank)) is None:
        return on_each_part(layer, input, rank)
    leading, spatial = input.shape[:-rank], input.shape[-rank:]
    images = _transposed(input.reshape(-1, group, math.prod(spatial)))
    images = _interleaved(layer_channels_last, images.view(-1, *spatial, group))
    return _transposed(images.flatten(1, -2)).view(*leading, *images.shape[1:-1])


def planes_to_interleave(input: Tensor, rank: int) -> int | None:
    """How many planes of a contiguous input to treat as one image's channels, if that pays."""
    if not input.is_cpu or is_tiny(input, LARGEST_UNGROUPED) or takes_formulas() or not input.numel():
        return None
    planes = math.prod(input.shape[:-rank])
    for group in GROUPS:
        if surely(planes % group == 0):
            return group
    return None


def _interleaved(layer: RealLayer, images: Tensor) -> Tensor:
    pairs = layer(as_real(images.contiguous()).flatten(-2)).contiguous()
    return torch.view_as_complex(pairs.unflatten(-1, (images.shape[-1], 2)))


@Operator
def _transposed(input: Complex) -> Complex:
    output = input.new_empty(input.shape[0], input.shape[2], input.shape[1])
    words(output).copy_(words(input).mT)
    return output


@_transposed.fake
def _(input: Complex) -> Complex:
    return input.new_empty(input.shape[0], input.shape[2], input.shape[1])


_transposed.formula(lambda input: input.transpose(1, 2))


@_transposed.gradient()
def _(call: Call, grad: Tensor) -> Gradients:
    return {"input": _transposed(grad)}


def words(tensor: Tensor) -> Tensor:
    """The same memory, to be copied: torch copies 8-byte numbers much faster than complex ones."""
    return tensor.view(torch.int64) if tensor.dtype == torch.complex64 else tensor
