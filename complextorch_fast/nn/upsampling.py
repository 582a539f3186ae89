"""Resampling layers."""

from torch import Tensor, nn

from complextorch_fast.nn import functional as F

__all__ = ["Upsample"]


class Upsample(nn.Upsample):
    """``upsample(x) + j upsample(y)``, with the arguments of ``torch.nn.Upsample``."""

    def forward(self, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return F.interpolate(input, self.size, self.scale_factor, *options)
