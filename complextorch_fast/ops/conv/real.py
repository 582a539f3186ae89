"""The algorithms that come down to real channels-last convolutions, on cuDNN or oneDNN."""

import math
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from complextorch_fast.ops import forms
from complextorch_fast.ops.conv.geometry import Geometry
from complextorch_fast.ops.conv.problem import Conv
from complextorch_fast.ops.conv.steps import Steps, fitting


def real_channels(tensor: Tensor) -> Tensor:
    """(N, C, *spatial) complex as channels-last (N, 2C, *spatial) real: a view if it is channels-last."""
    return torch.view_as_real(tensor.movedim(1, -1).contiguous()).flatten(-2).movedim(-1, 1)


def complex_channels(tensor: Tensor) -> Tensor:
    pairs = tensor.movedim(1, -1)
    pairs = pairs.float() if pairs.element_size() < 4 else pairs
    return torch.view_as_complex(pairs.contiguous().unflatten(-1, (-1, 2))).movedim(-1, 1)


class _OnRealConvolutions(Steps):
    """1-D runs as 2-D, the lowest rank at which torch knows channels-last."""

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        g = problem.geometry
        self.dtype = problem.half or problem.weight.dtype.to_real()
        self.groups = g.groups
        self.flat = g.raised_to(max(g.rank, 2))

    def samples_in_budget(self) -> int:
        g = self.problem.geometry
        if not self.weight.is_cpu:
            return g.batch
        per_sample = max(math.prod(g.x_shape[1:]), math.prod(g.y_shape[1:]))
        # oneDNN reorders the weight for every piece.
        return fitting(max(self.budget, 8 * g.weights), per_sample)

    def piece_size(self) -> tuple[int, int]:
        return self.samples_in_budget(), self.problem.geometry.y_size[0]

    def raised(self, tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(2) if self.problem.geometry.rank == 1 else tensor

    def lowered(self, tensor: Tensor) -> Tensor:
        return tensor.squeeze(2) if self.problem.geometry.rank == 1 else tensor

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return real_channels(self.raised(x)).to(self.dtype)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self.pack_x(y, geometry)

    def convolve(self, input: Tensor, weight: Tensor, transposed: bool, bias: Tensor | None = None) -> Tensor:
        g = self.flat
        extra = g.output_padding if transposed else (0,) * g.rank
        return torch.convolution(
            input, weight, bias, g.stride, g.padding, g.dilation, transposed, extra, self.groups
        )

    def correlate(self, x: Tensor, y: Tensor, g: Geometry) -> Tensor:
        """The real weight gradient."""
        shape = (y.shape[1], *g.kernel, x.shape[1] // self.groups)
        like = x.new_empty(shape).movedim(-1, 1)
        sizes = (g.stride, g.padding, g.dilation, False, (0,) * g.rank, self.groups)
        gradient = torch.ops.aten.convolution_backward.default(
            y, x, like, None, *sizes, (False, True, False)
        )[1]
        return gradient.float() if gradient.element_size() < 4 else gradient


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
        return real_channels(blocks.flatten(0, 1).movedim(-1, 1)).to(self.dtype)

    def _product(self, input: Tensor, transposed: bool) -> Tensor:
        bias = self.problem.bias
        bias = None if bias is None else torch.view_as_real(bias.contiguous()).flatten().to(self.dtype)
        return self.lowered(complex_channels(self.convolve(input, self.blocks, transposed, bias)))

    def make_y(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._product(x, transposed=False)

    def make_x(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._product(y, transposed=True)

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        return self.correlate(x, y, self.flat)

    def finish_weight(self, total: Tensor) -> Tensor:
        rows = self.lowered(complex_channels(total)).unflatten(0, (-1, 2))
        return forms.fold_block_rows(*rows.unbind(1))


class Planes(_OnRealConvolutions):
    """Gauss's three real convolutions."""

    def _planes(self, tensor: Tensor) -> Tensor:
        last = self.raised(tensor).movedim(1, -1)
        return forms.write_planes(last, last.new_empty((3, *last.shape), dtype=self.dtype)).movedim(-1, 2)

    def pack_x(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._planes(x.conj() if self.problem.wanted.x or not self.problem.wanted.y else x)

    def pack_y(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._planes(y.conj() if self.problem.wanted.y else y)

    @cached_property
    def weight_planes(self) -> Tensor:
        return self._planes(self.weight.conj() if self.problem.wanted.x else self.weight)

    def _product(self, planes: Tensor, transposed: bool) -> Tensor:
        products = (self.convolve(*pair, transposed) for pair in zip(planes, self.weight_planes, strict=True))
        return self.lowered(forms.combine_planes(*products))

    def make_y(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._product(x, transposed=False)

    def make_x(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._product(y, transposed=True)

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        return forms.combine_planes(*(self.correlate(*pair, self.flat) for pair in zip(x, y, strict=True)))

    def finish_weight(self, total: Tensor) -> Tensor:
        # One of x and y was packed conjugated: whichever the other product does not need as it is.
        return self.lowered(total.conj_physical_() if self.problem.wanted.y else total)


class Depthwise(_OnRealConvolutions):
    """``a * z + j (b * z)`` for a weight a + jb: two real depthwise convolutions on the interleaved channels."""

    # oneDNN has a fast depthwise weight gradient only up to this kernel width, but for any height.
    _WIDEST = 3

    def __init__(self, problem: Conv) -> None:
        super().__init__(problem)
        self.groups *= 2
        if problem.geometry.rank == 1:
            self.flat = Geometry(*self.flat[:4], *(sizes[::-1] for sizes in self.flat[4:]))

    def raised(self, tensor: Tensor) -> Tensor:
        return tensor.unsqueeze(3) if self.problem.geometry.rank == 1 else tensor

    def lowered(self, tensor: Tensor) -> Tensor:
        return tensor.squeeze(3) if self.problem.geometry.rank == 1 else tensor

    @cached_property
    def parts(self) -> Sequence[Tensor]:
        parts = torch.view_as_real(self.raised(self.weight)).movedim(-1, 0)
        return parts.repeat_interleave(2, 1).to(self.dtype).unbind()

    def _product(self, input: Tensor, transposed: bool) -> Tensor:
        real, imag = (complex_channels(self.convolve(input, part, transposed)) for part in self.parts)
        return self.lowered(real.add_(imag, alpha=-1j if transposed else 1j))

    def make_y(self, x: Tensor, geometry: Geometry) -> Tensor:
        return self._product(x, transposed=False)

    def make_x(self, y: Tensor, geometry: Geometry) -> Tensor:
        return self._product(y, transposed=True)

    def make_weight(self, x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
        turned = real_channels(complex_channels(x) * 1j).to(self.dtype)
        return torch.stack([self._correlate_in_strips(each, y) for each in (x, turned)], -1)

    def _correlate_in_strips(self, x: Tensor, y: Tensor) -> Tensor:
        g = self.flat
        if g.kernel[-1] <= self._WIDEST or g.rank != 2 or not x.is_cpu:
            return self.correlate(x, y, g)
        x = torch.nn.functional.pad(x, (g.padding[-1],) * 2)
        strips = []
        for first in range(0, g.kernel[-1], self._WIDEST):
            taps = min(self._WIDEST, g.kernel[-1] - first)
            strip = g._replace(kernel=(g.kernel[0], taps), padding=(g.padding[0], 0))
            strips.append(self.correlate(x.narrow(-1, first * g.dilation[-1], strip.reach[-1]), y, strip))
        return torch.cat(strips, -1)

    def finish_weight(self, total: Tensor) -> Tensor:
        return self.lowered(torch.view_as_complex(total.unflatten(0, (-1, 2)).sum(1).contiguous()))
