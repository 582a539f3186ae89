from collections.abc import Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from complextorch_fast.runtime.precision import Precision, gpu_precision
from complextorch_fast.runtime.tuner import size_class


class Matmul(NamedTuple):
    """``input @ other + bias``, contiguous.

    Both operands are 2-D, or both 3-D with no bias. Either may have any strides and a lazy conjugate.
    """

    input: Tensor
    other: Tensor
    bias: Tensor | None = None
    half: torch.dtype | None = None

    @property
    def sizes(self) -> tuple[int, int, int]:
        """Rows, inner size and columns."""
        return self.input.shape[-2], *self.other.shape[-2:]  # type: ignore[return-value]

    @property
    def precision(self) -> Precision:
        return gpu_precision("matmul", self.half)

    def shape_class(self) -> Hashable:
        batch = self.input.shape[0] if self.input.dim() == 3 else 1
        # A batch counts for more than rows do, since each of its entries is a whole product.
        sizes = map(size_class, (32 * batch, *self.sizes))
        return *sizes, is_row_major(self.input), is_row_major(self.other)


def is_row_major(matrix: Tensor) -> bool:
    return matrix.stride(-1) == 1 or matrix.stride(-2) != 1
