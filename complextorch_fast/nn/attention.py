"""Attention layers, and the rotary position embedding that goes with them."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from complextorch_fast.nn import functional as F
from complextorch_fast.nn.dropout import Dropout
from complextorch_fast.nn.linear import Linear
from complextorch_fast.nn.module import Module, complex_dtype
from complextorch_fast.nn.normalization import LayerNorm
from complextorch_fast.nn.softmax import CVSoftMax, MagSoftMax, PhaseSoftMax
from complextorch_fast.ops.attention import custom, masks
from complextorch_fast.ops.attention.problem import Softmax
from complextorch_fast.ops.attention.rotary import require_width, schedule
from complextorch_fast.runtime.checks import require_tensor
from complextorch_fast.runtime.views import reshaped, swapped

__all__ = ["HolographicAttention", "MultiheadAttention", "RotaryEmbedding", "ScaledDotProductAttention"]

Device = torch.device | str | None
SoftMaxFactory = Callable[..., nn.Module]

_KINDS: dict[type, Softmax] = {CVSoftMax: "split", PhaseSoftMax: "phase", MagSoftMax: "magnitude"}


class RotaryEmbedding(Module):
    """``z[..., n, k] * exp(j n w[k])`` with ``w[k] = base^(-k / dim)``.

    Applied to queries and keys, it makes ``q k^H`` depend on their positions' difference only.
    """

    def __init__(
        self,
        dim: int,
        base: float = 10000.0,
        learnable: bool = False,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if dim < 1 or not base > 0:
            raise ValueError(f"dim and base must be positive, but got {dim} and {base}")
        self.dim, self.base, self.learnable = dim, base, learnable
        real = complex_dtype(dtype).to_real()
        self.inv_freq = nn.Parameter(schedule(base, dim, device).to(real)) if learnable else None

    @torch.no_grad()
    def reset_parameters(self) -> None:
        if self.inv_freq is not None:
            self.inv_freq.copy_(schedule(self.base, self.dim, self.inv_freq.device))

    def forward(self, input: Tensor, offset: int = 0) -> Tensor:
        """``offset`` is the first token's position."""
        require_width(input, self.dim)
        return F.rotary_embedding(input, self.base if self.inv_freq is None else self.inv_freq, offset)

    def rotate_q_k(self, q: Tensor, k: Tensor, offset: int = 0) -> tuple[Tensor, Tensor]:
        return self(q, offset), self(k, offset)

    def extra_repr(self) -> str:
        return f"dim={self.dim}, base={self.base}, learnable={self.learnable}"


class ScaledDotProductAttention(nn.Module):
    """``dropout(softmax(q k^H / temperature)) v``; see :func:`functional.scaled_dot_product_attention`.

    ``softmax_on="real"`` takes the real softmax of the scores' real part, and ignores ``SoftMaxClass``. A
    class other than this package's three is built with ``dim=-1`` and given the whole score matrix.
    """

    def __init__(
        self,
        temperature: float,
        attn_dropout: float = 0.1,
        SoftMaxClass: SoftMaxFactory = CVSoftMax,
        softmax_on: Literal["complex", "real"] = "complex",
        *,
        conjugate_keys: bool = True,
    ) -> None:
        super().__init__()
        if softmax_on not in ("complex", "real"):
            raise ValueError(f"softmax_on must be 'complex' or 'real', but got {softmax_on!r}")
        self.temperature = _checked_temperature(temperature)
        self.softmax_on = softmax_on
        self.conjugate_keys = conjugate_keys
        self.softmax = SoftMaxClass(dim=-1) if softmax_on == "complex" else nn.Softmax(dim=-1)
        self.dropout = Dropout(attn_dropout)

    def forward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """``attn_mask`` is True where a key takes part, and ``key_padding_mask`` where it is padding."""
        mask = masks.with_padding(attn_mask, key_padding_mask, q, k)
        kind = "real" if self.softmax_on == "real" else _KINDS.get(type(self.softmax))
        scale, conjugate = 1 / self.temperature, self.conjugate_keys
        if isinstance(scale, Tensor):  # A learned temperature.
            q, scale = q * scale, 1.0
        if kind is None:
            return custom.attention_with(
                self.softmax, self.dropout, q, k, v, mask, is_causal, scale, conjugate
            )
        p = self.dropout.p if self.dropout.training else 0.0
        return F.scaled_dot_product_attention(
            q, k, v, mask, p, is_causal, scale=scale, softmax=kind, conjugate_keys=conjugate
        )

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}" + ("" if self.conjugate_keys else ", conjugate_keys=False")


