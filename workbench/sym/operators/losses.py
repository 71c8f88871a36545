"""Output layers. Each returns a prediction, but passes back the gradient of a loss.

They ignore the gradient that arrives, and by default do not divide by the batch size. Without a
label, as in a module that takes only the data, they are ordinary differentiable functions.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from workbench.ops.pointwise.conditionals import where
from workbench.ops.pointwise.transcendental import sigmoid
from workbench.ops.tensors.copies import clone
from workbench.ops.tensors.factories import arange, full_like, ones_like
from workbench.spec.shapes import Shape
from workbench.sym.operators.common import require, require_ndim, with_gradient
from workbench.sym.registry import operator
from workbench.tensor import Tensor

Normalization: TypeAlias = Literal["null", "batch", "valid"]
_LABELLED = {"is_loss": True, "any_shape": ["label"], "any_dtype": ["label"]}


def _class_labels(data: Shape, multi_output: bool = False, **_: Any) -> list[Shape]:
    return [(data[0], math.prod(data[2:])) if multi_output else data[:-1] or (1,)]


def _is_class(labels: Tensor, count: int) -> Tensor:
    """From `[samples, positions]` to a mask of `[samples, classes, positions]`."""
    return labels.unsqueeze(1) == arange(count, device=labels.device).unsqueeze(1)


@operator("SoftmaxOutput", "Softmax", weights=_class_labels, **_LABELLED)
def softmax_output(
    data: Tensor,
    label: Tensor | None = None,
    *,
    grad_scale: float = 1.0,
    ignore_label: float = -1.0,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0.0,
) -> Tensor:
    """Softmax, with the gradient of cross-entropy. Labels are class numbers or probabilities.

    The classes are all of a sample; or axis 1 with `multi_output`; or the last axis with
    `preserve_shape`.
    """
    require(data.ndim >= 2, "the data must have at least 2 dimensions")
    if multi_output:
        rows = data.shape[0], data.shape[1], math.prod(data.shape[2:])
    elif preserve_shape:
        rows = math.prod(data.shape[:-1]), data.shape[-1], 1
    else:
        rows = data.shape[0], math.prod(data.shape[1:]), 1
    samples, classes, positions = rows

    def probabilities(x: Tensor) -> Tensor:
        if multi_output or preserve_shape or x.ndim == 2:
            return x.softmax(1 if multi_output else -1)
        return x.flatten(1).softmax(1).view_as(x)

    def from_classes(output: Tensor, label: Tensor) -> Tensor:
        labels = label.long().reshape(samples, positions)
        target = _is_class(labels, classes).to(output.dtype)
        if smooth_alpha and not multi_output:
            target = target * (1 - smooth_alpha) + (1 - target) * (smooth_alpha / (classes - 1))
        error = output.reshape(rows) - target
        is_valid = labels != int(ignore_label)
        if use_ignore:
            error = where(is_valid.unsqueeze(1), error, 0)
        if normalization == "valid":
            return error / is_valid.sum().clamp(min=1)
        return error / (positions * (samples if normalization == "batch" else 1))

    def gradient(grad: Tensor, output: Tensor, label: Tensor) -> Tensor:
        is_soft = label.shape == output.shape
        error = output - label.to(output.dtype) if is_soft else from_classes(output, label)
        error = error.reshape(output.shape) * grad_scale
        return error * grad if out_grad else error

    if label is None:
        return probabilities(data)
    if label.shape != data.shape:
        expected = _class_labels(data.shape, multi_output)[0]
        fits = label.shape[0] == data.shape[0] and label.numel() == samples * positions
        require(fits or label.shape == expected, f"the label must have the shape {tuple(expected)}")
        # MXNet would read too few of them. Only the gradient is affected.
        require(fits or not data.requires_grad, f"the gradient needs {samples * positions} labels")
    return with_gradient(data, probabilities, gradient, label)


def _declare_regression(
    name: str, predict: Callable[[Tensor], Tensor], slope: Callable[[Tensor], Tensor], doc: str
) -> None:
    def regression(data: Tensor, label: Tensor | None = None, *, grad_scale: float = 1.0) -> Tensor:
        def gradient(grad: Tensor, output: Tensor, label: Tensor) -> Tensor:
            error = output - label.reshape(output.shape).to(output.dtype)
            return slope(error) * (grad_scale / math.prod(output.shape[1:]))

        if label is None:
            return predict(data)
        fits = label.shape[0] == data.shape[0] and label.numel() == data.numel()
        require(fits, "the label must have a value for each element of the data")
        return with_gradient(data, predict, gradient, label)

    def labels(data: Shape, **_: Any) -> list[Shape]:
        return [data[:1] if data[1:] == (1,) else data]

    regression.__doc__ = doc
    operator(name, weights=labels, **_LABELLED)(regression)


_declare_regression(
    "LinearRegressionOutput",
    clone,
    lambda error: error,
    "The data, with the gradient of half the squared error, averaged within a sample.",
)
_declare_regression(
    "MAERegressionOutput",
    clone,
    lambda error: where(error > 0, ones_like(error), -1),
    "The data, with the gradient of the absolute error, averaged within a sample.",
)
_declare_regression(
    "LogisticRegressionOutput",
    sigmoid,
    lambda error: error,
    "The sigmoid, with the gradient of binary cross-entropy, averaged within a sample.",
)


@operator("SVMOutput", weights=_class_labels, **_LABELLED)
def svm_output(
    data: Tensor,
    label: Tensor | None = None,
    *,
    margin: float = 1.0,
    regularization_coefficient: float = 1.0,
    use_linear: bool = False,
) -> Tensor:
    """The data, with the gradient of a one-against-all hinge loss, squared unless `use_linear`."""

    def gradient(grad: Tensor, output: Tensor, label: Tensor) -> Tensor:
        is_right = _is_class(label.long().reshape(-1, 1), output.shape[1]).squeeze(2)
        side = is_right.to(output.dtype) * 2 - 1
        shortfall = (margin - side * output).relu()
        slope = shortfall.sign() if use_linear else 2 * shortfall
        return -regularization_coefficient * side * slope

    require_ndim(data, 2)
    if label is None:
        return data
    require(label.shape == data.shape[:1], "there must be one label for each sample")
    return with_gradient(data, clone, gradient, label)


@operator("MakeLoss", is_elementwise=True)
def make_scaled_loss(
    data: Tensor,
    *,
    grad_scale: float = 1.0,
    valid_thresh: float = 0.0,
    normalization: Normalization = "null",
) -> Tensor:
    """Treat the data as a loss: its gradient is `grad_scale`, perhaps divided by a count."""

    def gradient(grad: Tensor, output: Tensor) -> Tensor:
        scale = full_like(output, grad_scale)
        if normalization == "valid":
            return scale / (output > valid_thresh).sum().clamp(min=1)
        return scale / output.shape[0] if normalization == "batch" else scale

    return with_gradient(data, clone, gradient)


@operator("make_loss", is_elementwise=True, outputs=lambda: ["loss"])
def make_loss(data: Tensor) -> Tensor:
    """Treat the data as a loss: its gradient is 1."""
    return make_scaled_loss(data)


@operator("softmax_cross_entropy", weights=_class_labels, any_dtype=["label"])
def softmax_cross_entropy(data: Tensor, label: Tensor) -> Tensor:
    """The cross-entropy of scores and class numbers, summed over the batch."""
    require_ndim(data, 2)
    return -data.log_softmax(1).gather(1, label.long().unsqueeze(1)).sum()
