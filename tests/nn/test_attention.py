import math

import pytest
import torch

from complextorch_fast import nn
from tests.contract.cases.attention import attention_oracle
from tests.ops.attention.helpers import assert_near, tokens
from tests.rigs.compare import differentiate

HIDDEN_FUTURE = torch.ones(6, 6, dtype=torch.bool).triu(1)
PADDING = torch.arange(6) >= torch.tensor([[4], [6]])


class OwnPhaseSoftMax(torch.nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.dim = dim

    def forward(self, input):
        return input.abs().softmax(self.dim) * input.sgn()


class MaskedPhaseSoftMax(nn.PhaseSoftMax):
    pass


def copy_from_peer(ours, theirs):
    ours.load_state_dict({name.replace(".linear.", "."): each for name, each in theirs.state_dict().items()})


PEER_LAYERS = {
    "split": (lambda n: n.ScaledDotProductAttention(1.7), 3),
    "phase": (lambda n: n.ScaledDotProductAttention(1.7, 0.1, n.PhaseSoftMax), 3),
    "real": (lambda n: n.ScaledDotProductAttention(1.7, softmax_on="real"), 3),
    "holographic": (lambda n: n.HolographicAttention(1.7, 0.1, 0.3), 3),
    "rotary": (lambda n: n.RotaryEmbedding(8, 100.0), 1),
    "multihead": (lambda n: n.MultiheadAttention(3, 8, 4, 5), 3),
    "multihead-rotary": (
        lambda n: n.MultiheadAttention(2, 8, 4, 4, rotary=n.RotaryEmbedding(4, 9.0, True)),
        3,
    ),
    "multihead-holographic": (lambda n: n.MultiheadAttention(2, 8, 4, 4, attention="holographic"), 3),
    "encoder": (lambda n: n.TransformerEncoder(n.TransformerEncoderLayer(8, 2, 16), 2, n.LayerNorm(8)), 1),
    "decoder-layer": (lambda n: n.TransformerDecoderLayer(8, 2, 16, 0.1, "gelu", 1e-2, False, "real"), 2),
    "transformer": (lambda n: n.Transformer(8, 2, 1, 2, 16), 2),
}


@pytest.mark.parametrize("name", PEER_LAYERS)
def test_matches_complextorch(name):
    build, count = PEER_LAYERS[name]
    ours, theirs = build(nn).eval(), build(pytest.importorskip("complextorch.nn")).eval()
    copy_from_peer(ours, theirs)
    *inputs, grad = tokens(*[(2, 6, 8)] * (count + 1))
    assert_near(differentiate(ours, inputs, grad), differentiate(theirs, inputs, grad), 2e-5)


@pytest.mark.parametrize(
    ("SoftMaxClass", "softmax"),
    [
        (nn.CVSoftMax, "split"),
        (nn.PhaseSoftMax, "phase"),
        (nn.MagSoftMax, "magnitude"),
        (OwnPhaseSoftMax, "phase"),
        (MaskedPhaseSoftMax, "phase"),
    ],
)
@pytest.mark.parametrize("masked", [False, True])
def test_every_softmax_class_takes_every_mask(SoftMaxClass, softmax, masked):
    *inputs, grad = tokens(*[(2, 3, 6, 4)] * 4, dtype=torch.complex128)
    layer = nn.ScaledDotProductAttention(3.0, 0.0, SoftMaxClass)
    visible = torch.rand(3, 6, 6) > 0.4
    masks = (visible, PADDING, True) if masked else ()
    joined = visible & ~PADDING[:, None, None] & ~HIDDEN_FUTURE if masked else None
    torch.testing.assert_close(
        differentiate(lambda *each: layer(*each, *masks), inputs, grad),
        differentiate(
            lambda *each: attention_oracle(*each, joined, scale=1 / 3, softmax=softmax), inputs, grad
        ),
    )


def test_a_softmax_without_a_mask_argument_cannot_take_a_bias():
    layer, inputs = nn.ScaledDotProductAttention(2.0, 0.0, OwnPhaseSoftMax), tokens(*[(6, 4)] * 3)
    hiding = torch.zeros(6, 6).masked_fill(HIDDEN_FUTURE, -math.inf)
    assert torch.equal(layer(*inputs, hiding), layer(*inputs, is_causal=True))
    with pytest.raises(ValueError, match="only 0 and -inf"):
        layer(*inputs, torch.randn(6, 6))


def test_a_temperature_can_be_learned():
    layer, inputs = (
        nn.ScaledDotProductAttention(torch.nn.Parameter(torch.tensor(3.0)), 0.0),
        tokens(*[(6, 4)] * 3),
    )
    outputs = layer(*inputs), attention_oracle(*inputs, scale=1 / layer.temperature)
    torch.testing.assert_close(*(torch.autograd.grad(each.real.sum(), layer.temperature) for each in outputs))


@pytest.mark.parametrize("SoftMaxClass", [nn.CVSoftMax, OwnPhaseSoftMax])
def test_dropout_acts_in_training_only(SoftMaxClass):
    layer, inputs = nn.ScaledDotProductAttention(2.0, 0.5, SoftMaxClass), tokens(*[(6, 4)] * 3)
    assert not torch.equal(layer(*inputs), layer(*inputs))
    layer.eval()
    assert torch.equal(layer(*inputs), layer(*inputs))


@pytest.mark.parametrize("attention", ["scaled_dot_product", "holographic"])
def test_multihead_masks_follow_torchs_module(attention):
    layer = nn.MultiheadAttention(3, 8, 4, 5, 0.0, attention=attention)
    (z,) = tokens((2, 6, 8))
    causal = layer(z, z, z, is_causal=True)
    torch.testing.assert_close(causal[:, :3], layer(*[z[:, :3]] * 3, is_causal=True))
    additive = torch.nn.Transformer.generate_square_subsequent_mask(6)
    for mask in (HIDDEN_FUTURE, additive, HIDDEN_FUTURE.repeat(6, 1, 1), additive.expand(2, 1, 6, 6)):
        torch.testing.assert_close(layer(z, z, z, mask), causal)
    for padding in (PADDING, torch.zeros(2, 6).masked_fill(PADDING, -math.inf)):
        padded = layer(z, z, z, key_padding_mask=padding)
        torch.testing.assert_close(padded[0], layer(z[0], z[0, :4], z[0, :4]))
        torch.testing.assert_close(padded[0], layer(z[0], z[0], z[0], key_padding_mask=padding[0]))
        torch.testing.assert_close(padded[1], layer(z, z, z)[1])
        for mask in (HIDDEN_FUTURE, additive):
            torch.testing.assert_close(layer(z, z, z, mask, padding), layer(z, z, z, None, padding, True))


def test_a_3d_mask_runs_over_heads_within_samples():
    layer, (z,) = nn.MultiheadAttention(3, 8, 4, 5, 0.0), tokens((2, 6, 8))
    mask = torch.randn(6, 6, 6)
    torch.testing.assert_close(layer(z, z, z, mask)[1], layer(z[1], z[1], z[1], mask[3:]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": torch.ones(2, 6, 7)}, "k must have shape"),
        ({"v": torch.ones(1, 6, 8)}, "v must have the batch"),
        ({"attn_mask": torch.ones(2, 6, 6)}, "3-D attn_mask"),
        ({"attn_mask": torch.ones(5, 6), "key_padding_mask": PADDING}, "attn_mask must broadcast"),
        ({"key_padding_mask": PADDING.T}, "key_padding_mask must have shape"),
        ({"key_padding_mask": PADDING.long()}, "key_padding_mask must be boolean"),
    ],
)
def test_bad_multihead_input_is_named(change, message):
    arguments = dict(zip("qkv", tokens(*[(2, 6, 8)] * 3), strict=True))
    with pytest.raises(RuntimeError, match=message):
        nn.MultiheadAttention(3, 8, 4, 5)(**arguments | change)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.ScaledDotProductAttention(0), "temperature"),
        (lambda: nn.ScaledDotProductAttention(1.0, softmax_on="phase"), "softmax_on"),
        (lambda: nn.MultiheadAttention(0, 8, 4, 4), "n_heads"),
        (lambda: nn.MultiheadAttention(2, 8, 4, 4, attention="linear"), "attention"),
        (lambda: nn.MultiheadAttention(2, 8, 4, 4, rotary=nn.RotaryEmbedding(8)), "rotary"),
        (lambda: nn.TransformerDecoderLayer(8, 3), "nhead"),
        (lambda: nn.TransformerEncoderLayer(8, 2, activation="tanh"), "activation"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_rotary_scores_depend_on_distance_only_even_far_out():
    rotary, (q, k) = nn.RotaryEmbedding(4), tokens((6, 4), (6, 4))
    near, far = (rotary.rotate_q_k(q, k, offset) for offset in (0, 10**7))
    torch.testing.assert_close(far[0] @ far[1].mH, near[0] @ near[1].mH)
    torch.testing.assert_close(rotary(q[2:], 2), near[0][2:])


@pytest.mark.parametrize("SoftMaxClass", [nn.CVSoftMax, nn.PhaseSoftMax])
@pytest.mark.parametrize("batch_first", [True, False])
def test_a_transformer_sees_neither_the_future_nor_the_padding(SoftMaxClass, batch_first):
    options = {"batch_first": batch_first, "SoftMaxClass": SoftMaxClass, "rotary": nn.RotaryEmbedding(4)}
    model = nn.Transformer(8, 2, 2, 2, 16, 0.0, **options)
    src, tgt = (each.requires_grad_() for each in tokens((2, 6, 8), (2, 5, 8)))
    batch_axis = 0 if batch_first else 1
    output = model(
        src.movedim(0, batch_axis),
        tgt.movedim(0, batch_axis),
        is_causal=True,
        key_padding_mask=(torch.arange(5) == 0).expand(2, 5),
        src_key_padding_mask=PADDING,
    ).movedim(batch_axis, 0)
    of_src, of_tgt = torch.autograd.grad(output[:, 2], (src, tgt), torch.randn_like(output[:, 2]))
    assert torch.equal(of_src.any(2), ~PADDING)
    assert of_tgt.any(2).tolist() == [[False, True, True, False, False]] * 2


def test_a_causal_encoder_learns_to_repeat_the_previous_token():
    layer = nn.TransformerEncoderLayer(
        8, 2, 16, 0.0, "relu", softmax_on="real", rotary=nn.RotaryEmbedding(4, 3.0)
    )
    encoder, embed, read = nn.TransformerEncoder(layer, 1), nn.Linear(1, 8), nn.Linear(8, 1)
    optimizer = torch.optim.Adam(torch.nn.ModuleList([encoder, embed, read]).parameters(), 0.02)
    for _ in range(150):
        symbols = torch.randn(16, 6, 1, dtype=torch.complex64).sgn()
        loss = (read(encoder(embed(symbols), is_causal=True))[:, 1:] - symbols[:, :-1]).abs().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    assert loss < 0.1


def test_double_precision_and_an_empty_batch():
    model = nn.Transformer(8, 2, 1, 1, 16, rotary=nn.RotaryEmbedding(4, learnable=True)).double()
    output = model(*tokens((0, 6, 8), (0, 5, 8), dtype=torch.complex128), is_causal=True)
    assert (output.shape, output.dtype) == ((0, 5, 8), torch.complex128)


def test_a_masked_layer_compiles_to_one_graph():
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.0, rotary=nn.RotaryEmbedding(4))
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    z, grad = tokens((2, 6, 8), (2, 6, 8))
    results = (
        differentiate(lambda z, f=each: f(z, None, PADDING, True), [z], grad) for each in (compiled, layer)
    )
    assert_near(*results, 2e-5)
