"""The base of every layer that holds parameters or buffers."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Entries = dict[str, Any]
"""A layer's share of a state dict, without its prefix."""


class MismatchError(Exception):
    """Saved state that a layer cannot take without changing its meaning."""


@functools.singledispatch
def translate(layer: nn.Module, entries: Entries, version: int | None) -> None:
    """Rewrite another library's entries as the layer's own. ``checkpoints`` has the cases."""


class Module(nn.Module):
    """A module whose casts change precision only: complex state stays complex, and real state real.

    ``.double()`` and ``.to(torch.complex128)`` both give double precision. State never goes below single
    precision; 16-bit arithmetic comes from ``torch.autocast``.
    """

    _holds_kernels = True
    """Whether ``.to(memory_format=...)`` may take its tensors of four or five axes for images."""

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        def cast(tensor: Tensor) -> Tensor:
            if self._holds_kernels or tensor.dim() not in (4, 5):
                return _cast_keeping_kind(fn, tensor)
            return _cast_keeping_kind(fn, tensor[None, None])[0, 0].detach()

        if recurse:
            for name, child in self.named_children():
                # torch keeps a parametrized layer's own tensors in that child.
                child._apply(cast if name == "parametrizations" else fn)
        return super()._apply(cast, recurse=False)

    def _load_from_state_dict(self, state: Entries, prefix: str, metadata: Entries, *rest: Any) -> None:
        # torch hands each module a copy of the dict, and cuts its children's from that.
        entries = {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
        try:
            translate(self, entries, metadata.get("version"))
            _refuse_complex_for_real(self, entries)
        except MismatchError as error:
            errors = rest[-1]
            errors.append(f"cannot load {prefix[:-1] or type(self).__name__}: {error}")
            return
        state.update((prefix + name, value) for name, value in entries.items())
        super()._load_from_state_dict(state, prefix, metadata, *rest)


def _refuse_complex_for_real(layer: nn.Module, entries: Entries) -> None:
    for name, own in (*layer._parameters.items(), *layer._buffers.items()):
        saved = entries.get(name)
        if own is not None and isinstance(saved, Tensor) and saved.is_complex() and not own.is_complex():
            raise MismatchError(f"{name} is real, and would drop the imaginary part that was saved")


def _cast_keeping_kind(cast: Callable[[Tensor], Tensor], tensor: Tensor) -> Tensor:
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return cast(tensor)
    # torch hands over only a closure, so empty tensors find out what it does.
    single, double = (
        cast(torch.empty(0, dtype=dtype, device=tensor.device)) for dtype in (torch.float32, torch.float64)
    )
    if single.dtype != double.dtype:  # A move, which leaves each dtype as it is.
        return cast(tensor)
    precision = torch.promote_types(single.dtype.to_real(), torch.float32)
    dtype = precision.to_complex() if tensor.is_complex() else precision
    return cast(tensor) if single.dtype == dtype else tensor.to(single.device, dtype)


def complex_dtype(dtype: torch.dtype | None) -> torch.dtype:
    """The dtype of a layer's complex parameters, from its ``dtype`` argument."""
    if dtype in (None, torch.complex64, torch.float32):
        return torch.complex64
    if dtype in (torch.complex128, torch.float64):
        return torch.complex128
    raise ValueError(
        f"dtype must be complex64 or complex128, but got {dtype}; use torch.autocast for 16 bits"
    )
