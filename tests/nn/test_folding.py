import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.ops.norm.helpers import bpsk, in_both_layouts, randn, randomised


def trained(conv, norm, z):
    model = torch.nn.Sequential(conv, randomised(norm))
    for _ in range(3):
        model(z)
    return model.eval()


@in_both_layouts
@pytest.mark.parametrize(
    ("rank", "options", "norm_options"),
    [
        (1, {"kernel_size": 3}, {}),
        (1, {"kernel_size": 4, "padding": "same", "bias": False}, {"affine": False}),
        (1, {"kernel_size": 3, "padding": 2, "padding_mode": "circular"}, {}),
        (2, {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 2), "groups": 2}, {}),
        (2, {"kernel_size": (2, 3), "padding": "same", "dilation": (1, 2), "padding_mode": "reflect"}, {}),
        (3, {"kernel_size": 2, "padding": "valid", "dtype": torch.complex128}, {"dtype": torch.complex128}),
    ],
)
def test_equals_the_two_layers(rank, options, norm_options, last):
    z = randn(3, 4, *[7] * rank, dtype=options.get("dtype", torch.complex64))
    z = 3 * z + z.conj() + 1
    conv, norm = (
        getattr(nn, f"Conv{rank}d")(4, 6, **options),
        getattr(nn, f"BatchNorm{rank}d")(6, **norm_options),
    )
    model = trained(conv, norm, z)
    z = ctf.channels_last(z) if last else z
    folded, expected = nn.FoldedConv(conv, norm), model(z)
    torch.testing.assert_close(folded(z), expected)
    assert folded(z).stride() == expected.stride()
    torch.testing.assert_close(folded(z[0]), expected[0])


def test_singular_statistics():
    z = (1000 * bpsk(4, 1, 32)).to(torch.complex64)
    model = trained(nn.Conv1d(1, 8, 1), nn.BatchNorm1d(8, momentum=None), z)
    torch.testing.assert_close(nn.FoldedConv(*model)(z), model(z), rtol=0, atol=0.005)


def test_whole_model_is_copied_and_only_safe_pairs_are_folded():
    z = randn(4, 2, 16)
    inner = torch.nn.Sequential(nn.Conv1d(3, 3, 3), nn.BatchNormCReLU1d(3), nn.BatchNorm1d(3))
    untracked = (nn.Conv1d(3, 3, 1), nn.BatchNorm1d(3, track_running_stats=False))
    transposed = (nn.ConvTranspose1d(3, 3, 2), nn.BatchNorm1d(3))
    model = randomised(
        torch.nn.Sequential(nn.Conv1d(2, 3, 3), nn.BatchNorm1d(3), inner, *untracked, *transposed)
    )
    model(z)
    with pytest.raises(ValueError, match="eval"):
        nn.fold_batch_norms(model)
    folded = nn.fold_batch_norms(model.eval())
    torch.testing.assert_close(folded(z), model(z), rtol=1e-4, atol=1e-4)
    counts = [sum(isinstance(each, nn.FoldedConv) for each in tree.modules()) for tree in (folded, model)]
    assert counts == [2, 0]


def hooked(layer):
    layer.register_forward_hook(lambda _, __, output: 2 * output)
    return layer


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (lambda: (nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3)), "training mode"),
        (lambda: (nn.Conv1d(2, 3, 1), nn.BatchNorm1d(3, track_running_stats=False).eval()), "no running"),
        (lambda: (nn.Conv1d(2, 3, 1), nn.BatchNorm1d(4).eval()), "running_mean must have shape"),
        (lambda: (nn.Conv1d(2, 3, 1), nn.GroupNorm(1, 3).eval()), "whitening batch norm"),
        (lambda: (nn.ConvTranspose1d(2, 3, 1), nn.BatchNorm1d(3).eval()), "plain Conv1d"),
        (lambda: (hooked(nn.Conv1d(2, 3, 1)), nn.BatchNorm1d(3).eval()), "hook"),
    ],
)
def test_what_cannot_be_folded_says_why(layers, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        nn.FoldedConv(*layers())
