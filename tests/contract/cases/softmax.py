import functools

import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case, Real
from tests.rigs.routes import routes

KINDS = ("split", "phase", "magnitude")


def real_softmax(logits, dim, mask):
    if mask is not None:
        logits = logits + (torch.where(mask, 0.0, -torch.inf) if mask.dtype == torch.bool else mask)
    dead = (logits == -torch.inf).all(dim, keepdim=True)
    return logits.masked_fill(dead, 0).softmax(dim) * ~dead


def oracle(z, mask=None, *, dim, kind):
    if kind == "split":
        return torch.complex(real_softmax(z.real, dim, mask), real_softmax(z.imag, dim, mask))
    probabilities = real_softmax(z.abs(), dim, mask)
    return probabilities * z.sgn() if kind == "phase" else probabilities


def ours(z, mask=None, *, dim, kind):
    return F.softmax(z, dim, kind, mask)


def causal(function):
    """Masks what lies on and above the diagonal, and so all of the first row."""
    return lambda z: function(z, torch.ones(z.shape[-2:], dtype=torch.bool, device=z.device).tril(-1))


def case(kind, name, shape, dim, *mask, wrap=lambda function: function, **options):
    function, expected = (wrap(functools.partial(each, dim=dim, kind=kind)) for each in (ours, oracle))
    return Case(f"softmax-{kind}-{name}", function, expected, [shape, *mask], routes("cuda"), **options)


# One case for each way that the kernels lay threads over a tensor, with and without 16-byte accesses.
CASES = [
    each
    for kind in KINDS
    for each in (
        case(kind, "short", (3, 5, 6), -1, thorough=True),
        case(kind, "added-mask", (3, 4, 7), 1, Real((4, 1)), thorough=kind == "phase"),
        case(kind, "causal", (2, 3, 9, 20), -1, wrap=causal),
        case(kind, "scalar", (), 0, has_channels=False),
        case(kind, "one", (5, 1), 1),
        case(kind, "batch-axis", (6, 3, 23), 0),
        case(kind, "warps", (3, 601), -1),
        case(kind, "tall", (150, 10), 0),
        case(kind, "long", (9, 8194), -1, Real((8194,))),
        case(kind, "long-shared", (2, 8301), -1),
        case(kind, "tall-shared", (1030, 7), 0, Real((1030, 7))),
    )
]
