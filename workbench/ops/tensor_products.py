"""Products of tensors of any rank, and of chains of matrices."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.composing import unnamed
from workbench.ops.einstein import sum_of_products
from workbench.ops.products import check_factors
from workbench.spec import names as name_rules
from workbench.spec.spec import describe


@public
def tensordot(a: Tensor, b: Tensor, dims: Any = 2, out: Tensor | None = None) -> Tensor:
    """Sum the product over the last `dims` dimensions of `a` and the first `dims` of `b`.

    `dims` may also be two lists of dimensions, one for each. The result has the other dimensions.
    """
    specs = expect_tensor(a, "tensordot", "a"), expect_tensor(b, "tensordot", "b")
    check_factors("tensordot", specs)
    if isinstance(dims, Tensor):
        dims = dims.item() if dims.numel() == 1 else dims.tolist()
    if not isinstance(dims, list | tuple):
        count = operator.index(dims)
        if not 0 <= count <= min(a.ndim, b.ndim):
            raise RuntimeError(f"tensordot: dims={count} is out of range for {describe(specs)}")
        dims = range(-count, 0), range(count)
    left, right = (spec.dims(each) for spec, each in zip(specs, dims, strict=True))
    if len(left) != len(right) or any(
        a.shape[i] != b.shape[j] and 1 not in (a.shape[i], b.shape[j])
        for i, j in zip(left, right, strict=True)
    ):
        raise RuntimeError(
            f"tensordot: dimensions {list(left)} and {list(right)} of {describe(specs)} differ"
        )
    first = tuple(range(a.ndim))
    second = tuple(
        left[right.index(dim)] if dim in right else a.ndim + dim for dim in range(b.ndim)
    )
    output = tuple(label for label in first + second if label not in left)
    return deliver(sum_of_products("tensordot", (a, b), (first, second), output), out)


@public
def inner(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The dot products of all pairs of vectors, one along the last dimension of each tensor."""
    specs = expect_tensor(input, "inner"), expect_tensor(other, "inner", "other")
    if not input.ndim or not other.ndim:
        return deliver(input * other, out)
    if input.shape[-1] != other.shape[-1]:
        raise RuntimeError(f"inner: the last dimensions must match, got {describe(specs)}")
    return tensordot(input, other, (-1, -1), out)


@public
def kron(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    ndim = max(expect_tensor(input, "kron").ndim, expect_tensor(other, "kron", "other").ndim)
    outer, block = ((1,) * (ndim - x.ndim) + tuple(x.shape) for x in (input, other))
    a = unnamed(input).reshape([each for size in outer for each in (size, 1)])
    b = unnamed(other).reshape([each for size in block for each in (1, size)])
    result = (a * b).reshape(list(map(operator.mul, outer, block)))
    if input.has_names() or other.has_names():  # Where two names merge, neither fits.
        pairs = zip(*((None,) * (ndim - x.ndim) + x.names for x in (input, other)), strict=True)
        names = name_rules.tidy((x or y) if None in (x, y) or x == y else None for x, y in pairs)
        result = result.rename(*names) if names else result
    return deliver(result, out)


def multi_dot(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """The product of several matrices, in the order that is least work. The ends may be vectors."""
    specs = [expect_tensor(tensor, "multi_dot", "tensors") for tensor in tensors]
    ranks = [spec.ndim for spec in specs]
    if len(ranks) < 2 or {ranks[0], ranks[-1]} - {1, 2} or set(ranks[1:-1]) - {2}:
        raise RuntimeError(
            f"multi_dot: expected two or more matrices, or vectors at the ends, "
            f"got {describe(specs)}"
        )
    check_factors("multi_dot", specs)
    chain = list(tensors)
    chain[0] = chain[0].unsqueeze(0) if ranks[0] == 1 else chain[0]
    chain[-1] = chain[-1].unsqueeze(1) if ranks[-1] == 1 else chain[-1]
    sizes = [matrix.shape[0] for matrix in chain] + [chain[-1].shape[1]]

    @functools.cache
    def best_split(start: int, stop: int) -> tuple[int, int]:
        """The multiplications that `chain[start:stop]` takes, and where to split it for that."""
        costs = [
            (
                best_split(start, at)[0]
                + best_split(at, stop)[0]
                + sizes[start] * sizes[at] * sizes[stop],
                at,
            )
            for at in range(start + 1, stop)
        ]
        return min(costs, default=(0, start))

    def product(start: int, stop: int) -> Tensor:
        at = best_split(start, stop)[1]
        return chain[start] if at == start else product(start, at) @ product(at, stop)

    result = product(0, len(chain))
    result = result.squeeze(1) if ranks[-1] == 1 else result
    return deliver(result.squeeze(0) if ranks[0] == 1 else result, out)


@public
def chain_matmul(*matrices: Tensor, out: Tensor | None = None) -> Tensor:
    """The older spelling of `linalg.multi_dot`, for one or more matrices."""
    specs = [expect_tensor(matrix, "chain_matmul", "matrices") for matrix in matrices]
    if {spec.ndim for spec in specs} != {2}:
        raise RuntimeError(f"chain_matmul: expected one or more matrices, got {describe(specs)}")
    return multi_dot(matrices, out=out) if specs[1:] else deliver(matrices[0].clone(), out)
