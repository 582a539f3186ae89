import functools
import math

import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case, Real
from tests.rigs.routes import routes

SOFTMAXES = ("split", "phase", "magnitude", "real")


def weights_oracle(
    query, key, attn_mask=None, is_causal=False, scale=None, softmax="split", conjugate_keys=True
):
    scores = query @ (key.mH if conjugate_keys else key.mT)
    scores = scores * (query.shape[-1] ** -0.5 if scale is None else scale)
    bias = torch.zeros(scores.shape, dtype=scores.real.dtype)
    if attn_mask is not None:
        attn_mask = attn_mask.cpu()
        bias = bias.masked_fill(~attn_mask, -math.inf) if attn_mask.dtype == torch.bool else bias + attn_mask
    if is_causal:
        bias = bias.masked_fill(torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1), -math.inf)
    dead = (bias == -math.inf).all(-1, keepdim=True)

    def normalised(logits):
        return (logits + bias.masked_fill(dead, 0)).softmax(-1).masked_fill(dead, 0)

    if softmax == "split":
        return torch.complex(normalised(scores.real), normalised(scores.imag))
    if softmax == "phase":
        return normalised(scores.abs()) * scores.sgn()
    return normalised(scores.real if softmax == "real" else scores.abs()).to(scores.dtype)


def attention_oracle(query, key, value, attn_mask=None, **options):
    return weights_oracle(query, key, attn_mask, **options) @ value


def routes_of(softmax, fused=True):
    if softmax in ("phase", "magnitude"):
        return routes("triton", ("block",))
    return routes(None, ("block", "native") if fused else ("block",))


def away_from_zero(query, key):
    """One more feature, which adds a constant to the scores.

    The phase of a small score magnifies its rounding, so that luck would decide whose error is the larger.
    """
    level = (12 * query.shape[-1]) ** 0.25
    return [torch.nn.functional.pad(each, (0, 1), value=level) for each in (query, key)]


def case(name, softmax, *shapes, thorough=False, attn_mask=None, **options):
    def call(attention, query, key, value, mask=attn_mask):
        if softmax == "phase":
            query, key = away_from_zero(query, key)
        return attention(
            query, key, value, None if mask is None else mask.to(query.device), softmax=softmax, **options
        )

    function, oracle = (
        functools.partial(call, each) for each in (F.scaled_dot_product_attention, attention_oracle)
    )
    # torch's fused attention is no registered op of ours, which the thorough tests look for.
    chosen = routes_of(softmax, fused=len(shapes) == 3 and not thorough)
    if thorough and softmax in ("split", "real"):
        chosen = [route for route in chosen if route.device == "cpu" or route.algorithm]
    return Case(f"attention-{softmax}-{name}", function, oracle, shapes, chosen, False, thorough)


def rotary_oracle(input, frequencies):
    positions = 3 + torch.arange(input.shape[-2], dtype=frequencies.dtype)
    return input * torch.exp(1j * positions[:, None] * frequencies)


# Keys 0 and 1 are hidden from the second sample, so that its first two causal queries see nothing.
PADDING = (torch.arange(37) >= torch.tensor([[0], [2]]))[:, None, None]

CASES = [
    *(
        case("shared-keys", each, (2, 5, 6), (1, 7, 6), (1, 7, 4), thorough=True)
        for each in ("split", "magnitude")
    ),
    *(case("cross", each, (1, 2, 9, 8), (1, 2, 35, 8), (1, 2, 35, 3)) for each in SOFTMAXES),
    *(
        case(
            "causal-padded",
            each,
            (2, 1, 11, 5),
            (2, 1, 37, 5),
            (2, 1, 37, 7),
            attn_mask=PADDING,
            is_causal=True,
        )
        for each in SOFTMAXES
    ),
    *(
        case("learned-bias", each, (2, 2, 6, 4), (2, 2, 7, 4), (2, 2, 7, 4), Real((2, 6, 7)))
        for each in SOFTMAXES
    ),
    case("wide", "phase", (5, 70), (6, 70), (6, 97)),
    case("long-causal", "magnitude", (130, 4), (70, 4), (70, 4), is_causal=True),
    case("transposed-keys", "split", (2, 2, 2, 5, 4), (2, 1, 6, 4), (6, 4), conjugate_keys=False, scale=-0.7),
    Case(
        "rotary",
        functools.partial(F.rotary_embedding, offset=3),
        rotary_oracle,
        [(2, 5, 4), Real((4,))],
        has_channels=False,
    ),
]
