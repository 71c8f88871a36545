"""Indexing along one dimension, by name of function and not by subscript."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, overload

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, allocate, expect_tensor, restride
from workbench.core.execution import common_device, execute
from workbench.kernels import scalar
from workbench.kernels.expression import operand, where
from workbench.kernels.program import Output, Program
from workbench.ops.copying import check_fill_value
from workbench.ops.creation import arange
from workbench.ops.joining import stack
from workbench.ops.selection import PUT, PUT_ADDING, Selection, checked_index, taker
from workbench.spec import dtypes
from workbench.spec.devices import META
from workbench.spec.dtypes import Number
from workbench.spec.spec import Dim, Spec, contiguous_spec

__all__ = [
    "flip",
    "gather",
    "index_select",
    "nonzero",
    "scatter",
    "scatter_",
    "scatter_add",
    "scatter_add_",
]

GATHER, INDEX_SELECT, FLIP = taker("gather"), taker("index_select"), taker("flip")


def elementwise_selection(spec: Spec, dim: Dim, index: Tensor, function: str) -> Selection:
    """The selection of `gather` and `scatter`: one index for each element."""
    at, shape = spec.dim(dim), expect_tensor(index, function, "index").shape
    sizes, room = shape or (1,), spec.shape or (1,)
    if index._spec.numel and (
        len(sizes) != len(room) or any(sizes[d] > room[d] for d in range(len(room)) if d != at)
    ):
        raise RuntimeError(
            f"{function}: the index {index._spec} must have the dimensions of {spec}, and be no larger apart from dimension {at}"
        )
    carried = tuple(None if d == at or d >= spec.ndim else d for d in range(len(shape)))
    return Selection((checked_index(index, spec, at, error=RuntimeError),), (at,), shape, carried)


def slab_selection(
    spec: Spec,
    dim: Dim,
    index: Tensor,
    function: str,
    wraps: bool = False,
    error: type[Exception] = IndexError,
) -> Selection:
    """The selection of `index_select` and `index_add`: one index for each whole slice."""
    at, count = spec.dim(dim), expect_tensor(index, function, "index").numel
    if index._spec.ndim > 1 or (not spec.ndim and count != 1):
        raise IndexError(
            f"{function}: Index is supposed to be a vector, got {index._spec} for {spec}"
        )
    if index._spec.dtype not in (dtypes.int64, dtypes.int32):
        raise RuntimeError(
            f"{function}: expected an index of dtype int64 or int32, got {index._spec}"
        )
    shape = tuple(count if d == at else size for d, size in enumerate(spec.shape))
    checked = checked_index(index, spec, at, wraps=wraps, error=error)
    along = restride(checked, shape, tuple(int(d == at) for d in range(spec.ndim)))
    return Selection(
        (along,),
        (at,),
        shape,
        tuple(range(spec.ndim))[:at] + (None,) * bool(shape) + tuple(range(at + 1, spec.ndim)),
    )


def _with_names_of(result: Tensor, input: Tensor) -> Tensor:
    if input._spec.names and result.ndim == input.ndim:
        result._spec = result._spec.with_names(input._spec.names)
    return result


def gather(input: Tensor, dim: Dim, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """For `dim=1`, `result[i, j] = input[i, index[i, j]]`, and likewise for other dimensions."""
    selection = elementwise_selection(expect_tensor(input, "gather"), dim, index, "gather")
    return mutation.deliver(_with_names_of(GATHER(input, selection), input), out)


def index_select(input: Tensor, dim: Dim, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The slices at the positions `index` along `dim`."""
    selection = slab_selection(expect_tensor(input, "index_select"), dim, index, "index_select")
    return mutation.deliver(_with_names_of(INDEX_SELECT(input, selection), input), out)


def flip(input: Tensor, *order: Dim | Sequence[Dim], dims: Sequence[Dim] | None = None) -> Tensor:
    """A copy in which the given dimensions are reversed."""
    spec = expect_tensor(input, "flip")
    flipped = spec.dims(dims if dims is not None else order[0] if len(order) == 1 else order)
    if not spec.ndim or not flipped:
        return input.clone()
    indices = tuple(
        restride(
            arange(spec.shape[at] - 1, -1, -1, device=spec.device),
            spec.shape,
            tuple(int(d == at) for d in range(spec.ndim)),
        )
        for at in flipped
    )
    carried = tuple(None if d in flipped else d for d in range(spec.ndim))
    return _with_names_of(FLIP(input, Selection(indices, flipped, spec.shape, carried)), input)


