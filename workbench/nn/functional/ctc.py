"""Connectionist temporal classification: a loss for labels that are not aligned with time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core.dispatch import public
from workbench.nn.arguments import expect_rank, widened, with_names
from workbench.nn.functional.padding import pad
from workbench.nn.functional.reducing import reduced
from workbench.ops.composites import expect_floats, paired, unnamed
from workbench.ops.pointwise.conditionals import where
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.factories import arange
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes, shapes
from workbench.tensor import Tensor

# The log of zero. A true -inf would make NaN of the gradients of states that no path reaches.
IMPOSSIBLE = -1e30


def _lengths(values: Tensor | Sequence[int], batch: int, limit: int, argument: str) -> list[int]:
    lengths = shapes.integers(values.reshape(-1).tolist() if isinstance(values, Tensor) else values)
    if len(lengths) != batch or not all(0 <= length <= limit for length in lengths):
        raise RuntimeError(
            f"ctc_loss: {argument} must be {batch} numbers up to {limit}, got {list(lengths)}"
        )
    return list(lengths)


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """Each label sequence with blanks around its labels: `[batch, 2 * longest + 1]`."""
    if targets.ndim == 2 and len(targets) != len(lengths):
        raise RuntimeError(f"ctc_loss: the targets {targets._spec} need {len(lengths)} rows")
    rows = targets.split(lengths) if targets.ndim == 1 else targets.unbind()
    states = targets.new_full((len(lengths), 2 * max(lengths) + 1), blank)
    for state, row, length in zip(states, rows, lengths, strict=True):
        state[1 : 2 * length : 2] = row[:length]
    return states


def _log_likelihood(log_probs: Tensor, states: Tensor, steps: Tensor, labels: Tensor) -> Tensor:
    """The forward algorithm: `paths[n, s]` sums all ways to be in state `s` at this time."""
    emissions = log_probs.gather(2, states.expand(len(log_probs), -1, -1)).clamp_min(IMPOSSIBLE)
    # A path may skip a blank, unless it separates two equal labels.
    cannot_skip = states == pad(states, (2, 0), value=-1)[:, :-2]
    paths = log_probs.new_full(states.shape, IMPOSSIBLE)
    paths[:, 0] = 0
    for time, emission in enumerate(emissions.unbind()):
        earlier = pad(paths, (2, 0), value=IMPOSSIBLE)
        moves = [paths, earlier[:, 1:-1], earlier[:, :-2].masked_fill(cannot_skip, IMPOSSIBLE)]
        paths = where(time < steps.unsqueeze(1), stack(moves).logsumexp(0) + emission, paths)
    # A path ends on the last label or on the blank after it.
    ends = 2 * labels.unsqueeze(1) + arange(2, device=labels.device)
    return pad(paths, (1, 0), value=IMPOSSIBLE).gather(1, ends).logsumexp(1)


@public
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability that `log_probs`, `[time, batch, class]`, spell the `targets`.

    It counts every path that gives them once repeats are merged and blanks dropped. `targets` is
    `[batch, longest]`, or all sequences end to end. `"mean"` first divides by the target lengths.
    """
    spec = expect_floats(log_probs, "ctc_loss")
    expect_rank(log_probs, (2, 3), "ctc_loss")
    expect_rank(targets, (1, 2), "ctc_loss's targets")
    scores = widened(unnamed(log_probs if spec.ndim == 3 else log_probs.unsqueeze(1)))
    times, batch, classes = scores.shape
    if not 0 <= blank < classes or spec.numel == 0:
        raise RuntimeError(f"ctc_loss: {spec} must not be empty, and must have the class {blank=}")
    batch_dims = range(1, spec.ndim - 1)
    if targets.ndim == 2:
        targets = paired(targets, spec, "ctc_loss's targets", (*batch_dims, None))
    for given in input_lengths, target_lengths:
        paired(given, spec, "ctc_loss's lengths", batch_dims)
    lengths = _lengths(target_lengths, batch, targets.shape[-1], "target_lengths")
    steps = tensor(_lengths(input_lengths, batch, times, "input_lengths"), device=spec.device)
    labels = tensor(lengths, device=spec.device)
    states = _states(unnamed(targets).to(spec.device, dtypes.int64), lengths, blank)
    losses = -_log_likelihood(scores, states, steps, labels)

    # PyTorch's gradient includes the softmax that made `log_probs`. This term of value 0 adds it.
    is_used = arange(times, device=spec.device).view(-1, 1, 1) < steps.unsqueeze(1)
    mass = where(is_used, scores, IMPOSSIBLE).exp().sum((0, 2))
    losses = losses + (mass - mass.detach())
    is_impossible = losses > -IMPOSSIBLE / 2
    losses = losses.masked_fill(is_impossible, 0 if zero_infinity else math.inf).to(spec.dtype)
    if reduction == "mean":
        losses = losses / labels.clamp_min(1)
    return reduced(
        with_names(losses, log_probs.names[1:2]) if spec.ndim == 3 else losses.squeeze(0), reduction
    )
