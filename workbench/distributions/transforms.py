"""Functions with an inverse and a Jacobian, by which one distribution becomes another."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

from workbench import linalg
from workbench.distributions import constraints
from workbench.distributions.constraints import Constraint
from workbench.distributions.distribution import Distribution, broadcast_all, sum_rightmost
from workbench.nn import functional as F
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.shapes.diagonals import tril_indices
from workbench.ops.shapes.views import broadcast_shapes
from workbench.ops.tensors.factories import arange, zeros_like
from workbench.spec.limits import finfo
from workbench.spec.shapes import Size
from workbench.tensor import Tensor

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]

Shape = Sequence[int]


class Transform:
    """To write one, set `domain` and `codomain`, and define `_call`, `_inverse` and the Jacobian.

    With `cache_size=1` it remembers its latest pair, so inverting what it has just given is exact.
    """

    bijective = False
    domain: Constraint
    codomain: Constraint

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("cache_size must be 0 or 1")
        self._cache_size = cache_size
        self._latest: tuple[Any, Any] = (None, None)

    @property
    def event_dim(self) -> int:
        """How many of the last dimensions it mixes."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Please use either .domain.event_dim or .codomain.event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse."""
        return _Inverse(self)

    @property
    def sign(self) -> Any:
        """1 where it rises and -1 where it falls, for a function of one number."""
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same transform, with another `cache_size`."""
        result = copy.copy(self)
        Transform.__init__(result, cache_size)
        return result

    def __call__(self, x: Tensor) -> Tensor:
        return self._remembered(self._call, x, 0)

    def _inv_call(self, y: Tensor) -> Tensor:
        return self._remembered(self._inverse, y, 1)

    def _remembered(self, function: Callable[[Tensor], Tensor], given: Tensor, side: int) -> Tensor:
        if not self._cache_size:
            return function(given)
        if given is not self._latest[side]:
            self._latest = (function(given), given) if side else (given, function(given))
        result: Tensor = self._latest[1 - side]
        return result

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of how much it stretches volume at `x`, whose image is `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Size:
        """The shape of the result, for an input's."""
        return Size(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        """The shape of the input, for a result's."""
        return Size(shape)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        ours, theirs = vars(self), vars(other)
        names = (ours.keys() | theirs.keys()) - {"_cache_size", "_latest", "domain", "codomain"}
        return all(_is_same(ours.get(name), theirs.get(name)) for name in names)

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _is_same(a: Any, b: Any) -> bool:
    verdict = a is b or a == b
    return bool(verdict.all() if isinstance(verdict, Tensor) else verdict)


class _Inverse(Transform):
    def __init__(self, inner: Transform) -> None:
        super().__init__()
        self._inner, self.bijective = inner, inner.bijective
        self.domain, self.codomain = inner.codomain, inner.domain

    @property
    def inv(self) -> Transform:
        return self._inner

    @property
    def sign(self) -> Any:
        return self._inner.sign

    def _call(self, x: Tensor) -> Tensor:
        return self._inner._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._inner(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inner.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Size:
        return self._inner.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Size:
        return self._inner.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{self._inner}.inv"


# Transforms made of others.


class ComposeTransform(Transform):
    """Several transforms, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__()
        self.parts = [each.with_cache() if cache_size else each for each in parts]
        self.bijective = all(each.bijective for each in parts)
        # The fewest dimensions that an input's event needs, for every part to find its own.
        needed = gained = 0
        for each in parts:
            needed = max(needed, each.domain.event_dim - gained)
            gained += each.codomain.event_dim - each.domain.event_dim
        self.domain = _with_event_dim(parts[0].domain if parts else constraints.real, needed)
        last = parts[-1].codomain if parts else constraints.real
        self.codomain = _with_event_dim(last, needed + gained)

    @property
    def sign(self) -> Any:
        return math.prod(each.sign for each in self.parts)

    def _call(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, each: each(value), self.parts, x)

    def _inverse(self, y: Tensor) -> Tensor:
        return functools.reduce(lambda value, each: each._inv_call(value), self.parts[::-1], y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, rank = [], self.domain.event_dim
        for count, each in enumerate(self.parts, 1):
            image = y if count == len(self.parts) else each(x)
            rank -= each.domain.event_dim
            terms.append(sum_rightmost(each.log_abs_det_jacobian(x, image), rank))
            x, rank = image, rank + each.codomain.event_dim
        return sum(terms[1:], terms[0]) if terms else zeros_like(x)

    def forward_shape(self, shape: Shape) -> Size:
        return functools.reduce(lambda s, each: each.forward_shape(s), self.parts, Size(shape))

    def inverse_shape(self, shape: Shape) -> Size:
        return functools.reduce(lambda s, x: x.inverse_shape(s), self.parts[::-1], Size(shape))

    def __repr__(self) -> str:
        return f"ComposeTransform({self.parts})"


def _with_event_dim(constraint: Constraint, rank: int) -> Constraint:
    more = rank - constraint.event_dim
    return constraints.independent(constraint, more) if more else constraint


identity_transform = ComposeTransform([])


class IndependentTransform(ComposeTransform):
    """A transform whose Jacobian is summed over more of the last dimensions."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform = base_transform
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(self.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(self.codomain, reinterpreted_batch_ndims)


class CatTransform(Transform):
    """A transform for each stretch along `dim`. The stretches have `lengths`, or else 1."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Shape | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim, self.lengths = list(tseq), dim, list(lengths or [1] * len(tseq))
        self.bijective = all(each.bijective for each in tseq)
        self.domain = constraints.cat([each.domain for each in tseq], dim, self.lengths)
        self.codomain = constraints.cat([each.codomain for each in tseq], dim, self.lengths)

    def _paired(self, *values: Tensor) -> Any:
        return zip(self.transforms, *(x.split(self.lengths, self.dim) for x in values), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return cat([each(part) for each, part in self._paired(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return cat([each._inv_call(part) for each, part in self._paired(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            sum_rightmost(each.log_abs_det_jacobian(a, b), self.event_dim - each.event_dim)
            for each, a, b in self._paired(x, y)
        ]
        dim = self.dim % x.ndim
        return cat(terms, dim) if dim < x.ndim - self.event_dim else stack(terms).sum(0)


class StackTransform(Transform):
    """A transform for each index along `dim`."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        self.bijective = all(each.bijective for each in tseq)
        self.domain = constraints.stack([each.domain for each in tseq], dim)
        self.codomain = constraints.stack([each.codomain for each in tseq], dim)

    def _each(self, method: str, *values: Tensor) -> Tensor:
        rows = zip(self.transforms, *(x.unbind(self.dim) for x in values), strict=True)
        return stack([getattr(each, method)(*parts) for each, *parts in rows], self.dim)

    def _call(self, x: Tensor) -> Tensor:
        return self._each("__call__", x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._each("_inv_call", y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._each("log_abs_det_jacobian", x, y)


# Functions of one number.


class _Rising(Transform):
    bijective, sign = True, 1
    domain = constraints.real


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside(shares: Tensor) -> Tensor:
    limits = finfo(shares.dtype)
    return shares.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept off 0 and 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x) + F.logsigmoid(-x)


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return F.logsigmoid(x)


def _log_slope_of_tanh(x: Tensor) -> Tensor:
    """`log(1 - tanh(x) ** 2)`, which stays finite where `tanh` rounds to 1."""
    return math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)


class TanhTransform(_Rising):
    """`tanh(x)`. It rounds to 1 beyond about 9, so use `cache_size=1` to score its samples."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_slope_of_tanh(x)


class CumulativeDistributionTransform(_Rising):
    """A distribution's `cdf`, which makes its samples uniform."""

    codomain = constraints.unit_interval

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution, self.domain = distribution, distribution.support

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


class AbsTransform(Transform):
    """`abs(x)`."""

    domain, codomain = constraints.real, constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class PowerTransform(Transform):
    """`x ** exponent`, of positive numbers."""

    bijective = True
    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Any:
        return self.exponent.sign()

    def _call(self, x: Tensor) -> Tensor:
        return x**self.exponent

    def _inverse(self, y: Tensor) -> Tensor:
        return y ** (1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Shape) -> Size:
        return broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape


class AffineTransform(Transform):
    """`loc + scale * x`. Its Jacobian is summed over the last `event_dim` dimensions."""

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim
        self.domain = self.codomain = _with_event_dim(constraints.real, event_dim)

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale)

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return sum_rightmost((zeros_like(x) + self.scale).abs().log(), self._event_dim)

    def forward_shape(self, shape: Shape) -> Size:
        return broadcast_shapes(shape, *(getattr(x, "shape", ()) for x in (self.loc, self.scale)))

    inverse_shape = forward_shape


# Functions of vectors and matrices.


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
    codomain = constraints.lower_cholesky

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
        return _left_before_each(self._laid_out(_log_slope_of_tanh(x) / 2))[..., :-1]

    def _call(self, x: Tensor) -> Tensor:
        taken = self._laid_out(x.tanh())
        return (taken + taken.new_ones(taken.shape[-1]).diag()) * self._log_left(x).exp()

    def _inverse(self, y: Tensor) -> Tensor:
        below, left = _below_diagonal(y), y.square().flip(-1).cumsum(-1).flip(-1)
        return (y[below] / left[below].sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_slope_of_tanh(x).sum(-1) + self._log_left(x).tril(-1).sum((-2, -1))

    def forward_shape(self, shape: Shape) -> Size:
        size = math.isqrt(2 * shape[-1]) + 1
        return _with_ending(shape, [size * (size - 1) // 2], (size, size))

    def inverse_shape(self, shape: Shape) -> Size:
        size = shape[-1]
        return _with_ending(shape, (size, size), [size * (size - 1) // 2])


def _below_diagonal(matrix: Tensor) -> tuple[Any, ...]:
    size = matrix.shape[-1]
    return (..., *tril_indices(size, size, -1, device=matrix.device))