def check_source(target: Spec, source: Tensor, function: str) -> Spec:
    spec = expect_tensor(source, function, "source")
    common_device([target, spec], function)
    if spec.dtype is not target.dtype:
        raise RuntimeError(f"{function}: the source {spec} must have the dtype of {target}")
    return spec


def scatter_arguments(
    input: Tensor, dim: Dim, index: Tensor, src: Operand | None, function: str
) -> tuple[Selection, Operand]:
    """The selection, and the part of `src` that the index covers."""
    spec = expect_tensor(input, function)
    selection = elementwise_selection(spec, dim, index, function)
    if not isinstance(src, Tensor):
        return selection, check_fill_value(src, spec.dtype)
    room, sizes = check_source(spec, src, function).shape or (1,), selection.shape or (1,)
    if 0 in sizes:
        return selection, src.flatten()[:0].reshape(sizes)
    if len(room) != len(sizes) or any(
        size > limit for size, limit in zip(sizes, room, strict=True)
    ):
        raise RuntimeError(
            f"{function}: the index {index._spec} must be no larger than the source {src._spec}"
        )
    if src._spec.shape != selection.shape:
        src = src.reshape(room)[tuple(slice(size) for size in sizes)].reshape(selection.shape)
    return selection, src


def scatter(
    input: Tensor,
    dim: Dim,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Number | None = None,
) -> Tensor:
    """A copy of `input` with, for `dim=1`, `result[i, index[i, j]] = src[i, j]`."""
    return PUT.on_copy(
        input, *scatter_arguments(input, dim, index, value if src is None else src, "scatter")
    )


def scatter_(
    self: Tensor,
    dim: Dim,
    index: Tensor,
    src: Operand | None = None,
    *,
    value: Number | None = None,
) -> Tensor:
    """In-place `scatter`."""
    return PUT.in_place(
        self, *scatter_arguments(self, dim, index, value if src is None else src, "scatter_")
    )


def scatter_add(input: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor:
    """`scatter` that adds, so that all the values sent to one place count."""
    return PUT_ADDING.on_copy(input, *scatter_arguments(input, dim, index, src, "scatter_add"))


def scatter_add_(self: Tensor, dim: Dim, index: Tensor, src: Tensor) -> Tensor:
    """In-place `scatter_add`."""
    return PUT_ADDING.in_place(self, *scatter_arguments(self, dim, index, src, "scatter_add_"))


# Each true element stores its position at its rank among them; the others go to a spare slot.
_COMPACT = Program(
    "nonzero",
    (dtypes.bool, dtypes.int64, dtypes.int64, dtypes.int64),
    (
        Output(
            scalar.element_index(),
            dtypes.int64,
            into=3,
            offset=where(
                operand(0, dtypes.bool), operand(1, dtypes.int64) - 1, operand(2, dtypes.int64)
            ),
        ),
    ),
)


def _true_positions(input: Tensor) -> list[Tensor]:
    """One index tensor for each dimension."""
    spec = expect_tensor(input, "nonzero")
    if spec.device is META:
        raise NotImplementedError(f"the shape of nonzero depends on values, and {spec} has none")
    mask = input.detach().rename(None).ne(0).reshape(-1)
    ranks = mask.cumsum(0)
    count = ranks[-1].item() if spec.numel else 0
    flat = allocate(contiguous_spec((count + 1,), dtypes.int64, spec.device))
    execute(_COMPACT, mask._spec.shape, mask, ranks, count, restride(flat, (), ()))
    rest, positions = restride(flat, (count,), (1,)), []
    for size in reversed(spec.shape[1:]):
        outer = rest // (size or 1)
        positions.append(rest.sub(outer, alpha=size))
        rest = outer
    return [rest, *reversed(positions)]


@overload
def nonzero(
    input: Tensor, *, as_tuple: Literal[False] = False, out: Tensor | None = None
) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(
    input: Tensor, *, as_tuple: bool = False, out: Tensor | None = None
) -> Tensor | tuple[Tensor, ...]:
    """The indices of the non-zero elements: one row each, or one tensor for each dimension."""
    positions = _true_positions(input)
    if as_tuple:
        return tuple(positions)
    return mutation.deliver(stack(positions, 1)[:, : input.ndim].detach(), out)
