import copy
import itertools

import pytest
import torch

import complextorch_fast as ctf
from complextorch_fast import nn
from complextorch_fast.nn import functional as F
from tests.contract.cases import norm as oracle
from tests.ops.norm.helpers import in_both_layouts, on_every_route, placed, randn, randomised
from tests.rigs.compare import differentiate

IN_THE_PEER = [
    ("BatchNorm1d", (5,), {}, (16, 5)),
    ("BatchNorm1d", (2,), {"momentum": 0.3, "eps": 1e-2}, (4, 2, 9)),
    ("BatchNorm2d", (3,), {"momentum": None}, (4, 3, 5, 6)),
    ("BatchNorm2d", (3,), {"affine": False}, (4, 3, 5, 6)),
    ("BatchNorm3d", (2,), {"track_running_stats": False}, (3, 2, 3, 4, 5)),
    ("NaiveBatchNorm1d", (5,), {}, (16, 5)),
    ("NaiveBatchNorm1d", (5,), {"affine": False, "track_running_stats": False}, (4, 5, 7)),
    ("NaiveBatchNorm2d", (3,), {"momentum": None}, (4, 3, 5, 6)),
    ("NaiveBatchNorm3d", (2,), {"eps": 1e-2}, (3, 2, 3, 4, 5)),
    ("LayerNorm", (12,), {}, (3, 4, 12)),
    ("LayerNorm", ([4, 12],), {"eps": 1e-2}, (3, 4, 12)),
    ("LayerNorm", (12,), {"elementwise_affine": False}, (3, 4, 12)),
    ("GroupNorm", (2, 6), {}, (3, 6, 4, 5)),
    ("RMSNorm", ((4, 12),), {}, (3, 4, 12)),
]


def correlated(*shape):
    z = randn(*shape)
    return 2 * z + 0.5j * z.conj() + (1 - 2j)


def state_of(layer):
    return {name: value.cpu().clone() for name, value in layer.state_dict().items()}


@on_every_route
@in_both_layouts
@pytest.mark.parametrize(("name", "args", "kwargs", "shape"), IN_THE_PEER)
def test_matches_complextorch_and_loads_its_state(route, last, name, args, kwargs, shape):
    peer = getattr(pytest.importorskip("complextorch.nn"), name)(*args, **kwargs)
    ours = getattr(nn, name)(*args, **kwargs, device=route.device)
    torch.testing.assert_close(state_of(ours), state_of(peer))
    ours.load_state_dict(randomised(peer).state_dict())
    for training in (True, True, False):
        z, grad = correlated(*shape), randn(*shape)
        results = []
        for layer, input in ((ours, placed(z, route, last)), (peer, z)):
            leaves = [input.detach().requires_grad_(), *layer.parameters()]
            with route.taken():
                output = layer.train(training)(leaves[0])
            grads = torch.autograd.grad(output, leaves, grad.to(input.device))
            results.append(([each.cpu() for each in (output, *grads)], state_of(layer)))
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@on_every_route
@in_both_layouts
@pytest.mark.parametrize("channels", [1, 4])
@pytest.mark.parametrize(("momentum", "shares"), [(0.25, (0.5625, 0.1875, 0.25)), (None, (0, 0.5, 0.5))])
@pytest.mark.parametrize(("kind", "axes"), [(nn.BatchNorm1d, (0, 2)), (nn.InstanceNorm1d, (2,))])
def test_running_statistics_and_their_use(route, last, channels, momentum, shares, kind, axes):
    layer = kind(channels, momentum=momentum, affine=False, track_running_stats=True, device=route.device)
    mean, var = torch.zeros(2, channels), shares[0] * torch.eye(2)[..., None].repeat(1, 1, channels)
    with route.taken():
        for share in shares[1:]:
            z = correlated(5, channels, 9)
            layer(placed(z, route, last))
            means, covariances = oracle.moments(z, axes)
            mean += share * means.mean((0, 2)).T
            var += share * covariances.mean((0, 2)).permute(1, 2, 0)
        output = layer.eval()(placed(z, route, last))
    expected = {"running_mean": mean, "running_var": var, "num_batches_tracked": torch.tensor(2)}
    torch.testing.assert_close(state_of(layer), expected)
    torch.testing.assert_close(output.cpu(), oracle.frozen_batch_norm(z, mean, var))


