"""The exercises on classification."""

from __future__ import annotations

from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench.course import exercise, size


def _ranked(trial: int) -> tuple[Any, ...]:
    n, classes = size(20, 30), size(5, 7)
    return wb.randn(n, classes), wb.randint(classes, (n,)), (2, 3, 1, 4, classes)[trial]


def _per_guess(scores: wb.Tensor, labels: wb.Tensor, k: int) -> Any:
    return top_k_accuracy.reference(scores, labels, k) / k


@exercise(
    inputs=_ranked,
    hints=[
        "`scores.topk(k, dim=1).indices` holds the k best classes of each example: `[n, k]`.",
        "Compare that with the labels as a column, `labels[:, None]`.",
        "`any(dim=1)` says whether a row has a match. Then take the mean, as in `accuracy`.",
    ],
    mistakes={
        "That is the mean over all k guesses. One right guess makes the example right.": _per_guess
    },
)
def top_k_accuracy(scores: wb.Tensor, labels: wb.Tensor, k: int) -> float:
    matches = scores.topk(k, dim=1).indices == labels[:, None]
    return float(matches.any(dim=1).float().mean())


def _extreme(trial: int) -> tuple[Any, ...]:
    n, classes = size(6, 8), size(3, 5)
    scores, labels = wb.randn(n, classes), wb.randint(classes, (n,))
    if trial == 2:
        scores += 100
    elif trial == 3:
        scores[0, labels[0]] -= 200
    elif trial == 4:  # One shift for the whole matrix is not enough.
        scores[0] -= 150
    return scores.requires_grad_(), labels


@exercise(
    inputs=_extreme,
    atol=1e-4,
    forbid=["cross_entropy", "CrossEntropyLoss", "softmax", "log_softmax", "logsumexp"],
    hints=[
        "Never form the probability. One example's loss is `log(sum(exp(z))) - z[label]`.",
        "First subtract each row's largest score. The sum is then at least 1, so its log is safe.",
        "`shifted[wb.arange(len(labels)), labels]` picks each row's right score.",
    ],
    mistakes={
        "An exponential overflowed. Shift the scores first.": (
            lambda z, y: (z.exp().sum(1).log() - z[wb.arange(len(y)), y]).mean()
        ),
        "A probability rounded to 0 before its logarithm was taken.": (
            lambda z, y: -z.softmax(1)[wb.arange(len(y)), y].log().mean()
        ),
    },
)
def stable_cross_entropy(scores: wb.Tensor, labels: wb.Tensor) -> wb.Tensor:
    shifted = scores - scores.amax(dim=1, keepdim=True)
    right = shifted[wb.arange(len(labels)), labels]
    return (shifted.exp().sum(dim=1).log() - right).mean()


def _batch(trial: int) -> tuple[Any, ...]:
    n, m, classes = size(7, 9), size(5, 6), size(3, 4)
    labels = wb.randint(classes - 1 if trial == 4 else classes, (n,))
    if trial < 4:
        labels[0] = classes - 1
    return wb.randn(n, m), labels, wb.randn(m, classes), wb.randn(classes)


def _summed(x: wb.Tensor, *others: wb.Tensor) -> list[wb.Tensor]:
    return [len(x) * each for each in classifier_gradient.reference(x, *others)]


@exercise(
    inputs=_batch,
    loops=False,
    forbid=["backward", "autograd"],
    hints=[
        "Go backwards. First find the gradient of the scores, of shape `[n, classes]`.",
        "It is the probabilities minus `F.one_hot(labels, classes)`, divided by n for the mean.",
        "As in regression, W gets `x.T @` that. b was broadcast over the rows, so it gets a sum.",
    ],
    mistakes={"The loss is a mean, so divide by the number of examples.": _summed},
)
def classifier_gradient(
    x: wb.Tensor, labels: wb.Tensor, W: wb.Tensor, b: wb.Tensor
) -> tuple[wb.Tensor, wb.Tensor]:
    grad = (F.softmax(x @ W + b, dim=1) - F.one_hot(labels, len(b))) / len(x)
    return x.T @ grad, grad.sum(dim=0)
