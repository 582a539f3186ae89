"""Losses, manifold layers, dropout, pooling and upsampling."""

from functools import partial

import torch

from complextorch_fast import nn
from tests.nn.rule_case import RuleCase
from tests.rigs.routes import Route, routes

SHAPE, IMAGES, VOLUMES = (3, 4, 6), (3, 4, 8, 8), (3, 4, 4, 4, 4)
# By default an input this small takes a plain formula, so the ops are forced too.
BOTH = [*routes(), Route("cpu", "torch")]
FUSED = [*routes("triton"), Route("cpu", "torch")]


def layer(name, *arguments, shape=SHAPE, label="", routes=BOTH, **options):
    return RuleCase(name + label, partial(getattr(nn, name), *arguments), [shape], routes=routes, **options)


def loss(name, *arguments, shape=SHAPE, routes=BOTH, **options):
    build, wrong = partial(getattr(nn, name), *arguments), [shape, (2, *shape[1:])]
    options |= {"per_sample": False, "unbatched": shape == SHAPE, "wrong_shapes": wrong}
    return RuleCase(name, build, [shape] * 2, routes=routes, **options)


def manifold(name, *arguments, shape=SHAPE, **options):
    wrong = (3, 5, *shape[2:])
    return layer(
        name, *arguments, shape=shape, at_zero="jump", wrong_shapes=[wrong], routes=routes(), **options
    )


CASES = [
    loss("SplitL1", at_zero="kink", routes=FUSED),
    *map(loss, ("SplitMSE", "CVQuadError")),
    *(
        loss(name, routes=FUSED)
        for name in ("MSELoss", "CVFourthPowError", "CVCauchyError", "CVLogCoshError")
    ),
    loss("CVLogError", at_zero="jump"),
    loss("GeneralizedSplitLoss", torch.nn.SmoothL1Loss(), torch.nn.MSELoss()),
    loss("GeneralizedPolarLoss", torch.nn.L1Loss(), torch.nn.MSELoss(), at_zero="jump"),
    loss("SplitSSIM", shape=(3, 1, 8, 8)),
    loss("SplitSSIMLoss", shape=(3, 1, 8, 8)),
    loss("PerpLossSSIM", shape=(3, 1, 8, 8), at_zero="jump"),
    manifold("wFMConv1d", 4, 5, 3, 2, 1),
    manifold("wFMConv2d", 4, 5, 3, 1, 1, shape=IMAGES),
    manifold("wFMReLU", 4, unbatched=False),
    manifold("wFMDistanceLinear", 24, unbatched=False),
    layer("Dropout", routes=routes()),
    layer("Dropout", 0.5, False, True, label="-shared", routes=routes()),
    layer("Dropout1d", wrong_shapes=[IMAGES], routes=routes()),
    layer("Dropout2d", shape=IMAGES, wrong_shapes=[VOLUMES], routes=routes()),
    layer("Dropout3d", shape=VOLUMES, wrong_shapes=[SHAPE], routes=routes()),
    *(
        case
        for rank, shape in enumerate((SHAPE, IMAGES, VOLUMES), 1)
        for case in (
            layer(f"AvgPool{rank}d", 2, shape=shape, wrong_shapes=[(4,)]),
            layer(f"AvgPool{rank}d", 3, 2, 1, shape=shape, label="-overlapping"),
            layer(f"MagMaxPool{rank}d", 2, shape=shape, at_zero="kink", wrong_shapes=[(4,)]),
            layer(f"AdaptiveAvgPool{rank}d", 3, shape=shape, wrong_shapes=[(4,)], routes=routes()),
        )
    ),
    layer("Upsample", None, 2, shape=IMAGES, unbatched=False, wrong_shapes=[(3, 4)]),
    layer("Upsample", 11, None, "linear", label="-linear", unbatched=False),
]
