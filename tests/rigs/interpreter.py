"""Triton's interpreter, made strict: it checks every address, and computes bfloat16 and TF32 as a card does.

The patches reach into private parts of Triton. The tests of this rig show when one has stopped working.
"""

import functools

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter

Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle
_spans = []
_patched = set()


@functools.cache
def install():
    for owner, name, replacement in (
        (interpreter, "_patch_lang", _patch_once_a_launch),
        (interpreter, "_patch_lang_tensor", _allow_loop_bounds),
        (interpreter.GridExecutor, "_init_args_hst", _note_spans),
        (Builder, "create_masked_load", _checked_load),
        (Builder, "create_masked_store", _checked_store),
        (Builder, "create_dot", _dot),
        (Builder, "cast_impl", _cast),
    ):
        setattr(owner, name, _around(getattr(owner, name), replacement))


def _around(original, replacement):
    return lambda *args, **kwargs: replacement(original, *args, **kwargs)


def _patch_once_a_launch(original, function):
    """Triton patches its language again for every helper that a kernel calls, which is slow."""
    if function.__module__ in _patched:
        return None
    _patched.add(function.__module__)
    return original(function)


def _allow_loop_bounds(original, tensor, scope):
    """From 2.4 on, numpy refuses the conversion that Triton 3.6 uses for a loop's bound."""
    original(tensor, scope)
    scope.set_attr(tensor, "__index__", lambda self: int(self.handle.data.item()))


def _tensors_in(value):
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, tuple | list):
        for each in value:
            yield from _tensors_in(each)


def _note_spans(original, executor, *arguments):
    args, kwargs = original(executor, *arguments)
    _spans.clear()
    _patched.clear()
    for tensor in _tensors_in([*args, *kwargs.values()]):
        if tensor.numel():
            last = sum(
                (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
            )
            _spans.append((tensor.data_ptr(), tensor.data_ptr() + last * tensor.element_size()))
    return args, kwargs


def _check(access, pointers, mask):
    addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
    if addresses.size and not any(low <= addresses.min() and addresses.max() <= high for low, high in _spans):
        raise IndexError(f"out-of-bounds {access}: its addresses lie within no one argument")


def _checked_load(original, builder, pointers, mask, *args, **kwargs):
    _check("load", pointers, mask)
    return original(builder, pointers, mask, *args, **kwargs)


def _checked_store(original, builder, pointers, value, mask, *args, **kwargs):
    _check("store", pointers, mask)
    return original(builder, pointers, value, mask, *args, **kwargs)


def _widened(handle):
    """The interpreter keeps bfloat16 as raw bits, and would compute on those."""
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    return Handle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _truncated_to_tf32(handle):
    bits = np.ascontiguousarray(handle.data).view(np.uint32) & np.uint32(0xFFFFE000)
    return Handle(bits.view(np.float32), tl.float32)


def _dot(original, builder, a, b, total, precision, *args):
    if a.dtype.scalar == tl.float32 and precision.name == "TF32":
        a, b = _truncated_to_tf32(a), _truncated_to_tf32(b)
    return original(builder, _widened(a), _widened(b), total, precision, *args)


def _cast(original, builder, value, target):
    value = _widened(value)
    if target.scalar != tl.bfloat16:
        return original(builder, value, target)
    return Handle(torch.tensor(value.data).bfloat16().view(torch.uint16).numpy(), tl.bfloat16)
