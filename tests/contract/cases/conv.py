import functools

import torch

from complextorch_fast.nn import functional as F
from tests.contract.case import Case
from tests.rigs.routes import routes

ALGORITHMS = ("gauss", "block", "fft", "winograd", "unfold")


def oracle(name, z, weight, bias=None, **options):
    """Four real convolutions."""
    real = functools.partial(getattr(torch.nn.functional, name), **options)
    output = torch.complex(
        real(z.real, weight.real) - real(z.imag, weight.imag),
        real(z.real, weight.imag) + real(z.imag, weight.real),
    )
    return output if bias is None else output + bias.view(-1, *[1] * (weight.dim() - 2))


def case(label, name, *shapes, thorough=False, backend="triton", **options):
    is_depthwise = shapes[1][:2] == (options.get("groups"), 1)
    algorithms = tuple(each for each in ALGORITHMS if each != "winograd" or max(shapes[1][2:]) <= 24)
    return Case(
        f"{name}-{label}",
        functools.partial(getattr(F, name), **options),
        functools.partial(oracle, name, **options),
        shapes,
        routes(backend, algorithms + ("depthwise",) * is_depthwise),
        has_channels=len(shapes[0]) == len(shapes[1]),
        thorough=thorough,
    )


CASES = [
    case("plain", "conv1d", (2, 3, 9), (4, 3, 3), (4,), padding=1, thorough=True),
    case("wide", "conv1d", (2, 35, 37), (67, 35, 2)),
    case("long", "conv1d", (1, 2, 300), (2, 2, 41), (2,), padding=20, backend=None),
    case("unbatched", "conv1d", (3, 9), (4, 3, 3), (4,)),
    case("one-channel", "conv1d", (2, 1, 9), (4, 1, 4), (4,), padding="same"),
    case("strided", "conv1d", (2, 4, 17), (6, 2, 3), (6,), stride=3, padding=2, dilation=2, groups=2),
    case("depthwise", "conv1d", (2, 2, 11), (2, 1, 5), (2,), padding=2, groups=2),
    case("plain", "conv2d", (2, 3, 6, 7), (2, 3, 3, 2), (2,), stride=(1, 2), padding=(1, 0)),
    case("pointwise", "conv2d", (2, 3, 5, 4), (2, 3, 1, 1), stride=2),
    case("depthwise", "conv2d", (2, 2, 5, 9), (2, 1, 2, 5), padding=(0, 3), stride=(1, 2), groups=2),
    case("plain", "conv3d", (2, 2, 4, 5, 4), (3, 2, 2, 3, 1), (3,), padding=(1, 1, 0), dilation=(2, 1, 1)),
    case("plain", "conv_transpose1d", (2, 3, 5), (3, 2, 3), (2,), stride=2, padding=1, thorough=True),
    case("gaps", "conv_transpose1d", (2, 4, 5), (4, 1, 2), (2,), stride=3, output_padding=2, groups=2),
    case("dilated", "conv_transpose1d", (2, 3, 5), (3, 2, 3), dilation=3, padding=2, output_padding=2),
    case("depthwise", "conv_transpose1d", (2, 2, 5), (2, 1, 4), (2,), stride=2, padding=1, groups=2),
    case("plain", "conv_transpose2d", (2, 3, 3, 4), (3, 2, 2, 3), (2,), stride=2, output_padding=(0, 1)),
    case(
        "plain",
        "conv_transpose3d",
        (1, 2, 3, 2, 3),
        (2, 2, 2, 1, 3),
        (2,),
        stride=(2, 1, 1),
        padding=(0, 0, 1),
    ),
]
