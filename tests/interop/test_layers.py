"""Each class that ``accelerate`` swaps, against the library's own code."""

import copy
from functools import partial

import complextorch.nn as ct
import pytest
import torch
import torchcvnn.nn as cvnn
from complexPyTorch import complexLayers as cpt
from complextorch.nn import gauss
from complextorch.nn.modules import loss as ct_loss
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchcvnn.nn.modules.activation import IndependentRealImag
from torchcvnn.nn.modules.loss import ComplexMSELoss

import complextorch_fast as ctf
from complextorch_fast.interop.inspection import path_of
from complextorch_fast.interop.libraries import OTHER_FUNCTIONS, RULES
from tests.interop.helpers import C64, accelerated, close, randn, trained

SHAPES = {0: (5, 4), 1: (3, 4, 7), 2: (3, 4, 6, 5), 3: (2, 4, 4, 5, 4)}
CASES = []


def add(cls, *arguments, shapes=(SHAPES[1], SHAPES[2]), inputs=1, **options):
    CASES.extend((partial(cls, *arguments, **options), [shape] * inputs) for shape in shapes)


def add_each(library, names, *arguments, **options):
    for name in names.split():
        add(getattr(library, name), *arguments, **options)


for rank in (1, 2, 3):
    on = {"shapes": [SHAPES[rank]]}
    for library, dtype in ((nn, C64), (ct, {}), (gauss, {})):
        add_each(library, f"Conv{rank}d", 4, 6, 3, stride=2, padding=1, groups=2, **on, **dtype)
        add_each(library, f"Conv{rank}d", 4, 2, 2, padding="same", dilation=2, bias=False, **on, **dtype)
        add_each(library, f"ConvTranspose{rank}d", 4, 2, 3, 2, 1, output_padding=1, groups=2, **on, **dtype)
    add_each(ct, f"Conv{rank}d", 4, 2, 3, padding=1, padding_mode="circular", **on)
    add_each(ct, f"BatchNorm{rank}d NaiveBatchNorm{rank}d", 4, **on)
    add_each(ct, f"AvgPool{rank}d MagMaxPool{rank}d", 3, 2, 1, ceil_mode=True, **on)
    add_each(ct, f"AdaptiveAvgPool{rank}d AvgPool{rank}d", 2, **on)
    add_each(ct, f"Dropout{rank}d", 0.0, **on)
for options in ({"momentum": None}, {"affine": False}, {"track_running_stats": False}, {"eps": 0.1}):
    add_each(ct, "BatchNorm1d NaiveBatchNorm1d", 4, shapes=[SHAPES[0]], **options)
    add_each(cpt, "ComplexBatchNorm1d NaiveComplexBatchNorm1d", 4, shapes=[SHAPES[0]], **options)
    add_each(cpt, "ComplexBatchNorm2d NaiveComplexBatchNorm2d", 4, shapes=[SHAPES[2]], **options)
for options in ({}, {"track_running_stats": False}, {"eps": 0.1, "momentum": 0.4}):
    add_each(cvnn, "BatchNorm1d BatchNorm2d", 4, shapes=[SHAPES[0], SHAPES[2]], **options)
for cls in (partial(nn.Linear, **C64), ct.Linear, gauss.Linear, cpt.ComplexLinear):
    add(cls, 7, 3, shapes=[SHAPES[1]])
for cls in (partial(nn.Bilinear, **C64), ct.Bilinear, partial(ct.Bilinear, conjugate=False)):
    add(cls, 7, 7, 3, shapes=[SHAPES[1]], inputs=2)
