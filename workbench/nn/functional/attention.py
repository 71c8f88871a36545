"""Scaled dot-product attention."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

from workbench.core import promotion
from workbench.core.base import Tensor, allocate, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.core.fused import Fused, run_fused
from workbench.core.views import recording_edges
from workbench.kernels import rows, scalar
from workbench.kernels.cpu import attention as tiled
from workbench.kernels.cpu.attention import Settings
from workbench.kernels.expression import Expr, cast, where
from workbench.nn.arguments import widened, with_names
from workbench.nn.functional.tensor_cores import HALF_PRODUCT
from workbench.ops.composites import paired
from workbench.ops.linear.matrix_products import check_factors, product_layout
from workbench.ops.reduction.sums import softmax_gradient
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import counting
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU
from workbench.spec.names import follow
from workbench.spec.shapes import Shape, can_expand
from workbench.spec.spec import Spec, describe, make_spec
from workbench.spec.strides import packed

# The plain path holds this many scores at a time, and tiles this many of dropout's choices; or
# those of this many queries, if that is more.
_MOST_SCORES, _MOST_DRAWS, _FEWEST_QUERIES = 1 << 26, 1 << 23, 64
_TILED_TYPES = (dtypes.float32, dtypes.float64, *dtypes.HALVES)


def _weights(logits: Expr) -> Expr:
    """A softmax, except that a query that may see no key gets zeros and not NaN."""
    peak = scalar.detach(rows.max(logits))
    is_blind = peak == -math.inf
    odds = scalar.exp(logits - where(is_blind, 0, peak))
    return odds * where(is_blind, 0, 1 / rows.sum(odds))


def _masked(scores: Expr, scale: Expr, mask: Expr) -> Expr:
    if mask.dtype is dtypes.bool:
        return _weights(where(mask, scores * scale, -math.inf))
    return _weights(scores * scale + cast(mask, scores.dtype))


def _gradient(
    grad: Expr, out: Expr, scores: Expr, scale: Expr, mask: Expr
) -> tuple[Expr, None, Expr]:
    return softmax_gradient(grad, out) * scale, None, softmax_gradient(grad, out)


# Scaling, masking and softmax in one pass over the scores.
ATTEND = RowOp(
    "attention",
    promotion.floats,
    _masked,
    _gradient,
    node="SafeSoftmaxBackward0",
    own_dtype=["mask"],
    settings=["scale"],
    per_row=["scale"],
)


def _shared_heads(tensor: Tensor, heads: int) -> Tensor:
    if tensor.ndim < 3 or not tensor.shape[-3] or heads % tensor.shape[-3]:
        raise RuntimeError(f"the heads of {tensor._spec} must divide the query's {heads} heads")
    *batch, own, length, width = tensor.shape
    return tensor.unsqueeze(-3).expand(*batch, own, heads // own, length, width).flatten(-4, -3)


def _plain(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    keep: Tensor | None,
    settings: Settings,
) -> list[Tensor]:
    """Attention as it is defined, with all the scores at once."""
    type, (scale, boost, first) = query.dtype, settings

    def product(a: Tensor, b: Tensor) -> Tensor:
        return HALF_PRODUCT(a, b, type) if a.is_cuda and type in dtypes.HALVES else a @ b

    if _is_grouped(query._spec, key._spec):
        key, value = _shared_heads(key, query.shape[-3]), _shared_heads(value, query.shape[-3])
    # Scores can overflow a half type long before the result does.
    scores = product(widened(query), widened(key).mT)
    if first is not None:
        *_, queries, keys = scores._spec.shape
        positions = counting((queries, 1), query.device)
        is_past = counting((keys,), query.device) <= (positions + first if first else positions)
        hidden = False if mask is None or mask.dtype is dtypes.bool else -math.inf
        mask = is_past if mask is None else mask.where(is_past, hidden)
    (weights,) = ATTEND((scores.ndim - 1,), True, scores, scale, 0.0 if mask is None else mask)
    if keep is not None:
        weights = weights * keep * boost
    return [product(weights, widened(value)).to(type)]


def _is_grouped(query: Spec, key: Spec) -> bool:
    return min(query.ndim, key.ndim) > 2 and 1 < key.shape[-3] < query.shape[-3]


@plan_cache
def _heads_like(like: Spec, width: int, type: dtypes.dtype) -> Spec:
    """Heads that are side by side stay so, and can then be merged again by a view."""
    shape, order = (*like.shape[:-1], width), list(reversed(range(like.ndim)))
    if like.ndim == 4 and like.strides[1] < like.strides[2]:
        order = [3, 1, 2, 0]
    return make_spec(shape, packed(shape, tuple(order)), type, like.device, None)


def _specs(tensors: Iterable[Tensor | None]) -> tuple[Any, ...]:
    return tuple([None if each is None else each._spec for each in tensors])


def _forward(is_recorded: bool, *args: Any) -> tuple[list[Tensor], list[Tensor]]:
    *inputs, settings = args
    query, features = inputs[0]._spec, inputs[2]._spec.shape[-1]
    specs = [_heads_like(query, features, query.dtype)]
    if is_recorded:
        wide = _heads_like(query, features, dtypes.in_registers(query.dtype))
        specs += [wide, *[wide.with_shape(query.shape[:-1])] * 2]
    outputs = list(map(allocate, specs))
    run_fused(tiled.forward(_specs(inputs), tuple(specs), settings), *inputs, *outputs)
    return outputs[:1], outputs[1:]


def _backward(grads: list[Tensor], kept: list[Tensor], *args: Any) -> list[Tensor]:
    *inputs, settings = args
    known, wide = [*grads, *kept], kept[0]._spec.dtype
    specs = tuple([_heads_like(x._spec, x._spec.shape[-1], wide) for x in inputs[:3]])
    outputs = list(map(allocate, specs))
    kernel = tiled.backward(_specs(inputs), _specs(known), specs, settings)
    run_fused(kernel, *inputs, *known, *outputs)
    return outputs


TILED = Fused("attention", "ScaledDotProductAttentionBackward0", _plain, _forward, _backward)


def _suits_tiles(query: Spec, key: Spec, value: Spec, mask: Tensor | None, scores: Shape) -> bool:
    """Bad shapes are left for the plain path to name."""
    if query.device is not CPU or query.dtype not in _TILED_TYPES or not key.numel * value.numel:
        return False
    if mask is not None and (not mask.is_cpu or recording_edges([mask])):
        return False
    if 0 in scores or query.shape[:-1] != scores[:-1] or key.ndim != query.ndim:
        return False
    is_regular = key.shape[:-1] == value.shape[:-1] and key.shape[:-3] == query.shape[:-3]
    return is_regular and (mask is None or can_expand(mask.shape, scores))


def _attend(dropout_p: float, settings: Settings, scores: Shape, *operands: Any) -> Tensor:
    """Query, key, value and mask, whose scores have this shape."""
    query, key, value, mask = operands
    keep = (
        query.new_empty(scores, dtype=dtypes.bool).bernoulli_(1 - dropout_p) if dropout_p else None
    )
    if not _suits_tiles(query._spec, key._spec, value._spec, mask, scores):
        return _plain(query, key, value, mask, keep, settings)[0]
    if mask is not None and mask.dtype is dtypes.bool and recording_edges([query, key, value]):
        # The backward pass reads it, and the program may have refilled it by then.
        mask = mask[tuple([slice(None if stride else 1) for stride in mask._spec.strides])].clone()
    if len(scores) == 2:  # One head.
        return TILED(query[None], key[None], value[None], mask, keep, settings)[0][0]
    return TILED(query, key, value, mask, keep, settings)[0]


def _in_blocks(
    most: int, dropout_p: float, settings: Settings, scores: Shape, *operands: Any
) -> Tensor:
    """Some of the scores at a time. The backward pass works each block out again.

    Blocks come in row-major order, so that dropout draws what it would for the whole.
    """
    from workbench.utils.checkpoint import checkpoint

    dim = next(dim for dim, size in enumerate(scores) if size > 1 or dim == len(scores) - 2)
    is_queries, at = dim == len(scores) - 2, dim - len(scores)
    length = max(most * scores[dim] // math.prod(scores), _FEWEST_QUERIES if is_queries else 1)
    if length >= scores[dim]:
        query, key, value, mask = operands
        if settings.first is not None and not (dropout_p and query.is_cpu):  # Skip the future.
            seen = min(settings.first + scores[-2], scores[-1])
            mask = mask[..., :seen] if mask is not None and mask.ndim else mask
            operands = query, key[..., :seen, :], value[..., :seen, :], mask
            scores = (*scores[:-1], seen)
        block: Tensor = checkpoint(
            _attend, dropout_p, settings, scores, *operands, use_reentrant=False
        )
        return block
    parts = [
        x.split(length, at)
        if x is not None and x.ndim >= -at and x.shape[at] > 1 and not (is_queries and n in (1, 2))
        else itertools.repeat(x)
        for n, x in enumerate(operands)
    ]
    blocks = []
    for start, *part in zip(range(0, scores[dim], length), *parts, strict=False):
        shape = (*scores[:dim], min(length, scores[dim] - start), *scores[dim + 1 :])
        first = start if is_queries and settings.first is not None else settings.first
        moved = settings._replace(first=first)
        blocks.append(
            _in_blocks(max(most, math.prod(shape) * is_queries), dropout_p, moved, shape, *part)
        )
    return cat(blocks, at)


@plan_cache
def _scores(query: Spec, key: Spec, is_grouped: bool) -> Spec:
    order = (*range(key.ndim - 2), key.ndim - 1, key.ndim - 2)
    shape = [key.shape[dim] for dim in order]
    if is_grouped:
        shape[-3] = query.shape[-3]
    return product_layout(query, key.with_shape(tuple(shape), follow(key.names, order)))[0]


@public
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, for `[..., heads, length, width]` tensors.

    A bool mask is true where a query may look; `is_causal` lets it look at no later position.
    """
    function = "scaled_dot_product_attention"
    specs = [expect_tensor(each, function, "query, key or value") for each in (query, key, value)]
    check_factors(function, specs)
    if min(spec.ndim for spec in specs) < 2 or not 0 <= dropout_p <= 1:
        raise RuntimeError(
            f"{function}: expected matrices and a dropout_p in [0, 1], got {describe(specs)} and "
            f"{dropout_p}"
        )
    if attn_mask is not None and attn_mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
        raise RuntimeError(
            f"{function}: attn_mask must be bool or match {specs[0]}, got {attn_mask._spec}"
        )
    value = paired(value, key._spec, f"{function}'s value", (*range(key.ndim - 1), None))
    if enable_gqa:
        heads = query.shape[-3]
        if (
            key.shape[:-2] != value.shape[:-2]
            or key.ndim < 3
            or heads % (key.shape[-3] or -1 - heads)
        ):
            key, value = _shared_heads(key, heads), _shared_heads(value, heads)
    scores = _scores(query._spec, key._spec, enable_gqa)
    # In self-attention the scores cannot hold the name twice, so a mask may have it on the keys.
    if attn_mask is not None and attn_mask.has_names():
        is_for_keys = attn_mask.names[-1] == query.names[-2] == key.names[-2]
        dims = (*range(scores.ndim - 2), None, -2) if is_for_keys else None
        attn_mask = paired(attn_mask, scores, "attn_mask", dims)
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale)
    boost = 1 / (1 - dropout_p) if dropout_p < 1 else 0.0
    settings = Settings(factor, float(boost), 0 if is_causal else None)
    is_tiled = _suits_tiles(query._spec, key._spec, value._spec, attn_mask, scores.shape)
    most = _MOST_DRAWS if is_tiled else _MOST_SCORES
    is_large = scores.numel > most and (dropout_p or not is_tiled) and not query.is_meta
    is_large = is_large and key.shape[-2] == value.shape[-2]
    if is_large and (attn_mask is None or can_expand(attn_mask.shape, scores.shape)):
        if _is_grouped(query._spec, key._spec):
            key, value = _shared_heads(key, query.shape[-3]), _shared_heads(value, query.shape[-3])
        result = _in_blocks(most, dropout_p, settings, scores.shape, query, key, value, attn_mask)
    else:
        result = _attend(dropout_p, settings, scores.shape, query, key, value, attn_mask)
    is_side_by_side = result.ndim == 4 == query.ndim and query.stride(1) < query.stride(2)
    if is_side_by_side and result.stride(1) > result.stride(2):
        result = result.transpose(1, 2).contiguous().transpose(1, 2)
    return with_names(result, query._spec.names) if query.ndim == result.ndim else result
