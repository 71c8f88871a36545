"""Products of vectors, of tensors of any rank and of chains of matrices; and distances."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Tensor, aligned, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.composites import unnamed
from workbench.ops.linear import distances
from workbench.ops.linear.contractions import sum_of_products
from workbench.ops.linear.matrix_products import check_factors, outer, zeroed
from workbench.ops.matrices.batches import common_batch, matrices, named
from workbench.ops.shapes.concatenation import stack
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.dtypes import Kind, Number
from workbench.spec.spec import Dim, describe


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


# For each `compute_mode`, the number of rows above which Euclidean distances use a matrix product.
_ROWS_WITHOUT_PRODUCT = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": -1,
    "donot_use_mm_for_euclid_dist": math.inf,
}


def cross_along(
    input: Tensor, other: Tensor, *, dim: Dim = -1, out: Tensor | None = None
) -> Tensor:
    """The cross products of the vectors of length 3 along `dim`. The other dimensions broadcast."""
    other = aligned(other, expect_tensor(input, "cross").names)
    specs = input._spec, expect_tensor(other, "cross", "other")
    check_factors("cross", specs)
    at = specs[0].dim(dim)
    if input.ndim != other.ndim or {spec.shape[at : at + 1] for spec in specs} != {(3,)}:
        raise RuntimeError(
            f"cross: expected equally many dimensions, and length 3 in dimension {dim}, "
            f"got {describe(specs)}"
        )
    names = name_rules.pair_from_right([spec.names for spec in specs], input.ndim)
    a, b = unnamed(input).unbind(at), unnamed(other).unbind(at)
    result = stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], at)
    return mutation.deliver(result.rename(*names) if names else result, out)


@public
def cross(
    input: Tensor, other: Tensor, dim: Dim | None = None, *, out: Tensor | None = None
) -> Tensor:
    """`linalg.cross`, but by default along the *first* dimension of length 3."""
    spec = expect_tensor(input, "cross")
    if dim is None and 3 not in spec.shape:
        raise RuntimeError(f"cross: no dimension of size 3 in {spec}")
    return cross_along(input, other, dim=spec.shape.index(3) if dim is None else dim, out=out)


@public
def addr(
    input: Tensor,
    vec1: Tensor,
    vec2: Tensor,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * outer(vec1, vec2)`. A `beta` of 0 ignores `input`, NaN and all."""
    specs = [expect_tensor(each, "addr") for each in (input, vec1, vec2)]
    result = dtypes.promote_ranked([[spec.dtype for spec in specs]])
    wide = dtypes.in_registers(result)
    product = outer(vec1.to(wide), vec2.to(wide))
    if not shapes.can_expand(specs[0].shape, product.shape):
        raise RuntimeError(f"addr: {specs[0]} does not broadcast to the product {product._spec}")
    for factor in (beta, alpha):
        kind = dtypes.as_dtype(type(factor)).kind
        if kind > max(result.kind, Kind.INTEGER) or (kind is Kind.BOOL and result.kind > kind):
            raise RuntimeError(f"addr: a factor of {factor!r} does not suit {describe(specs)}")
    if result is dtypes.bool:
        beta, alpha = bool(beta), bool(alpha)
    start = zeroed(input) if beta == 0 else input.to(wide) * beta
    return mutation.deliver((start + product * alpha).to(result), out)


@public
def addr_(
    self: Tensor, vec1: Tensor, vec2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """In-place `addr`."""
    return mutation.apply_in_place(addr, self, vec1, vec2, beta=beta, alpha=alpha)


@public
def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The `p`-norm distance from each row of `x1` to each row of `x2`.

    Euclidean distances among more than 25 rows come from a matrix product, which loses digits for
    points that are close. `compute_mode="donot_use_mm_for_euclid_dist"` keeps them.
    """
    a, b = (matrices(x, "cdist", any_dtype=True) for x in (x1, x2))
    common_batch("cdist", x1, x2)
    if compute_mode not in _ROWS_WITHOUT_PRODUCT:
        raise ValueError(f"cdist: {compute_mode!r} is not one of {list(_ROWS_WITHOUT_PRODUCT)}")
    if not a.is_floating_point() or a.shape[-1] != b.shape[-1] or not p >= 0:
        raise RuntimeError(
            "cdist: expected floating-point rows of one length and p >= 0, "
            f"got {x1._spec}, {x2._spec} and p={p}"
        )
    a, b = (x.to(dtypes.in_registers(x.dtype)) for x in (a, b))
    if not a.shape[-1] or (
        p == 2 and max(a.shape[-2], b.shape[-2]) > _ROWS_WITHOUT_PRODUCT[compute_mode]
    ):
        result = distances.by_product(a, b)
    else:
        result = distances.BY_DIFFERENCES(a, b, float(p))
    return named(result.to(x1.dtype), [x1, x2], x1.names[-2], x2.names[-2])