add_each(ct, "LayerNorm RMSNorm", [4, 7], shapes=[SHAPES[1]])
add_each(ct, "LayerNorm RMSNorm", 7, elementwise_affine=False, shapes=[SHAPES[1]])
add(ct.GroupNorm, 2, 4)
add_each(ct, "CReLU CVSplitReLU", False)
add_each(ct, "CELU CVSplitELU CCELU CVSplitCELU", 0.7)
add(ct.CGELU, "tanh")
add_each(ct, "CPReLU CTanh CVSplitTanh CSigmoid CVSplitSigmoid CVSplitGELU CVSplitAbs zReLU zLeakyReLU Mod")
add_each(ct, "CVPolarTanh CVPolarSquash CVPolarLog modReLU CVSigmoid CVCardiod ComplexRatioMask PhaseSigmoid")
add(ct.zAbsReLU, 0.8)
add(ct.modReLU, 0.3, learnable=True)
add(ct.AdaptiveModReLU, 4)
add(ct.CVSigLog, 2.0, 0.5)
add(lambda: ct.GeneralizedSplitActivation(nn.LeakyReLU(), nn.PReLU(4)))
add(lambda: ct.GeneralizedPolarActivation(nn.Softplus(), None))
for dim in (None, 1, -1):
    add_each(ct, "CVSoftMax PhaseSoftMax MagSoftMax MagMinMaxNorm", dim)
add(ct.Dropout, 0.0)
add_each(cvnn, "Dropout Dropout2d", 0.0)
for library in (ct, cvnn):
    add(library.Upsample, scale_factor=2)
    add(library.Upsample, (7, 9), mode="bilinear", shapes=[SHAPES[2]])
for options in ({}, {"softmax_on": "real"}, {"SoftMaxClass": ct.PhaseSoftMax}):
    add(ct.ScaledDotProductAttention, 1.7, 0.0, inputs=3, **options)
add_each(ct_loss, "SplitL1 SplitMSE MSELoss CVQuadError CVFourthPowError CVLogCoshError", inputs=2)
add(ct_loss.HolographicReconstructionLoss, "none", inputs=2)
add(ct_loss.CVCauchyError, 0.6, "sum", inputs=2)
add(ct_loss.SplitSSIM, 3, shapes=[(2, 1, 6, 5)], inputs=2)
add_each(cvnn, "CReLU CPReLU CELU CCELU CGELU CSigmoid CTanh zReLU Mod modReLU Cardioid")
add(IndependentRealImag, nn.SiLU)
add(ComplexMSELoss, inputs=2)
add(cvnn.AvgPool2d, 3, 2, 1)
add(cvnn.AdaptiveAvgPool2d, 2)
add(cpt.ComplexMaxPool2d, 2)
add(cpt.ComplexReLU)
add(cpt.ComplexConv2d, 4, 6, 3, 2, 1, groups=2, shapes=[SHAPES[2]])
add(cpt.ComplexConv2d, 4, 6, bias=False, shapes=[SHAPES[2]])
for cls in (cvnn.ConvTranspose2d, cpt.ComplexConvTranspose2d):
    add(cls, 4, 2, 3, 2, 1, 1, shapes=[SHAPES[2]])
add(cvnn.MultiheadAttention, 8, 2, batch_first=True, shapes=[(3, 5, 8)], inputs=3)


def name_of(case):
    make, shapes = case
    return f"{path_of(type(make())).split('.')[0]}.{type(make()).__name__}-{len(shapes[0])}"


each_case = pytest.mark.parametrize("case", CASES, ids=name_of)


def pair(case, monkeypatch):
    """The library's layer, a swapped copy that may not fall back on it, and their inputs."""
    make, shapes = case
    inputs = [randn(*shape) for shape in shapes]
    theirs = trained(make(), *inputs)
    ours = accelerated(theirs)
    swapped = [each for each in ours.modules() if hasattr(each, "_rule") and each._rule.inner is None]
    assert swapped
    for layer in swapped:
        monkeypatch.setattr(layer, "_original", None, raising=False)
    return theirs, ours, inputs


def step(layer, inputs):
    leaves = [each.clone().requires_grad_() for each in inputs]
    if path_of(type(layer)) == path_of(nn.Bilinear):  # torch cannot differentiate its complex one.
        with torch.no_grad():
            return [layer(*leaves)]
    output = layer(*leaves)
    generator = torch.Generator().manual_seed(1)
    grad = torch.randn(output.shape, dtype=output.dtype, generator=generator)
    wanted = [*leaves, *layer.parameters()]
    return [output, *torch.autograd.grad(output, wanted, grad, materialize_grads=True)]


