"""Other libraries' state dicts, loaded into networks of our layers."""

import copy

import complextorch.nn as ct
import pytest
import torch
import torchcvnn.nn as cvnn
from complexPyTorch import complexLayers as cpt
from complextorch.nn.modules import loss as ct_loss
from cplxmodule import Cplx
from cplxmodule import nn as cplx
from cplxmodule.cplx import conv_transpose2d

from complextorch_fast import nn
from tests.interop.helpers import C64, close, randn, sequential, trained

SIGNAL, IMAGE, VOLUME, TOKENS = (5, 4, 7), (5, 4, 6, 6), (3, 4, 4, 4, 4), (2, 5, 8)
BY_RANK = {1: SIGNAL, 2: IMAGE, 3: VOLUME}


def layer(name, *arguments, **options):
    return lambda library: getattr(library, name)(*arguments, **options)


SAME_NETWORKS = [
    *[
        (layer(f"{name}{rank}d", *arguments), [shape])
        for name, arguments in {
            "Conv": (4, 3, 3),
            "ConvTranspose": (4, 3, 3),
            "BatchNorm": (4,),
            "NaiveBatchNorm": (4,),
            "EfficientChannelAttention": (4,),
            "MaskedChannelAttention": (4,),
        }.items()
        for rank, shape in BY_RANK.items()
    ],
    (layer("BatchNorm1d", 2), [(9, 2)]),
    (layer("Linear", 7, 2), [SIGNAL]),
    (layer("Bilinear", 7, 7, 2), [SIGNAL] * 2),
    (layer("LayerNorm", 7), [SIGNAL]),
    (layer("RMSNorm", 7), [SIGNAL]),
    (layer("GroupNorm", 2, 4), [SIGNAL]),
    (layer("CPReLU"), [SIGNAL]),
    (layer("modReLU"), [SIGNAL]),
    (layer("modReLU", learnable=True), [SIGNAL]),
    (layer("AdaptiveModReLU", 4), [SIGNAL]),
    (layer("zAbsReLU", 0.5), [SIGNAL]),
    (lambda m: m.GeneralizedSplitActivation(torch.nn.PReLU(), torch.nn.PReLU()), [SIGNAL]),
    (lambda m: m.MaskedChannelAttention1d(4, MaskingClass=m.CPReLU, act=m.modReLU), [SIGNAL]),
    (lambda m: m.MultiheadAttention(2, 8, 4, 3, rotary=m.RotaryEmbedding(4, learnable=True)), [TOKENS] * 3),
    (lambda m: m.MultiheadAttention(2, 8, 4, 3, rotary=m.RotaryEmbedding(4)), [TOKENS] * 3),
    (layer("MultiheadAttention", 2, 8, 4, 4, attention="holographic"), [TOKENS] * 3),
    (layer("Transformer", 8, 2, 2, 1, 12), [TOKENS] * 2),
    (layer("SplitSSIM", 3), [(2, 1, 6, 6)] * 2),
]


@pytest.mark.parametrize(("build", "shapes"), SAME_NETWORKS)
def test_complextorch_loads_into_the_same_network(build, shapes):
    inputs = [randn(*shape) for shape in shapes]
    theirs, ours = trained(build(ct), *inputs), build(nn).eval()
    saved = theirs.state_dict()
    keys = list(saved)
    ours.load_state_dict(saved)
    close(ours(*inputs), theirs(*inputs))
    assert list(saved) == keys

    nested = sequential(build(nn)).eval()  # As from safetensors: a plain dict, without versions.
    nested.load_state_dict({f"0.{key}": value for key, value in saved.items()})
    torch.testing.assert_close(nested[0].state_dict(), ours.state_dict())


def our_network(channels):
    return sequential(
        nn.Conv2d(4, channels, 3),
        nn.BatchNorm2d(channels),
        nn.ConvTranspose2d(channels, 3, 3),
        nn.Linear(6, 2),
    )


OTHER_NETWORKS = {
    "gauss": lambda c: sequential(
        ct.gauss.Conv2d(4, c, 3), ct.BatchNorm2d(c), ct.gauss.ConvTranspose2d(c, 3, 3), ct.gauss.Linear(6, 2)
    ),
    "torchcvnn": lambda c: sequential(
        torch.nn.Conv2d(4, c, 3, **C64),
        cvnn.BatchNorm2d(c),
        cvnn.ConvTranspose2d(c, 3, 3),
        torch.nn.Linear(6, 2, **C64),
    ),
    "complexPyTorch": lambda c: sequential(
        cpt.ComplexConv2d(4, c, 3),
        cpt.ComplexBatchNorm2d(c),
        cpt.ComplexConvTranspose2d(c, 3, 3),
        cpt.ComplexLinear(6, 2),
    ),
}


