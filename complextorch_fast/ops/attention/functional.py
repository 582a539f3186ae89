"""The attention functional: it checks its arguments, brings them to four axes, and picks a method."""

import math
import operator
from typing import get_args

import torch
from torch import Tensor

from complextorch_fast.ops.attention import dense, dropout, fused, masks
from complextorch_fast.ops.attention.op import NAME, attention
from complextorch_fast.ops.attention.problem import Attention, Softmax
from complextorch_fast.runtime.modes import takes_formulas
from complextorch_fast.runtime.operator import may_be_skipped
from complextorch_fast.runtime.paths import PathError, forced, record
from complextorch_fast.runtime.precision import autocast_dtype, promote, real_dtype
from complextorch_fast.runtime.views import by_parts, conjugated

SOFTMAXES = get_args(Softmax)
# Up to this many scores, the number of calls decides the time.
FEW_SCORES = 2**17
FEW_POLAR_SCORES = 2**14


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    softmax: Softmax = "split",
    conjugate_keys: bool = True,
) -> Tensor:
    """``softmax(scale * query @ key^H) @ value``, in memory that is linear in the lengths.

    ``query`` is (..., L, D), ``key`` (..., S, D) and ``value`` (..., S, E); the leading axes broadcast.
    ``scale`` defaults to ``1 / sqrt(D)``, and ``conjugate_keys=False`` uses ``key^T``. For scores ``s = x +
    jy``, the weights are

    - "split": ``softmax(x) + j softmax(y)``.
    - "phase": ``softmax(|s|) * s / |s|``, and 0 where s is 0.
    - "magnitude": ``softmax(|s|)``.
    - "real": ``softmax(x)``.

    ``attn_mask`` broadcasts to (..., L, S) and acts on the real logits. A boolean one is True where a key
    takes part; a floating-point one is added. ``is_causal`` also hides from query i the keys after i. A query
    that sees no key gives 0. ``dropout_p`` drops each part of each weight on its own, whether or not a model
    is training.
    """
    if softmax not in SOFTMAXES:
        raise ValueError(f"softmax must be one of {SOFTMAXES}, but got {softmax!r}")
    if not 0 <= dropout_p <= 1:
        raise ValueError(f"dropout_p must be from 0 to 1, but got {dropout_p}")
    if isinstance(scale, Tensor):
        raise TypeError("scale must be a number; to learn it, multiply query by it")
    query, key, value, leading = checked(query, key, value, attn_mask)
    if scale is None:
        scale = 1 / math.sqrt(max(query.shape[-1], 1))
    elif not 0 < scale < math.inf:
        query, scale = query * scale, 1.0
    if not conjugate_keys:
        key = conjugated(key)
    if not (query.numel() and key.numel() and value.numel()):
        if query.shape[-1] or 0 in (*leading, query.shape[-2], *value.shape[-2:]):
            return query @ conjugated(key).mT @ value
        query, key = (torch.nn.functional.pad(each, (0, 1)) for each in (query, key))

    if attn_mask is not None:
        attn_mask = _mask_with_four_axes(masks.compact(attn_mask), leading)
        if attn_mask.dtype != torch.bool:
            attn_mask = attn_mask.to(real_dtype(query))
    query, key, value = (_with_four_axes(each, leading) for each in (query, key, value))
    output = _attend(
        Attention(
            query, key, value, attn_mask, None, float(dropout_p), bool(is_causal), float(scale), softmax
        )
    )
    return output if len(leading) == 2 else output.reshape(*leading, *output.shape[2:])


def checked(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, tuple[int, ...]]:
    """The three in one complex dtype, and the shape that their leading axes broadcast to."""
    query, key, _ = promote(query, key, names=("query", "key"))
    value, key, _ = promote(value, key, names=("value", "key"))
    for name, tensor in (("query", query), ("key", key), ("value", value)):
        if tensor.dim() < 2:
            raise RuntimeError(f"{name} must have shape (..., length, width), but got {tuple(tensor.shape)}")
    if key.shape[-1] != query.shape[-1]:
        raise RuntimeError(f"key must be as wide as query, {query.shape[-1]}, but got {key.shape[-1]}")
    if value.shape[-2] != key.shape[-2]:
        raise RuntimeError(f"value must be as long as key, {key.shape[-2]}, but got {value.shape[-2]}")
    leading = query.shape[:-2]
    if not leading == key.shape[:-2] == value.shape[:-2]:
        try:
            leading = torch.broadcast_shapes(leading, key.shape[:-2], value.shape[:-2])
        except RuntimeError:
            shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
            raise RuntimeError(f"the leading axes of query, key and value must broadcast: {shapes}") from None
    if attn_mask is not None:
        masks.require_mask("attn_mask", attn_mask, query.device)
        masks.require_broadcast("attn_mask", attn_mask, (*leading, query.shape[-2], key.shape[-2]))
    return query, key, value, leading


def _attend(problem: Attention) -> Tensor:
    query, mask = problem.query, problem.mask
    if _takes_fused(problem):
        return fused.attend(problem)
    if problem.dropout_p:
        problem = problem._replace(codes=dropout.draw_codes(*problem.sizes, query.device))
    if query.is_cpu and may_be_skipped() and _is_small(problem):
        record(NAME, "torch", None, "the score matrix is small")
        return dense.attend(problem)
    inputs = problem[:3] if mask is None else (*problem[:3], mask)
    training = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
    # What training keeps depends on the lengths, to which an exported graph must not be tied.
    return attention(*problem, autocast_dtype(query), training and not torch.compiler.is_exporting())[0]


def _is_small(problem: Attention) -> bool:
    if problem.is_polar:
        return math.prod(problem.sizes) <= FEW_POLAR_SCORES
    _, _, keys, width = problem.key.shape
    return math.prod(problem.sizes) <= FEW_SCORES or keys <= width


def _takes_fused(problem: Attention) -> bool:
    if problem.is_polar or takes_formulas():
        return False
    compiling = torch.compiler.is_compiling()
    algorithm = None if compiling else forced.get().algorithm
    # On the CPU, tiles on oneDNN are faster than torch's fused attention.
    if algorithm == "block" or (algorithm != "native" and problem.query.is_cpu):
        return False
    reason = fused.declines(problem)
    if reason is not None and algorithm == "native":
        raise PathError(f"{NAME} cannot use the native algorithm: {reason}")
    if reason is None and not compiling:
        record(NAME, "torch", "native", "torch's fused attention on real views")
    return reason is None


def _with_four_axes(tensor: Tensor, leading: tuple[int, ...]) -> Tensor:
    if tensor.shape[:-2] != leading:
        tensor = by_parts(Tensor.expand, tensor, *leading, -1, -1)
    if len(leading) == 2:
        return tensor
    return (
        tensor.flatten(0, -4)
        if len(leading) > 2
        else by_parts(operator.getitem, tensor, (None,) * (2 - len(leading)))
    )


def _mask_with_four_axes(mask: Tensor, leading: tuple[int, ...]) -> Tensor:
    mask = mask[(None,) * (max(len(leading), 2) + 2 - mask.dim())]
    if any(size != 1 for size in mask.shape[:-3]):
        mask = mask.expand(*leading[:-1], -1, -1, -1)
    return mask.flatten(0, -4)
