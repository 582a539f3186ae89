"""Turning a function of complex tensors into a ``torch.library`` op on real views.

An op is written once, on complex tensors::

    @Operator
    def scale(input: Complex, gain: Tensor) -> Complex: ...

    @scale.fake
    def _(input: Complex, gain: Tensor) -> Complex: ...

    @scale.gradient(keep=("gain",))
    def _(call: Call, grad: Tensor) -> Gradients:
        return {"input": scale(grad, call.gain)}

    @scale.formula
    def _(input: Tensor, gain: Tensor) -> Tensor:
        return input * gain[..., None]

Whatever is annotated ``Complex`` crosses the dispatcher as a real view, because torch's compiler rejects
complex-typed custom ops. The body sees no lazy conjugate or negative flag and no autocast, and returns fresh
tensors. Tracers and tensor subclasses get the registered op; plain eager calls skip the dispatcher, which
costs more than a small layer does, and run the same body and gradient.

The formula is the same function in plain torch ops on the real views. It stands in for the op under
``torch.func``, forward-mode differentiation and ONNX export, and wherever autograd must record an op that has
no gradient of its own, as a backward op for a second derivative.
"""

import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Generic, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch._library.autograd import Info, make_autograd_impl
from torch._subclasses.functional_tensor import FunctionalTensor

from complextorch_fast.runtime.modes import is_traced, is_transformed, takes_formulas
from complextorch_fast.runtime.paths import AUTO, forced
from complextorch_fast.runtime.precision import without_autocast
from complextorch_fast.runtime.views import (
    NAMESPACE,
    as_complex,
    as_real,
    complex_view,
    library,
    real_view,
    resolved,
)

Complex = Annotated[Tensor, "complex"]
Gradients = dict[str, Tensor | None]
P = ParamSpec("P")
R = TypeVar("R")

_DEVICES = (torch.DispatchKey.CPU, torch.DispatchKey.CUDA)
_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
# As from ``is_grads_batched=True``. The dispatcher loops over it.
_is_batch_of_gradients = torch._C._functorch.is_legacy_batchedtensor
_TENSOR_HINTS = (Tensor, Tensor | None, Complex, Complex | None)


class Call(types.SimpleNamespace):
    """What a gradient knows of its forward call: kept tensors and all other arguments, by name."""

    outputs: dict[int, Tensor]
    """The kept outputs, by position."""
    needs: set[str]
    """The arguments whose gradient is wanted."""


