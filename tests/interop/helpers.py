import copy
import sys

import complextorch.nn as ct
import torch
import torchcvnn.nn as cvnn
from complexPyTorch import complexLayers as cpt

import complextorch_fast as ctf

C64 = {"dtype": torch.complex64}
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}


def randn(*shape, dtype=torch.complex64):
    return torch.randn(shape, dtype=dtype)


def close(actual, expected, tolerance=1e-5):
    """Relative to the largest value, if that is over 1."""
    scale = max(1, expected.detach().abs().max().item())
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance * scale)


def trained(model, *inputs):
    """In eval mode, with parameters and statistics that are no longer the first ones."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
        for _ in range(2):
            model.train()(*(each.clone() for each in inputs))
    return model.eval()


def accelerated(model):
    return ctf.accelerate(copy.deepcopy(model))


def sequential(*layers):
    return torch.nn.Sequential(*layers)


# Each takes (N, 2, 6, 6).
NETWORKS = {
    "complextorch": lambda: sequential(
        ct.Conv2d(2, 4, 3), ct.BatchNorm2d(4), ct.CReLU(False), torch.nn.Flatten(), ct.Linear(64, 3)
    ),
    "torchcvnn": lambda: sequential(
        torch.nn.Conv2d(2, 4, 3, **C64),
        cvnn.BatchNorm2d(4),
        cvnn.CReLU(),
        torch.nn.Flatten(),
        torch.nn.Linear(64, 3, **C64),
    ),
    "complexPyTorch": lambda: sequential(
        cpt.ComplexConv2d(2, 4, 3),
        cpt.ComplexBatchNorm2d(4),
        cpt.ComplexReLU(),
        torch.nn.Flatten(),
        cpt.ComplexLinear(64, 3),
    ),
}
