"""Reductions, scans and sorting. With no axis left, a result has the shape `(1,)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from workbench import linalg
from workbench.ops.pointwise.conditionals import where
from workbench.ops.reduction import scans, sums
from workbench.ops.reduction.extremes import amax, amin
from workbench.ops.reduction.sums import mean, nansum
from workbench.ops.tensors.factories import zeros_like
from workbench.spec import dtypes
from workbench.sym.operators.common import dimension, require, with_gradient
from workbench.sym.registry import operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor


def _axes(data: Tensor, axis: Integers | None, exclude: bool = False) -> Integers:
    named = {dimension(each, data.ndim) for each in axis or ()}
    require(len(named) == len(axis or ()), f"axis={axis} names an axis twice")
    return tuple(each for each in range(data.ndim) if not named or (each in named) != exclude)


def _product(data: Tensor, axes: Integers, keepdim: bool) -> Tensor:
    for axis in reversed(axes):
        data = data.prod(axis, keepdim)
    return data


def _extreme(reduce: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Elements that tie each get the whole gradient, where PyTorch shares it out."""

    def extreme(data: Tensor, axes: Integers, keepdim: bool) -> Tensor:
        result = with_gradient(
            data,
            lambda x: reduce(x, axes, True),
            lambda grad, output, x: where(x == output, grad, 0),
            data,
        )
        return result if keepdim else result.squeeze(axes)

    return extreme


def _declare(name: str, reduce: Callable[..., Tensor], *aliases: str) -> None:
    def reduction(
        data: Tensor, *, axis: Integers | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Tensor:
        axes = _axes(data, axis, exclude)
        return reduce(data, axes, keepdims) if axes else data

    reduction.__doc__ = f"`{name}` over some axes, over all the others (`exclude`), or over all."
    operator(name, *aliases)(reduction)


_declare("sum", sums.sum, "sum_axis")
_declare("mean", lambda x, *how: mean(x if x.is_floating_point() else x.double(), *how))
_declare("prod", _product)
_declare("nansum", nansum)
_declare("nanprod", lambda x, *how: _product(where(x.isnan(), 1, x), *how))
_declare("max", _extreme(amax), "max_axis")
_declare("min", _extreme(amin), "min_axis")


@operator("norm", result_dtype="out_dtype")
def norm(
    data: Tensor,
    *,
    ord: int = 2,
    axis: Integers | None = None,
    out_dtype: dtypes.dtype | None = None,
    keepdims: bool = False,
) -> Tensor:
    """The 1-norm or 2-norm of the elements along some axes, or of all."""
    require(ord in (1, 2), "ord must be 1 or 2")
    return linalg.vector_norm(data, ord, _axes(data, axis), keepdims)


@operator("argmax")
def argmax(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Where the largest element is, as a number of the data's dtype."""
    return data.argmax(axis, keepdims)


@operator("argmin")
def argmin(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """Where the smallest element is, as a number of the data's dtype."""
    return data.argmin(axis, keepdims)


@operator("argmax_channel")
def argmax_channel(data: Tensor) -> Tensor:
    """`argmax` along axis 1."""
    return data.argmax(1)


def _along(data: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (data.flatten(), 0) if axis is None else (data, axis)


@operator("_np_cumsum", "cumsum")
def cumsum(a: Tensor, *, axis: int | None = None, dtype: dtypes.dtype | None = None) -> Tensor:
    """The running total along an axis, or of the flattened data."""
    return scans.cumsum(*_along(a, axis), dtype=dtype)


def _sorted(data: Tensor, axis: int | None, is_ascend: bool) -> Any:
    data, axis = _along(data, axis)
    return data.sort(dim=axis, descending=not is_ascend, stable=True)


@operator("sort", outputs=lambda **_: ["output0"], stored_outputs=2)
def sort(data: Tensor, *, axis: int | None = -1, is_ascend: bool = True) -> Any:
    """The elements in order along an axis."""
    return _sorted(data, axis, is_ascend).values


@operator("argsort")
def argsort(
    data: Tensor,
    *,
    axis: int | None = -1,
    is_ascend: bool = True,
    dtype: dtypes.dtype = dtypes.float32,
) -> Any:
    """The positions that would put the elements in order along an axis."""
    return _sorted(data, axis, is_ascend).indices


def _top_dtypes(ret_typ: str, dtype: dtypes.dtype, **_: Any) -> list[dtypes.dtype | None]:
    return [None, dtype] if ret_typ == "both" else [dtype if ret_typ == "indices" else None]


_TOP_OUTPUTS = {"both": ["output0", "output1"], "value": ["output0"]}


@operator(
    "topk",
    outputs=lambda ret_typ, **_: _TOP_OUTPUTS.get(ret_typ, ["output"]),
    result_dtype=_top_dtypes,
)
def topk(
    data: Tensor,
    *,
    axis: int | None = -1,
    k: int = 1,
    ret_typ: Literal["indices", "value", "both", "mask"] = "indices",
    is_ascend: bool = False,
    dtype: dtypes.dtype = dtypes.float32,
) -> Tensor | list[Tensor]:
    """The `k` largest along an axis: their positions, their values, both, or a mask of them."""
    rows, axis = _along(data, axis)
    count = k if k > 0 else rows.shape[axis]
    values, indices = (each.narrow(axis, 0, count) for each in _sorted(rows, axis, is_ascend))
    if ret_typ == "mask":
        return zeros_like(rows).scatter(axis, indices, 1).view_as(data)
    return [values, indices] if ret_typ == "both" else values if ret_typ == "value" else indices
