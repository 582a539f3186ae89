"""A matrix product on the Triton Gauss kernels, as a convolution with one tap and the batch as its groups."""

from torch import Tensor

from complextorch_fast.ops.gauss.config import FORMATS, ROW_SUM_FORMATS
from complextorch_fast.ops.matmul.problem import Matmul
from complextorch_fast.runtime.launch import on_device_of


def gauss(problem: Matmul) -> Tensor:
    from complextorch_fast.ops.gauss import launch

    input, other, bias, _ = problem
    rows, inner, columns = problem.sizes
    output = input.new_empty(*input.shape[:-1], columns)
    with on_device_of(input):
        # A long sum with few outputs, such as a weight's gradient, must be shared out to fill the card.
        if bias is None and inner >= 4 * max(rows, columns) and rows * columns <= 2**20:
            format = ROW_SUM_FORMATS[problem.precision]
            left = launch.Operand(launch.pack(_as_positions(input.mT), format, "left"))
            right = launch.Operand(launch.pack(_as_positions(other), format, "right"))
            launch.sum_over_rows(left, right, (inner, 1, 1, 1), _as_positions(output))
        else:
            format = FORMATS[problem.precision]
            left = launch.Operand(launch.pack(_as_positions(input), format, "left"))
            right = launch.Operand(launch.pack(_as_positions(other.mT), format, "right"))
            launch.sum_over_channels(left, right, (1, 1, 1), _as_positions(output), bias)
    return output


def _as_positions(matrix: Tensor) -> Tensor:
    return (matrix if matrix.dim() == 3 else matrix[None])[:, :, None, None, None]
