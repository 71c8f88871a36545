"""Advice for predictions and targets whose shapes do not suit a loss."""

from __future__ import annotations

from workbench.core.base import Tensor, expect_tensor
from workbench.core.call_sites import warn_user
from workbench.core.pitfalls import BroadcastWarning, is_column_and_row, pairing_advice
from workbench.spec import shapes
from workbench.spec.spec import Spec


def warn_if_broadcast(input: Tensor, target: Tensor, function: str) -> None:
    """For a loss whose operands are expected to have one shape."""
    predicted, true = expect_tensor(input, function), expect_tensor(target, function, "target")
    if predicted.shape == true.shape or (predicted.names and true.names):
        return
    try:
        shapes.broadcast([predicted.shape, true.shape])
    except RuntimeError:
        outcome = "They cannot be broadcast against each other."
    else:
        outcome = "They are broadcast against each other, which is rarely what was meant."
        if is_column_and_row(predicted, true):
            outcome += f" {pairing_advice(predicted, true)}"
    warn_user(
        f"{function}: the target size {true} is different to the input size {predicted}. {outcome}",
        BroadcastWarning,
    )


def warn_if_paired(input: Tensor, target: Tensor, function: str) -> None:
    """For a loss that may broadcast, though not `[N, 1]` against `[N]`."""
    if isinstance(target, Tensor) and is_column_and_row(
        expect_tensor(input, function), target._spec
    ):
        warn_if_broadcast(input, target, function)


def fix_line(fix: str | None) -> str:
    return f"\n  fix: {fix}" if fix else ""


def target_fix(input: Spec, target: Spec) -> str | None:
    """For a loss that takes one target for each prediction."""
    if input.shape == (*target.shape, 1):
        return "Drop the prediction's last dimension: input.squeeze(-1)."
    if target.shape == (*input.shape, 1):
        return "Drop the target's last dimension: target.squeeze(-1)."
    if input.ndim == 2 and input.shape[:1] == target.shape:
        return (
            f"There are {input.shape[1]} outputs for each target. If the targets are classes, use "
            "cross_entropy; otherwise give the last layer one output."
        )
    if input.ndim == 2 and input.shape[::-1] == target.shape:
        return "One of them looks transposed: try target.T."
    return _batch_fix(input, target)


def class_target_fix(scores: Spec, target: Spec) -> str | None:
    """For a loss that takes scores as `[batch, classes, ...]` and a class for each sample."""
    if target.shape == scores.shape:
        return "If the target is one-hot, pass target.argmax(1)."
    if scores.ndim == 2 and target.shape == (scores.shape[0], 1):
        return "Drop the target's last dimension: target.squeeze(1)."
    if scores.ndim > 2 and target.shape == (scores.shape[0], 1, *scores.shape[2:]):
        return "Drop the target's channel dimension: target.squeeze(1)."
    if scores.ndim > 2 and target.shape == scores.shape[:-1]:
        return "The classes must be dimension 1, not the last: pass input.movedim(-1, 1)."
    if scores.ndim == 2 and target.ndim > 1 and target.numel == scores.shape[0]:
        return "The scores were flattened, so flatten the target too: target.flatten()."
    if scores.ndim > 2 and target.shape == scores.shape[:1]:
        return "Reduce the scores to [batch, classes] first, by flattening or pooling."
    return _batch_fix(scores, target)


def _batch_fix(input: Spec, target: Spec) -> str | None:
    if not input.ndim or not target.ndim or input.shape[0] == target.shape[0]:
        return None
    return (
        f"There are {input.shape[0]} predictions for {target.shape[0]} targets. Take both from the "
        "same batch, and check that no view(-1, n) has changed its size: flatten(1) keeps it."
    )
