from complextorch_fast.ops.loss.distance import (
    cauchy_error,
    fourth_pow_error,
    log_cosh_error,
    mse_loss,
    quad_error,
    split_l1_loss,
)
from complextorch_fast.ops.loss.polar import log_error, perp_ssim_loss, polar_loss
from complextorch_fast.ops.loss.similarity import ssim
from complextorch_fast.ops.loss.split import split_loss, split_ssim, split_ssim_loss

__all__ = [
    "cauchy_error",
    "fourth_pow_error",
    "log_cosh_error",
    "log_error",
    "mse_loss",
    "perp_ssim_loss",
    "polar_loss",
    "quad_error",
    "split_l1_loss",
    "split_loss",
    "split_ssim",
    "split_ssim_loss",
    "ssim",
]
