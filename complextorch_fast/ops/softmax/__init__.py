from complextorch_fast.ops.softmax.functional import softmax

__all__ = ["softmax"]
