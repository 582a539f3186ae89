"""The batched complex matrix product inside the unfolding and FFT algorithms."""

from torch import Tensor

from complextorch_fast.ops.matmul import portable
from complextorch_fast.ops.matmul.choice import block_wins_on_cpu
from complextorch_fast.ops.matmul.problem import Matmul
from complextorch_fast.runtime.precision import cpu_matmul_is_reduced


def product(a: Tensor, b: Tensor) -> Tensor:
    if a.dim() == 3 and a.shape[0] == 1:
        return product(a[0], b[0])[None]
    problem = Matmul(a, b)
    # The switch for matmuls must not lower a convolution's precision, and it leaves complex ones alone.
    if block_wins_on_cpu(problem) and not cpu_matmul_is_reduced():
        return portable.block(problem)
    return portable.native(problem)
