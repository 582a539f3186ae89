"""Pooling over windows of one size, and interpolation."""

import torch
from torch.nn import functional as real

from complextorch_fast.nn import functional as F
from tests.contract.case import Case


def on_each_part(name, z, *args, **kwargs):
    return torch.complex(
        *(getattr(real, name)(part.contiguous(), *args, **kwargs) for part in (z.real, z.imag))
    )


def largest(name, z, *args, **kwargs):
    pool = getattr(real, name.removeprefix("mag_"))
    indices = pool(z.detach().abs().contiguous(), *args, **kwargs, return_indices=True)[1]
    rank = int(name[-2])
    return z.flatten(-rank).gather(-1, indices.flatten(-rank)).view(indices.shape)


def case(name, shape, *args, **kwargs):
    oracle = largest if name.startswith("mag") else on_each_part
    return Case(
        "-".join(map(str, ("resample", name, "x".join(map(str, shape)), *args, *kwargs.values()))),
        lambda z: getattr(F, name)(z, *args, **kwargs),
        lambda z: oracle(name, z, *args, **kwargs),
        [shape],
    )


CASES = [
    case("avg_pool1d", (3, 4, 11), 3, 2, 1),
    case("avg_pool2d", (2, 3, 8, 6), 2),
    case("avg_pool2d", (3, 4, 18, 20), 2),
    case("avg_pool3d", (2, 4, 13, 14, 12), 3, 2, 1),
    case("avg_pool2d", (2, 3, 8, 7), 3, 2, 1, ceil_mode=True, count_include_pad=False),
    case("avg_pool3d", (2, 3, 4, 5, 6), 2, divisor_override=3),
    case("mag_max_pool1d", (3, 4, 11), 3, 2, 1),
    case("mag_max_pool2d", (3, 4, 15, 13), 3, 2, 1, 2),
    case("mag_max_pool2d", (2, 4, 47, 45), 2),
    case("mag_max_pool3d", (2, 3, 4, 5, 6), 2, ceil_mode=True),
    case("interpolate", (2, 3, 7), 12, mode="linear"),
    case("interpolate", (2, 3, 4, 5), None, 2),
    case("interpolate", (2, 3, 9, 10, 8), None, 3),
    case("interpolate", (2, 4, 2100), None, 1.5, mode="linear"),
    case("interpolate", (2, 3, 4, 5), None, 1.7, mode="bicubic", align_corners=True),
    case("interpolate", (2, 3, 4, 5, 3), None, 2, mode="trilinear"),
]
