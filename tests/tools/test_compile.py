"""``torch.compile`` and ``torch.export`` of whole networks."""

import copy

import pytest
import torch
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd
from torch.export import Dim
from torch.testing import assert_close

import complextorch_fast as ctf
from complextorch_fast import nn
from tests.tools.layers import LAYERS
from tests.tools.networks import NETWORKS, Signals, UNet, input_of, step, trained

pytestmark = pytest.mark.filterwarnings("ignore:Torchinductor does not support code generation for complex")
IS_OLD = torch.__version__ < "2.13"
pools_any_length = pytest.mark.xfail(
    IS_OLD, reason="torch 2.11's own pooling ties a graph to a length's parity"
)
ANY_SHAPE = [pytest.param(each, marks=[pools_any_length] * (each is Signals)) for each in NETWORKS]


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    torch.compiler.reset()


@pytest.mark.parametrize("network", ANY_SHAPE)
def test_one_dynamic_graph_trains_on_every_shape(network):
    model = network().double()
    twin, compiled = copy.deepcopy(model), torch.compile(model, fullgraph=True, backend="aot_eager")

    def call(z):
        torch._dynamo.mark_dynamic(z, [0, model.shape(3, 12).index(12)])
        return compiled(z)

    for batch, length in ((3, 12), (4, 15), (5, 30), (16, 8), (7, 19)):
        z = input_of(model, batch, length + length % 2 * (network is UNet), torch.complex128)
        with torch.compiler.set_stance("default" if batch == 3 else "fail_on_recompile"):
            assert_close(step(model, z, call), step(twin, z))


def test_inductor_trains_in_channels_last():
    model = torch.nn.Sequential(
        nn.Conv1d(4, 4, 3, padding=1), nn.BatchNorm1d(4), nn.CReLU(), nn.Conv1d(4, 4, 1)
    ).double()
    twin, compiled = copy.deepcopy(model), torch.compile(model, fullgraph=True, dynamic=True)
    for batch, length in ((3, 7), (5, 9)):
        z = ctf.channels_last(torch.randn(batch, 4, length, dtype=torch.complex128))
        actual, expected = step(model, z, compiled), step(twin, z)
        assert_close(actual, expected)
        assert actual["output"].stride() == expected["output"].stride()


# Layers with Python of their own, which neither the networks nor the contract suite compile.
CAPTURED = ("BatchNorm1d-average", "FoldedConv", "Conv1d-circular", "HolographicAttention", "PerpLossSSIM")


@pytest.mark.parametrize(
    "case", [each for each in LAYERS if each.name in CAPTURED], ids=lambda case: case.name
)
def test_a_layer_is_captured_whole(case):
    layer = case.build().double()
    twin, inputs = copy.deepcopy(layer), [torch.randn(shape, dtype=torch.complex128) for shape in case.shapes]
    outputs = []
    for call in (torch.compile(layer, fullgraph=True, backend="eager"), twin):
        torch.manual_seed(1)
        outputs.append(call(*inputs))
    assert_close(*outputs)
    assert_close(layer.state_dict(), twin.state_dict())


@pytest.mark.xfail(IS_OLD, reason="torch 2.11 leaves in the views that undo each other, and their copies")
def test_a_graph_passes_real_views_from_op_to_op():
    graphs = []

    def record(graph, _):
        graphs.append([str(node.target) for node in graph.graph.nodes])
        return make_boxed_func(graph)

    model = torch.nn.Sequential(nn.Conv1d(2, 2, 1, bias=False), nn.CReLU(), nn.InstanceNorm1d(2), nn.CReLU())
    z = ctf.channels_last(torch.randn(3, 2, 5, dtype=torch.complex64))
    step(model, z, torch.compile(model, fullgraph=True, backend=aot_autograd(fw_compiler=record)))
    forward, backward = graphs
    assert "aten.clone.default" not in forward + backward
    assert forward.count("aten.view_as_complex.default") == 1
    assert backward.count("aten.view_as_real.default") == 1


@pytest.mark.parametrize("view", [torch.conj, ctf.channels_last])
def test_a_compiled_layer_in_place_changes_its_input(view):
    def function(z):
        given = view(2 * z)
        nn.functional.crelu(given, inplace=True)
        return given

    z, model = torch.randn(2, 3, 4, dtype=torch.complex64), torch.nn.Identity()
    compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
    assert_close(step(model, z, compiled), step(model, z, lambda z: nn.functional.crelu(view(2 * z))))


def test_changes_in_place_between_two_compiled_ops_are_seen():
    def function(z):
        crelu = nn.functional.crelu
        return crelu(nn.functional.split_abs(z).mul_(1j - 1)) + crelu(
            nn.functional.split_abs(z).transpose_(0, 1)
        )

    z, model = torch.randn(3, 3, dtype=torch.complex64), torch.nn.Identity()
    assert_close(
        step(model, z, torch.compile(function, fullgraph=True, backend="aot_eager")), step(model, z, function)
    )


def test_per_sample_gradients_compile():
    model = torch.nn.Sequential(nn.Linear(3, 2), nn.CReLU())
    gradients = torch.vmap(torch.func.grad(lambda z: model(z).real.square().sum()))
    z = torch.randn(4, 3, dtype=torch.complex64)
    assert_close(torch.compile(gradients, fullgraph=True, backend="aot_eager")(z), gradients(z))


@pytest.mark.parametrize("network", ANY_SHAPE)
def test_an_exported_network_is_saved_and_takes_any_shape(network, tmp_path):
    model = trained(network)
    z, length = input_of(model), Dim("length", min=4, max=4096)
    shapes = {0: Dim("batch", max=4096), z.shape.index(12): 2 * length if network is UNet else length}
    torch.export.save(torch.export.export(model, (z,), dynamic_shapes=[shapes]), tmp_path / "model.pt2")
    loaded = torch.export.load(tmp_path / "model.pt2").module()
    for batch, size in ((1, 8), (5, 50)):
        z = input_of(model, batch, size)
        assert_close(loaded(z), model(z))
    direction = torch.randn_like(z)
    assert_close(
        *(torch.func.jvp(each, (z,), (direction,)) for each in (loaded, model)), rtol=1e-4, atol=1e-4
    )


class Resized(torch.nn.Module):
    def forward(self, z):
        pooled = nn.functional.instance_norm(nn.functional.avg_pool2d(z, 2))
        return nn.functional.interpolate(pooled, z.shape[2:])


@pools_any_length
def test_no_choice_of_method_ties_a_graph_to_its_sizes():
    shapes = [{0: Dim("batch", max=99), 2: Dim("height", min=4, max=99), 3: Dim("width", min=4, max=99)}]
    example, z = (torch.randn(shape, dtype=torch.complex64) for shape in ((4, 2, 6, 8), (3, 2, 7, 51)))
    assert_close(torch.export.export(Resized(), (example,), dynamic_shapes=shapes).module()(z), Resized()(z))
