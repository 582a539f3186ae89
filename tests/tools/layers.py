"""Every layer, small: those of the shared rules, and the ones that those leave out."""

from functools import partial

import torch

from complextorch_fast import nn
from tests.nn.rule_case import RuleCase
from tests.nn.rule_cases import CASES

SIGNALS, TOKENS, HEADS = (3, 4, 6), (3, 5, 4), (3, 2, 5, 4)


class Called(torch.nn.Module):
    """A layer with some of its arguments given."""

    def __init__(self, build, **keywords):
        super().__init__()
        self.layer, self.keywords = build(), keywords

    def forward(self, *inputs):
        device = inputs[0].device
        keywords = {
            name: each.to(device) if torch.is_tensor(each) else each for name, each in self.keywords.items()
        }
        return self.layer(*inputs, **keywords)


class Evaluated(Called):
    """A norm that has seen a batch, and stays in eval mode."""

    def __init__(self, build, shape):
        super().__init__(build)
        self.layer(torch.randn(shape, dtype=torch.complex64) * (2 + 1j) + 1)
        self.layer.eval()

    def train(self, mode=True):
        return self


class OfRealParts(nn.SSIM):
    def forward(self, input, target):
        return super().forward(input.real, target.real)


def folded():
    model = torch.nn.Sequential(nn.Conv1d(4, 6, 2, padding="same", groups=2), nn.BatchNormCReLU1d(6))
    return nn.fold_batch_norms(Evaluated(lambda: model, SIGNALS).layer)


def case(name, *arguments, shapes=(SIGNALS,), label="", call=None, at_zero="kink", **keywords):
    build = partial(getattr(nn, name), *arguments, **keywords)
    return RuleCase(name + label, partial(Called, build, **call) if call else build, shapes, at_zero)


def evaluated(name, *arguments, **keywords):
    build = partial(Evaluated, partial(getattr(nn, name), *arguments, **keywords), SIGNALS)
    return RuleCase(f"{name}-eval", build, [SIGNALS], largest=1e15)


# The first query sees no key.
MASK = torch.ones(5, 5, dtype=torch.bool).tril(-1)
MORE = [
    case("Conv1d", 4, 6, 2, padding="same", groups=2, padding_mode="circular", label="-circular"),
    case("Conv1d", 4, 2, 1, 2, 1, padding_mode="reflect", label="-reflect"),
    case("Conv1d", 4, 2, 4, padding="same", label="-same"),
    case("ConvTranspose1d", 4, 6, 3, 2, 1, 2, groups=2, dilation=3, label="-strided"),
    RuleCase("FoldedConv", folded, [SIGNALS], "kink"),
    case("BatchNormCReLU1d", 4, shapes=[SIGNALS] * 2, label="-residual"),
    case("BatchNorm1d", 4, momentum=None, affine=False, label="-average"),
    case("SyncBatchNorm", 4),
    case("LayerNorm", (4, 6), shapes=[SIGNALS] * 2, label="-residual"),
    case("InstanceNorm1d", 4, affine=True, track_running_stats=True, label="-tracked"),
    evaluated("BatchNorm1d", 4),
    evaluated("BatchNormCReLU1d", 4),
    evaluated("NaiveBatchNorm1d", 4),
    case("CVSoftMax", shapes=[HEADS], call={"mask": MASK[:, :4]}, label="-masked"),
    case("PhaseSoftMax", shapes=[HEADS], call={"mask": MASK[:, :4]}, label="-masked"),
    RuleCase("SSIM", OfRealParts, [(3, 1, 8, 8)] * 2, per_sample=False),
    case("RotaryEmbedding", 4, learnable=True, shapes=[TOKENS]),
    case("HolographicAttention", 2.0, shapes=[HEADS] * 3, call={"attn_mask": MASK}),
    *(
        case("ScaledDotProductAttention", 2.0, 0.2, *options, shapes=[HEADS] * 3, label=label, call=call)
        for label, options, call in (
            ("-split", (), {"attn_mask": MASK}),
            ("-phase", (nn.PhaseSoftMax,), {"is_causal": True}),
            ("-magnitude", (nn.MagSoftMax,), None),
            ("-real", (nn.CVSoftMax, "real"), None),
            ("-custom", (nn.MagMinMaxNorm,), None),
        )
    ),
    case("MultiheadAttention", 2, 4, 2, 3, shapes=[TOKENS] * 3, rotary=nn.RotaryEmbedding(2)),
    case("Transformer", 4, 2, 1, 1, 6, shapes=[TOKENS] * 2, call={"is_causal": True}),
]
LAYERS = [*(each for each in CASES if not each.name.endswith("-large")), *MORE]
