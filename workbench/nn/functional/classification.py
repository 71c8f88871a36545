"""Losses for choosing one class among several."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core import promotion
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.core.grad_mode import state
from workbench.core.primitive import Primitive
from workbench.core.views import recording_edges
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.faults import Fault
from workbench.nn.arguments import narrowed, widened
from workbench.nn.functional.reducing import chosen_reduction, reduced
from workbench.nn.teaching.losses import class_target_fix, fix_line
from workbench.ops import rescaling
from workbench.ops.composites import every_example, paired, without_derivative
from workbench.ops.reduction.sums import log_softmax_of
from workbench.spec import dtypes
from workbench.spec.spec import Spec


def _is_target(target: Expr, ignored: Expr) -> Expr:
    return (rows.position() == target) & (target != ignored)


def _checked(loss: Expr, target: Expr, ignored: Expr) -> Expr:
    is_known = (target == ignored) | ((target >= 0) & (target < rows.length(ignored)))
    return scalar.require(is_known, Fault.INDEX, loss + 0.0)  # Adding 0 turns -0 into 0.


def _share(target: Expr, weight: Expr, ignored: Expr) -> Expr:
    """A sample's weight in the mean."""
    if not weight.varies:
        return scalar.detach(where(target != ignored, weight, 0))
    return scalar.detach(rows.sum(where(_is_target(target, ignored), weight, 0)))


def _picked(x: Expr, target: Expr, weight: Expr, ignored: Expr) -> tuple[Expr, Expr]:
    """For one sample: its loss, and its weight in the mean."""
    loss = -rows.sum(where(_is_target(target, ignored), x * weight, 0))
    return _checked(loss, target, ignored), _share(target, weight, ignored)


def _picked_gradient(
    grad: Expr, out: Expr, x: Expr, target: Expr, weight: Expr, ignored: Expr
) -> Expr:
    return where(_is_target(target, ignored), -grad * weight, 0)


def _surprise(x: Expr, target: Expr, weight: Expr, ignored: Expr) -> tuple[Expr, Expr]:
    """`_picked` of the `log_softmax`, with no pass to work that out for the other classes."""
    peak, share = scalar.detach(rows.max(x)), _share(target, weight, ignored)
    own = rows.sum(where(_is_target(target, ignored), x, 0))
    loss = (scalar.log(rows.sum(scalar.exp(x - peak))) - (own - peak)) * share
    return _checked(where(target != ignored, loss, 0), target, ignored), share


def _surprise_and_scores(x: Expr, target: Expr, weight: Expr, ignored: Expr) -> tuple[Expr, ...]:
    return *_surprise(x, target, weight, ignored), log_softmax_of(x)


def _slope(
    scores: Expr, target: Expr, weight: Expr, ignored: Expr, grad: Expr, total: Expr
) -> Expr:
    """The probabilities less 1 for the target, times what the sample counts for."""
    pull = where(target != ignored, grad / total * _share(target, weight, ignored), 0)
    return scalar.exp(scores) * pull - where(_is_target(target, ignored), pull, 0)


@functools.cache
def _class_op(formula: Callable[..., Any], is_weighted: bool) -> RowOp:
    """The op for one of these formulas. Without class weights, its `weight` is one number."""
    numbers = ["grad", "total"] if formula is _slope else []
    names = {_picked: "nll_loss", _slope: "the gradient of cross_entropy"}
    return RowOp(
        names.get(formula, "cross_entropy"),
        promotion.floats,
        formula,
        _picked_gradient if formula is _picked else None,
        own_dtype=["target", "ignored"],
        settings=["weight", *numbers],
        per_row=["target", "ignored", *numbers, *([] if is_weighted else ["weight"])],
    )


def _over_classes(
    formula: Callable[..., Any], scores: Tensor, target: Tensor, weight: Operand, *more: Operand
) -> list[Tensor]:
    op, dims = _class_op(formula, isinstance(weight, Tensor)), (int(scores._spec.ndim > 1),)
    try:
        return op(dims, False, scores, target, weight, *more)
    except IndexError:
        spec, target = scores._spec, every_example(target)
        used, classes = target[target != more[0]], spec.shape[dims[0]]
        wrong = used[(used < 0) | (used >= classes)]
        if not wrong.numel():
            raise
        raise IndexError(
            f"Target {wrong[0].item()} is out of bounds for the {classes} classes of {spec}"
            + fix_line("Number the classes from 0, and give the last layer an output for each.")
        ) from None


