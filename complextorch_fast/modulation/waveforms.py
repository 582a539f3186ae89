"""Clean baseband waveforms of RadioML 2016.10a's 11 classes, many rows at a time.

Filters act on each row's spectrum, so a row wraps around: keep only its middle.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

SAMPLE_RATE = 200e3
SAMPLES_PER_SYMBOL = 8
ROLL_OFF = 0.35
GFSK_BANDWIDTH_TIME = 0.35
FSK_INDEX = 0.5
AUDIO_BAND = (300, 8e3)
AM_DEPTH = 0.4
FM_RMS_DEVIATION = 15e3

Waveform = Callable[[Generator, int, int], np.ndarray]
"""``waveform(random, rows, samples)``, with ``samples`` a whole number of symbols."""


def filtered(signal: np.ndarray, response: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``response`` maps frequencies, in cycles per sample, to gains."""
    return np.fft.ifft(np.fft.fft(signal) * response(np.fft.fftfreq(signal.shape[-1])))


def root_raised_cosine(frequency: np.ndarray) -> np.ndarray:
    into_slope = (np.abs(frequency) * SAMPLES_PER_SYMBOL - (1 - ROLL_OFF) / 2) / ROLL_OFF
    return np.where(into_slope < 1, np.cos(np.pi / 2 * into_slope.clip(0, 1)), 0)


def _linear(constellation: np.ndarray) -> Waveform:
    def waveform(random: Generator, rows: int, samples: int) -> np.ndarray:
        impulses = np.zeros((rows, samples), complex)
        impulses[:, ::SAMPLES_PER_SYMBOL] = random.choice(
            constellation, (rows, samples // SAMPLES_PER_SYMBOL)
        )
        return filtered(impulses, root_raised_cosine)

    return waveform


def _psk(points: int) -> np.ndarray:
    return np.exp(2j * np.pi * np.arange(points) / points)


def _pam(levels: int) -> np.ndarray:
    return np.arange(1 - levels, levels, 2)


def _qam(levels: int) -> np.ndarray:
    return (_pam(levels)[:, None] + 1j * _pam(levels)).ravel()


def _fsk(bandwidth_time: float) -> Waveform:
    def gaussian(frequency: np.ndarray) -> np.ndarray:
        return np.exp(-np.log(2) / 2 * (frequency * SAMPLES_PER_SYMBOL / bandwidth_time) ** 2)

    def waveform(random: Generator, rows: int, samples: int) -> np.ndarray:
        bits = random.choice(_pam(2), (rows, samples // SAMPLES_PER_SYMBOL)).repeat(
            SAMPLES_PER_SYMBOL, axis=1
        )
        return _at_frequency(filtered(bits, gaussian).real * FSK_INDEX / (2 * SAMPLES_PER_SYMBOL))

    return waveform


def _at_frequency(cycles_per_sample: np.ndarray) -> np.ndarray:
    return np.exp(2j * np.pi * cycles_per_sample.cumsum(axis=1))


def _upper_sideband(random: Generator, rows: int, samples: int) -> np.ndarray:
    """The analytic signal of noise in the audio band; its real part has unit power."""
    low, high = np.divide(AUDIO_BAND, SAMPLE_RATE)
    audio = filtered(random.standard_normal((rows, samples)), lambda f: (low <= f) & (f <= high))
    return audio / audio.real.std(axis=1, keepdims=True)


def _double_sideband(random: Generator, rows: int, samples: int) -> np.ndarray:
    return (1 + AM_DEPTH * _upper_sideband(random, rows, samples).real).astype(complex)


def _wideband_fm(random: Generator, rows: int, samples: int) -> np.ndarray:
    return _at_frequency(_upper_sideband(random, rows, samples).real * FM_RMS_DEVIATION / SAMPLE_RATE)


WAVEFORMS: dict[str, Waveform] = {
    "8PSK": _linear(_psk(8)),
    "AM-DSB": _double_sideband,
    "AM-SSB": _upper_sideband,
    "BPSK": _linear(_psk(2)),
    "CPFSK": _fsk(np.inf),
    "GFSK": _fsk(GFSK_BANDWIDTH_TIME),
    "PAM4": _linear(_pam(4)),
    "QAM16": _linear(_qam(4)),
    "QAM64": _linear(_qam(8)),
    "QPSK": _linear(_psk(4)),
    "WBFM": _wideband_fm,
}
