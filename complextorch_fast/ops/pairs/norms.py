"""The whitening norms of a pair. Their parameters and statistics are real already."""

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec

from torch import Tensor

from complextorch_fast.ops import norm
from complextorch_fast.ops.pairs.conversion import Pair, joined, require_pair, separated

P = ParamSpec("P")


def _of_pair(function: Callable[Concatenate[Tensor, P], Tensor]) -> Callable[Concatenate[Pair, P], Pair]:
    def on_pair(input: Pair, *args: P.args, **keywords: P.kwargs) -> Pair:
        require_pair("input", input)
        return separated(function(joined(input), *args, **keywords))

    functools.update_wrapper(on_pair, function, ("__name__", "__qualname__"))
    on_pair.__doc__ = f"``functional.{function.__name__}`` of a (real, imag) pair."
    return on_pair


batch_norm = _of_pair(norm.batch_norm)
group_norm = _of_pair(norm.group_norm)
instance_norm = _of_pair(norm.instance_norm)
layer_norm = _of_pair(norm.layer_norm)
