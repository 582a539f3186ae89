import functools

import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case, Real
from tests.contract.cases.crelu import oracle as crelu
from tests.rigs.routes import routes

EPS = 1e-5


def pairs(z):
    return torch.stack([z.real, z.imag], dim=-1)


def moments(z, axes, eps=EPS):
    """The mean (..., 2) and ``V + eps I`` (..., 2, 2), with the reduced axes kept."""
    mean = pairs(z).mean(axes, keepdim=True)
    centred = pairs(z) - mean
    covariance = (centred[..., :, None] * centred[..., None, :]).mean(axes, keepdim=True)
    return mean, covariance + eps * torch.eye(2, dtype=mean.dtype)


def whitened_by(z, mean, covariance):
    identity = torch.eye(2, dtype=mean.dtype)
    (xx, xy), (yx, yy) = (row.unbind(-1) for row in covariance.unbind(-2))
    root_determinant = (xx * yy - xy * yx).sqrt()
    scale = (xx + yy + 2 * root_determinant).sqrt()
    root = (covariance + root_determinant[..., None, None] * identity) / scale[..., None, None]
    inverse = torch.linalg.inv_ex(root).inverse
    return torch.complex(*(inverse * (pairs(z) - mean)[..., None, :]).sum(-1).unbind(-1))


def whitened(z, axes, eps=EPS):
    return whitened_by(z, *moments(z, axes, eps))


def affine(z, weight, bias, spatial_axes=0):
    spread = (..., *[None] * spatial_axes)
    x, y = z.real, z.imag
    if weight is not None:
        x, y = (row[0][spread] * z.real + row[1][spread] * z.imag for row in weight)
    return torch.complex(x, y) if bias is None else torch.complex(x + bias[0][spread], y + bias[1][spread])


def batch_axes(z):
    return (0, *range(2, z.dim()))


def batch_norm(z, weight=None, bias=None):
    return affine(whitened(z, batch_axes(z)), weight, bias, z.dim() - 2)


def frozen_batch_norm(z, mean, var, weight=None, bias=None):
    ones = [1] * (z.dim() - 2)
    mean, var = mean.T.reshape(-1, *ones, 2), var.permute(2, 0, 1).reshape(-1, *ones, 2, 2)
    return affine(whitened_by(z, mean, var), weight, bias, z.dim() - 2)


