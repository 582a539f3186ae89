"""Labelled I/Q frames."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor


class DataError(ValueError):
    """A data file cannot be used. The message says why."""


@dataclass(frozen=True)
class Dataset:
    frames: Tensor
    """Complex64, (frames, samples), each at unit power."""
    labels: Tensor
    """Each frame's index into ``classes``."""
    snr: Tensor
    """Each frame's signal-to-noise ratio in dB, as its source labels it."""
    classes: tuple[str, ...]
    synthetic: bool = False

    def __len__(self) -> int:
        return len(self.frames)

    def subset(self, chosen: Tensor) -> "Dataset":
        return replace(self, frames=self.frames[chosen], labels=self.labels[chosen], snr=self.snr[chosen])

    def halves(self, seed: int) -> tuple["Dataset", "Dataset"]:
        """A random split that gives each half an equal share, to within one frame, of each class and SNR."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        for key in (self.snr, self.labels):
            order = order[key[order].argsort(stable=True)]
        return self.subset(order[0::2]), self.subset(order[1::2])


def at_unit_power(frames: np.ndarray) -> np.ndarray:
    """Each complex128 row scaled to a mean square of 1. A row of zeros stays as it is."""
    # Dividing by the peak first keeps the squares in range at any scale.
    parts = np.ascontiguousarray(frames).view(np.float64)
    peak = np.abs(parts).max(axis=-1, keepdims=True)
    parts = parts / np.where(peak > 0, peak, 1)
    power = 2 * np.square(parts).mean(axis=-1, keepdims=True)
    return (parts / np.sqrt(np.where(peak > 0, power, 1))).view(np.complex128)
