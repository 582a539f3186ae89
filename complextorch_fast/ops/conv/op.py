"""The registered convolution and its gradient. Transposing one only swaps the roles of x and y."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops.conv import formula
from complextorch_fast.ops.conv.choice import chooser
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv, Wanted
from complextorch_fast.ops.forms import emulated
from complextorch_fast.ops.formulas import pullback
from complextorch_fast.runtime import layout
from complextorch_fast.runtime.operator import Call, Complex, Gradients, Operator


@Operator
def conv(
    input: Complex,
    weight: Complex,
    bias: Complex | None,
    output_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    half: torch.dtype | None,
) -> Complex:
    if input.numel() == 0 or weight.numel() == 0:
        output = _empty_output(
            input, weight, bias, output_size, stride, padding, dilation, groups, transposed
        )
        return output.zero_() if bias is None else output.copy_(bias.view(-1, *[1] * len(stride)))
    x_size, y_size = (output_size, input.shape[2:]) if transposed else (input.shape[2:], output_size)
    geometry = _geometry(len(input), weight, x_size, y_size, stride, padding, dilation, groups)
    half, (input, weight) = emulated(half, input, weight)
    x, y = (None, input) if transposed else (input, None)
    wanted = Wanted(x=transposed, y=not transposed)
    results = chooser.run(Conv(geometry, x, y, weight, bias, wanted, layout.is_channels_last(input), half))
    return _or_nothing(results[0 if transposed else 1], input)


def _empty_output(
    input: Tensor, weight: Tensor, _: object, output_size: Sequence[int], *rest: object
) -> Tensor:
    groups, transposed = rest[3:5]
    channels = weight.shape[1] * groups if transposed else weight.shape[0]  # type: ignore[operator]
    return layout.empty(input, (input.shape[0], channels, *output_size), layout.is_channels_last(input))


conv.fake(_empty_output)
conv.formula(formula.conv)


@conv.gradient(keep=("input", "weight"))
def _(call: Call, grad: Tensor) -> Gradients:
    gradients = _both_gradients(call, grad, call.input, call.weight)
    if "bias" in call.needs:
        gradients["bias"] = grad.sum((0, *range(2, grad.dim())))
    return gradients


def _both_gradients(call: Call, grad: Tensor, input: Tensor, weight: Tensor) -> Gradients:
    for_input, for_weight = "input" in call.needs, "weight" in call.needs
    if not (for_input or for_weight):
        return {}
    gradients = _conv_backward(grad, input, weight, for_input, for_weight, *_layer(call))
    return dict(zip(("input", "weight"), gradients, strict=True))


def _layer(call: Call) -> tuple[Sequence[int], Sequence[int], Sequence[int], int, bool, torch.dtype | None]:
    return call.stride, call.padding, call.dilation, call.groups, call.transposed, call.half


@Operator
def _conv_backward(
    grad: Complex,
    input: Complex,
    weight: Complex,
    for_input: bool,
    for_weight: bool,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
    transposed: bool,
    half: torch.dtype | None,
) -> tuple[Complex, Complex]:
    """The gradients of the input and the weight; one that is not asked for is empty."""
    if input.numel() == 0 or grad.numel() == 0:
        grad_input, grad_weight = _empty_gradients(grad, input, weight, for_input, for_weight)
        return grad_input.zero_(), grad_weight.zero_()
    half, (grad, input, weight) = emulated(half, grad, input, weight)
    x, y = (grad, input) if transposed else (input, grad)
    geometry = _geometry(len(input), weight, x.shape[2:], y.shape[2:], stride, padding, dilation, groups)
    wanted = Wanted(x=for_input and not transposed, y=for_input and transposed, weight=for_weight)
    results = chooser.run(Conv(geometry, x, y, weight, None, wanted, layout.is_channels_last(input), half))
    return _or_nothing(results[1 if transposed else 0], input), _or_nothing(results[2], input)


def _empty_gradients(
    grad: Tensor, input: Tensor, weight: Tensor, for_input: bool, for_weight: bool, *_: object
) -> tuple[Tensor, Tensor]:
    grad_input = layout.empty(input, input.shape, layout.is_channels_last(input)) if for_input else None
    return _or_nothing(grad_input, input), weight.new_empty(weight.shape if for_weight else 0)


_conv_backward.fake(_empty_gradients)


@_conv_backward.formula
def _(grad: Tensor, input: Tensor, weight: Tensor, for_input: bool, for_weight: bool, *layer: Any) -> Any:
    found = pullback(lambda x, w: formula.conv(x, w, None, grad.shape[2:-1], *layer), grad, input, weight)
    return found[0] if for_input else grad.new_empty(0, 2), found[1] if for_weight else grad.new_empty(0, 2)


@_conv_backward.gradient(keep=("grad", "input", "weight"), differentiable=2)
def _(call: Call, of_input: Tensor | None, of_weight: Tensor | None) -> Gradients:
    of_input = of_input if call.for_input and of_input is not None else torch.zeros_like(call.input)
    of_weight = of_weight if call.for_weight and of_weight is not None else torch.zeros_like(call.weight)
    gradients = _both_gradients(call, call.grad, of_input, of_weight)
    if "grad" in call.needs:
        rest = (None, call.grad.shape[2:], *_layer(call))
        gradients["grad"] = conv(of_input, call.weight, *rest) + conv(call.input, of_weight, *rest)
    return gradients


def _or_nothing(result: Tensor | None, like: Tensor) -> Tensor:
    return like.new_empty(0) if result is None else result


def _geometry(
    batch: int,
    weight: Tensor,
    x_size: Sequence[int],
    y_size: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Geometry:
    y_channels, x_width, *kernel = weight.shape
    sizes = map(tuple, (x_size, y_size, kernel, stride, padding, dilation))
    return Geometry(batch, groups, x_width * groups, y_channels, *sizes)
