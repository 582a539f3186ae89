from complextorch_fast.ops.attention.functional import scaled_dot_product_attention
from complextorch_fast.ops.attention.rotary import rotary_embedding

__all__ = ["rotary_embedding", "scaled_dot_product_attention"]