def _weighted_mean(loss: Expr, weight: Expr) -> Expr:
    return rescaling.mean(loss, rows.sum(weight))


WEIGHTED_MEAN = RowOp("nll_loss", promotion.floats, _weighted_mean)
_MEAN_AND_TOTAL = RowOp(
    "nll_loss",
    promotion.floats,
    lambda loss, weight: (_weighted_mean(loss, weight), rows.sum(weight)),
    float32_outputs=True,
)


def _cross_entropy(
    input: Tensor, target: Tensor, weight: Operand, ignored: int, reduction: str
) -> tuple[Tensor, ...]:
    """The loss, the log-probabilities, and for a mean what it divides by."""
    losses, shares, scores = _over_classes(_surprise_and_scores, input, target, weight, ignored)
    if reduction != "mean":
        return reduced(losses, reduction), scores
    loss, total = _MEAN_AND_TOTAL(tuple(range(losses._spec.ndim)), False, losses, shares)
    return loss, scores, total


def _cross_entropy_gradient(
    grad: Sequence[Tensor | None],
    extras: Sequence[Tensor],
    target: Tensor,
    weight: Operand,
    ignored: int,
) -> Tensor | None:
    scores, total, result = extras[0], extras[1] if len(extras) > 1 else 1.0, None
    if grad[0] is not None:
        (result,) = _over_classes(_slope, scores, target, weight, ignored, grad[0], total)
    if grad[1] is not None:  # Only for a higher derivative.
        more = grad[1] - scores.exp() * grad[1].sum(int(scores.ndim > 1), keepdim=True)
        result = more if result is None else result + more
    return result


# Its backward pass is one kernel. It reads the log-probabilities, so the input may be overwritten.
CROSS_ENTROPY = Primitive(
    "cross_entropy", _cross_entropy, node="NllLossBackward0", input=_cross_entropy_gradient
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


def _labels_and_weights(
    function: str, spec: Spec, dim: int, target: Tensor, weight: Tensor | None
) -> tuple[Tensor, Operand]:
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
    target = target if labels.dtype is dtypes.int64 else target.long()
    return target, 1.0 if weight is None else _class_weights(function, spec, weight)


def _weighted_reduction(losses: Tensor, weights: Tensor, reduction: str) -> Tensor:
    if reduction != "mean":
        return reduced(losses, reduction)
    weights = weights if weights._node is None else weights.detach()
    return WEIGHTED_MEAN(tuple(range(losses._spec.ndim)), False, losses, weights)[0]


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
    dim, target = _class_dim("nll_loss", input), _lined_up("nll_loss", input, target)
    labels = _labels_and_weights("nll_loss", input._spec, dim, target, weight)
    losses, weights = _over_classes(_picked, input, *labels, ignore_index)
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
    spec = input._spec
    if not label_smoothing and target._spec.shape != spec.shape:
        labels = _labels_and_weights("cross_entropy", spec, dim, target, weight)
        if recording_edges((input,)):
            return CROSS_ENTROPY.apply((input, *labels, ignore_index, reduction))[0]
        losses, weights = _over_classes(_surprise, input, *labels, ignore_index)
        return _weighted_reduction(losses, weights, reduction)
    scores = input.log_softmax(dim)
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
    labels = _labels_and_weights("cross_entropy", spec, dim, target, weight)
    losses, weights = _over_classes(_picked, scores, *labels, ignore_index)
    everywhere = -(scores * _class_weights("cross_entropy", spec, weight)).sum(dim)
    counted = everywhere.masked_fill(target.reshape(everywhere.shape) == ignore_index, 0)
    losses = losses * (1 - label_smoothing) + counted * even_share
    return _weighted_reduction(losses, weights, reduction)
