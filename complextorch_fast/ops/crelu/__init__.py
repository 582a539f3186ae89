from complextorch_fast.ops.crelu.op import crelu

__all__ = ["crelu"]
