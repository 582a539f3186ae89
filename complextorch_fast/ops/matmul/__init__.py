from complextorch_fast.ops.matmul.functional import bilinear, linear, matmul

__all__ = ["bilinear", "linear", "matmul"]
