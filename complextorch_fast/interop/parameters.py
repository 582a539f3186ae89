"""Storing each complex parameter as two real ones, and back."""

from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from complextorch_fast.interop.inspection import change_class, class_of, require_model
from complextorch_fast.nn.module import Module

Model = TypeVar("Model", bound=nn.Module)


class FromParts(nn.Module):
    def forward(self, real: Tensor, imag: Tensor) -> Tensor:
        return torch.complex(real, imag)

    def right_inverse(self, values: Tensor) -> tuple[Tensor, Tensor]:
        # Fused optimizers and FSDP need dense tensors, which the views of the parts are not.
        real, imag = (
            part.clone(memory_format=torch.contiguous_format) for part in (values.real, values.imag)
        )
        return real, imag


class _Parts(Module, parametrize.ParametrizationList):
    """Under ``.to(torch.complex128)``, torch's own list would make the parts complex."""


def real_parameters(model: Model) -> Model:
    """Store each complex parameter as its real and imaginary parts, in place. Make the optimizer afterwards.

    ``layer.weight`` still reads as a complex tensor, ties and ``requires_grad`` are kept, and state dicts
    with complex entries still load.
    """
    require_model(model)
    for name, parameter in model.named_parameters():
        if nn.parameter.is_lazy(parameter) and parameter.is_complex():
            raise ValueError(f"{name} has no shape yet: run the model once first")
    stored: dict[Tensor, Any] = {}
    for module, name, parameter in list(_complex_slots(model)):
        change_class(module, class_of(module))  # Or a deep copy of the module would get the property too.
        parametrize.register_parametrization(module, name, FromParts())
        parts = module.parametrizations[name]
        parts.__class__ = _Parts
        if (first := stored.setdefault(parameter, parts)) is not parts:
            parts.original0, parts.original1 = first.original0, first.original1
        elif parameter.grad is not None:
            parts.original0.grad, parts.original1.grad = parts[0].right_inverse(parameter.grad)
        hooks = module._load_state_dict_pre_hooks.values()
        if not any(getattr(each, "hook", None) is _split_saved for each in hooks):
            module.register_load_state_dict_pre_hook(_split_saved)
    return model


def complex_parameters(model: Model) -> Model:
    """Undo :func:`real_parameters`, in place: to pickle the model, or to save it under its first keys."""
    require_model(model)
    joined: dict[Tensor, nn.Parameter] = {}
    for module in list(model.modules()):
        for name, parts in _split_slots(module):
            parameter = nn.Parameter(parts().detach(), parts.original0.requires_grad)
            change_class(
                module, class_of(module)
            )  # Or a deep copy of the module would lose the property too.
            parametrize.remove_parametrizations(module, name)
            module._buffers.pop(name, None)  # torch makes a buffer of one that is frozen.
            setattr(module, name, joined.setdefault(parts.original0, parameter))
    return model


def _complex_slots(model: nn.Module) -> Iterator[tuple[Any, str, nn.Parameter]]:
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            if parameter.is_complex():
                yield module, name, parameter


def _split_slots(module: nn.Module) -> list[tuple[str, Any]]:
    """Only those that no other parametrization was put on top of."""
    lists: Any = module._modules.get("parametrizations") or {}
    return [(name, parts) for name, parts in lists.items() if isinstance(parts, _Parts) and len(parts) == 1]


def _split_saved(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    for name, parts in _split_slots(module):
        keys = [f"{prefix}parametrizations.{name}.original{index}" for index in (0, 1)]
        saved = state.get(prefix + name)
        if isinstance(saved, Tensor) and saved.is_complex() and state.keys().isdisjoint(keys):
            state.update(zip(keys, parts[0].right_inverse(state.pop(prefix + name)), strict=True))
