"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, overload

from workbench.core import mutation, promotion, return_types
from workbench.core.base import Tensor
from workbench.core.dispatch import public, public_partial
from workbench.core.formula import Pointwise, RowOp
from workbench.core.return_types import MinAndMax, ValuesAndIndices
from workbench.kernels import rows
from workbench.kernels.expression import Expr, where
from workbench.ops.pointwise.conditionals import MAXIMUM, MINIMUM
from workbench.ops.reduction.sums import reduced_dims
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec.spec import Dim, Dims

Pair = tuple[Tensor, Tensor]
Result = TypeVar("Result")


def deliver_pair(
    kind: Callable[[Tensor, Tensor], Result], values: Tensor, indices: Tensor, out: Pair | None
) -> Result:
    first, second = out or (None, None)
    return kind(mutation.deliver(values, first), mutation.deliver(indices, second))


class _Extreme:
    """The ops that exist once for the maximum and once for the minimum."""

    def __init__(self, name: str, fold: rows.Fold, elementwise: Pointwise) -> None:
        def position(x: Expr) -> Expr:
            return rows.first_position(rows.is_chosen(x, fold.total(x)))

        self.name, self.elementwise = name, elementwise
        self.result = getattr(return_types, name)
        # Ties share the gradient here, but in `located` it all goes to the index that is returned.
        self.value = RowOp(f"a{name}", promotion.ordered, lambda x: fold.total(x))
        self.overall = RowOp(
            name, promotion.ordered, lambda x: fold.total(x), node=f"{name.title()}Backward1"
        )
        self.position = RowOp(f"arg{name}", promotion.real_numbers, position)
        self.located = RowOp(
            name,
            promotion.ordered,
            lambda x: (fold.total(x), position(x)),
            gradient=lambda grad, out, x: where(rows.position() == out[1], grad, 0),
        )

    def call(self, input: Tensor, dim: Any, keepdim: bool, other: Any, out: Any) -> Any:
        if isinstance(dim, Tensor) and other is None:
            dim, other = None, dim
        if other is not None:
            if dim is not None:
                raise ValueError(f"{self.name} takes either `dim` or `other`, but not both")
            other = (
                as_tensor(other, device=input.device) if isinstance(other, list | tuple) else other
            )
            return self.elementwise.binary(input, other, out)
        if dim is None:
            return mutation.deliver(_choose(self.overall, input, None, False)[0], out)
        values, indices = _choose(self.located, input, [dim], keepdim)
        return deliver_pair(self.result, values, indices, out)


def _choose(op: RowOp, input: Tensor, dim: Dims, keepdim: bool) -> list[Tensor]:
    dims, spec = reduced_dims(input, dim, op.__name__), input._spec
    if not spec.numel and any(spec.shape[each] == 0 for each in dims):
        is_whole = dim is None and not op.__name__.startswith("arg")
        error = RuntimeError if is_whole else IndexError
        raise error(f"{op.__name__}(): there is no element to choose along {list(dims)} of {spec}")
    return op(dims, keepdim, input)


_MAX, _MIN = _Extreme("max", rows.MAX, MAXIMUM), _Extreme("min", rows.MIN, MINIMUM)


@overload
def max(
    input: Tensor, dim: Tensor | None = None, *, other: Any = None, out: Tensor | None = None
) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: Dim, keepdim: bool = False, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices: ...
@public
def max(
    input: Tensor,
    dim: Dim | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Any = None,
    axis: Dim | None = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """The largest element; along `dim`, the values and their indices; with `other`, elementwise."""
    return _MAX.call(input, dim if axis is None else axis, keepdim or keepdims, other, out)


def _reduction(
    op: RowOp,
    input: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    axis: Dims = None,
    keepdims: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    dims = dim if axis is None else axis
    return mutation.deliver(_choose(op, input, dims, keepdim or keepdims)[0], out)


amax = public_partial(
    "amax", _reduction, _MAX.value, "The largest values over any dimensions, without indices."
)
amin = public_partial(
    "amin", _reduction, _MIN.value, "The smallest values over any dimensions, without indices."
)


argmax = public_partial(
    "argmax",
    _reduction,
    _MAX.position,
    "The index of the first largest element along `dim`, or in the flattened tensor.",
)
argmin = public_partial(
    "argmin",
    _reduction,
    _MIN.position,
    "The index of the first smallest element along `dim`, or in the flattened tensor.",
)


@overload
def min(
    input: Tensor, dim: Tensor | None = None, *, other: Any = None, out: Tensor | None = None
) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: Dim, keepdim: bool = False, *, out: tuple[Tensor, Tensor] | None = None
) -> ValuesAndIndices: ...
@public
def min(
    input: Tensor,
    dim: Dim | Tensor | None = None,
    keepdim: bool = False,
    *,
    other: Any = None,
    axis: Dim | None = None,
    keepdims: bool = False,
    out: Any = None,
) -> Any:
    """The least element; along `dim`, the values and their indices; with `other`, elementwise."""
    return _MIN.call(input, dim if axis is None else axis, keepdim or keepdims, other, out)


_BOTH = RowOp("aminmax", promotion.ordered, lambda x: (rows.min(x), rows.max(x)))


@public
def aminmax(
    input: Tensor,
    *,
    dim: Dim | None = None,
    keepdim: bool = False,
    out: tuple[Tensor, Tensor] | None = None,
) -> MinAndMax:
    """`amin` and `amax` in one pass, along `dim` or over everything."""
    lowest, highest = _choose(_BOTH, input, dim, keepdim)
    return deliver_pair(return_types.aminmax, lowest, highest, out)
