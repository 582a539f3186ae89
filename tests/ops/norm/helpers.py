import cmath

import pytest
import torch

import complextorch_fast as ctf
from tests.rigs.routes import routes

on_every_route = pytest.mark.parametrize("route", routes("cuda"), ids=str)
in_both_layouts = pytest.mark.parametrize("last", [False, True], ids=["contiguous", "channels_last"])


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def placed(z, route, last=False):
    z = z.to(route.device)
    return ctf.channels_last(z) if last else z


def randomised(layer):
    """The layer, with parameters that are neither symmetric nor the same for each channel."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.3)
    return layer


def bpsk(*shape):
    """Unit symbols rotated by 0.7 rad, with as many of each sign along the last axis."""
    signs = (torch.rand(shape).argsort(-1) % 2 * 2 - 1).double()
    return signs * cmath.exp(0.7j)
