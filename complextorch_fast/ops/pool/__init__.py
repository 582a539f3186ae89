from complextorch_fast.ops.pool.average import avg_pool1d, avg_pool2d, avg_pool3d
from complextorch_fast.ops.pool.largest import mag_max_pool1d, mag_max_pool2d, mag_max_pool3d
from complextorch_fast.ops.pool.op import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "mag_max_pool1d",
    "mag_max_pool2d",
    "mag_max_pool3d",
]
