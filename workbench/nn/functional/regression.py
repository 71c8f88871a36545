"""Losses between predicted and true numbers."""

from __future__ import annotations

import math

from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.kernels.expression import Expr, where
from workbench.nn.arguments import narrowed, widened
from workbench.nn.functional.reducing import Loss, chosen_reduction, reduced
from workbench.nn.functional.vectors import at_least
from workbench.nn.teaching.losses import warn_if_broadcast, warn_if_paired
from workbench.ops.composites import holds, paired
from workbench.ops.tensors.attributes import result_type
from workbench.ops.tensors.factories import full_like
from workbench.spec import dtypes
from workbench.tensor import Tensor


def _smooth_l1(input: Expr, target: Expr, beta: Expr) -> Expr:
    error = input - target
    return where(abs(error) < beta, 0.5 * error * error / beta, abs(error) - 0.5 * beta)


def _huber(input: Expr, target: Expr, delta: Expr) -> Expr:
    error = input - target
    return where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


MSE = Loss("mse_loss", lambda input, target: (input - target) * (input - target))
SMOOTH_L1 = Loss("smooth_l1_loss", _smooth_l1, settings=["beta"])
HUBER = Loss("huber_loss", _huber, settings=["delta"])


def _errors(input: Tensor, target: Tensor) -> Tensor:
    """`input - target`, marked so that the backward pass does not warn about it a second time."""
    errors = input - target
    if errors._node is not None:
        errors._node.is_checked = True
    return errors


def _weighted(losses: Tensor, weight: Tensor) -> Tensor:
    expect_tensor(weight, "loss", "weight")
    weight = paired(weight, losses._spec, "the weight")
    if weight.shape != losses.shape:
        raise ValueError(f"the weight {weight._spec} must be shaped like the input {losses._spec}")
    return losses * weight


def _weighted_mean_or_other(losses: Tensor, weight: Tensor, reduction: str) -> Tensor:
    losses = _weighted(losses, weight)
    return (
        losses.sum() / widened(weight).sum() if reduction == "mean" else reduced(losses, reduction)
    )


@public
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error, `(input - target)²`."""
    warn_if_broadcast(input, target, "mse_loss")
    reduction = chosen_reduction(size_average, reduce, reduction)
    if weight is not None:
        loss = _weighted_mean_or_other(MSE.each(widened(input), target), weight, reduction)
        return narrowed(loss, input, target, weight)
    return MSE(reduction, input, target)


@public
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error, `|input - target|`."""
    warn_if_broadcast(input, target, "l1_loss")
    losses = _errors(input, target).abs()
    reduction = chosen_reduction(size_average, reduce, reduction)
    if weight is not None:
        return narrowed(_weighted_mean_or_other(widened(losses), weight, reduction), losses, weight)
    return reduced(losses, reduction)


@public
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, rounded off to a parabola within `beta` of zero."""
    if beta == 0:
        return l1_loss(input, target, size_average, reduce, reduction)
    if not beta > 0:
        raise RuntimeError(f"smooth_l1_loss does not support negative values for beta, got {beta}")
    warn_if_broadcast(input, target, "smooth_l1_loss")
    return SMOOTH_L1(chosen_reduction(size_average, reduce, reduction), input, target, beta)


@public
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Half the squared error up to `delta`, then a straight line, which outliers sway less."""
    if not delta > 0:
        raise RuntimeError(
            f"huber_loss does not support non-positive values for delta, got {delta}"
        )
    warn_if_broadcast(input, target, "huber_loss")
    if weight is not None:
        losses = _weighted(HUBER.each(widened(input), target, delta), weight)
        return narrowed(reduced(losses, reduction), input, target, weight)
    return HUBER(reduction, input, target, delta)


@public
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of the counts `target`, given a rate or its logarithm.

    `full` adds Stirling's estimate of `log(target!)`, which does not depend on the input.
    """
    warn_if_paired(input, target, "poisson_nll_loss")
    x, counts = widened(input), widened(target)
    losses = x.exp() - counts * x if log_input else x - counts * (x + eps).log()
    if full:
        stirling = counts * counts.log() - counts + 0.5 * (2 * math.pi * counts).log()
        losses = losses + stirling.masked_fill(counts <= 1, 0)
    return narrowed(
        reduced(losses, chosen_reduction(size_average, reduce, reduction)), input, target
    )


@public
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The negative log-likelihood of `target`, given the mean `input` and the variance `var`."""
    var = var if isinstance(var, Tensor) else full_like(input, var)
    var = paired(var, input._spec, "var") if var.ndim == input.ndim else var
    if not holds(~(var < 0)):
        raise ValueError("gaussian_nll_loss: var has negative entry/entries")
    if var.shape != input.shape and var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    differing = [size for size, full in zip(var.shape, input.shape, strict=False) if size != full]
    if var.ndim != input.ndim or (differing and differing != [1]):
        raise ValueError(f"var is of incorrect size: {var._spec} for the input {input._spec}")
    warn_if_paired(input, target, "gaussian_nll_loss")
    spread, errors = at_least(widened(var), eps), widened(input) - target
    losses = 0.5 * (errors * (errors / spread) + spread.log())
    losses = losses + 0.5 * math.log(2 * math.pi) if full else losses
    loss, dtype = reduced(losses, reduction), result_type(input, target)
    return loss.to(dtypes.promote_types(dtype, var.dtype)) if input.is_floating_point() else loss
