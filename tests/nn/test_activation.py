"""The activations, masks and channel attention as modules, and beside complextorch's."""

import functools

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.rigs.compare import differentiate

WITHOUT_ARGUMENTS = """
CPReLU CVSplitTanh CTanh CVSplitSigmoid CSigmoid CVSplitAbs CVSplitELU CELU CVSplitCELU CCELU
CVSplitGELU CGELU CVPolarTanh CVPolarSquash CVPolarLog modReLU CVSigmoid zReLU zLeakyReLU zAbsReLU CVCardiod
CVSigLog Mod ComplexRatioMask PhaseSigmoid MagMinMaxNorm
"""
LAYERS = [
    *((name, {}) for name in WITHOUT_ARGUMENTS.split()),
    ("CReLU", {"inplace": False}),
    ("CVSplitReLU", {"inplace": False}),
    ("CELU", {"alpha": 0.3}),
    ("CCELU", {"alpha": 0.3}),
    ("CGELU", {"approximate": "tanh"}),
    ("modReLU", {"bias": -0.6, "learnable": True}),
    ("AdaptiveModReLU", {"num_features": 8, "init": -0.4}),
    ("zLeakyReLU", {"negative_slope": 1.5}),
    ("zAbsReLU", {"a_init": 0.8}),
    ("CVSigLog", {"c": 0.5, "r": 3.0}),
    ("MagMinMaxNorm", {"dim": 1}),
    ("GeneralizedSplitActivation", {"activation_r": torch.nn.SiLU(), "activation_i": torch.nn.Tanh()}),
    ("GeneralizedPolarActivation", {"activation_mag": torch.nn.SiLU(), "activation_phase": None}),
    ("GeneralizedPolarActivation", {"activation_mag": torch.nn.SiLU(), "activation_phase": torch.nn.Tanh()}),
    *((f"EfficientChannelAttention{rank}d", {"channels": 8, "b": 3, "gamma": 2}) for rank in (1, 2, 3)),
    *((f"MaskedChannelAttention{rank}d", {"channels": 8, "act": nn.CVCardiod}) for rank in (1, 2, 3)),
]


@pytest.fixture(scope="module")
def peer():
    return pytest.importorskip("complextorch.nn")


def results(layer, z, grad):
    z = z.clone().requires_grad_()
    output = layer(z)
    output.backward(grad if output.is_complex() else grad.real)
    grads = [each.grad.flatten() for each in layer.parameters() if each.grad is not None]
    return output, z.grad, torch.cat(grads) if grads else None


@pytest.mark.parametrize("path", [None, "torch"])
@pytest.mark.parametrize(("name", "arguments"), LAYERS, ids=[name for name, _ in LAYERS])
def test_matches_complextorch(name, arguments, path, peer):
    ours, theirs = (getattr(package, name)(**arguments) for package in (nn, peer))
    rank = int(name[-2]) if "Attention" in name else 2
    if "Attention" in name:
        for target, source in zip(ours.parameters(), theirs.parameters(), strict=True):
            target.data.copy_(source)
    z, grad = torch.randn(2, 3, 8, *(5, 4, 3)[:rank], dtype=torch.complex64)
    with ctf.force(path):
        torch.testing.assert_close(results(ours, z, grad), results(theirs, z, grad), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("channels", [1, 2, 8, 31, 32, 64, 128, 512, 2048])
def test_kernel_size_matches_complextorch(channels, peer):
    ours, theirs = (package.EfficientChannelAttention1d(channels) for package in (nn, peer))
    assert ours.conv.weight.shape == theirs.conv.weight.shape


def test_unpooled_attention_is_the_papers():
    layer, z = nn.MaskedChannelAttention1d(4, pool=False), torch.randn(2, 4, 5, dtype=torch.complex64)
    hidden = layer.conv_down.weight[..., 0] @ z
    scores = layer.conv_up.weight[..., 0] @ torch.complex(hidden.real.relu(), hidden.imag.relu())
    torch.testing.assert_close(layer(z), scores.abs().sigmoid() * scores.sgn() * z)


@pytest.mark.parametrize("path", [None, "torch"])
@pytest.mark.parametrize("kind", [nn.EfficientChannelAttention2d, nn.MaskedChannelAttention2d])
def test_a_softmax_mask_runs_over_the_channels(kind, path):
    z = ctf.channels_last(torch.randn(3, 8, 4, 5, dtype=torch.complex64))
    with ctf.force(path):
        output = kind(8, MaskingClass=nn.MagSoftMax)(z)
    torch.testing.assert_close((output / z).sum(1), torch.ones(3, 4, 5, dtype=z.dtype))
    assert output.stride() == z.stride()


def test_modrelu_takes_a_bias_for_each_channel():
    layer = nn.modReLU([-1, 0, 2])
    assert not list(layer.parameters())
    torch.testing.assert_close(layer(torch.full((1, 3, 1), 2j)), torch.tensor([[[1j], [2j], [4j]]]))


@pytest.mark.parametrize(
    "make",
    [nn.CPReLU, nn.modReLU, nn.zAbsReLU, functools.partial(nn.EfficientChannelAttention1d, 4)],
)
@pytest.mark.parametrize("cast", [torch.nn.Module.double, lambda layer: layer.to(torch.complex128)])
@pytest.mark.filterwarnings("ignore:Complex modules")
def test_casts_give_double_precision(make, cast):
    layer, z = make(), torch.randn(2, 4, 3, dtype=torch.complex64)
    single, double = differentiate(layer, [z]), differentiate(cast(layer), [z.cdouble()])
    assert double["output"].dtype == torch.complex128
    torch.testing.assert_close(double, single, check_dtype=False, rtol=1e-4, atol=1e-5)


def test_a_model_compiles_to_one_graph():
    torch.compiler.reset()
    layers = (nn.CPReLU(), nn.GeneralizedPolarActivation(torch.nn.Tanh()), nn.MagMinMaxNorm(1))
    model = torch.nn.Sequential(*layers, nn.EfficientChannelAttention1d(4), nn.MaskedChannelAttention1d(4))
    z = torch.randn(2, 4, 5, dtype=torch.complex64)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(differentiate(compiled, [z]), differentiate(model, [z]))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: nn.MaskedChannelAttention1d(6, 4), "reduction_factor must divide the 6 channels"),
        (lambda: nn.EfficientChannelAttention1d(0), "channels must be positive"),
        (lambda: nn.EfficientChannelAttention1d(4, gamma=0), "gamma"),
        (lambda: nn.modReLU([[1.0]]), "bias must be one number or one for each channel"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
