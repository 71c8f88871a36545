"""Writing to the elements that an index tensor points at, or combining values with them.

`scatter` has one index for each element, the `index_*` ops one for each slice, and `put` indexes
the flattened tensor. They differ only in the `Selection` that they build.
"""

from __future__ import annotations

import math

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, aligned, expect_tensor
from workbench.core.dispatch import public
from workbench.core.primitive import Mutation
from workbench.kernels import rows
from workbench.ops.composites import laid_along, length_along, named, paired, unnamed
from workbench.ops.indexing.gathers import (
    check_source,
    elementwise_selection,
    flat_selection,
    paired_source,
    slab_selection,
)
from workbench.ops.indexing.selection import PUT, PUT_ADDING, TAKE, Selection, can_lend, put_values
from workbench.ops.rescaling import HEADROOM
from workbench.ops.tensors.copies import check_fill_value
from workbench.spec import dtypes, names as name_rules
from workbench.spec.dtypes import Kind, Number
from workbench.spec.spec import Dim
from workbench.spec.strides import contiguous_format


def _count(in_target: Tensor, selection: Selection, in_values: Tensor | bool) -> Tensor:
    """For each element, how many of itself and the values sent to it meet a condition."""
    counted = in_values.long() if isinstance(in_values, Tensor) else int(in_values)
    return PUT_ADDING.in_place(in_target.long(), selection, counted)


def _tie_share(
    grad: Tensor, out: Tensor, target: Tensor, selection: Selection, values: Tensor
) -> Tensor:
    """All that equal a maximum or minimum share its gradient."""
    return grad / _count(target == out, selection, values == TAKE(out, selection))


def _extreme(fold: rows.Fold) -> Mutation:
    return Mutation(
        "scatter_reduce",
        lambda target, selection, values: put_values(target, selection, values, fold),
        target=lambda grad, out, target, selection, values: (
            _tie_share(grad, out, target, selection, values) * (target == out)
        ),
        values=lambda grad, out, target, selection, values: (
            TAKE(_tie_share(grad, out, target, selection, values), selection)
            * (values == TAKE(out, selection))
        ),
    )


def _factor_gradient(
    grad: Tensor, out: Tensor, target: Tensor, selection: Selection, values: Operand, own: bool
) -> Tensor:
    """A factor gets the product of the other factors, which for a zero is no quotient."""
    sent = values if isinstance(values, Tensor) else target.new_full((), values)
    zeros = _count(target == 0, selection, sent == 0)
    rest = PUT_MULTIPLYING.on_copy(
        target.where(target != 0, 1), selection, sent.where(sent != 0, 1)
    )
    # Always zero, but the second derivative beside exactly two zeros comes from this sum.
    zero = PUT_ADDING.on_copy(target.where(target == 0, 0), selection, sent.where(sent == 0, 0))
    factor = target if own else sent
    if not own:
        grad, out, zeros, rest, zero = (TAKE(x, selection) for x in (grad, out, zeros, rest, zero))
    at_zero = rest * (zero - factor).where(zeros == 2, zeros == 1)
    return grad * at_zero.where(factor == 0, out / factor.where(factor != 0, 1))


PUT_MULTIPLYING: Mutation = Mutation(
    "scatter_reduce",
    lambda target, selection, values: put_values(target, selection, values, rows.PRODUCT),
    target=lambda grad, out, target, selection, values: _factor_gradient(
        grad, out, target, selection, values, own=True
    ),
    values=lambda grad, out, target, selection, values: _factor_gradient(
        grad, out, target, selection, values, own=False
    ),
)
_REDUCTIONS = {
    "sum": (PUT_ADDING, rows.SUM),
    "mean": (PUT_ADDING, rows.SUM),
    "prod": (PUT_MULTIPLYING, rows.PRODUCT),
    "amax": (_extreme(rows.MAX), rows.MAX),
    "amin": (_extreme(rows.MIN), rows.MIN),
}