class HolographicAttention(Module):
    """``dropout(softmax(c exp(-softplus(alpha) |angle(s)|) / temperature)) s / |s|`` weights the values.

    Here ``s = q k^H`` and ``c = Re(s) / (|q| |k| + eps)``. It holds the whole score matrix.
    """

    def __init__(
        self,
        temperature: float,
        attn_dropout: float = 0.1,
        alpha_init: float = 1.0,
        eps: float = 1e-6,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.temperature = _checked_temperature(temperature)
        self.alpha_init = alpha_init
        self.eps = eps
        self.dropout = nn.Dropout(attn_dropout)
        self.alpha = nn.Parameter(
            torch.tensor(alpha_init, device=device, dtype=complex_dtype(dtype).to_real())
        )

    def reset_parameters(self) -> None:
        nn.init.constant_(self.alpha, self.alpha_init)

    def forward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """The masks are those of :class:`ScaledDotProductAttention`."""
        mask = masks.with_padding(attn_mask, key_padding_mask, q, k)
        penalty, p = nn.functional.softplus(self.alpha), self.dropout.p if self.dropout.training else 0.0
        return custom.holographic_attention(
            q, k, v, mask, is_causal, 1 / self.temperature, penalty, self.eps, p
        )

    def extra_repr(self) -> str:
        return f"temperature={self.temperature}, eps={self.eps}"


class MultiheadAttention(Module):
    """A whole attention block: ``layer_norm(q + dropout(fc(heads)))``, on ([batch,] length, d_model).

    Each head attends with its share of ``w_q(q)``, ``w_k(k)`` and ``w_v(v)``, after ``rotary`` if there is
    one.
    """

    def __init__(
        self,
        n_heads: int,
        d_model: int,
        d_k: int,
        d_v: int,
        dropout: float = 0.1,
        SoftMaxClass: SoftMaxFactory = CVSoftMax,
        softmax_on: Literal["complex", "real"] = "complex",
        rotary: RotaryEmbedding | None = None,
        attention: Literal["scaled_dot_product", "holographic"] = "scaled_dot_product",
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        for name, size in (("n_heads", n_heads), ("d_model", d_model), ("d_k", d_k), ("d_v", d_v)):
            if size < 1:
                raise ValueError(f"{name} must be positive, but got {size}")
        if attention not in ("scaled_dot_product", "holographic"):
            raise ValueError(
                f"attention must be 'scaled_dot_product' or 'holographic', but got {attention!r}"
            )
        if rotary is not None and rotary.dim != d_k:
            raise ValueError(f"rotary must have dim = d_k = {d_k}, but has {rotary.dim}")
        self.n_heads, self.d_model, self.d_k, self.d_v = n_heads, d_model, d_k, d_v
        self.rotary = rotary
        self.w_q = Linear(d_model, n_heads * d_k, False, device, dtype)
        self.w_k = Linear(d_model, n_heads * d_k, False, device, dtype)
        self.w_v = Linear(d_model, n_heads * d_v, False, device, dtype)
        self.fc = Linear(n_heads * d_v, d_model, False, device, dtype)
        self.attention = (
            HolographicAttention(d_k**0.5, dropout, device=device, dtype=dtype)
            if attention == "holographic"
            else ScaledDotProductAttention(d_k**0.5, dropout, SoftMaxClass, softmax_on)
        )
        self.dropout = Dropout(dropout)
        self.layer_norm = LayerNorm(d_model, eps=1e-6, device=device, dtype=dtype)

    def forward(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """As in ``torch.nn.MultiheadAttention``, a boolean mask is True where a key is **hidden**.

        ``attn_mask`` is (L, S), (batch * n_heads, L, S) or (batch, n_heads, L, S), and ``key_padding_mask``
        (batch, S).
        """
        self._check(q, k, v)
        unbatched = q.dim() == 2
        if unbatched:
            q, k, v = q[None], k[None], v[None]
        queries, keys, values = (
            swapped(reshaped(projection(each), (*each.shape[:2], self.n_heads, width)), 1, 2)
            for projection, each, width in (
                (self.w_q, q, self.d_k),
                (self.w_k, k, self.d_k),
                (self.w_v, v, self.d_v),
            )
        )
        if self.rotary is not None:
            queries, keys = self.rotary.rotate_q_k(queries, keys)
        if attn_mask is not None:
            attn_mask = self._per_head(masks.inverted("attn_mask", attn_mask, q.device), q.shape[0])
        heads = self.attention(queries, keys, values, attn_mask, key_padding_mask, is_causal)
        update = self.dropout(
            self.fc(reshaped(swapped(heads, 1, 2), (*q.shape[:2], self.n_heads * self.d_v)))
        )
        output = self.layer_norm(update, q.to(update.dtype))
        return output[0] if unbatched else output

    def _check(self, q: Tensor, k: Tensor, v: Tensor) -> None:
        for name, each in (("q", q), ("k", k), ("v", v)):
            require_tensor(name, each)
            if each.dim() not in (2, 3) or each.shape[-1] != self.d_model:
                wanted = f"([batch,] length, {self.d_model})"
                raise RuntimeError(f"{name} must have shape {wanted}, but got {tuple(each.shape)}")
            if each.shape[:-2] != q.shape[:-2]:
                raise RuntimeError(
                    f"{name} must have the batch of q, {tuple(q.shape)}, but is {tuple(each.shape)}"
                )

    def _per_head(self, mask: Tensor, batch: int) -> Tensor:
        if mask.dim() != 3 or mask.shape[0] == 1:
            return mask
        if mask.shape[0] != batch * self.n_heads:
            raise RuntimeError(
                f"a 3-D attn_mask must have batch * n_heads = {batch * self.n_heads} matrices, "
                f"but has {len(mask)}; give one for each sample as (batch, 1, L, S)"
            )
        return mask.unflatten(0, (batch, self.n_heads))


def _checked_temperature(temperature: float) -> float:
    if temperature == 0:
        raise ValueError("temperature must not be 0")
    return temperature
