"""Checkpointing, inference mode, the meta device, copies, files, parametrizations and casts."""

import copy
import functools
import pickle

import pytest
import safetensors.torch
import torch
from torch._subclasses import FakeTensorMode
from torch.nn.utils import parametrizations, parametrize
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.rigs.routes import KERNEL_DEVICE, Route
from tests.tools.layers import LAYERS, folded
from tests.tools.networks import NETWORKS, Tokens, UNet, input_of, step, trained

pytestmark = pytest.mark.filterwarnings("ignore:Complex modules")
each_network = pytest.mark.parametrize("network", NETWORKS)
# Inputs this small reach most ops only if forced.
each_path = pytest.mark.parametrize("path", [None, "torch"])


def without_statistics(results):
    return {name: each for name, each in results.items() if "running" not in name and "tracked" not in name}


@each_path
@pytest.mark.parametrize("kind", ["reentrant", "plain", "selective"])
@each_network
def test_checkpointing_gives_the_same_gradients_through_dropout(network, kind, path):
    model = network().double()
    twin, z = copy.deepcopy(model), input_of(model, dtype=torch.complex128)
    options = {"use_reentrant": kind == "reentrant"}
    if kind == "selective":
        kept = [torch.ops.complextorch_fast.conv.default, torch.ops.complextorch_fast.matmul.default]
        options["context_fn"] = functools.partial(create_selective_checkpoint_contexts, kept)
    with ctf.force(path):
        actual, expected = step(model, z, lambda z: checkpoint(model, z, **options)), step(twin, z)
    assert_close(without_statistics(actual), without_statistics(expected))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_counts_a_batch_as_often_as_in_torch(reentrant):
    ours, theirs, z = nn.BatchNorm1d(2), torch.nn.BatchNorm1d(2), torch.randn(9, 2, dtype=torch.complex64)
    for norm, input in ((ours, z), (theirs, z.real)):
        leaf = input.clone().requires_grad_()
        checkpoint(lambda x, norm=norm: norm(x).abs(), leaf, use_reentrant=reentrant).sum().backward()
    assert ours.num_batches_tracked == theirs.num_batches_tracked == 2
    assert_close(ours.running_mean[0], theirs.running_mean)


@each_path
@each_network
def test_inference_mode_leaves_nothing_behind_that_spoils_training(network, path):
    model = trained(network)
    z = input_of(model, 5, 10)
    with ctf.force(path):
        with torch.inference_mode():
            # Buffers are kept from the second call of a shape, and reused from the third.
            outputs = [model(z.clone()) for _ in range(3)]
        for output in outputs:
            assert_close(step(model, z)["output"], output)
        with torch.inference_mode():
            assert_close(model(z), outputs[0])


def reset(model):
    torch.manual_seed(2)
    for module in model.modules():
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
    return model


# A folded layer is made from the values of others.
@pytest.mark.parametrize(
    "case", [each for each in LAYERS if each.build is not folded], ids=lambda case: case.name
)
def test_built_on_the_meta_device_and_reset(case):
    layer = case.build()
    inputs = [torch.randn(shape, dtype=torch.complex64) for shape in case.shapes]
    with torch.device("meta"):
        empty = copy.deepcopy(case.build()).to("meta").eval()
    output = empty(*(each.to("meta").requires_grad_() for each in inputs))
    output.real.sum().backward()
    assert output.shape == layer.eval()(*inputs).shape
    for each in empty.to_empty(device="cpu").state_dict().values():
        each.fill_(7)
    assert_close(reset(empty).state_dict(), reset(layer).state_dict())


@pytest.mark.parametrize(
    "layer", [nn.modReLU([0.5, -2]), nn.CPReLU(), nn.zAbsReLU(3), nn.HolographicAttention(1, 0, 4)]
)
def test_a_reset_gives_the_first_values(layer):
    assert_close(reset(copy.deepcopy(layer).to_empty(device="cpu")).state_dict(), layer.state_dict())


@each_network
def test_fake_tensors_give_the_shapes_and_layouts_of_real_ones(network):
    model = network()
    z = input_of(model)
    with ctf.force("torch"):
        expected = model(z)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode, ctf.force("kernel"):
        output = step(network(), mode.from_tensor(z))["output"]
    assert (output.shape, output.stride()) == (expected.shape, expected.stride())


def through_safetensors(model, path):
    safetensors.torch.save_file(model.state_dict(), path)
    twin = type(model)().eval()
    twin.load_state_dict(safetensors.torch.load_file(path))
    return twin


def through_torch_save(model, path):
    torch.save(model, path)
    return torch.load(path, weights_only=False)


