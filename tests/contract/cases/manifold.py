import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case, Real


def mean(z, of_mag, of_phase, axes):
    """Zeros, and so padding, take no part."""
    present = z != 0
    z = torch.where(present, z, 1)
    of_mag, of_phase = of_mag**2 * present, of_phase**2 * present
    total = of_mag.sum(axes, keepdim=True)
    log = (of_mag * z.abs().log()).sum(axes, keepdim=True) / torch.where(total == 0, 1, total)
    return log.exp() * (of_phase * z.sgn()).sum(axes, keepdim=True).sgn()


def conv(z, weight, stride, padding):
    rank = weight.dim() - 2
    z = torch.nn.functional.pad(z, (padding,) * 2 * rank)
    for axis, size in enumerate(weight.shape[2:], 2):
        z = z.unfold(axis, size, stride)
    windows = z.movedim(1, rank + 1).flatten(rank + 1)[..., None, :]
    return mean(windows, weight.flatten(1), weight.flatten(1), -1).squeeze(-1).movedim(-1, 1)


def relu(z, of_mag, of_phase):
    z = z.movedim(1, -1)
    m = mean(z, of_mag, of_phase, -1)
    turn = z.sgn() / m.sgn()
    return (torch.maximum(z.abs(), m.abs()) * m.sgn() * (turn.real + 1j * turn.imag.relu())).movedim(-1, 1)


def distance(z, weights, combine, bias):
    flat = z.flatten(1)
    log = torch.log(flat / mean(flat, weights, weights, 1) / torch.exp(bias[1] + 1j * bias[0]))
    return (combine[0] ** 2 * log.imag.abs() + combine[1] ** 2 * log.real.abs()).view(z.shape)


def off_centre(function):
    """Where directions nearly cancel, the error of any method is a matter of luck."""
    return lambda z, *weights: function(z + (3 + 2j), *weights)


def case(name, function, oracle, shapes, **options):
    return Case(f"wfm-{name}", off_centre(function), off_centre(oracle), shapes, **options)


def conv_case(name, shape, weight, stride, padding, **options):
    function = getattr(F, f"wfm_conv{len(shape) - 2}d")
    return case(
        name,
        lambda z, w: function(z, w, stride, padding),
        lambda z, w: conv(z, w, stride, padding),
        [shape, Real(weight)],
        **options,
    )


CASES = [
    conv_case("conv1d", (3, 4, 11), (5, 4, 3), 2, 1, thorough=True),
    conv_case("conv2d", (2, 3, 7, 6), (4, 3, 3, 2), 1, 1),
    conv_case("conv2d-strided-1x1", (2, 3, 7, 6), (2, 3, 1, 1), 2, 0),
    case("relu", F.wfm_relu, relu, [(3, 4, 5, 6), Real((4,)), Real((4,))], thorough=True),
    case("distance", F.wfm_distance, distance, [(3, 4, 5), Real((20,)), Real((2,)), Real((2,))]),
]
