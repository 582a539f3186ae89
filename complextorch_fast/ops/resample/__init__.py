from complextorch_fast.ops.resample.functional import interpolate

__all__ = ["interpolate"]
