from complextorch_fast.ops.norm.functional import (
    add_layer_norm,
    batch_norm,
    batch_norm_crelu,
    group_norm,
    instance_norm,
    layer_norm,
    rms_norm,
)
from complextorch_fast.ops.norm.naive import naive_batch_norm

__all__ = [
    "add_layer_norm",
    "batch_norm",
    "batch_norm_crelu",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "naive_batch_norm",
    "rms_norm",
]
