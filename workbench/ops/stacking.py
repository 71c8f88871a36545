"""NumPy's ways to put tensors together, and grids of all combinations."""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.ops.composing import laid_along, named, unnamed
from workbench.ops.creation import arange
from workbench.ops.joining import cat, stack, tensor_specs
from workbench.spec import dtypes
from workbench.spec import names as name_rules
from workbench.spec.spec import describe


def _as_vector(tensor: Tensor) -> Tensor:
    return tensor if expect_tensor(tensor, "atleast_1d").ndim else tensor.unsqueeze(0)


def _as_matrix(tensor: Tensor) -> Tensor:
    tensor = _as_vector(tensor)
    return tensor if tensor._spec.ndim > 1 else tensor.unsqueeze(0)


def _as_volume(tensor: Tensor) -> Tensor:
    tensor = _as_matrix(tensor)
    return tensor if tensor._spec.ndim > 2 else tensor.unsqueeze(2)


def _as_column(tensor: Tensor) -> Tensor:
    tensor = _as_vector(tensor)
    return tensor if tensor._spec.ndim > 1 else tensor.unsqueeze(1)


def _for_one_or_each(function: Callable[[Tensor], Tensor], tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], Tensor):
        return function(tensors[0])
    return tuple(map(function, tensors[0] if len(tensors) == 1 else tensors))


@public
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dimension."""
    return _for_one_or_each(_as_vector, tensors)


@public
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return _for_one_or_each(_as_matrix, tensors)


@public
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dimensions: `[n]` is `[1, n, 1]`, `[m, n]` is `[m, n, 1]`."""
    return _for_one_or_each(_as_volume, tensors)


@public
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join side by side: along dimension 1, or end to end for vectors."""
    first = tensor_specs(tensors, "hstack")[0]
    return cat([_as_vector(each) for each in tensors], int(first.ndim > 1), out=out)


@public
def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join one below the other, along dimension 0. A vector counts as a row."""
    tensor_specs(tensors, "vstack")
    return cat([_as_matrix(each) for each in tensors], 0, out=out)


@public
def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join one behind the other, along dimension 2, after `atleast_3d`."""
    tensor_specs(tensors, "dstack")
    return cat([_as_volume(each) for each in tensors], 2, out=out)


@public
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join side by side, along dimension 1. A vector counts as a column."""
    tensor_specs(tensors, "column_stack")
    return cat([_as_column(each) for each in tensors], 1, out=out)


@public
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these blocks down its diagonal, and zeros elsewhere."""
    if not tensors:
        return arange(0.0).unsqueeze(0)
    blocks = [_as_matrix(each) for each in tensors]
    specs = [block._spec for block in blocks]
    if any(spec.ndim > 2 for spec in specs):
        raise RuntimeError(f"block_diag: a block has at most 2 dimensions, got {describe(specs)}")
    common_device(specs, "block_diag")
    tops, lefts = (
        list(itertools.accumulate((spec.shape[dim] for spec in specs), initial=0)) for dim in (0, 1)
    )
    type = dtypes.promote_ranked([[spec.dtype for spec in specs]])
    result = blocks[0].new_zeros(tops[-1], lefts[-1], dtype=type)
    for index, block in enumerate(blocks):
        result[tops[index] : tops[index + 1], lefts[index] : lefts[index + 1]] = unnamed(block)
    return named(result, name_rules.pair_from_right((spec.names for spec in specs), 2))


@public
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view that holds its coordinate at every point of their grid.

    With `indexing="ij"` dimension k follows vector k; `"xy"` swaps the first two, as plots do.
    """
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    specs = tensor_specs(vectors, "meshgrid")
    common_device(specs, "meshgrid")
    if any(spec.ndim > 1 or spec.dtype is not specs[0].dtype for spec in specs):
        raise RuntimeError(f"meshgrid expects vectors of one dtype, got {describe(specs)}")
    if indexing is None:
        warnings.warn("meshgrid: pass indexing='ij' or indexing='xy'; using 'ij'", stacklevel=2)
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    order = list(range(len(specs)))
    if indexing == "xy":
        order[:2] = reversed(order[:2])
    shape = [specs[each].numel for each in order]
    names = name_rules.tidy((specs[each].names or (None,))[0] for each in order)
    return tuple(
        named(laid_along(vector, dim, len(shape)).expand(shape), names)
        for vector, dim in zip(vectors, order, strict=True)
    )


@public
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Every way to take one element from each vector, a row each, as `itertools.product` does."""
    specs = tensor_specs(tensors, "cartesian_prod")
    if any(spec.ndim != 1 for spec in specs):
        raise RuntimeError(f"cartesian_prod expects vectors, got {describe(specs)}")
    if len(tensors) == 1:
        return tensors[0]
    return stack(meshgrid(*tensors, indexing="ij"), -1).flatten(0, -2)


@public
def combinations(vector: Tensor, /, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Every choice of `r` elements of a vector, a row each, as `itertools.combinations` does."""
    spec = expect_tensor(vector, "combinations")
    if spec.ndim != 1 or operator.index(r) < 0:
        raise RuntimeError(f"combinations expects a vector and r >= 0, got {spec} and r={r}")
    if not r:
        return unnamed(vector)[:0].clone()
    # Extend each choice so far by every position that may follow its last one.
    positions = arange(spec.numel)
    chosen = positions.unsqueeze(1)
    for _ in range(r - 1):
        rows, added = (chosen[:, -1:] < positions + bool(with_replacement)).nonzero(as_tuple=True)
        chosen = column_stack([chosen[rows], added])
    return vector.take(chosen)


@public
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A matrix whose columns are the powers of the vector `x`, from `N - 1` down to 0."""
    spec = expect_tensor(x, "vander", "x")
    count = spec.numel if N is None else operator.index(N)
    if spec.ndim != 1 or count < 0:
        raise RuntimeError(f"vander expects a vector and N >= 0, got {spec} and N={N}")
    factors = x.unsqueeze(1).where(arange(count, device=spec.device) > 0, x.new_ones(()))
    return factors.cumprod(1) if increasing else factors.cumprod(1).flip(1)


row_stack = vstack
