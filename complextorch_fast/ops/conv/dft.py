"""Discrete Fourier transforms along the leading axes of a tensor: by matrices if short, else by FFT."""

import functools
import math
from collections.abc import Sequence

import torch
from torch import Tensor

# Up to this length a matrix product beats the FFT and the two transpositions that it needs.
LONGEST_MATRIX = 24


@functools.lru_cache(maxsize=256)
def _roots(length: int, points: int, spacing: int, inverse: bool, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        turns = torch.outer(torch.arange(length, device="cpu"), spacing * torch.arange(points, device="cpu"))
        roots = torch.exp(-2j * math.pi / length * (turns % length).double()).to(dtype)
        return roots.mH.resolve_conj().contiguous() if inverse else roots


def _along(axis: int, matrix: Tensor, values: Tensor) -> Tensor:
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    stacked = values.contiguous().view(math.prod(before), values.shape[axis], -1)
    # ``bmm`` gives each matrix of the batch to one thread.
    result = (
        matrix @ stacked[0] if len(stacked) == 1 else torch.bmm(matrix.expand(len(stacked), -1, -1), stacked)
    )
    return result.view(*before, -1, *after)


def uses_matrix(length: int, on_cpu: bool) -> bool:
    return on_cpu and length <= LONGEST_MATRIX


def analyse(values: Tensor, lengths: Sequence[int], spacings: Sequence[int]) -> Tensor:
    """The spectra of ``lengths`` points, of which ``values`` gives the first few, ``spacings`` apart."""
    if max(lengths) == 1:
        return values.clone()  # Callers write to the spectra.
    for axis, (length, spacing) in enumerate(zip(lengths, spacings, strict=True)):
        points = values.shape[axis]
        if length == 1:
            continue
        if uses_matrix(length, values.is_cpu):
            values = _along(axis, _roots(length, points, spacing, False, values.dtype), values)
            continue
        values = values.movedim(axis, -1)
        if points < length:
            spread = values.new_zeros(*values.shape[:-1], length)
            spread[..., : (points - 1) * spacing + 1 : spacing] = values
            values = spread
        values = torch.fft.fft(values.contiguous()).movedim(-1, axis)
    return values


def synthesise(spectra: Tensor, counts: Sequence[int], spacings: Sequence[int]) -> Tensor:
    """The adjoint of ``analyse``: ``counts`` points of the inverse transform, not divided by its length."""
    for axis, (points, spacing) in reversed(list(enumerate(zip(counts, spacings, strict=True)))):
        length = spectra.shape[axis]
        if length == 1:
            continue
        if uses_matrix(length, spectra.is_cpu):
            spectra = _along(axis, _roots(length, points, spacing, True, spectra.dtype), spectra)
            continue
        values = torch.fft.ifft(transposed_copy(spectra.movedim(axis, -1), -1), norm="forward")
        spectra = values[..., : (points - 1) * spacing + 1 : spacing].movedim(-1, axis)
    return spectra


def transposed_copy(tensor: Tensor, split: int) -> Tensor:
    """``contiguous()``, as a matrix cut at axis ``split``, because torch blocks only a 2-D transposition."""
    if tensor.is_contiguous():
        return tensor
    return tensor.reshape(math.prod(tensor.shape[:split]), -1).contiguous().view(tensor.shape)
