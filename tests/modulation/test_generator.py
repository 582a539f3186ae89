import numpy as np
import pytest
import torch

from complextorch_fast.modulation import generate, generator
from complextorch_fast.modulation.waveforms import WAVEFORMS, filtered, root_raised_cosine


def clean(name):
    return WAVEFORMS[name](np.random.default_rng(0), 50, 256)


def test_frames_are_seeded_labelled_and_at_unit_power():
    data = generate(3, snrs=[-4, 6], seed=1)
    assert data.synthetic
    assert (data.frames.shape, data.frames.dtype) == ((66, 128), torch.complex64)
    assert data.labels.bincount().tolist() == [6] * len(data.classes)
    torch.testing.assert_close(data.frames.abs().square().mean(1), torch.ones(66))
    assert torch.equal(data.frames, generate(3, snrs=[-4, 6], seed=1).frames)
    assert not torch.equal(data.frames, generate(3, snrs=[-4, 6], seed=2).frames)


@pytest.mark.parametrize("snr", [-6, 0, 12])
def test_the_labelled_snr_is_the_true_one(snr):
    data = generate(300, snrs=[snr])
    frames = data.frames[data.labels == data.classes.index("QPSK")]
    spectrum = torch.fft.fft(frames * torch.hann_window(128)).abs().square().mean(0)
    noise = spectrum[torch.fft.fftfreq(128).abs() > 0.2].mean()
    assert 10 * torch.log10(spectrum.mean() / noise - 1) == pytest.approx(snr, abs=0.4)


@pytest.mark.parametrize(
    ("name", "points"), [("BPSK", 2), ("QPSK", 4), ("8PSK", 8), ("PAM4", 4), ("QAM16", 16), ("QAM64", 64)]
)
def test_a_matched_filter_recovers_the_constellation(name, points):
    symbols = 8 * filtered(clean(name), root_raised_cosine)[:, ::8]
    assert len(np.unique(symbols.round(6))) == points


@pytest.mark.parametrize("name", ["CPFSK", "GFSK", "WBFM"])
def test_frequency_modulation_has_a_constant_envelope(name):
    np.testing.assert_allclose(np.abs(clean(name)), 1)


def test_single_sideband_has_no_lower_one():
    spectrum = np.abs(np.fft.fft(clean("AM-SSB")))
    assert spectrum[:, 128:].max() < 1e-9 * spectrum.max()


@pytest.mark.parametrize("name", ["CPFSK", "GFSK"])
def test_a_discriminator_recovers_the_bits_of_fsk_at_index_one_half(name):
    signal, bits = clean(name), np.random.default_rng(0).choice([-1, 1], (50, 32))
    turned = np.angle(signal[:, 15::8] / signal[:, 7:-1:8])
    np.testing.assert_array_equal(np.sign(turned), bits[:, 1:])
    assert np.abs(turned).max() == pytest.approx(np.pi / 2, rel=1e-3)


# 99% of the power, in symbol rates of 25 kHz. Root-raised-cosine: 1.17. MSK: 1.18. GMSK at BT 0.35: 0.95.
# AM: the audio's 8 kHz on one side or both. FM: 2.58 deviations of 15 kHz on each side.
@pytest.mark.parametrize(
    ("name", "width"),
    [("QAM16", 1.17), ("CPFSK", 1.18), ("GFSK", 0.95), ("AM-SSB", 0.305), ("AM-DSB", 0.595), ("WBFM", 3.1)],
)
def test_occupied_bandwidth(name, width):
    signal = WAVEFORMS[name](np.random.default_rng(0), 60, 4096) * np.hanning(4096)
    power = np.fft.fftshift(np.abs(np.fft.fft(signal)) ** 2, 1).sum(0).cumsum()
    low, high = np.searchsorted(power / power[-1], [0.005, 0.995])
    assert 8 * (high - low) / 4096 == pytest.approx(width, rel=0.05)


def test_the_channels_offsets_and_fading():
    def tone(cycles):
        return lambda _, rows, samples: np.tile(np.exp(2j * np.pi * cycles * np.arange(samples)), (rows, 1))

    carrier, side = (
        generator.received(np.random.default_rng(0), tone(each), 2000, 128) for each in (0, 1 / 8)
    )
    hertz = [np.angle(each[:, 1:] / each[:, :-1]).mean(1) / (2 * np.pi) * 200e3 for each in (carrier, side)]
    assert np.abs(hertz[0]).max() == pytest.approx(500, rel=0.01)
    # A clock that is off by 50 Hz in 200 kHz moves a tone by the same share.
    assert np.abs(hertz[1] - hertz[0] - 25e3).max() == pytest.approx(50 / 8, rel=0.01)
    assert np.abs(np.exp(1j * np.angle(carrier[:, 0])).mean()) < 0.06
    # The paths' direct parts add in amplitude, and their scattered parts in power.
    assert (np.abs(carrier) ** 2).mean() == pytest.approx(4 * 2.1**2 + 1 + 0.8**2 + 0.3**2, rel=0.03)
