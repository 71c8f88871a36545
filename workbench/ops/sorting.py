"""Sorting, and the ops that pick elements by rank."""

from __future__ import annotations

import math
from typing import overload

from workbench.core import promotion
from workbench.core.base import Tensor, allocate, expect_tensor
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.expression import Expr, cast, where
from workbench.kernels.faults import fault_error
from workbench.ops.extremes import ValuesAndIndices, deliver_pair
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Dim, Spec

__all__ = ["argsort", "median", "sort", "topk"]


def _sort_key(x: Expr, descending: Expr) -> Expr:
    """An int64 that orders as `x` does, with NaN last, so that one kernel sorts every dtype."""
    if x.dtype.is_floating_point:
        size = cast(
            scalar.reinterpret(abs(x), dtypes.int64 if x.dtype is dtypes.float64 else dtypes.int32),
            dtypes.int64,
        )
        key = where(scalar.isnan(x), 2**63 - 1, where(x < 0, -size, size))
    else:
        key = cast(x, dtypes.int64)
    return where(descending, ~key, key)


SORT_KEY = Pointwise("sort", promotion.ordered, _sort_key, own_dtype=["descending"])


@plan_cache
def _sorter(keys: Spec) -> Launch:
    return backend_for(keys.device).sort(keys.device, keys.numel // keys.shape[-1], keys.shape[-1])


def argsort(
    input: Tensor, dim: Dim = -1, descending: bool = False, *, stable: bool = False
) -> Tensor:
    """The indices that sort `input` along `dim`. Equal elements always keep their order."""
    spec = expect_tensor(input, "argsort")
    at = spec.dim(dim)
    keys = SORT_KEY(input.detach().movedim(at, -1), bool(descending)).contiguous()
    order = allocate(keys._spec)
    if not spec.ndim or not spec.numel:
        order.zero_()
    elif status := _sorter(keys._spec).run(keys._address, order._address):
        raise fault_error(status, f"sort of {spec}")
    return order.movedim(-1, at).contiguous().detach()


def sort(
    input: Tensor,
    dim: Dim = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The elements in order along `dim`, and where each came from. NaN counts as the largest."""
    order = argsort(input, dim, descending)
    return deliver_pair(input.gather(dim, order), order, out)


def topk(
    input: Tensor,
    k: int,
    dim: Dim = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> ValuesAndIndices:
    """The `k` largest or smallest elements along `dim`, in order, and their indices."""
    spec = expect_tensor(input, "topk")
    if not 0 <= k <= (spec.shape or (1,))[spec.dim(dim)]:
        raise RuntimeError(f"topk: k={k} is out of range for dimension {dim} of {spec}")
    order = argsort(input, dim, largest)
    order = order.narrow_copy(dim, 0, k) if spec.ndim else order
    return deliver_pair(input.gather(dim, order), order, out)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(
    input: Tensor, dim: Dim, keepdim: bool = False, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices: ...
def median(
    input: Tensor,
    dim: Dim | None = None,
    keepdim: bool = False,
    *,
    out: tuple[Tensor, Tensor] | None = None,
) -> Tensor | ValuesAndIndices:
    """The middle element, the lower of two, or NaN if there is one; along `dim`, with indices."""
    spec = expect_tensor(input, "median")
    if dim is None:
        return _overall_median(input)
    at = spec.dim(dim)
    if not spec.ndim:
        return sort(input, out=out)
    if not spec.shape[at]:
        raise IndexError(f"median(): dimension {at} of {spec} is empty")
    middle = argsort(input, at).narrow(at, (spec.shape[at] - 1) // 2, 1)
    has_nan, first_nan = input.isnan().max(at, keepdim=True)
    indices = first_nan.where(has_nan, middle)
    values = input.gather(at, indices)
    return deliver_pair(
        *((values, indices) if keepdim else (values.squeeze(at), indices.squeeze(at))), out
    )


def _overall_median(input: Tensor) -> Tensor:
    if not input.numel():
        return input.sum().to(input.dtype) * (math.nan if input.is_floating_point() else 0)
    value = median(input.detach().reshape(-1), 0).values
    if not input.requires_grad:
        return value
    # Every element that equals the median gets an equal share of the gradient.
    ties = (input == value) | input.isnan()
    return input.where(ties, -math.inf).max()
