from functools import partial

from complextorch_fast import nn
from tests.nn.rule_case import RuleCase


def convolution(name, rank):
    build = partial(getattr(nn, f"{name}{rank}d"), 4, 6, 3, padding=1)
    shape, wrong = ((2, channels, *(5, 4, 3)[:rank]) for channels in (4, 3))
    return RuleCase(f"{name}{rank}d", build, [shape], wrong_shapes=[wrong], takes_real=True)


CASES = [
    RuleCase("Linear", partial(nn.Linear, 5, 4), [(3, 5)], wrong_shapes=[(3, 4)], takes_real=True),
    RuleCase(
        "Bilinear",
        partial(nn.Bilinear, 5, 4, 2),
        [(3, 5), (3, 4)],
        wrong_shapes=[(3, 4), (3, 4)],
        takes_real=True,
    ),
    *(convolution(name, rank) for name in ("Conv", "ConvTranspose") for rank in (1, 2, 3)),
]
