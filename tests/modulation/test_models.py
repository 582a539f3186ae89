import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.cases import modulation as benchmark
from complextorch_fast.modulation import MODELS, DataError, count_parameters, create_model
from complextorch_fast.modulation.models import deep, shared_norm
from complextorch_fast.modulation.models.kits import ComplexKit, IQKit, Kit
from tests.rigs.routes import routes

COUNTS = {
    "cnn2": 2_830_427,
    "krzyston2020": 2_749_275,
    "resnet18": 3_849_291,
    "resnet18_c": 7_511_307,
    "resnet34": 7_223_627,
    "resnet34_c": 14_252_555,
    "densenet57": 3_152_687,
    "densenet57_c": 6_278_351,
    "densenet73": 5_230_723,
    "densenet73_c": 10_421_443,
    "dense_resnet35": 2_158_763,
    "dense_resnet35_c": 4_299_499,
    "dense_resnet68": 4_386_699,
    "dense_resnet68_c": 8_740_939,
}
FAMILIES = {
    "resnet": lambda kit: deep.resnet((2, 1), kit, 3),
    "densenet": lambda kit: deep.densenet((2, 1), kit, 3),
    "dense_resnet": lambda kit: deep.dense_resnet(1, kit, 3),
}


def frames(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def size_of(name):
    with torch.device("meta"):
        return count_parameters(create_model(name))


@pytest.fixture
def narrow(monkeypatch):
    for name, width in (("STEM", 6), ("BOTTLENECK", 8), ("GROWTH", 4)):
        monkeypatch.setattr(deep, name, width)


@pytest.mark.parametrize("name", COUNTS)
def test_the_papers_parameter_counts(name):
    assert size_of(name) == COUNTS[name]


@pytest.mark.parametrize("name", [name for name in MODELS if name.endswith("_iq")])
def test_a_control_is_as_large_as_its_complex_model(name):
    complex_size = COUNTS.get(name.replace("_iq", "_c")) or size_of("compact")
    assert size_of(name) == pytest.approx(complex_size, rel=0.015)


@pytest.mark.parametrize("name", ["compact", "compact_iq", "cnn2", "krzyston2020", "dense_resnet35_c"])
def test_logits_are_real_and_do_not_depend_on_scale_or_on_other_frames(name):
    model, z = create_model(name, 5, samples=9).eval(), frames(4, 9)
    z[3] = 0
    with torch.no_grad():
        logits = model(z)
        assert (logits.shape, logits.dtype) == ((4, 5), torch.float32)
        torch.testing.assert_close(model(z * torch.tensor([[1e-30], [0.006], [1e30], [1]])), logits)
        torch.testing.assert_close(model(z[:1]), logits[:1])
        assert model(z[:0]).shape == (0, 5)


@pytest.mark.parametrize("family", FAMILIES)
def test_complex_models_equal_the_papers_method(narrow, family):
    model = FAMILIES[family](ComplexKit()).double()
    with torch.no_grad():
        for each in model.parameters():
            each += 0.1 * torch.randn_like(each)
    twin, z = copy.deepcopy(model), frames(3, 11, dtype=torch.complex128).requires_grad_()

    def step(module, forward):
        torch.manual_seed(1)
        logits = forward(module, z)
        return logits, torch.autograd.grad(logits.sin().sum(), [z, *module.parameters()]), module.state_dict()

    for training in (True, False):
        actual = step(model.train(training), lambda module, z: module(z))
        expected = step(twin.train(training), benchmark.papers_method)
        for state in (actual[2], expected[2]):
            for key in [key for key in state if key.endswith("num_batches_tracked")]:
                del state[key]
        torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(benchmark.with_real_kernels(twin)(z), actual[0])


def test_the_benchmark_counts_the_models_products():
    with torch.device("meta"):
        weights = [
            each.numel() for each in create_model("dense_resnet35_c").parameters() if each.is_complex()
        ]
    assert sum(weights) == benchmark.COMPLEX_WEIGHTS


def test_krzyston2020_opens_with_a_linear_combination():
    first, z = create_model("krzyston2020", samples=8).layers[0], frames(2, 8)
    torch.nn.init.normal_(first.bias)
    expected = benchmark.linear_combination(
        torch.view_as_real(z).mT[:, None], benchmark.real_kernel(first.weight)
    )
    expected[:, :, 1] += first.bias[:, None]
    torch.testing.assert_close(first(z), expected)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kit", [Kit(), IQKit()], ids=["real", "iq"])
def test_only_the_control_can_relate_i_to_q(narrow, family, kit):
    model, (a, b, c, d) = FAMILIES[family](kit).double().eval(), torch.randn(4, 2, 10, dtype=torch.float64)
    straight, crossed = (
        model.logits(torch.complex(a, q)) + model.logits(torch.complex(c, other))
        for q, other in ((b, d), (d, b))
    )
    assert torch.allclose(straight, crossed, rtol=0, atol=1e-12) == (type(kit) is Kit)


def compare_with_real_batch_norm(route, shape, relu, with_residual, training):
    ours, real = shared_norm.SharedBatchNorm(shape[1], relu), torch.nn.BatchNorm2d(shape[1])
    for each in (real.weight, real.bias, real.running_mean, real.running_var):
        torch.nn.init.uniform_(each, 0.5, 2)
    ours.load_state_dict(real.state_dict())
    ours.to(route.device).train(training)
    real.double().train(training)
    # The parts differ in mean and deviation, and are correlated.
    inputs = torch.randn(2, *shape, 2) @ torch.tensor([[1.0, 0.5], [0, 2]]) + torch.tensor([3.0, -1])
    grad = torch.randn(*shape, 2)

    wide = inputs.double().requires_grad_()
    expected = real(wide[0]) + with_residual * wide[1]
    (expected := expected.relu() if relu else expected).backward(grad.double())
    leaves = inputs.to(route.device).requires_grad_()
    with route.taken():
        actual = torch.view_as_real(ours(*torch.view_as_complex(leaves)[: 1 + with_residual]))
        actual.backward(grad.to(route.device))
    torch.testing.assert_close(
        [actual, leaves.grad, ours.weight.grad, ours.bias.grad, ours.state_dict()],
        [expected, wide.grad, real.weight.grad, real.bias.grad, real.state_dict()],
        rtol=1e-4,
        atol=1e-4,
        check_dtype=False,
        check_device=False,
    )


@settings(max_examples=25)
@given(st.tuples(st.integers(2, 5), st.integers(1, 7), st.integers(1, 300)), *[st.booleans()] * 3)
def test_the_shared_norm_is_torchs_over_i_and_q(shape, relu, with_residual, training):
    torch.manual_seed(0)
    compare_with_real_batch_norm(routes()[0], shape, relu, with_residual, training)


@pytest.mark.parametrize("training", [True, False])
def test_the_shared_norm_has_forward_and_second_derivatives(training):
    norm = shared_norm.SharedBatchNorm(2).double().train(training)
    inputs = [frames(2, 2, 2, dtype=torch.complex128).requires_grad_() for _ in range(2)]
    assert torch.autograd.gradcheck(norm, inputs, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(norm, inputs, fast_mode=True)


def test_the_shared_norm_is_a_sound_op():
    pairs, (weight, bias) = torch.randn(2, 5, 3, 2).transpose(1, 2), torch.randn(2, 3)
    leaves = [each.clone().requires_grad_() for each in (pairs, weight, bias, pairs + 1)]
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    arguments = (*leaves[:3], None, 1e-5, True, leaves[3])
    assert set(
        torch.library.opcheck(shared_norm.op.shared_norm.registered, arguments, test_utils=checks).values()
    ) == {"SUCCESS"}


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"no model is named 'resnet'.*resnet18_c"):
        create_model("resnet")
    with pytest.raises(DataError, match="frames of 8 samples only, not 9"):
        create_model("cnn2", samples=8)(frames(2, 9))
    with pytest.raises(DataError, match="1 to 4096 samples"):
        create_model("cnn2", samples=10**6)
    with pytest.raises(DataError, match=r"shape \(batch, samples\)"):
        create_model("compact")(frames(2, 1, 9))
    with pytest.raises(Exception, match=r"frames must be.*complex"):
        create_model("compact")(torch.randn(2, 9))
