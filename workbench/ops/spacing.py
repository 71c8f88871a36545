"""Factories for a given number of points between two ends."""

from __future__ import annotations

import operator
from typing import Any

from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.ops.creation import blank, fill_range, finish, plain_number
from workbench.spec import dtypes
from workbench.spec.devices import META, DeviceLike, as_device
from workbench.spec.dtypes import DTypeLike, Kind, Number
from workbench.spec.kinds import layout as Layout
from workbench.spec.names import NamesLike


def _end(value: Operand, device: DeviceLike | None, function: str) -> Any:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"{function}: an end must be a number or 0-d, got {value._spec}")
    if isinstance(value, Tensor) and value.is_meta and as_device(device) is META:
        return 0j if value.is_complex() else 0
    return plain_number(value, function)


def _ends(
    start: Operand,
    end: Operand,
    dtype: DTypeLike | None,
    device: DeviceLike | None,
    out: Tensor | None,
    function: str,
) -> tuple[Number, Number, dtypes.dtype]:
    """The two ends as numbers, and the dtype of the points between them."""
    first, last = _end(start, device, function), _end(end, device, function)
    natural = dtypes.of_number_type(complex if isinstance(first + last, complex) else float)
    type = dtypes.as_dtype(dtype or (natural if out is None else out.dtype))
    if natural.is_complex and not type.is_complex:
        raise RuntimeError(f"{function}: complex ends do not fit the dtype {type.name}")
    if type is dtypes.bool:
        raise NotImplementedError(f"{function} is not implemented for bool")
    if type.kind is Kind.INTEGER:
        first, last = int(first), int(last)
    return first, last, type


def _fill_evenly(result: Tensor, first: Number, last: Number) -> Tensor:
    count = result._spec.numel
    return fill_range(
        result, first, (last - first) / (count - 1) if count > 1 else 0.0, last, count
    )


@public
def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    first, last, type = _ends(start, end, dtype, device, out, "linspace")
    result = blank((operator.index(steps),), type, device, names, out)
    return finish(_fill_evenly(result, first, last), requires_grad, out, layout)


@public
def logspace(
    start: Operand,
    end: Operand,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """`base` to the power of each number of `linspace(start, end, steps)`."""
    first, last, type = _ends(start, end, dtype, device, out, "logspace")
    wide = dtypes.promote_types(type, dtypes.float64)
    exponents = _fill_evenly(blank((operator.index(steps),), wide, device, names, out), first, last)
    return finish((float(base) ** exponents).to(type), requires_grad, out, layout)