@each_case
def test_values_gradients_and_statistics_are_the_librarys(case, monkeypatch):
    theirs, ours, inputs = pair(case, monkeypatch)
    for training in (False, True, False):
        actual, expected = step(ours.train(training), inputs), step(theirs.train(training), inputs)
        close(actual[0], expected[0])
        for each, other in zip(actual[1:], expected[1:], strict=True):
            close(each, other, 1e-4)
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    assert repr(ours).replace("Fast", "") == repr(theirs)


@each_case
def test_a_view_that_worked_still_works(case, monkeypatch):
    theirs, ours, inputs = pair(case, monkeypatch)
    monkeypatch.undo()  # Falling back is a way to keep the layout.
    layouts = (lambda z: z, ctf.channels_last, lambda z: z.mT.contiguous().mT)
    for index, layout in enumerate(layouts):
        stored = [layout(each) for each in inputs]
        try:
            expected = theirs(*stored)
        except RuntimeError:  # Some of their layers take only contiguous input.
            continue
        actual = ours(*stored)
        close(actual, expected)
        assert actual.is_contiguous() or not expected.is_contiguous(), index
        if expected.dim() > 1 and expected.movedim(1, -1).is_contiguous():
            assert actual.movedim(1, -1).is_contiguous(), index


@each_case
def test_the_output_may_be_overwritten_where_the_librarys_may(case, monkeypatch):
    theirs, ours, inputs = pair(case, monkeypatch)

    def overwrite(layer):
        leaves = [each.clone().requires_grad_() for each in inputs]
        copies = [each.clone() for each in leaves]
        layer(*copies).mul_(2).abs().sum().backward()
        return copies[0].detach()

    try:
        expected = overwrite(theirs)
    except RuntimeError:
        with torch.no_grad():
            close(ours(*inputs).mul_(2), 2 * theirs(*inputs))
    else:
        assert torch.equal(overwrite(ours), expected)


ELEMENTWISE = [
    case for case in CASES if "activation" in path_of(type(case[0]())) and case[1] == [SHAPES[1]]
] + [(make, [SHAPES[1]]) for make in (ct.ComplexRatioMask, ct.MagMinMaxNorm, partial(ct.PhaseSoftMax, 1))]


@pytest.mark.parametrize("case", ELEMENTWISE, ids=name_of)
def test_zeros_and_the_axes_give_the_librarys_values(case, monkeypatch):
    theirs, ours, (z,) = pair(case, monkeypatch)
    z = torch.complex(z.real.relu(), z.imag.relu())
    for sign in (1, -1):  # Their trained biases and slopes may have either sign.
        for layer in (theirs, ours):
            for parameter in layer.parameters():
                parameter.data.mul_(sign)
        close(ours(z), theirs(z))


@pytest.mark.parametrize("name", ["CReLU", "CTanh", "CSigmoid", "CELU", "CCELU", "CGELU"])
def test_split_activations_of_large_input(name, monkeypatch):
    test_values_gradients_and_statistics_are_the_librarys((getattr(cvnn, name), [(3, 4000)]), monkeypatch)
    test_the_output_may_be_overwritten_where_the_librarys_may((getattr(cvnn, name), [(3, 4000)]), monkeypatch)


def test_every_rule_has_a_case_and_every_path_a_class():
    tested = {path_of(type(each)) for make, _ in CASES for each in make().modules()}
    assert RULES.keys() <= tested
    for path in OTHER_FUNCTIONS:
        module, _, name = path.rpartition(".")
        assert path_of(getattr(pytest.importorskip(module), name)) == path


@pytest.mark.parametrize(
    "layer", [ct.CReLU(), ct.CELU(inplace=True), ct.CCELU(inplace=True)], ids=lambda each: type(each).__name__
)
def test_an_in_place_layer_still_writes_to_its_input_and_returns_a_copy(layer):
    theirs = randn(3, 5)
    ours = theirs.clone()
    expected, actual = layer(theirs), accelerated(layer)(ours)
    close(actual, expected)
    actual.zero_()
    close(ours, theirs)