@pytest.mark.parametrize("channels", [2, 3, 5])  # 2 and 3 are sizes of the other axes too.
@pytest.mark.parametrize("make", OTHER_NETWORKS.values(), ids=OTHER_NETWORKS)
def test_other_layouts_load(make, channels):
    z = randn(*IMAGE)
    theirs, ours = trained(make(channels), z), our_network(channels).eval()
    ours.load_state_dict(theirs.state_dict())
    close(ours(z), theirs(z))


def test_cplxmodule_loads():
    theirs = sequential(
        cplx.CplxConv2d(4, 3, 3),
        cplx.CplxBatchNorm2d(3),
        cplx.CplxAdaptiveModReLU(3, 1, 1),
        cplx.CplxModReLU(None),
        cplx.CplxLinear(4, 2, bias=False),
    )
    ours = sequential(
        nn.Conv2d(4, 3, 3),
        nn.BatchNorm2d(3),
        nn.AdaptiveModReLU(3),
        nn.modReLU(learnable=True),
        nn.Linear(4, 2, bias=False),
    )
    z = randn(*IMAGE)
    expected = trained(theirs, Cplx(z.real, z.imag))(Cplx(z.real, z.imag))
    ours.load_state_dict(theirs.state_dict())
    close(ours.eval()(z), torch.complex(expected.real, expected.imag))

    bilinear, ours, pair = cplx.CplxBilinear(6, 6, 2), nn.Bilinear(6, 6, 2), Cplx(z.real, z.imag)
    ours.load_state_dict(bilinear.state_dict())
    close(ours(z, z), torch.complex(bilinear(pair, pair).real, bilinear(pair, pair).imag))

    transposed, ours = cplx.CplxConvTranspose2d(4, 2, 3, bias=True), nn.ConvTranspose2d(4, 2, 3)
    ours.load_state_dict(transposed.state_dict())
    expected = conv_transpose2d(pair, transposed.weight, transposed.bias, groups=1)  # Its forward is broken.
    close(ours(z), torch.complex(expected.real, expected.imag))


@pytest.mark.parametrize("make", OTHER_NETWORKS.values(), ids=OTHER_NETWORKS)
def test_any_entry_that_is_missing_or_misshapen_raises(make):
    saved = make(3).state_dict()
    for key, value in saved.items():
        without = copy.copy(saved)
        del without[key]
        for broken in (without, {**saved, key: value.new_zeros(7, *value.shape, 7)}):
            with pytest.raises(RuntimeError, match="in loading state_dict"):
                our_network(3).load_state_dict(broken)


def gaussian_ssim():
    ssim = ct_loss.SSIM()
    ssim.w[0, 0, 3, 3] *= 2
    return ssim


@pytest.mark.parametrize(
    ("theirs", "ours", "message"),
    [
        (ct.Conv1d(2, 2, 1), nn.Conv1d(2, 2, 1, bias=False), 'Unexpected key.*"bias"'),
        (ct.Conv1d(2, 2, 1, bias=False), nn.Conv1d(2, 2, 1), 'Missing key.*"bias"'),
        (ct.ConvTranspose1d(2, 2, 1), nn.Conv1d(2, 2, 1), "conv_transposed.weight"),
        (ct.Linear(2, 3), nn.Linear(3, 2), "size mismatch"),
        (ct.AdaptiveModReLU(3), nn.modReLU(), "3 were saved"),
        (cplx.CplxAdaptiveModReLU(1, 1, 3), nn.AdaptiveModReLU(3), "size mismatch"),
        (cvnn.zAbsReLU(), nn.zAbsReLU(), "below"),
        (ct.wFMReLU(3), nn.wFMReLU(3), "another function"),
        (ct.wFMConv1d(2, 3, 3), nn.wFMConv1d(2, 3, 3), "another function"),
        (gaussian_ssim(), nn.SSIM(), "uniform"),
        (ct_loss.PerpLossSSIM(), nn.PerpLossSSIM(alpha=0.2), "alpha=0.5"),
        (torch.nn.Linear(2, 2, bias=False, **C64), nn.RMSNorm(2), "imaginary part"),
    ],
)
def test_a_mismatch_raises(theirs, ours, message):
    with pytest.raises(RuntimeError, match=message):
        ours.load_state_dict(theirs.state_dict())


def test_an_entry_under_both_names_raises_and_a_lenient_load_lists_it():
    saved = {**ct.Linear(2, 2).state_dict(), "weight": randn(2, 2)}
    with pytest.raises(RuntimeError, match=r"Unexpected key.*linear\.weight"):
        nn.Linear(2, 2).load_state_dict(saved)
    assert nn.Linear(2, 2).load_state_dict(saved, strict=False).unexpected_keys == ["linear.weight"]


def test_constants_that_agree_load():
    assert not any(nn.PerpLossSSIM().load_state_dict(ct_loss.PerpLossSSIM().state_dict()))
    assert not any(nn.wFMReLU(3).load_state_dict(nn.wFMReLU(3).state_dict()))