COPIES = {
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "torch.save": through_torch_save,
    "safetensors": through_safetensors,
}


@pytest.mark.parametrize("kind", COPIES)
@each_network
def test_a_copy_is_equal_and_apart(network, kind, tmp_path):
    model = trained(network)
    z = input_of(model)
    expected = copy.deepcopy(step(model, z))
    twin = COPIES[kind](model, tmp_path / "model")
    reset(model)
    assert_close(step(twin, z), expected)


@pytest.mark.parametrize("case", LAYERS, ids=lambda case: case.name)
def test_every_layer_pickles_and_goes_through_safetensors(case):
    layer = case.build()
    state = safetensors.torch.load(safetensors.torch.save(layer.state_dict()))
    assert_close(pickle.loads(pickle.dumps(layer)).state_dict(), state)


class UnitModulus(torch.nn.Module):
    def forward(self, weight):
        return weight.sgn()


PARAMETRIZATIONS = {
    "own": lambda layer: parametrize.register_parametrization(layer, "weight", UnitModulus()),
    "weight_norm": functools.partial(parametrizations.weight_norm, dim=None),
    "spectral_norm": parametrizations.spectral_norm,
    "orthogonal": parametrizations.orthogonal,
}


@pytest.mark.parametrize("kind", PARAMETRIZATIONS)
def test_parametrized_layers_equal_those_of_torch(kind):
    def build(module, **options):
        torch.manual_seed(0)
        layers = module.Conv1d(2, 3, 3, **options), module.Linear(3, 4, **options)
        return torch.nn.Sequential(*map(PARAMETRIZATIONS[kind], layers))

    z = torch.randn(2, 2, 5, dtype=torch.complex128)
    ours, theirs = (build(module, dtype=torch.complex128) for module in (nn, torch.nn))
    with ctf.force("torch"):
        assert_close(step(ours, z), step(theirs, z))
    expected = ours.eval()(z)
    kinds = [each.is_complex() for each in ours.parameters()]
    for cast in (torch.nn.Module.float, lambda model: model.to(torch.complex64)):
        single = cast(copy.deepcopy(ours))
        assert_close(single(z.cfloat()), expected.cfloat())
        assert [each.is_complex() for each in single.parameters()] == kinds


CASTS = {
    "double": (lambda model: model.double(), torch.complex128),
    "complex128": (lambda model: model.to(torch.complex128), torch.complex128),
    "channels_last": (lambda model: model.to(memory_format=torch.channels_last), torch.complex64),
}


@each_path
@pytest.mark.parametrize("kind", CASTS)
@each_network
def test_a_cast_network_computes_the_same(network, kind, path):
    (cast, dtype), model = CASTS[kind], trained(network)
    z = input_of(model)
    with ctf.force(path):
        actual = step(cast(copy.deepcopy(model)), z.to(dtype))
    assert actual["input"].dtype == dtype
    assert_close(actual, step(model, z), check_dtype=False, rtol=1e-3, atol=1e-3)


def test_a_memory_format_is_for_kernels_only():
    model = torch.nn.ModuleList([nn.Conv2d(2, 3, 2), nn.LayerNorm((3, 4, 5)), nn.RMSNorm((4, 5)), folded()])
    before = [each.stride() for each in model.parameters()]
    kernel, *rest = model.to(memory_format=torch.channels_last).parameters()
    assert kernel.is_contiguous(memory_format=torch.channels_last)
    assert [each.stride() for each in rest] == before[1:]


@pytest.mark.parametrize("network", [UNet, Tokens])
def test_the_tools_together_on_the_kernels(network, tmp_path):
    model = through_safetensors(trained(network), tmp_path / "model").to(KERNEL_DEVICE)
    z = input_of(model, 1, 4).to(KERNEL_DEVICE)
    twin = pickle.loads(pickle.dumps(model)).to(memory_format=torch.channels_last)
    twin.double().float()
    product = next(each for each in twin.modules() if isinstance(each, nn.Conv2d | nn.Linear))
    parametrize.register_parametrization(product, "weight", torch.nn.Identity())
    triton, cuda = (Route(KERNEL_DEVICE, "kernel", backend=each) for each in ("triton", "cuda"))
    with triton.taken(), cuda.taken():
        with torch.inference_mode():
            output = twin(z)
        actual = step(twin, z, functools.partial(checkpoint, twin, use_reentrant=False))
    expected = step(model, z)
    assert_close(
        (output, actual["output"], actual["input"]),
        (expected["output"], expected["output"], expected["input"]),
        rtol=1e-3,
        atol=1e-3,
    )
