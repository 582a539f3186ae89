"""A matrix product on the Triton Gauss kernels, as a convolution with one tap and the batch as its groups."""

from torch import Tensor

from complextorch_fast.ops.gauss import config
from complextorch_fast.ops.matmul.problem import Matmul
from complextorch_fast.runtime.launch import on_device_of
from complextorch_fast.runtime.precision import Precision


def gauss(problem: Matmul) -> Tensor:
    input, other, bias, _ = problem
    output = input.new_empty(*input.shape[:-1], other.shape[-1])
    a, b, out = (each if each.dim() == 3 else each[None] for each in (input, other, output))
    with on_device_of(input):
        _multiply_in_pieces(a, b, bias, out, problem.precision)
    return output


def _multiply_in_pieces(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor, precision: Precision) -> None:
    """Halve the longest axis until the packed operands are small enough."""
    batch, rows, inner, columns = sizes = (*a.shape, b.shape[2])
    packed = batch * (rows + columns + 2 * config.LANES) * (inner + config.LANES)
    if packed <= config.MOST_PACKED:
        _multiply(a, b, bias, out, precision)
        return
    axis = max(range(4), key=sizes.__getitem__)
    for first, half in ((True, slice(sizes[axis] // 2)), (False, slice(sizes[axis] // 2, None))):
        g, m, k, n = (half if each == axis else slice(None) for each in range(4))
        if axis == 2 and not first:
            rest = out.new_empty(out.shape)
            _multiply_in_pieces(a[..., k], b[:, k], None, rest, precision)
            out += rest
        else:
            _multiply_in_pieces(
                a[g, m, k], b[g, k, n], None if bias is None else bias[n], out[g, m, n], precision
            )


def _multiply(a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor, precision: Precision) -> None:
    from complextorch_fast.ops.gauss import launch  # It imports Triton.

    (_, rows, inner), columns = a.shape, b.shape[2]
    # A long sum with few outputs, such as a weight's gradient, must be shared out to fill the card.
    sums_over_rows = bias is None and inner >= 4 * max(rows, columns) and rows * columns <= 2**20
    format = (config.ROW_SUM_FORMATS if sums_over_rows else config.FORMATS)[precision]
    a, b = (a.mT, b) if sums_over_rows else (a, b.mT)
    left = launch.Operand(launch.pack(_as_positions(a), format, "left"))
    right = launch.Operand(launch.pack(_as_positions(b), format, "right"))
    if sums_over_rows:
        launch.sum_over_rows(left, right, (inner, 1, 1, 1), _as_positions(out))
    else:
        launch.sum_over_channels(left, right, (1, 1, 1), _as_positions(out), bias)


def _as_positions(matrices: Tensor) -> Tensor:
    return matrices[:, :, None, None, None]
