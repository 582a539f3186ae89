from functools import partial

from complextorch_fast import nn
from tests.nn.rule_case import RuleCase

LARGEST_WHITENED = 1e15


def norm(name, *arguments, shape=(3, 4, 6), wrong=(3, 5, 6), unbatched=False, **options):
    build = partial(getattr(nn, name), *arguments)
    options |= {"largest": LARGEST_WHITENED, "unbatched": unbatched, "wrong_shapes": [wrong]}
    return RuleCase(name, build, [shape], **options)


CASES = [
    norm("BatchNorm1d", 4),
    norm("BatchNorm2d", 4, shape=(3, 4, 5, 2), wrong=(3, 4, 5)),
    norm("BatchNorm3d", 4, shape=(3, 4, 3, 2, 2)),
    norm("BatchNormCReLU1d", 4, at_zero="kink"),
    norm("NaiveBatchNorm1d", 4),
    norm("GroupNorm", 2, 4),
    norm("InstanceNorm1d", 4, wrong=(3, 4, 6, 2), unbatched=True),
    norm("LayerNorm", 6, wrong=(3, 4, 5), unbatched=True),
    norm("RMSNorm", 6, wrong=(3, 4, 5), unbatched=True),
]
