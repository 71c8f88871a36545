"""Multi-head attention: project, attend in several heads side by side, and project again."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core.dispatch import public
from workbench.nn.arguments import expect_rank, widened, with_names
from workbench.nn.functional.attention import scaled_dot_product_attention
from workbench.nn.functional.dropouts import dropout
from workbench.nn.functional.linear import linear
from workbench.nn.functional.padding import pad
from workbench.ops.composites import paired, unnamed
from workbench.ops.shapes.concatenation import cat
from workbench.spec import dtypes
from workbench.spec.names import tidy
from workbench.spec.spec import Spec
from workbench.tensor import Tensor


def _additive(mask: Tensor, like: Tensor, argument: str) -> Tensor:
    """A mask as numbers to add to the scores. Here True means "do not attend"."""
    mask = unnamed(mask)
    if mask.dtype is dtypes.bool:
        return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)
    if not mask.is_floating_point():
        raise AssertionError(f"{argument} must be bool or floating point, got {mask._spec}")
    return mask.to(like.dtype)


def _merged_mask(
    attn_mask: Tensor | None, padding: Tensor | None, q: Tensor, keys: int, is_batched: bool
) -> Tensor | None:
    """Both masks as one that broadcasts to `[batch, head, query, key]`."""
    batch, heads, queries, _ = q.shape
    mask = None
    if attn_mask is not None:
        shapes = [queries, keys], [batch * heads, queries, keys]
        if list(attn_mask.shape) != (shapes[0] if attn_mask.ndim == 2 else shapes[1]):
            raise RuntimeError(
                f"attn_mask should be {shapes[0]} or {shapes[1]}, got {attn_mask._spec}"
            )
        mask = _additive(attn_mask, q, "attn_mask")
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if padding is not None:
        shape = [batch, keys] if is_batched else [keys]
        if list(padding.shape) != shape:
            raise AssertionError(f"key_padding_mask should be {shape}, got {padding._spec}")
        ignored = _additive(padding, q, "key_padding_mask").reshape(batch, 1, 1, keys)
        mask = ignored if mask is None else mask + ignored
    return mask


def _projected(
    inputs: tuple[Tensor, Tensor, Tensor],
    packed: Tensor | None,
    separate: tuple[Tensor | None, ...],
    bias: Tensor | None,
) -> Sequence[Tensor]:
    """Query, key and value, each through its own weight."""
    if packed is not None and inputs[0] is inputs[1] is inputs[2]:
        return unnamed(linear(inputs[0], packed, bias)).chunk(3, -1)  # One product serves all.
    weights = [each for each in separate if each is not None] if packed is None else packed.chunk(3)
    if len(weights) != 3:
        raise AssertionError("expected in_proj_weight, or the weights of query, key and value")
    biases = None if bias is None else bias.chunk(3)
    return [
        unnamed(linear(x, weights[n], None if biases is None else biases[n]))
        for n, x in enumerate(inputs)
    ]


def _weight_names(query: Tensor, key: Tensor) -> tuple[str | None, ...]:
    batch_name = query.names[1] if query.ndim == 3 else None
    key_name = None if key.names[0] == query.names[0] else key.names[0]
    return batch_name, None, query.names[0], key_name


def _pairs(query: Tensor, key: Tensor) -> Spec:
    """The layout `[query, key]` of an attention mask."""
    return query._spec.with_shape((len(query), len(key)), tidy(_weight_names(query, key)[2:]))


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    expect_rank(query, (2, 3), "multi-head attention", AssertionError)
    if query.shape[-1] != width or heads <= 0 or width % heads:
        raise AssertionError(
            f"was expecting embedding dimension of {width}, divisible among {heads} heads, "
            f"but got the query {query._spec}"
        )
    if key.ndim != query.ndim or key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(
            f"the key {key._spec} and the value {value._spec} must match apart from their last "
            f"dimension, and have as many dimensions as the query {query._spec}"
        )
    if key.shape[1:-1] != query.shape[1:-1]:
        raise RuntimeError(
            f"the query {query._spec} and the key {key._spec}, as [length, batch, feature], "
            "differ in batch size"
        )


@public
def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, for inputs `[length, batch, feature]`."""
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError(
            "is_causal is only a hint about attn_mask, which is missing. Make one with "
            "nn.Transformer.generate_square_subsequent_mask"
        )
    if (bias_k is None) != (bias_v is None) or (
        bias_k is not None and not (static_k is static_v is None)
    ):
        raise AssertionError("bias_k and bias_v come together, and not with static_k or static_v")
    is_batched = query.ndim == 3
    key = paired(key, query._spec, "the key", (None, *range(1, query.ndim - 1), None))
    value = paired(value, key._spec, "the value", (*range(key.ndim - 1), None))
    if attn_mask is not None:
        attn_mask = paired(attn_mask, _pairs(query, key), "attn_mask")
    if key_padding_mask is not None:
        key_padding_mask = paired(
            key_padding_mask, key._spec, "key_padding_mask", (*range(1, key.ndim - 1), 0)
        )
    batch, head_size = query.shape[1] if is_batched else 1, embed_dim_to_check // num_heads

    def as_heads(x: Tensor) -> Tensor:
        """`[length, batch, feature]` as `[batch, head, length, feature of the head]`."""
        return x.reshape(x.size(0), batch, num_heads, head_size).permute(1, 2, 0, 3)

    packed = None if use_separate_proj_weight else in_proj_weight
    separate = q_proj_weight, k_proj_weight, v_proj_weight
    q, k, v = _projected((query, key, value), packed, separate, in_proj_bias)
    q, k, v = as_heads(q), as_heads(k), as_heads(v)
    k = k if static_k is None else static_k.unflatten(0, (batch, num_heads))
    v = v if static_v is None else static_v.unflatten(0, (batch, num_heads))
    keys = k.shape[2]
    mask = _merged_mask(attn_mask, key_padding_mask, q, keys, is_batched)
    if bias_k is not None and bias_v is not None:
        k = cat([k, as_heads(bias_k.expand(1, batch, -1))], 2)
        v = cat([v, as_heads(bias_v.expand(1, batch, -1))], 2)
    if add_zero_attn:
        k, v = pad(k, (0, 0, 0, 1)), pad(v, (0, 0, 0, 1))
    if mask is not None and k.shape[2] > keys:
        mask = pad(mask, (0, k.shape[2] - keys))

    weights, p = None, dropout_p if training else 0.0
    if need_weights:
        scores = widened(q) * head_size**-0.5 @ widened(k).mT
        weights = dropout((scores if mask is None else scores + mask).softmax(-1).type_as(q), p)
        mixed = weights @ v
        weights = with_names(weights, _weight_names(query, key))
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if is_batched else weights.squeeze(0)
    elif is_causal and key_padding_mask is None:
        mixed = scaled_dot_product_attention(q, k, v, None, p, is_causal=True)
    else:
        mixed = scaled_dot_product_attention(q, k, v, mask, p)
    joined = with_names(mixed.permute(2, 0, 1, 3).reshape(query.shape), query.names)
    return linear(joined, out_proj_weight, out_proj_bias), weights
