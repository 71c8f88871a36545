"""Losses between predicted and true probabilities."""

from __future__ import annotations

import warnings
from typing import Any

from workbench.core import promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where
from workbench.kernels.faults import Fault
from workbench.nn.arguments import expect_rank, narrowed, widened, with_names
from workbench.nn.functional.activation import log_sigmoid_of
from workbench.nn.functional.classification import cross_entropy
from workbench.nn.functional.linear import linear
from workbench.nn.functional.reducing import Loss, chosen_reduction, reduced
from workbench.nn.teaching.losses import fix_line, target_fix, warn_if_paired
from workbench.ops.composites import every_example, paired
from workbench.ops.shapes.views import broadcast_tensors
from workbench.spec import shapes
from workbench.tensor import Tensor


def _is_chance(x: Any) -> Any:
    return (x >= 0) & (x <= 1)


def _bce(p: Expr, target: Expr) -> Expr:
    # A sure and wrong answer costs 100 and not infinity, so that training can recover from it.
    log_no, log_yes = scalar.maximum(scalar.log1p(-p), -100), scalar.maximum(scalar.log(p), -100)
    # The kernel checks its operands itself, so that a compiled step need not stop to read them.
    is_valid = _is_chance(p) & _is_chance(target)
    return scalar.require(is_valid, Fault.VALUE, (target - 1) * log_no - target * log_yes)


BCE = Pointwise(
    "binary_cross_entropy",
    promotion.floats,
    _bce,
    lambda grad, out, p, target: (
        grad * (p - target) / scalar.maximum((1 - p) * p, 1e-12),
        grad * scalar.log((1 - p) / p),
    ),
)


def _bce_with_logits(x: Expr, target: Expr, weight: Expr, pos_weight: Expr) -> Expr:
    return -weight * (pos_weight * target * log_sigmoid_of(x) + (1 - target) * log_sigmoid_of(-x))


BCE_WITH_LOGITS = Loss("binary_cross_entropy_with_logits", _bce_with_logits)
SOFT_MARGIN = Loss("soft_margin_loss", lambda x, target: -log_sigmoid_of(x * target))
KL_DIV = Loss(
    "kl_div", lambda x, target: where(target == 0, 0, target * scalar.log(target)) - target * x
)
KL_DIV_OF_LOGS = Loss("kl_div", lambda x, target: scalar.exp(target) * (target - x))


def _binary_target(function: str, input: Tensor, target: Tensor) -> Tensor:
    spec, wanted = expect_tensor(input, function), expect_tensor(target, function, "target")
    target = paired(target, input._spec, f"{function}'s target")
    if spec.shape != target.shape:
        raise ValueError(
            f"{function}: the target size {wanted} must be the input size {spec}"
            + fix_line(target_fix(spec, wanted))
        )
    return target


def _binary_weight(function: str, input: Tensor, weight: Tensor) -> Tensor:
    given = expect_tensor(weight, function, "weight")
    weight = paired(weight, input._spec, f"{function}'s weight")
    if not shapes.can_expand(weight.shape, input.shape):
        raise RuntimeError(f"{function}: the weight {given} does not broadcast to {input._spec}")
    return weight


@public
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-target * log(input) - (1 - target) * log(1 - input)`, for probabilities."""
    target = _binary_target("binary_cross_entropy", input, target)
    try:
        losses = BCE(input, target)
    except RuntimeError as error:
        if "allowed range" not in str(error):
            raise
        name = "target" if every_example(_is_chance(input)).all() else "input"
        raise RuntimeError(
            f"binary_cross_entropy: all elements of {name} should be between 0 and 1. For raw "
            "scores, use binary_cross_entropy_with_logits"
        ) from None
    if weight is not None:
        losses = losses * _binary_weight("binary_cross_entropy", input, weight)
    return reduced(losses, chosen_reduction(size_average, reduce, reduction))


@public
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`binary_cross_entropy(sigmoid(input), target)`, accurate for large scores.

    `pos_weight` scales the loss of positive targets, to make up for their being rare.
    """
    function = "binary_cross_entropy_with_logits"
    target = _binary_target(function, input, target)
    weights = [
        1.0 if each is None else _binary_weight(function, input, each)
        for each in (weight, pos_weight)
    ]
    return BCE_WITH_LOGITS(
        chosen_reduction(size_average, reduce, reduction), input, target, *weights
    )


@public
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`log(1 + exp(-target * input))`: the logistic loss, for targets of 1 and -1."""
    reduction = chosen_reduction(size_average, reduce, reduction)
    target = paired(target, input._spec, "soft_margin_loss's target")
    return SOFT_MARGIN(reduction, input, target.expand(input.shape).to(input.dtype))


@public
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss for targets of 0 and 1, averaged over the classes of each sample."""
    warn_if_paired(input, target, "multilabel_soft_margin_loss")
    losses = BCE_WITH_LOGITS.each(input, target, 1.0 if weight is None else weight, 1.0)
    return reduced(losses.mean(-1), chosen_reduction(size_average, reduce, reduction))


@public
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """`target * (log(target) - input)`, where `input` holds log-probabilities.

    `reduction="batchmean"` gives the Kullback-Leibler divergence, averaged over the batch.
    """
    warn_if_paired(input, target, "kl_div")
    loss = KL_DIV_OF_LOGS if log_target else KL_DIV
    reduction = chosen_reduction(size_average, reduce, reduction)
    if reduction == "batchmean":
        samples, terms = input.shape[0] if input.ndim else 1, broadcast_tensors(input, target)[0]
        if not terms.numel():
            return loss("sum", input, target) / samples
        average = loss("mean", widened(input), target)  # The sum might overflow.
        return narrowed(average * (terms.numel() / samples), input, target)
    if reduction == "mean":
        warnings.warn(
            "kl_div: 'mean' also divides by the number of classes; 'batchmean' does not",
            stacklevel=2,
        )
    return loss(reduction, input, target)


@public
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: object = None,
) -> Tensor:
    """`cross_entropy(linear(input, linear_weight), target)`, for a weight `[class, ..., feature]`.

    In PyTorch, `options` choose how to split the work to save memory. Here it is done whole;
    as there, giving any `options` keeps half-precision scores in float32.
    """
    expect_rank(input, (1, 2), "linear_cross_entropy")
    outputs = expect_tensor(linear_weight, "linear_cross_entropy", "linear_weight").shape[:-1]
    if not outputs or (linear_bias is not None and linear_bias.shape != outputs):
        raise RuntimeError(
            f"linear_cross_entropy: the weight {linear_weight._spec} must be "
            "[class, ..., feature], and a bias [class, ...]"
        )
    if linear_bias is not None:
        linear_bias = paired(
            linear_bias, linear_weight._spec, "linear_bias", range(linear_weight.ndim - 1)
        )
    bias, result_dtype = None if linear_bias is None else linear_bias.flatten(), input.dtype
    if options is not None:
        input, linear_weight, target = widened(input), widened(linear_weight), widened(target)
        bias, weight = (None if each is None else widened(each) for each in (bias, weight))
    scores = linear(input, linear_weight.flatten(0, -2), bias).unflatten(-1, outputs)
    if len(outputs) > 1:
        scores = with_names(scores, (*input.names[:-1], *linear_weight.names[:-1]))
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(
        scores,
        target,
        weight,
        ignore_index=ignored,
        reduction=reduction,
        label_smoothing=label_smoothing,
    ).to(result_dtype)
