"""The PyTorch path: a ``plan`` cuts a tensor into tiles, and a ``whitener`` passes over them."""

from complextorch_fast.ops.norm.portable.run import backward, forward, measure

__all__ = ["backward", "forward", "measure"]
