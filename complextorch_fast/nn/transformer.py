"""Transformers. As in :class:`MultiheadAttention`, a boolean mask is True where a key is hidden."""

import copy
from typing import Literal

import torch
from torch import Tensor, nn

from complextorch_fast.nn.activation import CReLU, CVSplitGELU
from complextorch_fast.nn.attention import Device, MultiheadAttention, RotaryEmbedding, SoftMaxFactory
from complextorch_fast.nn.dropout import Dropout
from complextorch_fast.nn.linear import Linear
from complextorch_fast.nn.module import Module
from complextorch_fast.nn.normalization import LayerNorm
from complextorch_fast.nn.softmax import CVSoftMax

__all__ = [
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]

_ACTIVATIONS = {"gelu": CVSplitGELU, "relu": CReLU}


class FeedForward(Module):
    """``norm(z + dropout(linear2(activation(linear1(z)))))``."""

    def __init__(
        self,
        d_model: int,
        width: int,
        activation: str,
        dropout: float,
        eps: float,
        device: Device,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        if activation not in _ACTIVATIONS:
            raise ValueError(f"activation must be one of {tuple(_ACTIVATIONS)}, but got {activation!r}")
        self.linear1 = Linear(d_model, width, device=device, dtype=dtype)
        self.linear2 = Linear(width, d_model, device=device, dtype=dtype)
        self.activation = _ACTIVATIONS[activation]()
        self.norm = LayerNorm(d_model, eps, device=device, dtype=dtype)
        self.dropout = Dropout(dropout)

    def forward(self, input: Tensor) -> Tensor:
        return self.norm(self.dropout(self.linear2(self.activation(self.linear1(input)))), input)


class _Layer(Module):
    _attends_to_memory = False

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Literal["gelu", "relu"] = "gelu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = True,
        softmax_on: Literal["complex", "real"] = "complex",
        *,
        SoftMaxClass: SoftMaxFactory = CVSoftMax,
        rotary: RotaryEmbedding | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if nhead < 1 or d_model % nhead:
            raise ValueError(f"nhead must divide d_model, {d_model}, but got {nhead}")
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        shared = (nhead, d_model, d_model // nhead, d_model // nhead, dropout, SoftMaxClass, softmax_on)
        self.self_attn = MultiheadAttention(*shared, rotary, device=device, dtype=dtype)
        if self._attends_to_memory:
            self.cross_attn = MultiheadAttention(*shared, device=device, dtype=dtype)
        self.ffn = FeedForward(d_model, dim_feedforward, activation, dropout, layer_norm_eps, device, dtype)

    def _swap_if_length_first(self, tokens: Tensor) -> Tensor:
        return tokens if self.batch_first or tokens.dim() != 3 else tokens.transpose(0, 1)


class TransformerEncoderLayer(_Layer):
    """``ffn(self_attn(src))``. Each adds its input and normalises; ``layer_norm_eps`` is the last norm's."""

    def forward(
        self,
        src: Tensor,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        tokens = self._swap_if_length_first(src)
        tokens = self.self_attn(tokens, tokens, tokens, attn_mask, key_padding_mask, is_causal)
        return self._swap_if_length_first(self.ffn(tokens))


class TransformerDecoderLayer(_Layer):
    """``ffn(cross_attn(self_attn(tgt), memory))``. ``rotary`` acts in the self-attention only."""

    _attends_to_memory = True

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        attn_mask: Tensor | None = None,
        *,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
        memory_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """The masks without a prefix are the self-attention's."""
        tokens, memory = self._swap_if_length_first(tgt), self._swap_if_length_first(memory)
        tokens = self.self_attn(tokens, tokens, tokens, attn_mask, key_padding_mask, is_causal)
        tokens = self.cross_attn(
            tokens, memory, memory, memory_mask, memory_key_padding_mask, memory_is_causal
        )
        return self._swap_if_length_first(self.ffn(tokens))


class _Stack(Module):
    def __init__(self, layer: nn.Module, num_layers: int, norm: nn.Module | None) -> None:
        super().__init__()
        if num_layers < 0:
            raise ValueError(f"num_layers must not be negative, but got {num_layers}")
        self.layers = nn.ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers = num_layers
        self.norm = norm

    def _run(self, tokens: Tensor, *memory: Tensor, **masks: Tensor | bool | None) -> Tensor:
        # A user's own layer need not know the masks that are not in use.
        masks = {name: mask for name, mask in masks.items() if mask is not None and mask is not False}
        for layer in self.layers:
            tokens = layer(tokens, *memory, **masks)
        return tokens if self.norm is None else self.norm(tokens)


class TransformerEncoder(_Stack):
    """``num_layers`` copies of a layer, which all start with its weights, and then ``norm``."""

    def __init__(self, encoder_layer: nn.Module, num_layers: int, norm: nn.Module | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        return self._run(src, attn_mask=attn_mask, key_padding_mask=key_padding_mask, is_causal=is_causal)


class TransformerDecoder(_Stack):
    """``num_layers`` copies of a layer, which all start with its weights, and then ``norm``."""

    def __init__(self, decoder_layer: nn.Module, num_layers: int, norm: nn.Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        attn_mask: Tensor | None = None,
        *,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
        memory_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        return self._run(
            tgt,
            memory,
            attn_mask=attn_mask,
            key_padding_mask=key_padding_mask,
            is_causal=is_causal,
            memory_mask=memory_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            memory_is_causal=memory_is_causal,
        )


class Transformer(Module):
    """``decoder(tgt, encoder(src))``. Without ``rotary`` it adds nothing that tells positions apart."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Literal["gelu", "relu"] = "gelu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = True,
        softmax_on: Literal["complex", "real"] = "complex",
        *,
        SoftMaxClass: SoftMaxFactory = CVSoftMax,
        rotary: RotaryEmbedding | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        shared = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            layer_norm_eps,
            batch_first,
            softmax_on,
        )
        encoder_layer, decoder_layer = (
            layer(*shared, SoftMaxClass=SoftMaxClass, rotary=rotary, device=device, dtype=dtype)
            for layer in (TransformerEncoderLayer, TransformerDecoderLayer)
        )
        self.encoder = TransformerEncoder(encoder_layer, num_encoder_layers)
        self.decoder = TransformerDecoder(decoder_layer, num_decoder_layers)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        *,
        attn_mask: Tensor | None = None,
        key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        src_is_causal: bool = False,
        memory_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        memory_is_causal: bool = False,
    ) -> Tensor:
        """Masks without a prefix are the target's. The source's padding is hidden from the decoder too."""
        if memory_key_padding_mask is None:
            memory_key_padding_mask = src_key_padding_mask
        return self.decoder(
            tgt,
            self.encoder(src, src_mask, src_key_padding_mask, src_is_causal),
            attn_mask,
            key_padding_mask=key_padding_mask,
            is_causal=is_causal,
            memory_mask=memory_mask,
            memory_key_padding_mask=memory_key_padding_mask,
            memory_is_causal=memory_is_causal,
        )
