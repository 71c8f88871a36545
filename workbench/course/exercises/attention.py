"""The exercises of the lesson on attention."""

from __future__ import annotations

import math
from typing import Any

import workbench as wb
from workbench.course import exercise, size


def _window(trial: int) -> tuple[Any, ...]:
    return size(5, 8), (2, 1, 0, 3, 9)[trial]


@exercise(
    inputs=_window,
    hints=[
        "Entry `[i, j]` depends only on how far back key `j` lies from query `i`.",
        "`wb.arange(length)[:, None] - wb.arange(length)` is a table of those distances.",
        "A distance must be at least 0 and at most `reach`. Join two comparisons with `&`.",
    ],
    mistakes={
        "That lets a position see the future.": lambda n, reach: (
            (wb.arange(n)[:, None] - wb.arange(n)).abs() <= reach
        )
    },
)
def nearby(length: int, reach: int) -> wb.Tensor:
    distance = wb.arange(length)[:, None] - wb.arange(length)
    return (distance >= 0) & (distance <= reach)


def _scores(trial: int) -> tuple[Any, ...]:
    return wb.randn(size(2, 4), 6), (2, 3, 1, 6, 4)[trial], (1.0, 0.5, 2.0, 0.7, 3.0)[trial]


@exercise(
    inputs=_scores,
    hints=[
        "`scores.topk(k).values` has the `k` best of each row, the largest first.",
        "Its last column is the bar to clear. `[:, -1:]` keeps it as a column.",
        "Fill what lies below the bar with `-math.inf`, as the causal mask does. Then softmax.",
    ],
)
def top_k(scores: wb.Tensor, k: int, temperature: float) -> wb.Tensor:
    bar = scores.topk(k).values[:, -1:]
    return (scores.masked_fill(scores < bar, -math.inf) / temperature).softmax(-1)


def _padded(trial: int) -> tuple[Any, ...]:
    # Where there are as many queries as texts, a mask on the wrong dimension still broadcasts.
    batch, keys, width = 3, size(5, 7), size(8, 10)
    shapes = [(batch, (3, 4)[trial % 2], width), (batch, keys, width), (batch, keys, 2)]
    lengths = wb.tensor([keys, 1, size(2, keys - 1)])[wb.randperm(batch)]
    return *(wb.randn(shape, requires_grad=True) for shape in shapes), lengths


@exercise(
    inputs=_padded,
    forbid=["scaled_dot_product_attention", "MultiheadAttention"],
    hints=[
        "Start from `attention_weights`. Only the mask changes. The scores are `[batch, q, k]`.",
        "Key `j` of text `b` is padding if `j >= lengths[b]`, whichever query asks.",
        "`wb.arange(key.shape[1]) >= lengths[:, None, None]` has the shape `[batch, 1, k]`.",
    ],
)
def attend(query: wb.Tensor, key: wb.Tensor, value: wb.Tensor, lengths: wb.Tensor) -> wb.Tensor:
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    is_padding = wb.arange(key.shape[1]) >= lengths[:, None, None]
    return scores.masked_fill(is_padding, -math.inf).softmax(-1) @ value


def _new_token(trial: int) -> tuple[Any, ...]:
    heads, past, width = size(2, 3), (4, 1, 6, 0, 5)[trial], size(7, 9)
    return *wb.randn(3, heads, 1, width), *wb.randn(2, heads, past, width)


@exercise(
    inputs=_new_token,
    hints=[
        "The new token may look at itself, so first `wb.cat` its key and value onto the old ones.",
        "Time is dimension 1, and the new token comes last.",
        "There is one query, and no key lies in its future. So attend with no mask at all.",
    ],
)
def cached_step(
    query: wb.Tensor, key: wb.Tensor, value: wb.Tensor, keys: wb.Tensor, values: wb.Tensor
) -> tuple[wb.Tensor, wb.Tensor, wb.Tensor]:
    keys, values = wb.cat([keys, key], dim=1), wb.cat([values, value], dim=1)
    weights = (query @ keys.mT / math.sqrt(query.shape[-1])).softmax(-1)
    return weights @ values, keys, values
