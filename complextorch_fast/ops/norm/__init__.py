from complextorch_fast.ops.norm.functional import batch_norm

__all__ = ["batch_norm"]
