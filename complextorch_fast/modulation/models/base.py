"""What every classifier does with its input."""

from torch import Tensor, nn

from complextorch_fast.modulation.dataset import at_unit_power
from complextorch_fast.modulation.errors import DataError
from complextorch_fast.runtime.checks import require_complex


class Classifier(nn.Module):
    """Complex frames (batch, samples) at any scale in, real logits (batch, classes) out."""

    samples: int | None = None
    """The one length of frame that the model takes, if it cannot take any."""

    def forward(self, frames: Tensor) -> Tensor:
        require_complex("frames", frames)
        if frames.dim() != 2 or frames.shape[1] == 0:
            raise DataError(f"frames must have shape (batch, samples), but got {tuple(frames.shape)}")
        if self.samples not in (None, frames.shape[1]):
            raise DataError(f"this model takes frames of {self.samples} samples only, not {frames.shape[1]}")
        return self.logits(at_unit_power(frames))

    def logits(self, frames: Tensor) -> Tensor:
        raise NotImplementedError
