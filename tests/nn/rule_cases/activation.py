from functools import partial

import torch

from complextorch_fast import nn
from tests.nn.rule_case import RuleCase
from tests.rigs.routes import Route, routes

SHAPE = (3, 4, 6)
# By default an input this small takes a plain formula, so the PyTorch template is forced too.
TEMPLATE = [*routes("triton"), Route("cpu", "torch")]


def layer(name, *arguments, at_zero="smooth", label="", routes=TEMPLATE, shape=SHAPE, **options):
    build = partial(getattr(nn, name), *arguments)
    return RuleCase(name + label, build, [shape], at_zero, routes=routes, **options)


def split(name, *arguments, **options):
    return layer(name, *arguments, routes=routes(), **options)


def attention(kind, rank, *arguments, **options):
    shape, wrong = ((3, channels, *(5, 2, 3)[:rank]) for channels in (8, 6))
    options = {"at_zero": "jump", "shape": shape, "wrong_shapes": [wrong], "routes": routes(), **options}
    return layer(f"{kind}ChannelAttention{rank}d", 8, *arguments, **options)


CASES = [
    split("CReLU", at_zero="kink"),
    split("CVSplitAbs", at_zero="kink"),
    *map(split, ["CVSplitTanh", "CVSplitSigmoid", "CVSplitELU", "CVSplitGELU"]),
    split("CVSplitCELU", 0.5),
    split("CVSplitGELU", "tanh", label="-tanh"),
    split("GeneralizedSplitActivation", torch.nn.ELU(inplace=True), torch.nn.Tanh()),
    *map(layer, ["CVPolarTanh", "CVPolarSquash", "CVPolarLog", "CVSigmoid"]),
    *(layer(name, at_zero="kink") for name in ("CPReLU", "zReLU", "zLeakyReLU")),
    *(layer(name, at_zero="jump") for name in ("CVCardiod", "Mod", "ComplexRatioMask")),
    layer("CVSigLog", 3.0, 0.5),
    layer("zAbsReLU", 0.5),
    layer("modReLU"),
    layer("modReLU", 0.0, label="-identity"),
    layer("modReLU", 0.3, True, at_zero="jump", label="-positive"),
    layer("AdaptiveModReLU", 4, unbatched=False, wrong_shapes=[(3, 5, 6)]),
    layer("GeneralizedPolarActivation", torch.nn.Tanh(), None),
    layer("GeneralizedPolarActivation", torch.nn.Sigmoid(), torch.nn.Tanh(), at_zero="jump", label="-phase"),
    layer("MagMinMaxNorm", at_zero="jump", per_sample=False),
    layer("MagMinMaxNorm", -2, at_zero="jump", label="-dim"),
    *(attention(kind, rank) for kind in ("Efficient", "Masked") for rank in (1, 2, 3)),
    attention("Efficient", 1, nn.MagMinMaxNorm, label="-min-max"),
    attention("Masked", 2, 2, nn.PhaseSoftMax, label="-softmax"),
    attention("Masked", 1, 2, nn.ComplexRatioMask, nn.CReLU, False, label="-unpooled"),
]
