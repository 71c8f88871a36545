"""Attention and Transformer layers, in the script language. See `layers`."""

from __future__ import annotations

import math
from typing import Any

import workbench as wb
from workbench import nn
from workbench.jit.operators import aten
from workbench.nn import functional as F
from workbench.nn.modules import transformer
from workbench.tensor import Tensor


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    if mask.dtype == wb.bool:
        return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    assert mask.is_floating_point(), "a mask must be bool or floating point"
    return mask.to(like.dtype)


def _as_heads(x: Tensor, batch: int, heads: int) -> Tensor:
    return x.reshape(x.size(0), batch, heads, x.size(-1) // heads).permute(1, 2, 0, 3)


def _merged_mask(attn_mask: Any, padding: Any, q: Tensor, keys: int) -> Any:
    batch, heads, queries, _ = q.shape
    mask: Tensor | None = None
    if attn_mask is not None:
        shape = [queries, keys] if attn_mask.dim() == 2 else [batch * heads, queries, keys]
        if list(attn_mask.shape) != shape:
            raise RuntimeError(f"attn_mask should be {shape}, got {attn_mask.shape}")
        mask = _additive(attn_mask, q)
        mask = mask if mask.dim() == 2 else mask.reshape(batch, heads, queries, keys)
    if padding is not None:
        if padding.size(-1) != keys or padding.numel() != batch * keys:
            raise AssertionError(f"key_padding_mask should be {[batch, keys]}, got {padding.shape}")
        ignored = _additive(padding, q).reshape(batch, 1, 1, keys)
        mask = ignored if mask is None else mask + ignored
    return mask


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Any,
    in_proj_bias: Any,
    bias_k: Any,
    bias_v: Any,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Any,
    training: bool = True,
    key_padding_mask: Any = None,
    need_weights: bool = True,
    attn_mask: Any = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Any = None,
    k_proj_weight: Any = None,
    v_proj_weight: Any = None,
    static_k: Any = None,
    static_v: Any = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> Any:
    if query.dim() not in (2, 3) or query.size(-1) != embed_dim_to_check:
        raise AssertionError(f"expected {embed_dim_to_check} features, got the query {query.shape}")
    if key.shape[:-1] != value.shape[:-1] or key.shape[1:-1] != query.shape[1:-1]:
        raise AssertionError(f"the shapes {query.shape}, {key.shape} and {value.shape} do not fit")
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal is only a hint about attn_mask, which is missing")
    batch = query.size(1) if query.dim() == 3 else 1
    if not use_separate_proj_weight and query is key and key is value:
        q, k, v = aten.linear(query, aten._unwrap_optional(in_proj_weight), in_proj_bias).chunk(
            3, -1
        )
    else:
        if use_separate_proj_weight:
            weights = [
                aten._unwrap_optional(w) for w in (q_proj_weight, k_proj_weight, v_proj_weight)
            ]
        else:
            weights = aten._unwrap_optional(in_proj_weight).chunk(3)
        q, k, v = [
            aten.linear(x, weights[n], None if in_proj_bias is None else in_proj_bias.chunk(3)[n])
            for n, x in enumerate((query, key, value))
        ]
    q, k, v = [_as_heads(each, batch, num_heads) for each in (q, k, v)]
    k = k if static_k is None else static_k.unflatten(0, [batch, num_heads])
    v = v if static_v is None else static_v.unflatten(0, [batch, num_heads])
    keys = k.size(2)
    mask = _merged_mask(attn_mask, key_padding_mask, q, keys)
    if bias_k is not None and bias_v is not None:
        k = aten.cat([k, _as_heads(bias_k.expand(1, batch, -1), batch, num_heads)], 2)
        v = aten.cat([v, _as_heads(bias_v.expand(1, batch, -1), batch, num_heads)], 2)
    if add_zero_attn:
        k, v = aten.pad(k, [0, 0, 0, 1]), aten.pad(v, [0, 0, 0, 1])
    if mask is not None and k.size(2) > keys:
        mask = aten.pad(mask, [0, k.size(2) - keys])

    attention: Tensor | None = None
    p = dropout_p if training else 0.0
    if need_weights:
        scores = q * float(q.size(-1)) ** -0.5 @ k.transpose(-2, -1)
        shares = aten.dropout((scores if mask is None else scores + mask).softmax(-1), p, True)
        mixed = shares @ v
        shares = shares.mean(1) if average_attn_weights else shares
        attention = shares if query.dim() == 3 else shares.squeeze(0)
    elif is_causal and key_padding_mask is None:
        mixed = aten.scaled_dot_product_attention(q, k, v, None, p, True)
    else:
        mixed = aten.scaled_dot_product_attention(q, k, v, mask, p)
    joined = mixed.permute(2, 0, 1, 3).reshape(query.shape)
    return aten.linear(joined, out_proj_weight, out_proj_bias), attention


class _MultiheadAttention:
    def forward(
        self: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        is_swapped = self.batch_first and query.dim() == 3
        if is_swapped and query is key and key is value:
            query = key = value = query.transpose(0, 1)
        elif is_swapped:
            query, key, value = query.transpose(0, 1), key.transpose(0, 1), value.transpose(0, 1)
        output, weights = multi_head_attention_forward(
            query,
            key,
            value,
            self.embed_dim,
            self.num_heads,
            self.in_proj_weight,
            self.in_proj_bias,
            self.bias_k,
            self.bias_v,
            self.add_zero_attn,
            self.dropout,
            self.out_proj.weight,
            self.out_proj.bias,
            self.training,
            key_padding_mask,
            need_weights,
            attn_mask,
            self.in_proj_weight is None,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
            average_attn_weights=average_attn_weights,
            is_causal=is_causal,
        )
        return output.transpose(0, 1) if is_swapped else output, weights


class _Layer:
    def _feed_forward(self: Any, x: Tensor) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


def _before(self: Any, norm: Any, x: Tensor) -> Any:
    return norm(x) if self.norm_first else x


def _after(self: Any, norm: Any, x: Tensor) -> Any:
    return x if self.norm_first else norm(x)


class _EncoderLayer:
    def forward(
        self: Any,
        src: Tensor,
        src_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> Any:
        y = _before(self, self.norm1, src)
        y = self.self_attn(y, y, y, src_key_padding_mask, False, src_mask, True, is_causal)[0]
        x = _after(self, self.norm1, src + self.dropout1(y))
        y = self._feed_forward(_before(self, self.norm2, x))
        return _after(self, self.norm2, x + self.dropout2(y))


class _DecoderLayer:
    def forward(
        self: Any,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool = False,
        memory_is_causal: bool = False,
    ) -> Any:
        y = _before(self, self.norm1, tgt)
        y = self.self_attn(y, y, y, tgt_key_padding_mask, False, tgt_mask, True, tgt_is_causal)[0]
        x = _after(self, self.norm1, tgt + self.dropout1(y))
        masks = memory_key_padding_mask, False, memory_mask, True, memory_is_causal
        y = self.multihead_attn(_before(self, self.norm2, x), memory, memory, *masks)[0]
        x = _after(self, self.norm2, x + self.dropout2(y))
        y = self._feed_forward(_before(self, self.norm3, x))
        return _after(self, self.norm3, x + self.dropout3(y))


class _Encoder:
    def forward(
        self: Any,
        src: Tensor,
        mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        is_causal: bool | None = None,
    ) -> Any:
        for layer in self.layers:
            src = layer(src, mask, src_key_padding_mask, is_causal is not None and is_causal)
        return src if self.norm is None else self.norm(src)


class _Decoder:
    def forward(
        self: Any,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        hints = tgt_is_causal is not None and tgt_is_causal, memory_is_causal
        for layer in self.layers:
            tgt = layer(tgt, memory, *masks, *hints)
        return tgt if self.norm is None else self.norm(tgt)


class _Transformer:
    def forward(
        self: Any,
        src: Tensor,
        tgt: Tensor,
        src_mask: Tensor | None = None,
        tgt_mask: Tensor | None = None,
        memory_mask: Tensor | None = None,
        src_key_padding_mask: Tensor | None = None,
        tgt_key_padding_mask: Tensor | None = None,
        memory_key_padding_mask: Tensor | None = None,
        src_is_causal: bool | None = None,
        tgt_is_causal: bool | None = None,
        memory_is_causal: bool = False,
    ) -> Any:
        if src.size(-1) != self.d_model or tgt.size(-1) != self.d_model:
            raise RuntimeError(f"{src.shape} and {tgt.shape} need d_model={self.d_model} features")
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        masks = tgt_mask, memory_mask, tgt_key_padding_mask, memory_key_padding_mask
        return self.decoder(tgt, memory, *masks, tgt_is_causal, memory_is_causal)


TWINS: dict[type, type] = {
    nn.MultiheadAttention: _MultiheadAttention,
    transformer._Layer: _Layer,
    nn.TransformerEncoderLayer: _EncoderLayer,
    nn.TransformerDecoderLayer: _DecoderLayer,
    nn.TransformerEncoder: _Encoder,
    nn.TransformerDecoder: _Decoder,
    nn.Transformer: _Transformer,
}
FUNCTIONS: dict[Any, Any] = {F.multi_head_attention_forward: multi_head_attention_forward}
