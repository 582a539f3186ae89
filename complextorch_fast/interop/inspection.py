"""What a module is, and whether anything besides its class decides what a call of it does."""

from torch import nn
from torch.nn.modules import module as torch_module


def require_model(model: object) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, but got {type(model).__name__}")


def class_of(module: nn.Module) -> type:
    """The module's class, less the subclass that ``torch.nn.utils.parametrize`` puts on top."""
    cls = type(module)
    return cls.__bases__[0] if "parametrizations" in module._modules else cls


def change_class(module: nn.Module, cls: type) -> None:
    """Set what :func:`class_of` gives. Deep copies share parametrize's subclass, so it is made anew."""
    top = type(module)
    module.__class__ = cls if class_of(module) is top else type(top.__name__, (cls,), dict(vars(top)))


def path_of(cls: type) -> str:
    """Where a class is defined; for a swapped layer's class, where the one that it replaced is."""
    cls = getattr(cls, "_original", cls)
    return f"{cls.__module__}.{cls.__name__}"


def customisation(module: nn.Module) -> str | None:
    if (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    ):
        return "has hooks"
    return "has a forward of its own" if "forward" in module.__dict__ else None


def has_global_hooks() -> bool:
    return bool(
        torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
        or torch_module._global_backward_hooks
        or torch_module._global_backward_pre_hooks
    )
