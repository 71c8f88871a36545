"""Dropout: in training, silence a random part of the input so that no unit is relied on."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels.expression import cast, where
from workbench.nn.arguments import expect_rank
from workbench.nn.functional.activation import SELU_ALPHA, SELU_SCALE
from workbench.ops.tensors.factories import blank_like, empty
from workbench.spec import dtypes
from workbench.spec.strides import preserve_format
from workbench.tensor import Tensor

# A product and not a choice, so that a dropped NaN still shows.
DROP = Pointwise(
    "dropout",
    promotion.floats_or_complex,
    lambda x, keep, scale: x * where(keep, scale, 0),
    node="MulBackward0",
    own_dtype=["keep"],
    settings=["scale"],
)
ALPHA_DROP = Pointwise(
    "alpha_dropout",
    promotion.floats,
    lambda x, keep, scale, shift: (
        scale * (x * cast(keep, x.dtype) + where(keep, 0, cast(-SELU_ALPHA * SELU_SCALE, x.dtype)))
        + shift
    ),
    node="AddBackward0",
    own_dtype=["keep"],
    settings=["scale", "shift"],
)


def check_probability(p: float) -> None:
    """Raise unless `p` can be the chance of dropping a value."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")


def _drop(
    input: Tensor,
    p: float,
    training: bool,
    inplace: bool,
    varying: int | None = None,
    alpha: bool = False,
) -> Tensor:
    """The choice varies over the first `varying` dimensions, and is shared along the rest."""
    spec = expect_tensor(input, "dropout")
    check_probability(p)
    if not training or p == 0 or spec.numel == 0:
        return input
    if varying is not None and spec.ndim < max(varying, 2):
        raise RuntimeError(f"dropping whole channels needs at least 2 dimensions, got {spec}")
    if varying is None:
        keep = blank_like(input, dtypes.bool, None, preserve_format)
    else:
        shape = spec.shape[:varying] + (1,) * (spec.ndim - varying)
        keep = empty(shape, dtype=dtypes.bool, device=spec.device)
    keep = keep.bernoulli_(1 - p) if p < 1 else keep.zero_()
    op, settings = DROP, [1 / (1 - p) if p < 1 else 0.0]
    if alpha:
        floor = SELU_ALPHA * SELU_SCALE
        scale = math.sqrt(settings[0] / (floor * floor * p + 1))
        op, settings = ALPHA_DROP, [scale, scale * floor * p]
    return op.in_place(input, keep, *settings) if inplace else op(input, keep, *settings)


@public
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the rest so that the mean stays."""
    return _drop(input, p, training, inplace)


@public
def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of `[batch, channel, length]` or `[channel, length]`."""
    is_batched = expect_rank(input, (2, 3), "dropout1d").ndim == 3
    return _drop_channels(input, is_batched, p, training, inplace)


@public
def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of `[batch, channel, height, width]`."""
    return _drop(input, p, training, inplace, 2)


@public
def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drop whole channels of `[batch, channel, depth, height, width]`; the batch is optional."""
    is_batched = expect_tensor(input, "dropout3d").ndim == 5
    return _drop_channels(input, is_batched, p, training, inplace)


def _drop_channels(x: Tensor, is_batched: bool, p: float, training: bool, inplace: bool) -> Tensor:
    if is_batched or not training:
        return dropout2d(x, p, training, inplace)
    result = dropout2d(x.unsqueeze(0), p, training, inplace)
    return x if inplace else result.squeeze(0)


@public
def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return _drop(input, p, training, inplace, alpha=True)


@public
def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return _drop(input, p, training, inplace, 2, alpha=True)
