"""Transforms made of others."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from workbench.distributions import constraints
from workbench.distributions.distribution import sum_rightmost
from workbench.distributions.transforms.base import Shape, Transform, with_event_dim
from workbench.ops.shapes.concatenation import cat, stack
from workbench.ops.tensors.factories import zeros_like
from workbench.spec.shapes import Size
from workbench.tensor import Tensor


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
        self.domain = with_event_dim(parts[0].domain if parts else constraints.real, needed)
        last = parts[-1].codomain if parts else constraints.real
        self.codomain = with_event_dim(last, needed + gained)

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
