from functools import partial

import torch
from torch.nn import functional as real

from complextorch_fast.nn import functional as F
from complextorch_fast.ops.activation.masks import apply_mask
from tests.contract.case import Case, Real
from tests.rigs.routes import Route, routes

# By default an input this small takes a plain formula, so the PyTorch template is forced too.
TEMPLATE = [*routes("triton"), Route("cpu", "torch")]


def split(first, second=None):
    return lambda z: torch.complex(first(z.real), (second or first)(z.imag))


def polar(function):
    return lambda z: function(z.abs()) * z.sgn()


def modrelu(z, bias):
    return (z.abs() + bias.view(-1, *[1] * (z.dim() - 2))).relu() * z.sgn()


def cprelu(z, weight):
    return torch.complex(real.prelu(z.real, weight[:1]), real.prelu(z.imag, weight[1:]))


def min_max(z, dim=None):
    r = z.abs()
    low, high = (each(r, () if dim is None else dim, keepdim=True) for each in (torch.amin, torch.amax))
    return (r - low) / (high - low) * z.sgn()


SPLIT = {
    "split_tanh": (F.split_tanh, split(torch.tanh)),
    "split_sigmoid": (F.split_sigmoid, split(torch.sigmoid)),
    "split_abs": (F.split_abs, split(torch.abs)),
    "split_elu": (partial(F.split_elu, alpha=0.7), split(partial(real.elu, alpha=0.7))),
    "split_celu": (
        partial(F.split_celu, alpha=0.7),
        split(lambda x: torch.where(x > 0, x, 0.7 * (x / 0.7).expm1())),
    ),
    "split_gelu": (F.split_gelu, split(real.gelu)),
    "split_gelu-tanh": (
        partial(F.split_gelu, approximate="tanh"),
        split(partial(real.gelu, approximate="tanh")),
    ),
    "split_activation": (
        partial(F.split_activation, real=torch.sin, imag=torch.relu_),
        split(torch.sin, torch.relu),
    ),
}
ELEMENTWISE = {
    "polar_tanh": (F.polar_tanh, polar(torch.tanh)),
    "polar_squash": (F.polar_squash, polar(lambda r: r**2 / (1 + r**2))),
    "polar_log": (F.polar_log, polar(torch.log1p)),
    "ratio_mask": (F.ratio_mask, polar(torch.sigmoid)),
    "modrelu-fixed": (partial(F.modrelu, bias=-0.5), polar(lambda r: (r - 0.5).relu())),
    "modrelu-positive": (partial(F.modrelu, bias=0.5), polar(lambda r: r + 0.5)),
    "siglog": (partial(F.siglog, c=3, r=0.5), lambda z: z / (3 + z.abs() / 0.5)),
    "cardioid": (F.cardioid, lambda z: (1 + z.angle().cos()) * z / 2),
    "zrelu": (F.zrelu, lambda z: z * ((z.real >= 0) & (z.imag >= 0))),
    "zleaky_relu": (
        partial(F.zleaky_relu, negative_slope=0.2),
        lambda z: torch.where((z.real > 0) & (z.imag > 0), z, 0.2 * z),
    ),
    "zabs_relu": (partial(F.zabs_relu, threshold=0.75), lambda z: z * (z.abs() >= 0.75)),
    "mod": (F.mod, torch.abs),
    "sigmoid": (F.sigmoid, lambda z: 1 / (1 + z.exp())),
    "polar_activation": (partial(F.polar_activation, magnitude=real.softsign), polar(real.softsign)),
    "polar_activation-phase": (
        partial(F.polar_activation, magnitude=torch.tanh, phase=torch.sin),
        lambda z: z.abs().tanh() * torch.exp(1j * z.angle().sin()),
    ),
}
THOROUGH = ("split_gelu", "split_activation", "polar_tanh", "mod")


def templated(name, function, oracle, *shapes, **options):
    return Case(name, function, oracle, shapes, TEMPLATE, **options)


def min_max_case(shape, dim, **options):
    functions = (partial(each, dim=dim) for each in (F.mag_min_max_norm, min_max))
    return templated(f"mag_min_max_norm-{'x'.join(map(str, shape))}-{dim}", *functions, shape, **options)


CASES = [
    *(Case(name, *pair, [(3, 5, 7)], thorough=name in THOROUGH) for name, pair in SPLIT.items()),
    *(templated(name, *pair, (3, 5, 7), thorough=name in THOROUGH) for name, pair in ELEMENTWISE.items()),
    templated("polar_log-scalar", *ELEMENTWISE["polar_log"], (), has_channels=False),
    templated("polar_log-tiles", *ELEMENTWISE["polar_log"], (2, 3, 401)),
    templated("cprelu", F.cprelu, cprelu, (3, 5, 71), Real((2,))),
    templated("modrelu-channels", F.modrelu, modrelu, (3, 5, 7), Real((5,)), thorough=True),
    templated("modrelu-one-bias", F.modrelu, modrelu, (3, 5, 7), Real(())),
    # Each tile shape, with several tiles each way.
    *(
        templated(f"modrelu-{'x'.join(map(str, shape))}", F.modrelu, modrelu, shape, Real(shape[1:2]))
        for shape in [(70, 19), (2, 5, 250), (1, 2, 2000), (3, 250), (2, 3, 4, 5, 2)]
    ),
    *(min_max_case((3, 5, 7), dim) for dim in (None, 0, 1, -1)),
    min_max_case((2, 70, 19), 1),
    templated("apply_mask", apply_mask, torch.mul, (3, 5, 4, 7), (3, 5, 1, 1)),
    templated("apply_mask-real", apply_mask, torch.mul, (3, 5, 7), Real((3, 5, 1))),
]