def group_norm(groups, z, weight=None, bias=None):
    grouped = z.reshape(len(z), groups, z.shape[1:].numel() // groups)
    return affine(whitened(grouped, (2,)).reshape(z.shape), weight, bias, z.dim() - 2)


def layer_norm(rank, z, weight=None, bias=None):
    return affine(whitened(z, tuple(range(z.dim() - rank, z.dim()))), weight, bias)


def rms_norm(rank, z, weight=None):
    power = (z.real**2 + z.imag**2).mean(tuple(range(-rank, 0)), keepdim=True)
    return affine(z / (power + EPS).sqrt(), weight, None)


def naive_batch_norm(z, weight, bias):
    variance, mean = torch.var_mean(pairs(z), batch_axes(z), correction=0, keepdim=True)
    weight, bias = (each.reshape(-1, *[1] * (z.dim() - 2), 2) for each in (weight, bias))
    return torch.complex(*((pairs(z) - mean) / (variance + EPS).sqrt() * weight + bias).unbind(-1))


def statistics(z):
    """Running statistics for z's channels, which float32 holds exactly."""
    step = torch.arange(z.shape[1], dtype=z.real.dtype, device=z.device) % 8 / 8
    return torch.stack([step, 1 - step]), torch.stack([1 + step, step - 0.5, step - 0.5, 2 - step]).view(
        2, 2, -1
    )


def case(name, function, oracle, shape, affine_shape, parameters=2, extra=(), **options):
    shapes = [shape, *extra, *[Real((2, 2, *affine_shape)), Real((2, *affine_shape))][:parameters]]
    label = f"{name}-{'x'.join(map(str, shape))}" + ("-plain", "-unbiased", "")[parameters]
    return Case(label, function, oracle, shapes, routes("cuda"), **options)


def batch(shape, **options):
    return case(
        "batch_norm", lambda z, *p: F.batch_norm(z, None, None, *p), batch_norm, shape, shape[1:2], **options
    )


def frozen(shape, **options):
    def function(z, *parameters):
        return F.batch_norm(z, *statistics(z), *parameters, training=False)

    def oracle(z, *parameters):
        return frozen_batch_norm(z, *statistics(z), *parameters)

    return case("batch_norm-eval", function, oracle, shape, shape[1:2], **options)


def batch_crelu(shape, **options):
    def function(z, *parameters):
        return F.batch_norm_crelu(z, None, None, *parameters)

    return case("batch_norm_crelu", function, lambda *a: crelu(batch_norm(*a)), shape, shape[1:2], **options)


def residual_and_parameters(z, arguments):
    """Thorough cases resize only their first argument, so their residual is made from it."""
    return (arguments[0], arguments[1:]) if arguments[0].is_complex() else (1j * z.conj(), arguments)


def batch_add_crelu(shape, training=True, thorough=False):
    def function(z, *arguments):
        residual, parameters = residual_and_parameters(z, arguments)
        return F.batch_norm_crelu(z, *statistics(z), *parameters, training, residual=residual)

    def oracle(z, *arguments):
        residual, parameters = residual_and_parameters(z, arguments)
        if training:
            return crelu(batch_norm(z, *parameters) + residual)
        return crelu(frozen_batch_norm(z, *statistics(z), *parameters) + residual)

    name = "batch_norm_add_crelu" + ("" if training else "-eval")
    return case(
        name, function, oracle, shape, shape[1:2], extra=[] if thorough else [shape], thorough=thorough
    )


def group(groups, shape, **options):
    oracle = functools.partial(group_norm, groups)
    return case(
        f"group_norm-{groups}",
        lambda z, *p: F.group_norm(z, groups, *p),
        oracle,
        shape,
        shape[1:2],
        **options,
    )


def instance(shape, **options):
    oracle = functools.partial(group_norm, shape[1])
    return case(
        "instance_norm",
        lambda z, *p: F.instance_norm(z, None, None, *p),
        oracle,
        shape,
        shape[1:2],
        **options,
    )


def trailing(name, function, oracle, shape, rank=1, **options):
    def call(z, *parameters):
        return function(z, shape[-rank:], *parameters)

    return case(
        name, call, functools.partial(oracle, rank), shape, shape[-rank:], has_channels=False, **options
    )


layer = functools.partial(trailing, "layer_norm", F.layer_norm, layer_norm)
rms = functools.partial(trailing, "rms_norm", F.rms_norm, rms_norm, parameters=1)


def add_layer(shape, thorough=False):
    def function(z, *arguments):
        residual, parameters = residual_and_parameters(z, arguments)
        output, total = F.add_layer_norm(z, residual / 4, shape[-1], *parameters)
        return output + total / 2

    def oracle(z, *arguments):
        residual, parameters = residual_and_parameters(z, arguments)
        total = z + residual / 4
        return layer_norm(1, total, *parameters) + total / 2

    extra = [] if thorough else [shape]
    return case(
        "add_layer_norm",
        function,
        oracle,
        shape,
        shape[-1:],
        extra=extra,
        has_channels=False,
        thorough=thorough,
    )


def naive(shape):
    def function(z, weight, bias):
        return F.naive_batch_norm(z, None, None, weight, bias)

    parameter = Real((shape[1], 2))
    return Case(f"naive_batch_norm-{len(shape)}d", function, naive_batch_norm, [shape, parameter, parameter])


CASES = [
    batch((3, 4, 6), thorough=True),
    *map(
        batch,
        [
            (9, 5),
            (300, 70),
            (5, 1, 9),
            (4, 3, 5, 7),
            (2, 6, 3, 4, 5),
            (37, 6, 49),
            (2, 3, 9001),
            (3, 4, 5000),
        ],
    ),
    batch((4, 3, 9), parameters=0),
    batch((4, 6, 8), parameters=1),
    frozen((3, 4, 6), thorough=True),
    *map(frozen, [(1, 5), (19, 3, 5, 31)]),
    frozen((4, 3, 9), parameters=0),
    *map(batch_crelu, [(3, 5, 7), (6, 4, 400)]),
    batch_add_crelu((3, 4, 6), thorough=True),
    *map(batch_add_crelu, [(9, 5), (5, 3, 701)]),
    batch_add_crelu((3, 4, 6), training=False),
    group(2, (3, 4, 6), thorough=True),
    group(3, (5, 12)),
    group(1, (3, 5, 3, 5)),
    group(2, (19, 6, 10, 10)),
    group(2, (2, 6, 3000)),
    group(2, (2, 400, 25)),
    group(1, (2, 3, 1501), parameters=0),
    *map(instance, [(3, 5, 7), (2, 4, 40, 40), (1, 2, 3, 4, 5)]),
    instance((2, 3, 4099), parameters=0),
    layer((3, 5, 6), thorough=True),
    *map(layer, [(7,), (301, 8), (70, 33), (37, 256), (9, 1000), (3, 4096), (2, 4099), (3, 9000)]),
    layer((3, 4, 5, 6), rank=2),
    layer((5, 70), parameters=0),
    layer((5, 10), parameters=1),
    rms((3, 5, 6), thorough=True),
    *map(rms, [(40, 1), (37, 255), (3, 9000)]),
    rms((3, 4, 5, 6), rank=3, parameters=0),
    add_layer((3, 5, 6), thorough=True),
    *map(add_layer, [(37, 255), (2, 9000)]),
    *map(naive, [(9, 5), (4, 3, 7), (4, 3, 5, 7)]),
]
