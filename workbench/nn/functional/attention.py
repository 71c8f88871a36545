"""Scaled dot-product attention."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, cast, where
from workbench.nn.arguments import with_names
from workbench.ops.composing import paired
from workbench.ops.creation import counting
from workbench.ops.products import check_factors
from workbench.ops.random import rand_like
from workbench.ops.softmax import softmax_gradient
from workbench.spec import dtypes
from workbench.spec.spec import describe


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
    value = paired(value, (*key.names[:-1], None), f"{function}'s value")
    if enable_gqa:
        key, value = _shared_heads(key, query.shape[-3]), _shared_heads(value, query.shape[-3])
    if query.dtype in dtypes.HALVES:  # Scores can overflow a half type long before the result does.
        query, key, value = query.float(), key.float(), value.float()
    scores = query @ key.mT
    if attn_mask is not None:
        attn_mask = paired(attn_mask, scores.names, "attn_mask")
    if is_causal:
        *_, queries, keys = scores._spec.shape
        is_past = counting((keys,), query.device) <= counting((queries, 1), query.device)
        hidden = False if attn_mask is None or attn_mask.dtype is dtypes.bool else -math.inf
        attn_mask = is_past if attn_mask is None else attn_mask.where(is_past, hidden)
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else float(scale)
    (weights,) = ATTEND(
        (scores.ndim - 1,), True, scores, factor, 0.0 if attn_mask is None else attn_mask
    )
    if dropout_p:
        is_kept = rand_like(weights) >= dropout_p
        weights = weights * is_kept * (1 / (1 - dropout_p) if dropout_p < 1 else 0)
    result = (weights @ value).to(specs[0].dtype)
    if result.ndim == 4 == query.ndim and query.stride(1) < query.stride(2):
        # Heads side by side, as in the query, so that they can be merged again by a view.
        result = result.transpose(1, 2).contiguous().transpose(1, 2)
    return with_names(result, query._spec.names) if query.ndim == result.ndim else result
