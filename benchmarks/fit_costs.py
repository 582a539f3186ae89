"""``python -m benchmarks.fit_costs``: fit the rates in ``ops/conv/rates.py`` to this CPU."""

import argparse
import functools
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

import complextorch_fast as ctf
from benchmarks.timing import median_seconds
from complextorch_fast.ops.conv import choice, costs
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.runtime.paths import Algorithm

# An algorithm that is expected to take this many times the best one's time is not timed.
HOPELESS = 3


class Layer(NamedTuple):
    geometry: Geometry
    last: bool
    nanoseconds: dict[Algorithm, float]


def random_geometries(seed: int) -> Iterator[Geometry]:
    draw = random.Random(seed).choice
    while True:
        rank, inputs = draw((1, 1, 1, 2, 2, 2, 3)), draw((1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 128, 256))
        groups = draw((1, 1, 1, 1, 1, 1, inputs, 1 + (inputs % 2 == 0)))
        outputs = inputs if groups > 1 else draw((inputs, inputs, 2 * inputs, 16, 32, 64))
        kernel = draw(((1, 3, 3, 5, 5, 7, 9, 15, 31, 63), (1, 2, 3, 3, 3, 3, 5, 7), (3, 3, 5))[rank - 1])
        size = draw(((32, 128, 250, 1024, 4000), (8, 16, 30, 64, 100, 160), (8, 16, 28))[rank - 1])
        stride, padding = draw((1, 1, 1, 2)), (kernel - 1) // 2
        sizes = (size, (size + 2 * padding - kernel) // stride + 1, kernel, stride, padding, 1)
        g = Geometry(
            draw((1, 2, 4, 16, 64, 256)), groups, inputs, outputs, *((each,) * rank for each in sizes)
        )
        if g.products + 32 * g.signals > 2**22 and g.products < 2**29 and g.signals < 2**21:
            yield g


def timed(g: Geometry, last: bool, backward: bool) -> Layer:
    x = torch.randn(g.x_shape, dtype=torch.complex64)
    x = (ctf.channels_last(x) if last else x).requires_grad_(backward)
    weight = torch.randn(g.y_channels, g.x_width, *g.kernel, dtype=x.dtype, requires_grad=backward)

    def forward(algorithm: Algorithm) -> Tensor:
        with ctf.force(algorithm=algorithm):
            return getattr(ctf.nn.functional, f"conv{g.rank}d")(
                x, weight, None, g.stride, g.padding, 1, g.groups
            )

    def one_pass(algorithm: Algorithm) -> Callable[[], object]:
        if not backward:
            return functools.partial(forward, algorithm)
        y = forward(algorithm)
        return functools.partial(torch.autograd.grad, y, (x, weight), y.detach(), retain_graph=True)

    contenders = (each.algorithm for each in choice.contenders_on_cpu(g, last, True, False))
    expected = {each: costs.nanoseconds(each, g, last, backward) for each in contenders}
    passes = {each: one_pass(each) for each in expected if expected[each] < HOPELESS * min(expected.values())}
    seconds = median_seconds(passes, 0, torch.device("cpu"))
    return Layer(g, last, {algorithm: 1e9 * each for algorithm, each in seconds.items()})


def fitted(algorithm: Algorithm, layers: Sequence[Layer]) -> list[float]:
    """The rates, none of them negative, with the least squared relative error."""
    rows = [
        [count / times[algorithm] for count in costs.COUNTS[algorithm](g, last)]
        for g, last, times in layers
        if algorithm in times
    ]
    shares = torch.tensor(rows, dtype=torch.float64)
    scales = shares.norm(dim=0).clamp_min(1e-30)
    used = shares.any(0)
    while True:
        rates = (shares / scales * used).pinverse().sum(1) * used
        if rates.min() >= 0:
            return [float(f"{rate:.2g}") for rate in rates / scales]
        used[rates.argmin()] = False


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.fit_costs", description=__doc__.partition(": ")[2]
    )
    parser.add_argument("--layers", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for backward in (False, True):
        drawn = zip(range(arguments.layers), random_geometries(arguments.seed), strict=False)
        layers = [timed(g, index % 2 == 1 and g.x_channels > 1, backward) for index, g in drawn]
        losses = [
            times[min(times, key=lambda each: costs.nanoseconds(each, g, last, backward))]
            / min(times.values())
            for g, last, times in layers
        ]
        loss = statistics.geometric_mean(losses)
        print("BACKWARD" if backward else "FORWARD", f"(today's choices take {loss:.2f}x the best time):")
        for algorithm in sorted({each for layer in layers for each in layer.nanoseconds}):
            print(f'"{algorithm}": {tuple(fitted(algorithm, layers))},')


if __name__ == "__main__":
    main()
