"""Products of pairs.

Interleaving the parts and parting them again costs two passes, which only a product that is bound by its
arithmetic earns back. The others stay real, with fewer passes than four products and two sums take.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops import conv
from complextorch_fast.ops import matmul as matrices
from complextorch_fast.ops.conv.functional import Size
from complextorch_fast.ops.pairs.conversion import Pair, joined, require_pair, separated
from complextorch_fast.runtime.cpu import prefers_onednn
from complextorch_fast.runtime.modes import is_traced, is_transformed, surely
from complextorch_fast.runtime.paths import AUTO, forced

# A matrix product is wide from this many entries in its weight, and this many rows.
WIDE_WEIGHT, WIDE_ROWS = 2**18, 128
# A convolution is, from this many terms in each output and this many positions.
WIDE_FAN, WIDE_POSITIONS = 256, 256
LONG_KERNEL = 31
# Up to this many input channels, putting the parts side by side costs less than adding up the outputs.
FEW_CHANNELS = 8


def linear(input: Pair, weight: Pair, bias: Pair | None = None) -> Pair:
    """``input @ weight.T + bias``, for (*, in) input and an (out, in) weight."""
    _require_operands(input, weight, bias)
    (x, y), (a, b) = input, weight
    # The complex functional also names what is wrong with the shapes.
    fits = a.dim() == 2 and x.shape[-1:] == a.shape[1:] and (bias is None or bias[0].shape == a.shape[:1])
    if not fits or _needs_complex(x, a) or _is_wide(x, *a.shape):
        return _by_complex(matrices.linear, input, weight, bias)
    shape, a, b = (*x.shape[:-1], a.shape[0]), a.t(), b.t()
    if x.dim() != 2:
        x, y = (part.reshape(math.prod(shape[:-1]), a.shape[0]) for part in input)
    real, imag = (x.mm(a), x.mm(b)) if bias is None else (bias[0].addmm(x, a), bias[1].addmm(x, b))
    real, imag = real.addmm_(y, b, alpha=-1), imag.addmm_(y, a)
    return (real, imag) if len(shape) == 2 else (real.view(shape), imag.view(shape))


def matmul(input: Pair, other: Pair) -> Pair:
    """``torch.matmul``, batched and broadcast."""
    require_pair("input", input)
    require_pair("other", other)
    (x, y), (a, b) = input, other
    if _needs_complex(x, a) or (min(x.dim(), a.dim()) > 1 and _is_wide(x, *a.shape[-2:])):
        return separated(matrices.matmul(joined(input), joined(other)))
    if x.dim() == 2 == a.dim():
        return (x @ a).addmm_(y, b, alpha=-1), (x @ b).addmm_(y, a)
    return (x @ a).sub_(y @ b), (x @ b).add_(y @ a)


def _convolution(name: str) -> Callable[..., Pair]:
    def convolution(
        input: Pair,
        weight: Pair,
        bias: Pair | None = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Pair:
        """As in ``torch.nn.functional``. The output keeps the input's layout."""
        return _convolve(name, input, weight, bias, groups, (stride, padding, dilation, groups))

    convolution.__name__ = convolution.__qualname__ = name
    return convolution


def _transposed_convolution(name: str) -> Callable[..., Pair]:
    def convolution(
        input: Pair,
        weight: Pair,
        bias: Pair | None = None,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
    ) -> Pair:
        """As in ``torch.nn.functional``. The output keeps the input's layout."""
        return _convolve(
            name, input, weight, bias, groups, (stride, padding, output_padding, groups, dilation)
        )

    convolution.__name__ = convolution.__qualname__ = name
    return convolution


conv1d, conv2d, conv3d = (_convolution(f"conv{rank}d") for rank in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = (
    _transposed_convolution(f"conv_transpose{rank}d") for rank in (1, 2, 3)
)


def _convolve(
    name: str, input: Pair, weight: Pair, bias: Pair | None, groups: int, options: tuple[Any, ...]
) -> Pair:
    _require_operands(input, weight, bias)
    (x, y), (a, b) = input, weight
    if _needs_complex(x, a) or not _stays_real(x, a, options[0]):
        return _by_complex(getattr(conv, name), input, weight, bias, *options)
    product = getattr(torch.nn.functional, name)
    real_bias, imag_bias = (None, None) if bias is None else bias
    axis = 0 if "transpose" in name else 1
    if groups == 1 and a.shape[axis] <= min(FEW_CHANNELS, a.shape[1 - axis]):
        both = torch.cat([x, y], 1)
        real = product(both, torch.cat([a, -b], axis), real_bias, *options)
        return real, product(both, torch.cat([b, a], axis), imag_bias, *options)
    real = product(x, a, real_bias, *options).add_(product(y, -b, None, *options))
    return real, product(x, b, imag_bias, *options).add_(product(y, a, None, *options))


def _stays_real(input: Tensor, weight: Tensor, stride: Size) -> bool:
    if input.dim() != weight.dim() or weight.dim() < 3:
        return False
    taps = math.prod(weight.shape[2:])
    if not input.is_contiguous():
        # torch keeps channels-last in 2-D only, and there oneDNN's strided 1x1 kernels write out of bounds.
        unstrided = (stride if isinstance(stride, int) else max(stride)) == 1
        if input.dim() != 4 or not (taps > 1 or unstrided):
            return False
    elif not weight.is_contiguous():  # torch would give the output the weight's layout.
        return False
    is_deep = max(weight.shape[2:]) >= LONG_KERNEL or (taps > 1 and min(weight.shape[:2]) * taps >= WIDE_FAN)
    return not is_deep or surely(input.shape[0] * math.prod(input.shape[2:]) < WIDE_POSITIONS)


def _is_wide(input: Tensor, first: int, second: int) -> bool:
    """Where BLAS reaches the processor's peak, no complex product beats four real ones."""
    if first * second < WIDE_WEIGHT or (input.is_cpu and (is_traced() or not prefers_onednn(input))):
        return False
    return surely(math.prod(input.shape[:-1]) >= WIDE_ROWS)


def _needs_complex(input: Tensor, weight: Tensor) -> bool:
    """The complex functionals have the rules for precision, for ``force`` and for transforms."""
    return (
        input.dtype != weight.dtype
        or input.element_size() < 4
        or torch._C._is_any_autocast_enabled()
        or is_transformed()
        or (not is_traced() and forced.get() != AUTO)
    )


def _by_complex(
    function: Callable[..., Tensor], input: Pair, weight: Pair, bias: Pair | None, *options: Any
) -> Pair:
    return separated(
        function(joined(input), joined(weight), None if bias is None else joined(bias), *options)
    )


def _require_operands(input: Pair, weight: Pair, bias: Pair | None) -> None:
    require_pair("input", input)
    require_pair("weight", weight)
    if bias is not None:
        require_pair("bias", bias)
