"""View ops without the sharing: a copy of a view, and a copy of a tensor with one view replaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.ops.composites import paired
from workbench.spec import dtypes
from workbench.spec.shapes import ShapeLike
from workbench.spec.spec import Dim, Dims
from workbench.spec.strides import contiguous_format


@public
def alias_copy(tensor: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy."""
    expect_tensor(tensor, "alias_copy")
    return mutation.deliver(tensor.clone(memory_format=contiguous_format), out)


@public
def as_strided_copy(
    tensor: Tensor,
    /,
    size: ShapeLike,
    stride: ShapeLike,
    storage_offset: int | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """A contiguous copy of `as_strided`."""
    return alias_copy(tensor.as_strided(size, stride, storage_offset), out=out)


@public
def diagonal_copy(
    tensor: Tensor, /, offset: int = 0, dim1: Dim = 0, dim2: Dim = 1, *, out: Tensor | None = None
) -> Tensor:
    """A contiguous copy of `diagonal`."""
    return alias_copy(tensor.diagonal(offset, dim1, dim2), out=out)


@public
def expand_copy(tensor: Tensor, /, size: ShapeLike, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `expand`."""
    return alias_copy(tensor.expand(size), out=out)


@public
def permute_copy(tensor: Tensor, /, dims: Sequence[Dim], *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `permute`."""
    return alias_copy(tensor.permute(dims), out=out)


@public
def select_copy(tensor: Tensor, /, dim: Dim, index: int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `select`."""
    return alias_copy(tensor.select(dim, index), out=out)


@public
def squeeze_copy(tensor: Tensor, /, dim: Dims = None, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `squeeze`."""
    return alias_copy(tensor.squeeze(dim), out=out)


@public
def t_copy(tensor: Tensor, /, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `t`."""
    return alias_copy(tensor.t(), out=out)


@public
def transpose_copy(tensor: Tensor, /, dim0: Dim, dim1: Dim, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `transpose`."""
    return alias_copy(tensor.transpose(dim0, dim1), out=out)


@public
def unfold_copy(
    tensor: Tensor, /, dimension: Dim, size: int, step: int, *, out: Tensor | None = None
) -> Tensor:
    """A contiguous copy of `unfold`."""
    return alias_copy(tensor.unfold(dimension, size, step), out=out)


@public
def unsqueeze_copy(tensor: Tensor, /, dim: int, *, out: Tensor | None = None) -> Tensor:
    """A contiguous copy of `unsqueeze`."""
    return alias_copy(tensor.unsqueeze(dim), out=out)


@public
def view_copy(
    tensor: Tensor, /, size: ShapeLike | dtypes.dtype, *, out: Tensor | None = None
) -> Tensor:
    """A contiguous copy of `view`, whatever the strides."""
    view = tensor.view(size) if isinstance(size, dtypes.dtype) else tensor.reshape(size)
    return alias_copy(view, out=out)


def _copies(views: Sequence[Tensor], out: Sequence[Tensor] | None) -> tuple[Tensor, ...]:
    if out is not None and len(out) != len(views):
        raise RuntimeError(f"out= must hold {len(views)} tensors, got {len(out)}")
    targets = [None] * len(views) if out is None else out
    return tuple(alias_copy(view, out=each) for view, each in zip(views, targets, strict=True))


@public
def split_with_sizes_copy(
    tensor: Tensor,
    /,
    split_sizes: Sequence[int],
    dim: Dim = 0,
    *,
    out: Sequence[Tensor] | None = None,
) -> tuple[Tensor, ...]:
    """Contiguous copies of `split_with_sizes`."""
    return _copies(tensor.split_with_sizes(split_sizes, dim), out)


@public
def unbind_copy(
    tensor: Tensor, /, dim: Dim = 0, *, out: Sequence[Tensor] | None = None
) -> tuple[Tensor, ...]:
    """Contiguous copies of `unbind`."""
    return _copies(tensor.unbind(dim), out)


def _with_view_replaced(
    input: Tensor, view_of: Callable[[Tensor], Tensor], src: Tensor, function: str
) -> Tensor:
    expect_tensor(input, function)
    result = input.clone()
    view = view_of(result)
    src = paired(src, view._spec, function)
    if expect_tensor(src, function, "src").shape != view._spec.shape:
        raise RuntimeError(f"{function}: src {src._spec} must have the shape of {view._spec}")
    view.copy_(src)
    return result


@public
def fill(tensor: Tensor, /, value: Operand) -> Tensor:
    """A copy with every element set to `value`."""
    expect_tensor(tensor, "fill")
    return tensor.clone().fill_(value)


@public
def select_scatter(input: Tensor, src: Tensor, dim: Dim, index: int) -> Tensor:
    """A copy of `input` whose `select(dim, index)` is `src`."""
    return _with_view_replaced(input, lambda x: x.select(dim, index), src, "select_scatter")


@public
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: Dim = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """A copy of `input` whose `start:end:step` along `dim` is `src`."""
    at = expect_tensor(input, "slice_scatter").dim(dim)
    subscript = (slice(None),) * at + (slice(start, end, step),)
    result = _with_view_replaced(input, lambda x: x[subscript], src, "slice_scatter")
    return mutation.deliver(result, out)


@public
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: Dim = 0, dim2: Dim = 1
) -> Tensor:
    """A copy of `input` whose `diagonal(offset, dim1, dim2)` is `src`."""
    return _with_view_replaced(
        input, lambda x: x.diagonal(offset, dim1, dim2), src, "diagonal_scatter"
    )
