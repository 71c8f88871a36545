"""The exercises of the lesson on generative models."""

from __future__ import annotations

import math
from typing import Any

import workbench as wb
from workbench.course import exercise, require, require_close, size


def _bell_curves(trial: int) -> tuple[Any, ...]:
    shape = 2000, size(2, 4)
    return (3 * wb.randn(shape)).requires_grad_(), (6 * wb.rand(shape) - 3).requires_grad_()


def _judge_draws(answer: Any, mean: wb.Tensor, log_variance: wb.Tensor) -> None:
    """A right answer may draw in any way, so work out its noise and look at that."""
    codes = answer(mean, log_variance)
    is_shaped = isinstance(codes, wb.Tensor) and codes.shape == mean.shape
    require(is_shaped, "Expected a tensor with the shape of `mean`.")
    offsets = (codes - mean).detach()
    noise = offsets / (log_variance.detach() / 2).exp()
    is_shared = (noise - noise[:1]).abs().max() < 0.01 or (noise - noise[:, :1]).abs().max() < 0.01
    require(not is_shared or noise.abs().max() < 0.01, "Some elements share their noise.")
    # The margins are nine standard errors or more.
    require(
        abs(noise.mean()) < 0.15 and abs(noise.std() - 1) < 0.1 and noise.abs().max() > 2.5,
        "`(codes - mean) / std` should be standard normal, but it has the mean "
        f"{noise.mean():.1f}, the standard deviation {noise.std():.1f} and the maximum "
        f"{noise.max():.1f}.",
    )
    require(not wb.equal(codes, answer(mean, log_variance)), "Each call should draw afresh.")
    require(codes.requires_grad, "The codes have no gradient: the draw cut the graph.")
    found = wb.autograd.grad(codes.sum(), [mean, log_variance], allow_unused=True)
    require_close(found[0], wb.ones_like(mean), "the gradient of `mean`")
    require_close(found[1], offsets / 2, "the gradient of `log_variance`")


@exercise(
    inputs=_bell_curves,
    observe=_judge_draws,
    hints=[
        "The logarithm of a square is twice the logarithm. So what is `log(std)`?",
        "The standard deviation is `(log_variance / 2).exp()`.",
        "Multiply it by `wb.randn_like(mean)`, and add the mean.",
    ],
)
def draw(mean: wb.Tensor, log_variance: wb.Tensor) -> wb.Tensor:
    return mean + (log_variance / 2).exp() * wb.randn_like(mean)


def _marked_codes(trial: int) -> tuple[Any, ...]:
    count = size(7, 10)
    return wb.randn(count, size(2, 5)), wb.randperm(count) < 3, (0.5, 1.0, -2.0, 3.0, 0.0)[trial]


@exercise(
    inputs=_marked_codes,
    hints=[
        "`codes[has_it]` keeps the rows that are marked, and `~has_it` marks the others.",
        "Average each group over its rows. The difference is one vector of `size` numbers.",
        "Broadcasting adds that vector to every row.",
    ],
)
def push(codes: wb.Tensor, has_it: wb.Tensor, amount: float) -> wb.Tensor:
    direction = codes[has_it].mean(0) - codes[~has_it].mean(0)
    return codes + amount * direction


def _two_curves(trial: int) -> tuple[Any, ...]:
    shape = size(2, 3), size(4, 5)
    drawn = wb.randn(shape), wb.rand(shape) + 0.3, wb.randn(shape), 2 * wb.rand(shape) + 0.5
    return tuple(each.requires_grad_() for each in drawn)


@exercise(
    inputs=_two_curves,
    forbid=["kl_divergence"],
    hints=[
        "On average, `log q(z)` is `-1/2 - log(q_std) - c`, just as before.",
        "`log p(z)` holds `(z - p_mean)**2`. Its average is `q_std**2 + (q_mean - p_mean)**2`.",
        "Subtract. With `p_mean = 0` and `p_std = 1` you should be back at `kl_cost`.",
    ],
    mistakes={
        "That is the divergence from p to q, which is not the same.": lambda a, b, c, d: (
            (b / d).log() + (d**2 + (a - c) ** 2) / (2 * b**2) - 0.5
        )
    },
)
def kl_between(
    q_mean: wb.Tensor, q_std: wb.Tensor, p_mean: wb.Tensor, p_std: wb.Tensor
) -> wb.Tensor:
    return (p_std / q_std).log() + (q_std**2 + (q_mean - p_mean) ** 2) / (2 * p_std**2) - 0.5


def _log_probabilities(trial: int) -> tuple[Any, ...]:
    shape = size(2, 4), size(5, 7)
    # From the third trial on, images differ too much to share one shift.
    level = wb.linspace(100, 400, shape[1]) if trial > 1 else 5.0
    return 2 * wb.randn(shape) - level, wb.randn(shape) - 3, wb.randn(shape)


@exercise(
    inputs=_log_probabilities,
    hints=[
        "The logarithm of one term is `log_decoder + log_p - log_q`.",
        "`x.logsumexp(0)` is `x.exp().sum(0).log()`, but it neither overflows nor underflows.",
        "Dividing by `K` inside the logarithm is subtracting `math.log(K)` outside it.",
    ],
    mistakes={
        "That averages the logarithms, as the old loss does.": lambda a, p, q: (q - a - p).mean(0),
        "The probabilities underflow to 0.": lambda a, p, q: -(a + p - q).exp().mean(0).log(),
        "That is a sum over the draws, not a mean.": lambda a, p, q: -(a + p - q).logsumexp(0),
    },
)
def tighter_loss(log_decoder: wb.Tensor, log_p: wb.Tensor, log_q: wb.Tensor) -> wb.Tensor:
    terms = log_decoder + log_p - log_q
    return math.log(len(terms)) - terms.logsumexp(0)
