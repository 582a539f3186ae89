"""The algorithms that come down to real convolutions: the block form, Gauss on planes, and depthwise."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from complextorch_fast.ops import forms
from complextorch_fast.ops.conv.geometry import Geometry, even_share
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.steps import Result, Steps, fitting
from complextorch_fast.ops.conv.vendor import (
    complex_channels,
    convolve,
    convolve_transposed,
    correlate,
    is_slow_on_one_sample,
    is_too_deep_for_channels_last,
    real_channels,
)
from complextorch_fast.runtime import layout


class _OnRealConvolutions(Steps):
    """1-D runs as 2-D, the lowest rank at which torch knows channels-last."""

    added_axis = 2

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        self.dtype = problem.half or problem.weight.dtype.to_real()
        self.is_1d = problem.geometry.rank == 1
        self.real_geometry = problem.geometry.raised_to(2) if self.is_1d else problem.geometry

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        per_sample = max(math.prod(g.x_shape[1:]), math.prod(g.y_shape[1:]))
        # oneDNN reorders the weight for every piece.
        samples = fitting(max(self.budget, 8 * g.weights), per_sample) if self.weight.is_cpu else g.batch
        while samples < g.batch and is_slow_on_one_sample(g, 1) and _leaves_one_alone(g.batch, samples):
            samples += 1
        return samples, g.y_size[0]

    def raised(self, tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(self.added_axis) if self.is_1d else tensor

    def lowered(self, tensor: Tensor) -> Tensor:
        return tensor.squeeze(self.added_axis) if self.is_1d else tensor

    def pack_x(self, x: Tensor, geometry: Geometry) -> Any:
        return real_channels(self.raised(x)).to(self.dtype)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Any:
        return self.pack_x(y, geometry)

    def make_x(self, y: Any, geometry: Geometry, result: Result) -> None:
        self.make_y(y, geometry, result)

    def real_product(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        """Whichever of x and y is wanted, from the other."""
        product = convolve_transposed if self.problem.wanted.x else convolve
        return product(input, weight, bias, self.real_geometry)


def _leaves_one_alone(batch: int, samples: int) -> bool:
    return (batch - 1) % even_share(batch, samples) == 0


class Block(_OnRealConvolutions):
    """One real convolution on the interleaved channels, with each weight expanded to a 2x2 block."""

    adds_bias = True

    def piece_size(self) -> tuple[int, int]:
        g = self.problem.geometry
        copies_nothing = self.problem.channels_last and self.problem.half is None
        return (g.batch, g.y_size[0]) if copies_nothing else super().piece_size()

    @cached_property
    def blocks(self) -> Tensor:
        weight = self.raised(self.weight).movedim(1, -1)
        blocks = weight.new_empty(weight.shape[0], 2, *weight.shape[1:])
        forms.write_block_rows(weight, *blocks.unbind(1))
        return torch.view_as_real(blocks).flatten(-2).flatten(0, 1).movedim(-1, 1).to(self.dtype)

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        bias = self.problem.bias
        bias = None if bias is None else torch.view_as_real(bias.contiguous()).flatten().to(self.dtype)
        result.put(self.lowered(complex_channels(self.real_product(x, self.blocks, bias))))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        # oneDNN adds all rows in one chain. For these layers torch's own op goes sample by sample, and rounds
        # far less.
        is_irregular = geometry.groups > 1 or max(geometry.dilation) > 1
        chains = min(8, geometry.rows // 1024) if is_irregular and x.is_cpu else 1
        if chains <= 1:
            return correlate(x, y, self.real_geometry)
        pairs = zip(x.chunk(chains), y.chunk(chains), strict=True)
        return torch.stack([correlate(*pair, self.real_geometry) for pair in pairs]).sum(0)

    def finish_weight(self, total: Tensor) -> Tensor:
        rows = self.lowered(complex_channels(total))
        return forms.fold_block_rows(rows[::2], rows[1::2])


class Planes(_OnRealConvolutions):
    """Gauss's three real convolutions, in the input's layout. Packed operands are (real, imaginary).

    For the weight's gradient, the signal that the other product does not need is packed conjugated.
    """

    def _parts(self, tensor: Tensor) -> forms.Parts:
        raised = self.raised(tensor)
        like, last = raised.new_empty(0, dtype=self.dtype), self.problem.channels_last
        if like.is_cpu and is_too_deep_for_channels_last(self.problem.geometry, last):
            last = False
        real, imag = (layout.empty(like, raised.shape, last) for _ in range(2))
        return real.copy_(raised.real), imag.copy_(raised.imag)

    def pack_x(self, x: Tensor, geometry: Geometry) -> forms.Parts:
        return self._parts(x if self.problem.wanted.y else x.conj())

    def pack_y(self, y: Tensor, geometry: Geometry) -> forms.Parts:
        return self._parts(y.conj() if self.problem.wanted.y else y)

    @cached_property
    def weight_parts(self) -> forms.Parts:
        return self._parts(self.weight.conj() if self.problem.wanted.x else self.weight)

    def make_y(self, x: forms.Parts, geometry: Geometry, result: Result) -> None:
        forms.gauss(self.real_product, x, self.weight_parts, out=self.raised(result.region()))

    def make_weight(self, x: forms.Parts, y: forms.Parts, geometry: Geometry) -> Tensor:
        return forms.gauss(lambda a, b: correlate(a, b, self.real_geometry), x, y)

    def finish_weight(self, total: Tensor) -> Tensor:
        return self.lowered(total.conj_physical_() if self.problem.wanted.y else total)


class Depthwise(_OnRealConvolutions):
    """``a * z + j (b * z)`` for a weight a + jb: two real depthwise convolutions on the real view."""

    # oneDNN has a fast depthwise weight gradient only up to this kernel width, for any height, and with
    # a stride only for little padding.
    widest = 3
    added_axis = 3

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        g = self.real_geometry._replace(groups=2 * problem.geometry.groups)
        self.real_geometry = Geometry(*g[:4], *(sizes[::-1] for sizes in g[4:])) if self.is_1d else g

    @cached_property
    def parts(self) -> Sequence[Tensor]:
        parts = torch.view_as_real(self.raised(self.weight)).movedim(-1, 0)
        return parts.repeat_interleave(2, 1).to(self.dtype).unbind()

    def make_y(self, x: Tensor, geometry: Geometry, result: Result) -> None:
        real, imag = (complex_channels(self.real_product(x, part)) for part in self.parts)
        result.put(self.lowered(real.add_(imag, alpha=-1j if self.problem.wanted.x else 1j)))

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        turned = real_channels(complex_channels(x) * 1j).to(self.dtype)
        return torch.stack([self._correlate_in_strips(each, y) for each in (x, turned)], -1)

    def _correlate_in_strips(self, x: Tensor, y: Tensor) -> Tensor:
        g = self.real_geometry
        if (
            (g.kernel[-1] <= self.widest and (max(g.stride) == 1 or max(g.padding) <= 1))
            or g.rank != 2
            or not x.is_cpu
        ):
            return correlate(x, y, g)
        x = torch.nn.functional.pad(x, (g.padding[1],) * 2 + (g.padding[0],) * 2)
        strips = []
        for first in range(0, g.kernel[-1], self.widest):
            taps = min(self.widest, g.kernel[-1] - first)
            strip = g._replace(kernel=(g.kernel[0], taps), padding=(0, 0))
            strips.append(correlate(x.narrow(-1, first * g.dilation[-1], strip.reach[-1]), y, strip))
        return torch.cat(strips, -1)

    def finish_weight(self, total: Tensor) -> Tensor:
        return self.lowered(torch.view_as_complex(total.unflatten(0, (-1, 2)).sum(1).contiguous()))
