"""Find a step length that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5).

The loss must fall by a share of what its slope promised, and the slope must have flattened.
The constants are PyTorch's, so that both libraries try the same steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from workbench.core.base import Tensor

DECREASE = 1e-4
FLATTENING = 0.9
NARROWEST_MOVE = 1e-9


class Trial(NamedTuple):
    """What was found `step` along the line."""

    step: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(
    evaluate: Callable[[float], Trial], start: Trial, step: float, reach: float, retries: int
) -> Trial:
    """Try `step`, then at most `retries` others. A step of 1 moves no element beyond `reach`."""

    def is_too_high(trial: Trial) -> bool:
        return trial.loss > start.loss + DECREASE * trial.step * start.slope

    def is_flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -FLATTENING * start.slope

    # Go further and further until a minimum lies between two trials.
    before, trial, used = start, evaluate(step), 0
    while used < retries:
        if is_too_high(trial) or (used > 1 and trial.loss >= before.loss):
            break
        if is_flat(trial):
            return trial
        if trial.slope >= 0:
            break
        nearest = trial.step + 0.01 * (trial.step - before.step)
        step = _cubic_minimum(before, trial, nearest, 10 * trial.step)
        before, trial, used = trial, evaluate(step), used + 1
    else:
        return start if start.loss <= trial.loss else trial

    # Close in on it.
    best, other = (before, trial) if before.loss <= trial.loss else (trial, before)
    was_near_end = False
    for _ in range(used, retries):
        left, right = sorted((best, other), key=lambda each: each.step)
        if (right.step - left.step) * reach < NARROWEST_MOVE:
            break
        step = _cubic_minimum(left, right, left.step, right.step)
        # A trial near an end hardly narrows the interval, so two of them in a row are not allowed.
        margin = 0.1 * (right.step - left.step)
        inner = min(max(step, left.step + margin), right.step - margin)
        was_near_end = inner != step and not was_near_end and left.step < step < right.step
        trial = evaluate(step if was_near_end else inner)
        if is_too_high(trial) or trial.loss >= best.loss:
            best, other = (best, trial) if best.loss <= trial.loss else (trial, best)
        elif is_flat(trial):
            return trial
        else:
            best, other = trial, best if trial.slope * (other.step - best.step) >= 0 else other
    return best


def _cubic_minimum(a: Trial, b: Trial, lowest: float, highest: float) -> float:
    """Where the cubic through two trials has its minimum, within bounds. `a` is the nearer one."""
    width = b.step - a.step
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width if width else math.nan
    discriminant = bend * bend - a.slope * b.slope
    if not 0 <= discriminant < math.inf:
        return (lowest + highest) / 2
    root = math.sqrt(discriminant)
    top, bottom = b.slope + root - bend, b.slope - a.slope + 2 * root
    back = top / bottom if bottom else math.copysign(math.inf, top)
    return min(max(b.step - width * back, lowest), highest)
