"""The exercises of the lesson on embeddings and recurrence."""

from __future__ import annotations

from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench.course import exercise, size


def _table(trial: int) -> tuple[Any, ...]:
    return (wb.randn(size(5, 8), size(2, 4)),)


@exercise(
    inputs=_table,
    forbid=["cosine_similarity", "CosineSimilarity"],
    loops=False,
    hints=[
        "For vectors of length 1, the cosine is just the dot product.",
        "`table.norm(dim=1, keepdim=True)` has the length of each row, ready to divide by.",
        "A matrix times its own transpose holds the dot product of every pair of rows.",
    ],
    mistakes={"Those are dot products. Divide by the lengths.": lambda table: table @ table.T},
)
def cosines(table: wb.Tensor) -> wb.Tensor:
    directions = table / table.norm(dim=1, keepdim=True)
    return directions @ directions.T


def _padded_states(trial: int) -> tuple[Any, ...]:
    batch, time = size(3, 4), size(5, 7)
    lengths = wb.randint(1, time, (batch,))
    if trial > 1:
        lengths[0], lengths[-1] = time, 1
    return wb.randn(batch, time, size(), requires_grad=True), lengths


@exercise(
    inputs=_padded_states,
    loops=False,
    hints=[
        "Sequence `i` ends at `states[i, lengths[i] - 1]`.",
        "Indexing with two tensors pairs them up: `x[rows, columns]` takes one item for each pair.",
        "The rows are `wb.arange(len(states))`.",
    ],
    mistakes={
        "Those are the states after the padding.": lambda states, lengths: states[:, -1],
        "That is one step too late.": lambda x, lengths: x[wb.arange(len(x)), lengths],
    },
)
def last_states(states: wb.Tensor, lengths: wb.Tensor) -> wb.Tensor:
    return states[wb.arange(len(states)), lengths - 1]


def _scored_name(trial: int) -> tuple[Any, ...]:
    batch, time, tokens = size(2, 4), size(5, 7), size(8, 11)
    is_padding = wb.arange(time) >= wb.randint(1, time, (batch, 1))
    targets = wb.randint(tokens, (batch, time))
    targets[0, 0] = 0  # The full stop counts, unlike the padding.
    return wb.randn(batch, time, tokens), targets.masked_fill(is_padding & (trial > 0), -100)


@exercise(
    inputs=_scored_name,
    hints=[
        "The logarithm of a product is the sum of the logarithms, one for each position.",
        "`F.cross_entropy(..., reduction='none')` gives `-log P` of each target, and 0 for -100.",
        "Flatten as `next_token_loss` does. Restore `[batch, time]`, add along time and negate.",
    ],
    mistakes={
        "That is the loss. A log-probability is negative.": lambda scores, targets: F.cross_entropy(
            scores.mT, targets, reduction="none"
        ).sum(1)
    },
)
def log_probability(scores: wb.Tensor, targets: wb.Tensor) -> wb.Tensor:
    losses = F.cross_entropy(scores.flatten(0, 1), targets.flatten(), reduction="none")
    return -losses.view(targets.shape).sum(1)


def _cell(trial: int) -> tuple[Any, ...]:
    batch, features, hidden = size(2, 3), size(4, 5), size(6, 7)
    states = [(batch, features), (batch, hidden), (batch, hidden)]
    weights = [(4 * hidden, features), (4 * hidden, hidden), (4 * hidden,)]
    return tuple((wb.randn(shape) / 2).requires_grad_() for shape in states + weights)


@exercise(
    inputs=_cell,
    forbid=["LSTM", "LSTMCell", "lstm_cell"],
    hints=[
        "`x @ W.T + h @ U.T + b` works out all four sums at once, side by side.",
        "`.chunk(4, dim=1)` cuts that into `i, f, g, o`. Three get a sigmoid, and `g` gets a tanh.",
        "Make the new cell first. The new hidden state is made from the new cell, not the old one.",
    ],
)
def lstm_step(
    x: wb.Tensor, h: wb.Tensor, c: wb.Tensor, W: wb.Tensor, U: wb.Tensor, b: wb.Tensor
) -> tuple[wb.Tensor, wb.Tensor]:
    i, f, g, o = (x @ W.T + h @ U.T + b).chunk(4, dim=1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c
