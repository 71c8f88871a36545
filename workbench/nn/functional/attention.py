"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from workbench.core import promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.nn.arguments import with_names
from workbench.nn.functional.tensor_cores import HALF_PRODUCT
from workbench.ops.composites import paired
from workbench.ops.linear.matrix_products import check_factors, product_layout
from workbench.ops.reduction.sums import softmax_gradient
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import counting
from workbench.spec import dtypes
from workbench.spec.shapes import can_expand
from workbench.spec.spec import describe

# A GPU holds this many scores at a time, or those of this many queries, whichever is more.
_MOST_SCORES, _FEWEST_QUERIES = 1 << 26, 64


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


def _attend(
    type: dtypes.dtype,
    factor: float,
    dropout_p: float,
    is_causal: bool,
    first: int,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
) -> Tensor:
    """The result, as `type`, for queries that start at the position `first`."""

    def product(a: Tensor, b: Tensor) -> Tensor:
        return HALF_PRODUCT(a, b, type) if a.is_cuda and type in dtypes.HALVES else a @ b

    scores = product(query, key.mT)
    if is_causal:
        *_, queries, keys = scores._spec.shape
        positions = counting((queries, 1), query.device)
        is_past = counting((keys,), query.device) <= (positions + first if first else positions)
        hidden = False if mask is None or mask.dtype is dtypes.bool else -math.inf
        mask = is_past if mask is None else mask.where(is_past, hidden)
    (weights,) = ATTEND((scores.ndim - 1,), True, scores, factor, 0.0 if mask is None else mask)
    if dropout_p:
        is_kept = weights.new_empty(weights.shape, dtype=dtypes.bool).bernoulli_(1 - dropout_p)
        weights = weights * is_kept * (1 / (1 - dropout_p) if dropout_p < 1 else 0)
    return product(weights, value).to(type)


def _in_blocks(
    attend: Callable[..., Tensor],
    height: int,
    is_causal: bool,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
) -> Tensor:
    """A few queries at a time. The backward pass computes each block's weights again."""
    from workbench.utils.checkpoint import checkpoint

    blocks = []
    for number, queries in enumerate(query.split(height, -2)):
        first, part = number * height, mask
        seen = slice(first + height if is_causal else None)
        if part is not None and part.ndim > 1 and part.shape[-2] > 1:
            part = part[..., first : first + height, :]
        if part is not None and part.ndim:
            part = part[..., seen]
        operands = queries, key[..., seen, :], value[..., seen, :], part
        blocks.append(checkpoint(attend, first, *operands, use_reentrant=False))
    return cat(blocks, -2)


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
        key, value = _shared_heads(key, query.shape[-3]), _shared_heads(value, query.shape[-3])
    if query.dtype in dtypes.HALVES:  # Scores can overflow a half type long before the result does.
        query, key, value = query.float(), key.float(), value.float()
    scores, _ = product_layout(query._spec, key.mT._spec)
    # In self-attention the scores cannot hold the name twice, so a mask may have it on the keys.
    if attn_mask is not None and attn_mask.has_names():
        is_for_keys = attn_mask.names[-1] == query.names[-2] == key.names[-2]
        dims = (*range(scores.ndim - 2), None, -2) if is_for_keys else None
        attn_mask = paired(attn_mask, scores, "attn_mask", dims)
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale)
    attend = partial(_attend, specs[0].dtype, factor, dropout_p, is_causal)
    is_large = query.is_cuda and scores.numel > _MOST_SCORES
    is_large &= key.shape[-2] == value.shape[-2]  # Bad shapes are left for the plain path to name.
    if is_large and (attn_mask is None or can_expand(attn_mask.shape, scores.shape)):
        height = max(_MOST_SCORES * query.shape[-2] // scores.numel, _FEWEST_QUERIES)
        result = _in_blocks(attend, height, is_causal, query, key, value, attn_mask)
    else:
        result = attend(0, query, key, value, attn_mask)
    if result.ndim == 4 == query.ndim and query.stride(1) < query.stride(2):
        # Heads side by side, as in the query, so that they can be merged again by a view.
        result = result.transpose(1, 2).contiguous().transpose(1, 2)
    return with_names(result, query._spec.names) if query.ndim == result.ndim else result
