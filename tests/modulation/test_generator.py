import numpy as np
import pytest
import torch

from complextorch_fast.modulation import generate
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


@pytest.mark.parametrize("frames", [4, 5])
def test_halves_are_disjoint_and_stratified(frames):
    data = generate(frames, snrs=[0, 2, 4])
    first, second = data.halves(seed=0)
    assert len(torch.cat([first.frames, second.frames])[:, 0].real.unique()) == len(data)
    for half in (first, second):
        assert set((half.labels * 3 + half.snr // 2).bincount().tolist()) <= {frames // 2, (frames + 1) // 2}
    assert not torch.equal(first.frames, data.halves(seed=1)[0].frames)