def _reduce_into(
    input: Tensor, selection: Selection, values: Operand, reduce: str, include_self: bool
) -> Tensor:
    spec = input._spec
    kind = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    if kind not in _REDUCTIONS:
        raise RuntimeError(f"reduce must be one of {', '.join(_REDUCTIONS)}, got {reduce!r}")
    op, fold = _REDUCTIONS[kind]
    if (spec.dtype.is_complex and fold is not rows.SUM) or (
        spec.dtype is dtypes.bool and kind == "mean"
    ):
        raise NotImplementedError(f"scattering by {reduce} is not implemented for {spec}")

    def combined(start: Tensor, terms: Operand, working: dtypes.dtype) -> Tensor:
        if working is spec.dtype and include_self:
            return op.on_copy(start, selection, terms)
        result = start.to(working, copy=True)
        if not include_self:
            PUT.in_place(result, selection, fold.identity(spec.dtype)[0])
        return op.in_place(result, selection, terms)

    def counts() -> Tensor:
        type = dtypes.int32 if math.prod(selection.shape) < 2**31 - 1 else dtypes.int64
        itself = input.new_full(spec.shape, include_self, dtype=type)
        return PUT_ADDING.in_place(itself, selection, 1).clamp_(min=1)

    if kind != "mean":
        return combined(input, values, spec.dtype)
    if spec.dtype.kind is Kind.INTEGER:
        total = combined(input, values, spec.dtype)
        return total.div(counts(), rounding_mode="floor").to(spec.dtype)
    # The sum may be too large for the dtype where the mean is not.
    wide = dtypes.promote_types(spec.dtype, dtypes.float64)
    total = combined(input, values, wide)
    if wide is not spec.dtype:
        return total.div_(counts()).to(spec.dtype)
    # No dtype is wider than this one, so where the sum overflows, use that of smaller terms.
    shrunk, count = combined(input / HEADROOM, values / HEADROOM, wide), counts()
    return (total / count).where(total.isfinite(), shrunk / count * HEADROOM)


def _scatter_arguments(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    src: Operand | None,
    function: str,
    in_place: bool = False,
) -> tuple[Selection, Operand]:
    """The selection, and the part of `src` that the index covers."""
    spec = expect_tensor(input, function)
    is_lent = not in_place and can_lend(input, src)
    selection = elementwise_selection(spec, dim, index, function, is_lent)
    if not isinstance(src, Tensor):
        return selection, check_fill_value(src, spec.dtype)
    if src._spec.names is None and check_source(spec, src, function).shape == selection.shape:
        return selection, src
    src = paired_source(src, spec, selection, aligned(index, spec.names)._spec.names, function)
    room, sizes = check_source(spec, src, function).shape or (1,), selection.shape or (1,)
    if 0 in sizes:
        return selection, src.flatten()[:0].reshape(sizes)
    if len(room) != len(sizes) or any(a > b for a, b in zip(sizes, room, strict=True)):
        raise RuntimeError(
            f"{function}: the index {index._spec} must be no larger than the source {src._spec}"
        )
    if src._spec.shape != selection.shape:
        src = src.reshape(room)[tuple(slice(size) for size in sizes)].reshape(selection.shape)
    return selection, src


def _scatter_op(reduce: str | None) -> Mutation:
    if reduce not in (None, "add", "multiply"):
        raise RuntimeError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
    return PUT if reduce is None else PUT_ADDING if reduce == "add" else PUT_MULTIPLYING


