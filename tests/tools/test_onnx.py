"""ONNX export with real (..., 2) inputs and a dynamic batch, run in onnxruntime."""

import onnxruntime
import pytest
import torch
from torch.testing import assert_close

from complextorch_fast import nn
from tests.tools.layers import LAYERS
from tests.tools.networks import NETWORKS, Signals, trained

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:# The axis name")


class OnPairs(torch.nn.Module):
    """Layers side by side, each with its share of the inputs."""

    def __init__(self, layers, counts):
        super().__init__()
        self.layers, self.counts = torch.nn.ModuleList(layers), counts

    def forward(self, inputs):
        remaining = map(torch.view_as_complex, inputs)
        outputs = [
            layer(*(next(remaining) for _ in range(n)))
            for layer, n in zip(self.layers, self.counts, strict=True)
        ]
        return [torch.view_as_real(each) if each.is_complex() else each for each in outputs]


def exported(model, inputs, **options):
    shapes = [[{0: torch.export.Dim.DYNAMIC} for _ in inputs]]
    program = torch.onnx.export(
        model.eval(), (inputs,), dynamo=True, dynamic_shapes=shapes, verbose=False, **options
    )
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), settings)

    def run(inputs):
        feed = {port.name: each.numpy() for port, each in zip(session.get_inputs(), inputs, strict=True)}
        return [torch.from_numpy(each) for each in session.run(None, feed)]

    return run


def check(layers, shapes, example=3, **options):
    def draw(batch):
        """A fifth of the values are exactly zero."""
        sizes = [(batch, *shape[1:]) for each in shapes for shape in each]
        return [torch.randn(*size, 2) * (torch.rand(*size, 1) > 0.2) for size in sizes]

    model = OnPairs(layers, [len(each) for each in shapes])
    run = exported(model, draw(example), **options)
    for inputs in (draw(1), draw(5)):
        assert_close(run(inputs), model(inputs), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("network", NETWORKS)
def test_a_whole_network(network):
    # One network takes the exporter's slow optimizer, and the example of one sample that most users give.
    as_usual = network is Signals
    check([trained(network)], [[network.shape(3, 12)]], 1 if as_usual else 3, optimize=as_usual)


# One layer for each formula, and for each piece of complex glue, that the networks leave out.
CHOSEN = [
    "CVSplitCELU",
    "CVPolarTanh",
    "CVSigmoid",
    "CVCardiod",
    "zReLU",
    "MagMinMaxNorm-dim",
    "MaskedChannelAttention1d",
    "NaiveBatchNorm1d-eval",
    "FoldedConv",
    "Bilinear",
    "Conv3d",
    "Conv1d-circular",
    "ConvTranspose1d-strided",
    "wFMConv1d",
    "AvgPool2d-overlapping",
    "AdaptiveAvgPool2d",
    "Upsample",
    "CVSoftMax-masked",
    "MagSoftMax-small",
    "ScaledDotProductAttention-phase",
    "HolographicAttention",
]


def test_layers_side_by_side():
    cases = [case for case in LAYERS if case.name in CHOSEN]
    assert len(cases) == len(CHOSEN)
    check([case.build() for case in cases], [case.shapes for case in cases], optimize=False)


def test_whitening_holds_where_single_precision_cancels():
    symbols = (1000 * torch.randn(2, 64).sign() * torch.tensor(0.7j).exp()).cfloat()
    inputs = [torch.view_as_real(symbols)]
    model = OnPairs([nn.LayerNorm(64)], [1])
    assert_close(exported(model, inputs)(inputs), model(inputs), rtol=0, atol=1e-3)
