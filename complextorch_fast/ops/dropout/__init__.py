from complextorch_fast.ops.dropout.functional import dropout, dropout1d, dropout2d, dropout3d

__all__ = ["dropout", "dropout1d", "dropout2d", "dropout3d"]
