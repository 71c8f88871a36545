"""Losses for choosing one class among several."""

from __future__ import annotations

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.core.grad_mode import state
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.faults import Fault
from workbench.nn.arguments import narrowed, widened
from workbench.nn.functional.reducing import chosen_reduction, reduced
from workbench.nn.teaching.losses import class_target_fix, fix_line
from workbench.ops import rescaling
from workbench.ops.composites import every_example, paired, without_derivative
from workbench.spec import dtypes
from workbench.spec.spec import Spec


def _is_target(target: Expr, ignored: Expr) -> Expr:
    return (rows.position() == target) & (target != ignored)


def _picked(x: Expr, target: Expr, weight: Expr, ignored: Expr) -> tuple[Expr, Expr]:
    """For one sample: its loss, and its weight in the mean."""
    is_known = (target == ignored) | ((target >= 0) & (target < rows.length(ignored)))
    chosen = _is_target(target, ignored)
    loss = -rows.sum(where(chosen, x * weight, 0)) + 0.0  # Adding 0 turns -0 into 0.
    share = scalar.detach(rows.sum(where(chosen, weight, 0)))
    return scalar.require(is_known, Fault.INDEX, loss), share


PICK = RowOp(
    "nll_loss",
    promotion.floats,
    _picked,
    gradient=lambda grad, out, x, target, weight, ignored: where(
        _is_target(target, ignored), -grad * weight, 0
    ),
    own_dtype=["target", "ignored"],
    settings=["weight"],
    per_row=["target", "ignored"],
)
WEIGHTED_MEAN = RowOp(
    "nll_loss", promotion.floats, lambda loss, weight: rescaling.mean(loss, rows.sum(weight))
)


def _class_dim(function: str, input: Tensor) -> int:
    spec = expect_tensor(input, function)
    if not spec.ndim:
        raise ValueError(f"{function}: expected scores of shape [batch, classes, ...], got {spec}")
    return int(spec.ndim > 1)


def _class_weights(function: str, spec: Spec, weight: Tensor | None) -> Operand:
    if weight is None:
        return 1.0
    classes = spec.shape[min(1, spec.ndim - 1)]
    given = expect_tensor(weight, function, "weight")
    if given.shape != (classes,) or given.dtype is not spec.dtype:
        raise RuntimeError(
            f"{function}: expected one weight for each class of {spec}, and its dtype, got {given}"
        )
    weight = paired(weight, spec, f"{function}'s weight", [min(1, spec.ndim - 1)])
    return weight.rename(None).view(classes, *[1] * (spec.ndim - 2))


def _lined_up(function: str, input: Tensor, target: Tensor) -> Tensor:
    """The target in the order of the scores. Indices have no dimension for the classes."""
    labels = expect_tensor(target, function, "target")
    if labels.names is None:
        return target
    dim = _class_dim(function, input)
    are_chances = labels.ndim == input.ndim and target.is_floating_point()
    dims = [each for each in range(input.ndim) if are_chances or each != dim]
    return paired(target, input._spec, f"{function}'s target", dims)


def _sample_losses(
    function: str, scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> list[Tensor]:
    dim, spec = _class_dim(function, scores), scores._spec
    labels = target._spec
    if spec.ndim == 1 and labels.shape == (1,):
        target = target.squeeze(0)
    elif labels.shape != spec.shape[:dim] + spec.shape[dim + 1 :]:
        error = ValueError if labels.shape[:1] != spec.shape[:1] else RuntimeError
        raise error(
            f"{function}: the scores {spec} need one class index for each sample, but the target "
            f"is {labels}{fix_line(class_target_fix(spec, labels))}"
        )
    if labels.dtype not in (dtypes.int64, dtypes.uint8):
        raise RuntimeError(
            f"{function}: expected class indices of dtype int64, got {labels}; use .long()"
        )
    if weight is not None and weight.requires_grad and state.enabled:
        raise RuntimeError(f"{function} is not differentiable with respect to its class weights")
    if weight is not None:
        without_derivative(weight, f"{function}'s class weights", weight)  # Forward mode raises.
    try:
        return PICK(
            (dim,),
            False,
            scores,
            target if labels.dtype is dtypes.int64 else target.long(),
            _class_weights(function, spec, weight),
            ignore_index,
        )
    except IndexError:
        target = every_example(target)
        used = target[target != ignore_index]
        wrong = used[(used < 0) | (used >= spec.shape[dim])]
        if not wrong.numel():
            raise
        raise IndexError(
            f"Target {wrong[0].item()} is out of bounds for the {spec.shape[dim]} classes of {spec}"
            + fix_line("Number the classes from 0, and give the last layer an output for each.")
        ) from None


def _weighted_reduction(losses: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction == "mean":
        return WEIGHTED_MEAN(tuple(range(losses.ndim)), False, losses, weights.detach())[0]
    return reduced(losses, reduction)


@public
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """Minus the log-probability in `input[batch, classes, ...]` of each sample's `target` class."""
    target = _lined_up("nll_loss", input, target)
    losses, weights = _sample_losses("nll_loss", input, target, weight, ignore_index)
    return _weighted_reduction(losses, weights, chosen_reduction(size_average, reduce, reduction))


@public
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of raw scores `input[batch, classes, ...]`.

    `target` holds a class index for each sample, or probabilities in the shape of `input`.
    """
    reduction = chosen_reduction(size_average, reduce, reduction)
    dim, target = _class_dim("cross_entropy", input), _lined_up("cross_entropy", input, target)
    if not 0 <= label_smoothing <= 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0, got {label_smoothing}")
    if label_smoothing and input.dtype in dtypes.HALVES:  # It sums over all the classes.
        weight = None if weight is None else widened(weight)
        loss = cross_entropy(
            widened(input), target, weight, None, ignore_index, None, reduction, label_smoothing
        )
        return narrowed(loss, input, target)
    spec, scores = input._spec, input.log_softmax(dim)
    even_share = label_smoothing / max(spec.shape[dim], 1)
    if target._spec.shape == spec.shape:
        if not target.is_floating_point() or ignore_index >= 0:
            raise RuntimeError(
                f"cross_entropy: a target shaped like {spec} must hold probabilities, with no "
                f"ignore_index; got {target._spec}{fix_line(class_target_fix(spec, target._spec))}"
            )
        wanted = widened(target) * (1 - label_smoothing) + even_share if label_smoothing else target
        losses = -(scores * wanted * _class_weights("cross_entropy", spec, weight)).sum(dim)
        return reduced(losses, reduction)
    losses, weights = _sample_losses("cross_entropy", scores, target, weight, ignore_index)
    if label_smoothing:
        everywhere = -(scores * _class_weights("cross_entropy", spec, weight)).sum(dim)
        counted = everywhere.masked_fill(target.reshape(everywhere.shape) == ignore_index, 0)
        losses = losses * (1 - label_smoothing) + counted * even_share
    return _weighted_reduction(losses, weights, reduction)