class Operator(Generic[P, R]):
    """A registered op. Call it with positional arguments only."""

    def __init__(self, body: Callable[P, R]) -> None:
        self.name = body.__name__.lstrip("_")
        self._body: Callable[..., Any] = body
        hints = typing.get_type_hints(body, include_extras=True)
        returns = hints.pop("return")
        self._names = tuple(hints)
        self._is_tensor = [hint in _TENSOR_HINTS for hint in hints.values()]
        self._tensor_positions = [index for index, is_tensor in enumerate(self._is_tensor) if is_tensor]
        self._complex_inputs = tuple(hint in (Complex, Complex | None) for hint in hints.values())
        self._many_outputs = typing.get_origin(returns) is tuple
        outputs = typing.get_args(returns) if self._many_outputs else (returns,)
        self._complex_outputs = tuple(hint == Complex for hint in outputs)
        self._keep: Sequence[str | int] = ()
        self._differentiable = len(outputs)
        self._gradient: Callable[..., Gradients] | None = None
        self._formula: Callable[..., Any] = self._no_formula
        self._compiles_formula: Callable[..., bool] = lambda *args: False
        self._function = self._eager_function()

        library.define(self.name + _schema(body), tags=(torch.Tag.pt2_compliant_tag,))
        self.registered = getattr(getattr(torch.ops, NAMESPACE), self.name).default
        self._by_gradient = make_autograd_impl(
            self.registered, Info(self._backward_on_real_views, self._save)
        )
        self._kernel = self._on_real_views(self._run)
        library.impl(self.name, self._kernel, "CompositeExplicitAutograd")
        library.impl(self.name, self._autograd_kernel, "Autograd", with_keyset=True)
        library.impl(self.name, self._formula_on_real_views, "FuncTorchBatchedDecomposition")

    def fake(self, rule: Callable[..., R]) -> None:
        """Register the rule that gives the outputs' shapes, dtypes and strides without computing them."""
        torch.library.register_fake(self.registered, self._on_real_views(rule), lib=library)

    def gradient(
        self, keep: Sequence[str | int] = (), differentiable: int = 1
    ) -> Callable[[Callable[..., Gradients]], None]:
        """Register ``rule(call, *grads)``, which returns gradients by argument name.

        ``keep`` lists the tensors to save: arguments by name, outputs by position. The first
        ``differentiable`` outputs have gradients; where there are several, an unused one's is None.
        """

        def register(rule: Callable[..., Gradients]) -> None:
            self._keep, self._differentiable, self._gradient = keep, differentiable, rule

        return register

    def formula(self, rule: Callable[..., Any]) -> None:
        """Register the op in differentiable torch ops. Complex arguments and outputs are (..., 2) pairs."""
        self._formula = rule

    def compiles_formula(self, rule: Callable[..., bool]) -> None:
        """Register when, given the formula's arguments, a compiler does better with it than with the op."""
        self._compiles_formula = rule

    def __call__(self, *args: P.args, **keywords: P.kwargs) -> R:
        if keywords:
            raise TypeError(f"{self.name} takes positional arguments only")
        if is_transformed():
            return self._by_formula(args)
        if is_traced():
            return self._dispatch(args)
        arguments: list[Any] = list(args)
        requires_grad = False
        for index in self._tensor_positions:
            if (tensor := arguments[index]) is None:
                continue
            if type(tensor) not in _PLAIN_TENSORS or tensor.is_meta or _is_batch_of_gradients(tensor):
                return self._dispatch(args)
            if tensor.is_conj() or tensor.is_neg():
                arguments[index] = resolved(tensor)
            requires_grad = requires_grad or tensor.requires_grad
        if requires_grad and torch.is_grad_enabled():
            return self._by_formula(args) if self._gradient is None else self._function.apply(*arguments)
        return self._run(*arguments)

    def _run(self, *args: Any) -> Any:
        if torch._C._is_any_autocast_enabled():
            with torch._C._DisableAutocast():
                return self._run(*args)
        return self._body(*args)

    def _dispatch(self, args: Sequence[Any]) -> Any:
        result = self.registered(*_convert(as_real, args, self._complex_inputs))
        return self._map_outputs(as_complex, result)

    def _autograd_kernel(self, keyset: torch.DispatchKeySet, *args: Any) -> Any:
        """torch's own would drop tangents silently."""
        if takes_formulas() or (isinstance(args[0], FunctionalTensor) and self._compiles_formula(*args)):
            return self._formula_on_real_views(*args)
        if torch.is_grad_enabled():
            if self._gradient is None and _any_requires_grad(args):
                return self._formula_on_real_views(*args)
        elif (keyset & torch._C._after_autograd_keyset).highestPriorityTypeId() in _DEVICES:
            # As from compiled code, which this spares a second dispatch and the tracking of every view.
            with torch._C._AutoDispatchBelowADInplaceOrView():
                return self._kernel(*args)
        return self._by_gradient(keyset, *args)

    def _by_formula(self, args: Sequence[Any]) -> Any:
        result = self._formula_on_real_views(*_convert(as_real, args, self._complex_inputs))
        return self._map_outputs(as_complex, result)

    def _formula_on_real_views(self, *args: Any) -> Any:
        with without_autocast(args[0]):
            return self._map_outputs(Tensor.contiguous, self._formula(*args))

    def _on_real_views(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def on_real_views(*args: Any) -> Any:
            # A dispatch mode switches off lazy conjugation for the ops below it, which then ignore the flag.
            with torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.Conjugate, False):
                result = function(*_convert(complex_view, args, self._complex_inputs))
                return _unviewed(self._map_outputs(real_view, result))

        return on_real_views

    def _map_outputs(self, convert: Callable[[Tensor], Tensor], result: Any) -> Any:
        if self._many_outputs:
            return tuple(_convert(convert, result, self._complex_outputs))
        return convert(result) if self._complex_outputs[0] else result

    def _eager_function(self) -> Any:
        def forward(ctx: Any, *args: Any) -> Any:
            result = _unviewed(self._run(*args))
            self._save(ctx, args, result)
            return result

        def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            return self._backward(ctx, ctx.saved_tensors, grads)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return type(self.name, (torch.autograd.Function,), methods)

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        outputs = output if self._many_outputs else (output,)
        ctx.save_for_backward(*self._kept(inputs, outputs))
        ctx.mark_non_differentiable(*outputs[self._differentiable :])
        ctx.set_materialize_grads(False)
        arguments = zip(self._names, inputs, self._is_tensor, strict=True)
        ctx.constants = {name: value for name, value, is_tensor in arguments if not is_tensor}
        ctx.forced = forced.get()

    def _kept(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        return [
            outputs[key] if isinstance(key, int) else inputs[self._names.index(key)] for key in self._keep
        ]

    def _backward(self, ctx: Any, saved: Sequence[Tensor], grads: Sequence[Tensor | None]) -> tuple[Any, ...]:
        grads = grads[: self._differentiable]
        if self._gradient is None or all(grad is None for grad in grads):
            return (None,) * len(self._names)
        needs = {name for name, needed in zip(self._names, ctx.needs_input_grad, strict=True) if needed}
        call = Call(**ctx.constants, outputs={}, needs=needs)
        for key, tensor in zip(self._keep, saved, strict=True):
            if isinstance(key, int):
                call.outputs[key] = tensor
            else:
                setattr(call, key, tensor)
        # Autograd runs on its own threads, and often after the ``force`` block has ended.
        token = forced.set(ctx.forced)
        try:
            gradients = self._gradient(call, *grads)
        finally:
            forced.reset(token)
        return tuple(gradients.get(name) if name in needs else None for name in self._names)

    def _backward_on_real_views(self, ctx: Any, *grads: Tensor | None) -> tuple[Any, ...]:
        saved = _convert(
            as_complex, ctx.saved_tensors, self._kept(self._complex_inputs, self._complex_outputs)
        )
        gradients = self._backward(ctx, saved, _convert(as_complex, grads, self._complex_outputs))
        return tuple(_convert(as_real, gradients, self._complex_inputs))

    def _no_formula(self, *_: Any) -> Any:
        raise NotImplementedError(f"{NAMESPACE}::{self.name} has no formula to differentiate or batch")


def may_be_skipped() -> bool:
    """Whether a functional may look at values, and leave a tiny input to torch's own cheaper autograd."""
    return not (is_traced() or is_transformed()) and forced.get() == AUTO


def _any_requires_grad(args: Sequence[Any]) -> bool:
    return any(isinstance(each, Tensor) and each.requires_grad for each in args)


def _convert(convert: Callable[[Tensor], Tensor], values: Sequence[Any], where: Sequence[bool]) -> list[Any]:
    return [
        convert(value) if chosen and value is not None else value
        for value, chosen in zip(values, where, strict=True)
    ]


def _unviewed(result: Any) -> Any:
    """Autograd forbids in-place changes to a view made inside an op; ``detach`` forgets that it is one."""
    if isinstance(result, tuple):
        return tuple(map(_unviewed, result))
    return result.detach() if result is not None and result._is_view() else result


def _schema(body: Callable[..., Any]) -> str:
    hints = typing.get_type_hints(body)
    returns = hints.pop("return")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD

    def prototype() -> None: ...

    prototype.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter(name, kind, annotation=hint) for name, hint in hints.items()],
        return_annotation=returns,
    )
    return torch.library.infer_schema(prototype, mutates_args=())
