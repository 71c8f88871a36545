"""NumPy's ways to cut a tensor into views."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.slicing import split_with_sizes
from workbench.spec import dtypes, shapes
from workbench.spec.spec import Dim


@public
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: Dim = 0
) -> tuple[Tensor, ...]:
    """Views along `dim`: a number of them, as even as can be, or cut at the given positions."""
    spec, cuts = expect_tensor(input, "tensor_split"), indices_or_sections
    if not spec.ndim:
        raise RuntimeError(f"tensor_split needs at least one dimension, got {spec}")
    if isinstance(cuts, Tensor):
        if cuts.ndim > 1 or cuts.dtype is not dtypes.int64:
            raise RuntimeError(
                f"tensor_split: expected an int64 number or vector, got {cuts._spec}"
            )
        return tensor_split(input, cuts.tolist(), dim)
    at = spec.dim(dim)
    if isinstance(cuts, Sequence):
        ends = itertools.pairwise((0, *shapes.integers(cuts), spec.shape[at]))
        return tuple(input[(slice(None),) * at + (slice(*pair),)] for pair in ends)
    if operator.index(cuts) <= 0:
        raise RuntimeError(f"tensor_split: number of sections must be larger than 0, got {cuts}")
    length, longer = divmod(spec.shape[at], cuts)
    return split_with_sizes(input, [length + (index < longer) for index in range(cuts)], at)


def _split_evenly(
    input: Tensor, cuts: int | Sequence[int], dim: int, ndim: int, function: str
) -> tuple[Tensor, ...]:
    spec = expect_tensor(input, function)
    if spec.ndim < ndim:
        raise RuntimeError(f"{function} requires at least {ndim} dimensions, got {spec}")
    at = min(dim, spec.ndim - 1)
    if not isinstance(cuts, Sequence) and (operator.index(cuts) <= 0 or spec.shape[at] % cuts):
        raise RuntimeError(f"{function}: dimension {at} of {spec} is not divisible by {cuts}")
    return tensor_split(input, cuts, at)


@public
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dimension 0. A number of sections must divide it evenly."""
    return _split_evenly(input, indices_or_sections, 0, 2, "vsplit")


@public
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`vsplit` along dimension 1, or along a vector."""
    return _split_evenly(input, indices_or_sections, 1, 1, "hsplit")


@public
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`vsplit` along dimension 2."""
    return _split_evenly(input, indices_or_sections, 2, 3, "dsplit")