TRACKING = {
    "batch": lambda **options: nn.BatchNorm1d(3, **options),
    "fused": lambda **options: nn.BatchNormCReLU1d(3, **options),
    "naive": lambda **options: nn.NaiveBatchNorm1d(3, **options),
    "sync": lambda **options: nn.SyncBatchNorm(3, **options),
    "instance": lambda **options: nn.InstanceNorm1d(3, affine=True, track_running_stats=True, **options),
}


@on_every_route
@pytest.mark.parametrize("kind", TRACKING)
@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 3, 0)])
def test_empty_batch_leaves_the_statistics(route, kind, shape):
    layer = TRACKING[kind](device=route.device)
    before = state_of(layer)
    with route.taken():
        assert differentiate(layer, [placed(randn(*shape), route)])["grad 0"].shape == shape
    torch.testing.assert_close(state_of(layer), before, rtol=0, atol=0)


@on_every_route
@pytest.mark.parametrize("kind", TRACKING)
@pytest.mark.parametrize(
    ("input", "error", "message"),
    [
        (lambda: randn(1, 3, 1), ValueError, "more than 1"),
        (lambda: randn(3), ValueError, "input must have shape"),
        (lambda: randn(2, 4, 5), RuntimeError, "input must have 3 channels"),
        (lambda: torch.randn(2, 3, 5), RuntimeError, "input must be complex"),
        (lambda: randn(2, 3, 5, dtype=torch.complex128), RuntimeError, "must be torch.float64"),
    ],
)
def test_bad_input_raises_and_leaves_the_statistics(route, kind, input, error, message):
    layer = TRACKING[kind](device=route.device)
    before = state_of(layer)
    with route.taken(), pytest.raises(error, match=message):
        layer(input().to(route.device))
    torch.testing.assert_close(state_of(layer), before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda z: F.batch_norm(z, training=False), "running_mean and running_var must be given"),
        (lambda z: F.batch_norm(z, torch.zeros(2, 4)), "given together"),
        (lambda z: F.batch_norm(z, torch.zeros(2, 4), torch.zeros(4, 2, 2)), "running_var must have shape"),
        (lambda z: F.batch_norm(z, weight=torch.zeros(2, 2, 4, device="meta")), "weight is on meta"),
        (lambda z: F.batch_norm(z, eps=-1), "eps"),
        (lambda z: F.batch_norm(z[0, 0]), "input must have shape"),
        (lambda z: F.batch_norm_crelu(z, residual=z[:1]), "residual must have shape"),
        (lambda z: F.add_layer_norm(z, z.real, 6), "residual must be complex"),
        (lambda z: F.layer_norm(z, (2, 6)), "normalized_shape"),
        (lambda z: F.layer_norm(z, ()), "normalized_shape"),
        (lambda z: F.layer_norm(z, 6, bias=torch.zeros(6)), "bias must have shape"),
        (lambda z: F.rms_norm(z, 5), "normalized_shape"),
        (lambda z: F.group_norm(z, 3), "num_groups"),
        (lambda z: nn.GroupNorm(3, 4), "num_groups"),
        (lambda z: nn.BatchNorm2d(4)(z), r"\(N, C, H, W\)"),
        (lambda z: nn.BatchNorm1d(4, dtype=torch.int32), "dtype"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        call(randn(2, 4, 6))


@on_every_route
def test_one_value_per_channel_works_in_eval_mode(route):
    z = placed(randn(1, 3), route)
    with route.taken():
        torch.testing.assert_close(nn.BatchNorm1d(3, device=route.device).eval()(z), z / 2**0.5)


@on_every_route
def test_bias_without_a_weight(route):
    z, bias = randn(3, 4, 9), torch.randn(2, 4, 9)
    with route.taken():
        actual = differentiate(
            lambda z, b: F.layer_norm(z, (4, 9), bias=b), [placed(each, route) for each in (z, bias)]
        )
    expected = differentiate(lambda z, b: oracle.layer_norm(2, z, None, b), [z, bias])
    torch.testing.assert_close(actual, expected, check_device=False)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_instance_norm_takes_unbatched_input(rank):
    layer, z = randomised(getattr(nn, f"InstanceNorm{rank}d")(3, affine=True)), randn(3, *[6] * rank)
    torch.testing.assert_close(layer(z), oracle.group_norm(3, z[None], layer.weight, layer.bias)[0])


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_fused_batch_norm_equals_its_parts(rank):
    fused, plain = randomised(getattr(nn, f"BatchNormCReLU{rank}d")(3)), getattr(nn, f"BatchNorm{rank}d")(3)
    plain.load_state_dict(fused.state_dict())
    z, residual = randn(2, 4, 3, *[3] * rank)
    torch.testing.assert_close(fused(z), F.crelu(plain(z)))
    torch.testing.assert_close(fused(z, residual), F.crelu(plain(z) + residual))
    torch.testing.assert_close(state_of(fused), state_of(plain))


def test_layer_norm_adds_a_residual():
    layer, (z, residual) = randomised(nn.LayerNorm((3, 4))), randn(2, 5, 3, 4)
    torch.testing.assert_close(layer(z, residual), layer(z + residual))


def test_switching_tracking_off_freezes_the_statistics():
    layer, z = nn.BatchNorm1d(3), correlated(8, 3)
    layer.track_running_stats, before = False, state_of(layer)
    torch.testing.assert_close(layer(z), oracle.batch_norm(z) / 2**0.5)
    torch.testing.assert_close(state_of(layer), before, rtol=0, atol=0)
    torch.testing.assert_close(layer.eval()(z), z / 2**0.5)


def test_naive_parts_that_are_set_up_apart_are_run_apart():
    layer, z = nn.NaiveBatchNorm1d(3), correlated(8, 3)
    layer.bn_i.eval()
    expected = torch.complex(torch.nn.functional.batch_norm(z.real, None, None, training=True), z.imag)
    torch.testing.assert_close(layer(z), expected, rtol=1e-4, atol=1e-5)


EVERY_KIND = {
    **TRACKING,
    "layer": lambda **options: nn.LayerNorm(5, **options),
    "rms": lambda **options: nn.RMSNorm(5, **options),
    "group": lambda **options: nn.GroupNorm(1, 3, **options),
}


@pytest.mark.filterwarnings("ignore:Complex modules")
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_every_way_to_double_precision(kind):
    make, z = EVERY_KIND[kind], randn(4, 3, 5, dtype=torch.complex128)
    layers = [
        make().double(),
        make().to(torch.complex128),
        make(dtype=torch.complex128),
        make(dtype=torch.float64),
    ]
    for first, second in itertools.pairwise(layer(z) for layer in layers):
        torch.testing.assert_close(first, second, rtol=1e-6, atol=1e-6)
    assert {parameter.dtype for layer in layers for parameter in layer.parameters()} == {torch.float64}


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_built_on_the_meta_device_and_reset(kind):
    layer = EVERY_KIND[kind](device="meta")
    assert layer(randn(4, 3, 5).to("meta")).shape == (4, 3, 5)
    for module in layer.to_empty(device="cpu").modules():
        getattr(module, "reset_parameters", lambda: None)()
    torch.testing.assert_close(state_of(layer), state_of(EVERY_KIND[kind]()))


@pytest.mark.parametrize("kind", ["batch", "fused", "naive", "instance", "layer"])
def test_compiled_training_with_dynamic_shapes_keeps_the_same_state(kind):
    torch.compiler.reset()
    eager = randomised(EVERY_KIND[kind]())
    traced = copy.deepcopy(eager)
    compiled = torch.compile(traced, fullgraph=True, dynamic=True, backend="aot_eager")
    for samples in (4, 7):
        z, grad = ctf.channels_last(correlated(samples, 3, 5)), randn(samples, 3, 5)
        torch.testing.assert_close(differentiate(compiled, [z], grad), differentiate(eager, [z], grad))
    torch.testing.assert_close(state_of(traced), state_of(eager))


def test_explain_names_the_norm():
    model = torch.nn.Sequential(nn.BatchNorm1d(3).eval(), nn.LayerNorm(5), nn.GroupNorm(1, 3))
    assert [each.op for each in ctf.explain(model, randn(4, 3, 5))] == [
        "batch_norm",
        "layer_norm",
        "group_norm",
    ]
