"""Synthetic frames: clean waveforms through a fading channel with a carrier offset, then noise."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from complextorch_fast.modulation.dataset import Dataset, at_unit_power
from complextorch_fast.modulation.waveforms import SAMPLE_RATE, SAMPLES_PER_SYMBOL, WAVEFORMS, filtered

FRAME_SAMPLES = 128
GUARD_SAMPLES = 64
LARGEST_CARRIER_OFFSET = 500
RICIAN_K = 4
PATH_DELAYS = np.array([0, 0.9, 1.7])
PATH_GAINS = np.array([1, 0.8, 0.3])


def generate(frames_per_cell: int = 60, snrs: Sequence[int] = range(-20, 20, 2), seed: int = 0) -> Dataset:
    """``frames_per_cell`` synthetic frames of 128 samples for each of 11 classes at each SNR.

    An SNR is the frame's signal power over the noise power in the whole sampled band, in dB.
    """
    if frames_per_cell < 1 or len(snrs) == 0:
        raise ValueError(f"need at least one frame and one SNR, but got {frames_per_cell} and {list(snrs)}")
    random = np.random.default_rng(seed)
    snr = np.repeat(snrs, frames_per_cell)
    frames = []
    for waveform in WAVEFORMS.values():
        signal = _received(random, waveform(random, len(snr), FRAME_SAMPLES + 2 * GUARD_SAMPLES))
        noise = _complex_normal(random, signal.shape) * 10 ** (-snr[:, None] / 20)
        frames.append(at_unit_power(signal + noise).astype(np.complex64))
    return Dataset(
        frames=torch.from_numpy(np.concatenate(frames)),
        labels=torch.arange(len(WAVEFORMS)).repeat_interleave(len(snr)),
        snr=torch.from_numpy(snr).repeat(len(WAVEFORMS)),
        classes=tuple(WAVEFORMS),
        synthetic=True,
    )


def _received(random: Generator, clean: np.ndarray) -> np.ndarray:
    """The middle of each row at unit power, with its own fading, symbol timing, carrier offset and phase."""
    rows = len(clean)
    gains = PATH_GAINS * (np.sqrt(RICIAN_K) + _complex_normal(random, (rows, len(PATH_GAINS))))
    timing = random.uniform(0, SAMPLES_PER_SYMBOL, (rows, 1))

    def channel(frequency: np.ndarray) -> np.ndarray:
        return gains @ _turns(-PATH_DELAYS[:, None] * frequency) * _turns(-timing * frequency)

    faded = filtered(clean, channel)[:, GUARD_SAMPLES:-GUARD_SAMPLES]
    offset = random.uniform(-1, 1, (rows, 1)) * LARGEST_CARRIER_OFFSET / SAMPLE_RATE
    return at_unit_power(faded * _turns(random.random((rows, 1)) + offset * np.arange(FRAME_SAMPLES)))


def _turns(turns: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * turns)


def _complex_normal(random: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)
