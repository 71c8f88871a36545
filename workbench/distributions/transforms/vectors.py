"""Transforms of whole vectors and matrices."""

from __future__ import annotations

import math
from typing import Any

from workbench import linalg
from workbench.distributions import constraints
from workbench.distributions.transforms.base import Shape, Transform
from workbench.distributions.transforms.scalars import log_slope_of_tanh
from workbench.nn import functional as F
from workbench.ops.shapes.diagonals import tril_indices
from workbench.ops.tensors.factories import arange
from workbench.spec.limits import finfo
from workbench.spec.shapes import Size
from workbench.tensor import Tensor


def _with_ending(shape: Shape, old: Shape, new: Shape) -> Size:
    kept = len(shape) - len(old)
    if kept < 0 or tuple(shape[kept:]) != tuple(old):
        raise ValueError(f"expected a shape that ends in {list(old)}, got {list(shape)}")
    return Size((*shape[:kept], *new))


class ReshapeTransform(Transform):
    """Gives the last dimensions, `in_shape`, the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError("in_shape, out_shape have different numbers of elements")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_with_ending(x.shape, self.in_shape, ()))

    def forward_shape(self, shape: Shape) -> Size:
        return _with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return _with_ending(shape, self.out_shape, self.in_shape)


class SoftmaxTransform(Transform):
    """`softmax` along the last dimension."""

    domain, codomain = constraints.real_vector, constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


def _left_before_each(log_kept: Tensor) -> Tensor:
    """The logarithm of what is left of a stick before each break, and after the last."""
    return F.pad(log_kept.cumsum(-1), (1, 0))


class StickBreakingTransform(Transform):
    """From `n` numbers to `n + 1` shares: each number takes a part of what the others left."""

    bijective = True
    domain, codomain = constraints.real_vector, constraints.simplex

    @staticmethod
    def _offsets(x: Tensor) -> Tensor:
        """So that zeros give equal shares."""
        return arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()

    def _call(self, x: Tensor) -> Tensor:
        odds = x - self._offsets(x)
        return (F.pad(F.logsigmoid(odds), (0, 1)) + _left_before_each(F.logsigmoid(-odds))).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        later = y[..., 1:].flip(-1).cumsum(-1).flip(-1).clamp(min=finfo(y.dtype).tiny)
        return y[..., :-1].log() - later.log() + self._offsets(later)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (F.logsigmoid(self._offsets(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Shape) -> Size:
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Shape) -> Size:
        return Size((*shape[:-1], shape[-1] - 1))


class LowerCholeskyTransform(Transform):
    """A matrix's lower triangle, with the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain: constraints.Constraint = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(LowerCholeskyTransform):
    """`LowerCholeskyTransform`, times its transpose."""

    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = super()._call(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return super()._inverse(linalg.cholesky(y))


class CorrCholeskyTransform(Transform):
    """From `n * (n - 1) / 2` numbers to the Cholesky factor of an `n` by `n` correlation matrix.

    Each row has length 1, and `tanh` of each number says how much of what is left it takes.
    """

    bijective = True
    domain, codomain = constraints.real_vector, constraints.corr_cholesky

    def _laid_out(self, values: Tensor) -> Tensor:
        matrix = values.new_zeros(self.forward_shape(values.shape))
        matrix[_below_diagonal(matrix)] = values
        return matrix

    def _log_left(self, x: Tensor) -> Tensor:
        """Of a row's length, before each of its elements."""
        return _left_before_each(self._laid_out(log_slope_of_tanh(x) / 2))[..., :-1]

    def _call(self, x: Tensor) -> Tensor:
        taken = self._laid_out(x.tanh())
        return (taken + taken.new_ones(taken.shape[-1]).diag()) * self._log_left(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        below, left = _below_diagonal(y), y.square().flip(-1).cumsum(-1).flip(-1)
        return (y[below] / left[below].sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return log_slope_of_tanh(x).sum(-1) + self._log_left(x).tril(-1).sum((-2, -1))

    def forward_shape(self, shape: Shape) -> Size:
        size = math.isqrt(2 * shape[-1]) + 1
        return _with_ending(shape, [size * (size - 1) // 2], (size, size))

    def inverse_shape(self, shape: Shape) -> Size:
        size = shape[-1]
        return _with_ending(shape, (size, size), [size * (size - 1) // 2])


def _below_diagonal(matrix: Tensor) -> tuple[Any, ...]:
    size = matrix.shape[-1]
    return (..., *tril_indices(size, size, -1, device=matrix.device))
