"""Labelled I/Q frames, and their split into training, validation and test."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from complextorch_fast.modulation.errors import DataError

VALIDATION_STRIDE = 10
FEWEST_FRAMES = 6
SAMPLES_PER_READ = 2**20


class Frames(Protocol):
    """A complex64 tensor of shape (frames, samples), or a stand-in that reads rows when they are indexed."""

    @property
    def shape(self) -> torch.Size: ...

    def __getitem__(self, rows: Tensor | slice | int, /) -> Tensor: ...


class Split(NamedTuple):
    """Three disjoint sets of rows, each in ascending order."""

    training: Tensor
    validation: Tensor
    test: Tensor


@dataclass(frozen=True)
class Dataset:
    frames: Frames
    """Each at unit power."""
    labels: Tensor
    """Each frame's index into ``classes``."""
    snr: Tensor
    """Each frame's signal-to-noise ratio in dB, as its source labels it."""
    classes: tuple[str, ...]
    source: str = "frames"
    """What reports call these frames."""
    synthetic: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def samples(self) -> int:
        return self.frames.shape[1]

    def split(self, seed: int) -> Split:
        """Random halves with an equal share of each class and SNR; a tenth of the first is for validation."""
        if len(self) < FEWEST_FRAMES:
            raise DataError(f"a split needs {FEWEST_FRAMES} frames, but {self.source} has {len(self)}")
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        for key in (self.snr, self.labels):
            order = order[key[order].argsort(stable=True)]
        seen, test = order[0::2], order[1::2]
        validates = torch.arange(len(seen)) % VALIDATION_STRIDE == 0
        return Split(*(rows.sort().values for rows in (seen[~validates], seen[validates], test)))

    def fingerprints(self, rows: Tensor) -> Tensor:
        """A 64-bit hash of each frame, by which a copy of it is known in any file."""
        hashes = bytearray()
        for part in rows.split(max(1, SAMPLES_PER_READ // self.samples)):
            for frame in self.frames[part].numpy():
                hashes += hashlib.blake2b(frame.tobytes(), digest_size=8).digest()
        return torch.from_numpy(np.frombuffer(hashes, np.int64))


def at_unit_power(frames: Tensor) -> Tensor:
    """Each complex row scaled to a mean square of 1. A row of zeros stays as it is."""
    # Dividing by the peak first keeps the squares in range at any scale.
    parts = torch.view_as_real(frames.resolve_conj())
    peak = parts.detach().abs().amax((-2, -1), keepdim=True)
    parts = parts / peak.where(peak > 0, 1)
    power = 2 * parts.square().mean((-2, -1), keepdim=True)
    return torch.view_as_complex(parts / power.where(peak > 0, 1).sqrt())


def from_pairs(pairs: np.ndarray) -> Tensor:
    """Real (frames, samples, 2) of any type and scale, as complex64 frames at unit power."""
    wide = np.array(pairs, np.float64, order="C").reshape(-1).view(np.complex128)
    return at_unit_power(torch.from_numpy(wide).reshape(pairs.shape[:2])).to(torch.complex64)