@public
def scatter(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """A copy of `input` with, for `dim=1`, `result[i, index[i, j]] = src[i, j]`."""
    arguments = _scatter_arguments(input, dim, index, value if src is None else src, "scatter")
    return mutation.deliver(_scatter_op(reduce).on_copy(input, *arguments), out)


@public
def scatter_(
    self: Tensor,
    dim: Dim,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """In-place `scatter`."""
    source = value if src is None else src
    arguments = _scatter_arguments(self, dim, index, source, "scatter_", in_place=True)
    return _scatter_op(reduce).in_place(self, *arguments)


@public
def scatter_add(
    input: Tensor, dim: Dim, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`scatter` that adds, so that all the values sent to one place count."""
    arguments = _scatter_arguments(input, dim, index, src, "scatter_add")
    return mutation.deliver(PUT_ADDING.on_copy(input, *arguments), out)


@public
def scatter_add_(self: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor:
    """In-place `scatter_add`."""
    arguments = _scatter_arguments(self, dim, index, src, "scatter_add_", in_place=True)
    return PUT_ADDING.in_place(self, *arguments)


@public
def scatter_reduce(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """`scatter` that combines all that is sent to one place: sum, prod, mean, amax or amin.

    Without `include_self`, an element that receives something takes no part itself.
    """
    arguments = _scatter_arguments(input, dim, index, src, "scatter_reduce")
    return mutation.deliver(_reduce_into(input, *arguments, reduce, include_self), out)


@public
def scatter_reduce_(
    self: Tensor, dim: Dim, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """In-place `scatter_reduce`."""
    return mutation.apply_in_place(
        scatter_reduce, self, dim, index, src, reduce, include_self=include_self
    )


def _slab_arguments(
    input: Tensor, dim: Dim, index: Tensor, source: Tensor, function: str, alpha: Number = 1
) -> tuple[Selection, Tensor]:
    spec = expect_tensor(input, function)
    selection = slab_selection(spec, dim, index, function)
    given = check_source(spec, source, function)
    if given.shape == selection.shape and given.names is None and alpha == 1:
        return selection, source
    if given.names is not None:
        dims = [0 if each is None else None for each in selection.carried]
        index_names = name_rules.follow(index._spec.names, dims)
        source = paired_source(source, spec, selection, index_names, function)
        given = source._spec
    if (given.shape or (1,)) != (selection.shape or (1,)):
        raise RuntimeError(
            f"{function}: the source {given} must have the shape {list(selection.shape)}, which is "
            f"one slice of {spec} for each index"
        )
    if alpha != 1:
        source = source * source.new_full((), alpha)
    return selection, source if given.shape == selection.shape else source.reshape(selection.shape)


@public
def index_add(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    source: Tensor,
    *,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """A copy of `input` with, for `dim=0`, `result[index[i]] += alpha * source[i]`."""
    arguments = _slab_arguments(input, dim, index, source, "index_add", alpha)
    result = PUT_ADDING.on_copy(input, *arguments)
    return result if out is None else mutation.deliver(result, out)


@public
def index_add_(
    self: Tensor, dim: Dim, index: Tensor, source: Tensor, *, alpha: Number = 1
) -> Tensor:
    """In-place `index_add`."""
    arguments = _slab_arguments(self, dim, index, source, "index_add_", alpha)
    return PUT_ADDING.in_place(self, *arguments)


@public
def index_copy(
    input: Tensor, dim: Dim, index: Tensor, source: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """A copy of `input` with, for `dim=0`, `result[index[i]] = source[i]`."""
    arguments = _slab_arguments(input, dim, index, source, "index_copy")
    return mutation.deliver(PUT.on_copy(input, *arguments), out)


@public
def index_copy_(self: Tensor, dim: Dim, index: Tensor, source: Tensor) -> Tensor:
    """In-place `index_copy`."""
    return PUT.in_place(self, *_slab_arguments(self, dim, index, source, "index_copy_"))


@public
def index_reduce(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """`index_add` with another way to combine, as in `scatter_reduce`."""
    arguments = _slab_arguments(input, dim, index, source, "index_reduce")
    return mutation.deliver(_reduce_into(input, *arguments, reduce, include_self), out)


@public
def index_reduce_(
    self: Tensor, dim: Dim, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """In-place `index_reduce`."""
    return mutation.apply_in_place(
        index_reduce, self, dim, index, source, reduce, include_self=include_self
    )


@public
def index_fill(input: Tensor, dim: Dim, index: Tensor, value: Operand) -> Tensor:
    """A copy of `input` with `value` in the slices at the positions `index` along `dim`."""
    expect_tensor(input, "index_fill")
    return index_fill_(input.clone(), dim, index, value)


@public
def index_fill_(self: Tensor, dim: Dim, index: Tensor, value: Operand) -> Tensor:
    """In-place `index_fill`."""
    spec = self._spec
    at, number = spec.dim(dim), check_fill_value(value, spec.dtype)
    if spec.ndim and not isinstance(number, Tensor):
        return PUT.in_place(self, slab_selection(spec, at, index, "index_fill", wraps=True), number)
    # By a mask, so that an index that is given twice counts once in the gradient of the value.
    mask = index_fill_(self.new_zeros(length_along(spec, at), dtype=dtypes.bool), 0, index, True)
    return self.masked_fill_(laid_along(mask, at, spec.ndim), number)


@public
def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of `input` with `source` written, or added, at positions of the flattened tensor."""
    spec = expect_tensor(input, "put")
    copy = unnamed(input).clone(memory_format=contiguous_format)
    return named(put_(copy, index, source, accumulate), spec.names)


@public
def put_(self: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """In-place `put`."""
    if not self._spec.is_contiguous:
        return mutation.apply_in_place(put, self, index, source, accumulate)
    flat = self.view(self._spec.numel)
    selection = flat_selection(flat._spec, index, "put")
    source = paired(source, index._spec, "put")
    if check_source(self._spec, source, "put").numel != index._spec.numel:
        raise IndexError(f"put: {source._spec} and {index._spec} must have as many elements")
    (PUT_ADDING if accumulate else PUT).in_place(flat, selection, source.reshape(selection.shape))
    return self