@pytest.mark.parametrize(
    "layer",
    [ct.Dropout(0.25), ct.Dropout2d(0.25), cvnn.Dropout(0.25), cvnn.Dropout2d(0.25)],
    ids=lambda each: path_of(type(each)),
)
def test_dropout_drops_as_often_and_in_the_same_pattern(layer):
    def statistics(layer):
        output = torch.view_as_real(layer(torch.full((200, 50, 2, 2), 1 + 1j)))
        both_parts, whole_channel = output.prod(-1), output.flatten(2).amax(2) == 0
        return torch.stack([output.mean(), (both_parts == 0).float().mean(), whole_channel.float().mean()])

    close(statistics(accelerated(layer)), statistics(layer), 0.03)


@pytest.mark.parametrize(
    ("make", "input"),
    [
        (partial(ct.AvgPool2d, 2), torch.randn(2, 3, 4, 4)),
        (partial(ct.MagMaxPool2d, 2), torch.randn(2, 3, 4, 4)),
        (partial(ct.Upsample, scale_factor=2), torch.randn(2, 3, 4)),
        (ct.Mod, torch.randn(5)),
        (ct.CVSigmoid, torch.randn(5)),
        (cvnn.Dropout, torch.randn(5)),
        (partial(ct.BatchNorm1d, 3), randn(6, 3, dtype=torch.complex128)),
        (partial(ct.LayerNorm, 3), randn(6, 3, dtype=torch.complex128)),
        (partial(cpt.ComplexBatchNorm1d, 3, affine=False, track_running_stats=False), randn(9, 3, 3)),
        (cpt.ComplexReLU, randn(5, dtype=torch.complex128)),
    ],
)
def test_input_that_ours_treats_otherwise_goes_to_the_librarys_code(make, input):
    layer = make().eval()
    torch.testing.assert_close(accelerated(layer)(input), layer(input), rtol=0, atol=0, equal_nan=True)


def test_keywords_and_further_arguments():
    z, layer = randn(2, 2, 5), nn.ConvTranspose1d(2, 3, 3, 2, **C64)
    close(accelerated(layer)(z, output_size=[12]), layer(z, output_size=[12]))
    close(accelerated(layer)(input=z), layer(z))
    x, y, ranges, ssim = randn(2, 1, 8, 8), randn(2, 1, 8, 8), torch.tensor([1.0, 3.0]), ct_loss.SplitSSIM()
    close(accelerated(ssim)(x, y, ranges, full=True), ssim(x, y, ranges, full=True))
    pool = ct.MagMaxPool1d(2, return_indices=True)
    torch.testing.assert_close(accelerated(pool)(z), pool(z))
    q, k, attention = randn(5, 3, 8), randn(6, 3, 8), cvnn.MultiheadAttention(8, 2).eval()
    close(accelerated(attention)(q, k, k, need_weights=False), attention(q, k, k, need_weights=False))
    torch.testing.assert_close(accelerated(attention)(q, k, k), attention(q, k, k))


@given(
    make=st.sampled_from([ct.BatchNorm2d, cvnn.BatchNorm2d, cpt.ComplexBatchNorm2d]),
    shape=st.tuples(st.integers(4, 6), st.integers(2, 5), st.integers(2, 4), st.integers(1, 3)),
    eps=st.sampled_from([1e-5, 1e-2]),
    scale=st.sampled_from([1e-3, 1.0, 30.0]),
)
def test_each_batch_norm_keeps_its_librarys_divisor_and_eps(make, shape, eps, scale):
    torch.manual_seed(0)
    theirs = make(shape[1], eps=eps, momentum=0.9)
    ours, z = ctf.accelerate(copy.deepcopy(theirs)), scale * (randn(*shape) + 0.5)
    for training in (True, True, False):
        close(ours.train(training)(z), theirs.train(training)(z))
