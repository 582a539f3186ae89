"""Synthetic frames: clean waveforms through fading, a clock offset and a carrier offset, then noise."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator

from complextorch_fast.modulation.dataset import SAMPLES_PER_READ, Dataset, at_unit_power
from complextorch_fast.modulation.waveforms import SAMPLE_RATE, SAMPLES_PER_SYMBOL, WAVEFORMS, Waveform

GUARD_SAMPLES = 64
LARGEST_CARRIER_OFFSET = 500
LARGEST_CLOCK_OFFSET = 50
RICIAN_K = 4
PATH_DELAYS = np.array([0, 0.9, 1.7])
PATH_GAINS = np.array([1, 0.8, 0.3])
LONGEST_FRAME = 2048
"""Up to here the clock drifts by a quarter of a sample at most, and a straight line can follow that."""


def generate(
    frames_per_cell: int = 200, snrs: Sequence[int] = range(-20, 20, 2), seed: int = 0, samples: int = 128
) -> Dataset:
    """``frames_per_cell`` synthetic frames for each of 11 classes at each SNR.

    An SNR is the frame's signal power over the noise power in the whole sampled band, in dB.
    """
    if frames_per_cell < 1 or len(snrs) == 0:
        raise ValueError(f"need at least one frame and one SNR, but got {frames_per_cell} and {list(snrs)}")
    if not 1 <= samples <= LONGEST_FRAME:
        raise ValueError(f"samples must be from 1 to {LONGEST_FRAME}, but got {samples}")
    random = np.random.default_rng(seed)
    snr = torch.tensor(snrs).repeat_interleave(frames_per_cell)
    frames = torch.empty(len(WAVEFORMS), len(snr), samples, dtype=torch.complex64)
    step = SAMPLES_PER_READ // (samples + 2 * GUARD_SAMPLES)
    for waveform, of_class in zip(WAVEFORMS.values(), frames, strict=True):
        for rows, decibels in zip(of_class.split(step), snr.split(step), strict=True):
            signal = at_unit_power(torch.from_numpy(received(random, waveform, len(rows), samples)))
            noise = torch.from_numpy(_complex_normal(random, signal.shape)) * 10 ** (-decibels[:, None] / 20)
            rows.copy_(at_unit_power(signal + noise))
    return Dataset(
        frames=frames.flatten(0, 1),
        labels=torch.arange(len(WAVEFORMS)).repeat_interleave(len(snr)),
        snr=snr.repeat(len(WAVEFORMS)),
        classes=tuple(WAVEFORMS),
        source="synthetic data",
        synthetic=True,
    )


def received(random: Generator, waveform: Waveform, rows: int, samples: int) -> np.ndarray:
    """Rows with no noise, each with its own fading, symbol timing, clock offset, carrier offset and phase."""
    length = samples + -samples % SAMPLES_PER_SYMBOL + 2 * GUARD_SAMPLES
    frequency, kept = np.fft.fftfreq(length), slice(GUARD_SAMPLES, GUARD_SAMPLES + samples)
    gains = PATH_GAINS * (np.sqrt(RICIAN_K) + _complex_normal(random, (rows, len(PATH_GAINS))))
    timing = random.uniform(0, SAMPLES_PER_SYMBOL, (rows, 1))
    channel = gains @ _turns(-PATH_DELAYS[:, None] * frequency) * _turns(-timing * frequency)
    spectrum = np.fft.fft(waveform(random, rows, length)) * channel
    faded, slope = (np.fft.ifft(each)[:, kept] for each in (spectrum, 2j * np.pi * frequency * spectrum))
    clock, carrier = (
        random.uniform(-largest, largest, (rows, 1)) / SAMPLE_RATE
        for largest in (LARGEST_CLOCK_OFFSET, LARGEST_CARRIER_OFFSET)
    )
    time = np.arange(samples) - samples / 2
    return (faded + clock * time * slope) * _turns(random.random((rows, 1)) + carrier * time)


def _turns(turns: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * turns)


def _complex_normal(random: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return (random.standard_normal(shape) + 1j * random.standard_normal(shape)) / np.sqrt(2)
