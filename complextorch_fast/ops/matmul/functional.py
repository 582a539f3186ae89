"""``linear``, ``matmul`` and ``bilinear``: their checks, and the reduction of each to one matrix product."""

import math

import torch
from torch import Tensor

from complextorch_fast.ops.matmul.choice import is_small
from complextorch_fast.ops.matmul.op import multiply
from complextorch_fast.runtime import paths
from complextorch_fast.runtime.checks import require, require_tensor
from complextorch_fast.runtime.operator import may_be_skipped
from complextorch_fast.runtime.precision import autocast_dtype, promote
from complextorch_fast.runtime.views import by_parts, conjugated, reshaped, transposed


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """``input @ weight.T + bias``, for (*, in) input and an (out, in) weight."""
    input, weight, bias = promote(input, weight, bias)
    if weight.dim() != 2:
        raise RuntimeError(f"weight must have shape (out, in), but got {tuple(weight.shape)}")
    outputs, inputs = weight.shape
    _require_features("input", input, inputs)
    require("bias", bias, shape=(outputs,), dtype=weight.dtype, device=weight.device)
    half = autocast_dtype(input)
    if _is_left_to_torch(input, input.numel() * outputs, half):
        return torch.nn.functional.linear(input, weight, bias)
    if input.dim() == 2:
        return multiply(input, transposed(weight), bias, half)
    return reshaped(multiply(_as_rows(input), transposed(weight), bias, half), (*input.shape[:-1], outputs))


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """``torch.matmul``, batched and broadcast. ``.conj()``, ``.mT`` and ``.mH`` cost no copy."""
    require_tensor("input", input)
    require_tensor("other", other)
    if input.is_complex() and other.dtype not in (torch.complex64, torch.complex128):
        other, input, _ = promote(other, input, names=("other", "input"))
    else:
        input, other, _ = promote(input, other, names=("input", "other"))
    if other.dim() == 0:
        raise RuntimeError("other must have at least one dimension")
    _require_features("input", input, other.shape[-2 if other.dim() > 1 else 0])
    batches = zip(reversed(input.shape[:-2]), reversed(other.shape[:-2]), strict=False)
    if any(a != b and a != 1 and b != 1 for a, b in batches):
        raise RuntimeError(f"input {tuple(input.shape)} and other {tuple(other.shape)} do not broadcast")
    half = autocast_dtype(input)
    columns, rows = (each.shape[axis] if each.dim() > 1 else 1 for each, axis in ((other, -1), (input, -2)))
    if _is_left_to_torch(input, max(input.numel() * columns, other.numel() * rows), half):
        return torch.matmul(input, other)
    output = _batched(
        input if input.dim() > 1 else _with_axis(input, 0),
        other if other.dim() > 1 else _with_axis(other, 1),
        half,
    )
    output = output if input.dim() > 1 else output.squeeze(-2)
    return output if other.dim() > 1 else output.squeeze(-1)


def bilinear(
    input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None, conjugate: bool = True
) -> Tensor:
    """``conj(input1) @ weight[k] @ input2 + bias[k]`` for each k; without ``conjugate``, torch's form."""
    input2, weight, bias = promote(input2, weight, bias, names=("input2", "weight"))
    input1, weight, _ = promote(input1, weight, names=("input1", "weight"))
    if weight.dim() != 3:
        raise RuntimeError(f"weight must have shape (out, in1, in2), but got {tuple(weight.shape)}")
    outputs, first, second = weight.shape
    _require_features("input1", input1, first)
    _require_features("input2", input2, second)
    if input1.shape[:-1] != input2.shape[:-1]:
        raise RuntimeError(
            f"input1 and input2 differ in batch shape: {input1.shape[:-1]}, {input2.shape[:-1]}"
        )
    require("bias", bias, shape=(outputs,), dtype=weight.dtype, device=weight.device)
    input1 = conjugated(input1) if conjugate else input1
    # Of the two orders of summation, take the one with the smaller intermediate.
    if second <= outputs:
        return linear((_with_axis(input1, -1) * _with_axis(input2, -2)).flatten(-2), weight.flatten(1), bias)
    partial = linear(input2, weight.flatten(0, 1)).unflatten(-1, (outputs, first))
    output = (partial * _with_axis(input1, -2)).sum(-1)
    return output if bias is None else output + bias


def _require_features(name: str, tensor: Tensor, features: int) -> None:
    if tensor.dim() == 0 or tensor.shape[-1] != features:
        raise RuntimeError(f"{name} must have shape (*, {features}), but got {tuple(tensor.shape)}")


def _is_left_to_torch(input: Tensor, work: int, half: torch.dtype | None) -> bool:
    if half is None and may_be_skipped() and is_small(input, work):
        paths.record("matmul", "torch", "native", "too small for anything to beat torch's own op")
        return True
    return False


def _with_axis(tensor: Tensor, axis: int) -> Tensor:
    return by_parts(torch.unsqueeze, tensor, axis)


def _as_rows(tensor: Tensor) -> Tensor:
    return reshaped(tensor, (math.prod(tensor.shape[:-1]), tensor.shape[-1]))


def _batched(input: Tensor, other: Tensor, half: torch.dtype | None) -> Tensor:
    batch = torch.broadcast_shapes(input.shape[:-2], other.shape[:-2])
    shape = (*batch, input.shape[-2], other.shape[-1])
    # An operand that the whole batch shares makes one large product, and its gradient is summed within it.
    if math.prod(other.shape[:-2]) == 1:
        return multiply(_as_rows(input), _as_rows(other), None, half).view(shape)
    if math.prod(input.shape[:-2]) == 1:
        transposed = multiply(_as_rows(other.mT), _as_rows(input).T, None, half)
        return transposed.view(*batch, shape[-1], shape[-2]).mT.contiguous()
    a, b = (
        by_parts(Tensor.expand, each, *batch, -1, -1).reshape(math.prod(batch), *each.shape[-2:])
        for each in (input, other)
    )
    return multiply(a, b, None, half).view(shape)
