"""The convolutions with torch's arguments, and their checks."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from complextorch_fast.ops.conv import small
from complextorch_fast.ops.conv.op import conv
from complextorch_fast.runtime import layout, paths
from complextorch_fast.runtime.checks import per_axis, require
from complextorch_fast.runtime.operator import may_be_skipped
from complextorch_fast.runtime.precision import autocast_dtype, promote
from complextorch_fast.runtime.views import by_parts, conjugated

Size = int | Sequence[int]


def _convolution(rank: int) -> Callable[..., Tensor]:
    def convolution(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        """As in ``torch.nn.functional``, for complex tensors. The output keeps the input's layout."""
        input, weight, bias = promote(input, weight, bias)
        _check_tensors(rank, input, weight, bias, groups, transposed=False)
        if input.dim() == rank + 1:
            return convolution(
                by_parts(torch.unsqueeze, input, 0), weight, bias, stride, padding, dilation, groups
            ).squeeze(0)
        stride, dilation = _at_least(1, "stride", stride, rank), _at_least(1, "dilation", dilation, rank)
        spans = [d * (k - 1) + 1 for k, d in zip(weight.shape[2:], dilation, strict=True)]
        if isinstance(padding, str):
            input, padding = _named_padding(input, padding, spans, stride)
        padding = _at_least(0, "padding", padding, rank)
        padded = [size + 2 * p for size, p in zip(input.shape[2:], padding, strict=True)]
        if any(size < span for size, span in zip(padded, spans, strict=True)):
            raise RuntimeError(
                f"the kernel spans {tuple(spans)}, more than the padded input's {tuple(padded)}"
            )
        size = [(n - span) // s + 1 for n, span, s in zip(padded, spans, stride, strict=True)]
        return _convolve(input, weight, bias, size, stride, padding, dilation, groups, transposed=False)

    convolution.__name__ = convolution.__qualname__ = f"conv{rank}d"
    return convolution


def _transposed_convolution(rank: int) -> Callable[..., Tensor]:
    def convolution(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
    ) -> Tensor:
        """As in ``torch.nn.functional``, for complex tensors. The output keeps the input's layout."""
        input, weight, bias = promote(input, weight, bias)
        _check_tensors(rank, input, weight, bias, groups, transposed=True)
        if input.dim() == rank + 1:
            arguments = (weight, bias, stride, padding, output_padding, groups, dilation)
            return convolution(by_parts(torch.unsqueeze, input, 0), *arguments).squeeze(0)
        stride, dilation = _at_least(1, "stride", stride, rank), _at_least(1, "dilation", dilation, rank)
        padding = _at_least(0, "padding", padding, rank)
        extra = _at_least(0, "output_padding", output_padding, rank)
        if any(e >= max(s, d) for e, s, d in zip(extra, stride, dilation, strict=True)):
            raise RuntimeError(
                f"output_padding must be smaller than either stride or dilation, but got {extra}"
            )
        axes = zip(input.shape[2:], weight.shape[2:], stride, padding, dilation, extra, strict=True)
        size = [(n - 1) * s - 2 * p + d * (k - 1) + 1 + e for n, k, s, p, d, e in axes]
        if any(each < 1 for each in size):
            raise RuntimeError(
                f"padding {padding} leaves an output of size {tuple(size)}, which is too small"
            )
        # Whole strides of output padding are those of a longer input, of which this is then a true gradient.
        input = pad(input, [(0, e // s) for e, s in zip(extra, stride, strict=True)])
        return _convolve(input, weight, bias, size, stride, padding, dilation, groups, transposed=True)

    convolution.__name__ = convolution.__qualname__ = f"conv_transpose{rank}d"
    return convolution


conv1d, conv2d, conv3d = map(_convolution, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_transposed_convolution, (1, 2, 3))


def _convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
) -> Tensor:
    half = autocast_dtype(input)
    rows = input.shape[0] * math.prod(input.shape[2:] if transposed else size)
    if half is None and may_be_skipped() and small.suits(input, weight, rows, groups):
        paths.record("conv", "torch", "unfold", "small enough for torch's own autograd to be the cheapest")
        return small.convolve(input, weight, bias, size, stride, padding, dilation, groups, transposed)
    # The op's transpose is the adjoint, which conjugates the weight, and torch's layer does not.
    weight = conjugated(weight) if transposed else weight
    return conv(input, weight, bias, size, stride, padding, dilation, groups, transposed, half)


def pad(input: Tensor, amounts: Sequence[tuple[int, int]], mode: str = "constant") -> Tensor:
    """Pad the trailing axes by (before, after) each, and keep the layout, which torch does not in 1-D."""
    flat = [amount for pair in reversed(amounts) for amount in pair]
    if not any(flat):
        return input
    last = input.dim() == len(amounts) + 2 and layout.is_channels_last(input)
    return layout.dense(by_parts(torch.nn.functional.pad, input, flat, mode), last)


def _named_padding(
    input: Tensor, name: str, spans: Sequence[int], stride: Sequence[int]
) -> tuple[Tensor, Size]:
    if name == "valid":
        return input, 0
    if name != "same":
        raise RuntimeError(f"padding must be 'same', 'valid' or a size, but got {name!r}")
    if any(step != 1 for step in stride):
        raise RuntimeError("padding='same' is not supported for strided convolutions")
    return pad(input, [(0, (span - 1) % 2) for span in spans]), [(span - 1) // 2 for span in spans]


def _at_least(least: int, name: str, value: Size, rank: int) -> tuple[int, ...]:
    values = per_axis(name, value, rank)
    if not all(hasattr(each, "__index__") for each in values):
        raise TypeError(f"{name} must be whole numbers, but got {value}")
    if min(values) < least:
        raise RuntimeError(f"{name} must be at least {least}, but got {value}")
    return values


def _check_tensors(
    rank: int, input: Tensor, weight: Tensor, bias: Tensor | None, groups: int, transposed: bool
) -> None:
    if input.dim() not in (rank + 1, rank + 2):
        expected = f"{rank + 1}-D (unbatched) or {rank + 2}-D (batched)"
        raise RuntimeError(f"input must be {expected}, but has shape {tuple(input.shape)}")
    if weight.dim() != rank + 2 or 0 in weight.shape[2:]:
        raise RuntimeError(
            f"weight must be {rank + 2}-D with a non-empty kernel, but has shape {tuple(weight.shape)}"
        )
    if groups < 1 or weight.shape[0] % groups:
        raise RuntimeError(
            f"groups must be a positive divisor of weight's {weight.shape[0]} rows, but got {groups}"
        )
    channels = (weight.shape[1] * groups, weight.shape[0])
    inputs, outputs = channels[::-1] if transposed else channels
    if input.shape[-rank - 1] != inputs:
        raise RuntimeError(f"input must have {inputs} channels, but has shape {tuple(input.shape)}")
    if 0 in input.shape[-rank:] and input.shape[0] != 0:
        raise RuntimeError(
            f"input may be empty only along its batch axis, but has shape {tuple(input.shape)}"
        )
    require("bias", bias, shape=(outputs,), dtype=weight.dtype, device=weight.device)
