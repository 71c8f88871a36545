"""Views that show all of a tensor's elements in another shape or order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Tensor, alias, expect_tensor
from workbench.core.dispatch import public
from workbench.core.views import View
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import plan_cache
from workbench.spec.names import Names
from workbench.spec.shapes import Shape, ShapeLike, Size, parse_sizes
from workbench.spec.spec import Dim, Dims, Spec, describe, make_spec

__all__ = ["broadcast_shapes"]


def _surviving_names(spec: Spec, shape: Shape) -> Names:
    """A dimension keeps its name through a reshape if it is neither split nor merged."""
    if spec.names is None:
        return None
    places = {
        (math.prod(spec.shape[:dim]), size): dim
        for dim, size in reversed(list(enumerate(spec.shape)))
    }
    sources = [places.get((math.prod(shape[:dim]), size)) for dim, size in enumerate(shape)]
    return name_rules.follow(spec.names, sources)


@plan_cache
def _reshaped(spec: Spec, requested: Shape) -> Spec | None:
    shape = shapes.infer_size(requested, spec.numel)
    steps = strides.for_reshape(spec.shape, spec.strides, shape)
    return None if steps is None else spec.with_layout(shape, steps, _surviving_names(spec, shape))


def _view_geometry(spec: Spec, shape: Shape) -> tuple[Spec, int]:
    result = _reshaped(spec, shape)
    if result is None:
        raise RuntimeError(
            f"view size {list(shape)} is not compatible with the size and strides {spec.strides} "
            f"of {spec}. Use .reshape(...) instead."
        )
    return result, 0


def _reshape_back(grad: Tensor, spec: Spec, argument: object) -> Tensor:
    return _reshape(grad, spec.shape)


VIEW = View("view", _view_geometry, _reshape_back, is_cached=True)


def _reshape(input: Tensor, shape: Shape) -> Tensor:
    is_viewable = input._spec.is_contiguous or _reshaped(input._spec, shape)
    return VIEW.apply(input if is_viewable else input.contiguous(), (shape,))


@public
def view(
    self: Tensor, *shape: Any, dtype: dtypes.dtype | None = None, size: ShapeLike | None = None
) -> Tensor:
    """The same memory in another shape, where one size may be -1; or its bits as another dtype."""
    if dtype is not None or (shape and isinstance(shape[0], dtypes.dtype)):
        return _view_as_dtype(mutation.as_stored(self), dtype or shape[0])
    return VIEW.apply(self, (parse_sizes(shape if size is None else (size,)),))


def _view_as_dtype(tensor: Tensor, type: dtypes.dtype) -> Tensor:
    spec = tensor._spec
    old, new = spec.dtype.itemsize, type.itemsize
    shape, steps = spec.shape, spec.strides
    if old != new:
        amounts = [tensor.storage_offset(), *shape[-1:], *steps[:-1]]
        if steps[-1:] != (1,) or any(amount * old % new for amount in amounts):
            raise RuntimeError(f"{spec} with strides {steps} cannot be viewed as {type.name}")
        shape = (*shape[:-1], shape[-1] * old // new)
        steps = (*(step * old // new for step in steps[:-1]), 1)
    return alias(tensor, make_spec(shape, steps, type, spec.device, spec.names))


@public
def reshape(input: Tensor, *sizes: ShapeLike, shape: ShapeLike | None = None) -> Tensor:
    """The same elements in another shape: a view if the strides allow it, otherwise a copy."""
    expect_tensor(input, "reshape")
    return _reshape(input, parse_sizes(sizes if shape is None else (shape,)))


@public
def view_as(self: Tensor, other: Tensor) -> Tensor:
    """`view` in the shape of `other`."""
    return VIEW(self, other._spec.shape)


@public
def reshape_as(self: Tensor, other: Tensor) -> Tensor:
    """`reshape` to the shape of `other`."""
    return _reshape(self, other._spec.shape)


@public
def flatten(
    input: Tensor, start_dim: Dim | Sequence[Dim] = 0, end_dim: Dim = -1, out_dim: str | None = None
) -> Tensor:
    """Merge the dimensions `start_dim` to `end_dim`, or named ones: `(["h", "w"], "pixel")`."""
    spec = expect_tensor(input, "flatten")
    if isinstance(start_dim, (list, tuple)):
        dims = spec.dims(start_dim)
        if not dims or dims != tuple(range(dims[0], dims[0] + len(dims))):
            raise RuntimeError(f"flatten: {list(start_dim)} are not consecutive in {spec}")
        return flatten(input, dims[0], dims[-1], end_dim if isinstance(end_dim, str) else out_dim)
    first, last = spec.dims(start_dim)[0], spec.dim(end_dim)
    if first > last:
        raise RuntimeError(f"flatten: start_dim cannot come after end_dim, for {spec}")
    if spec.ndim and first == last and out_dim is None:
        return input
    merged = math.prod(spec.shape[first : last + 1])
    result = _reshape(input, (*spec.shape[:first], merged, *spec.shape[last + 1 :]))
    if spec.names is None and out_dim is None:
        return result
    return result.rename(*input.names[:first], out_dim, *input.names[last + 1 :])


@public
def ravel(input: Tensor) -> Tensor:
    """All elements in one contiguous dimension."""
    return VIEW(input.contiguous(), (input._spec.numel,))


@public
def unflatten(input: Tensor, dim: Dim, sizes: Sequence[int] | Sequence[tuple[str, int]]) -> Tensor:
    """Split one dimension into several, given as sizes or as `(name, size)` pairs."""
    spec = input._spec
    at = spec.dim(dim)
    if not sizes or not spec.ndim:
        raise RuntimeError(f"unflatten: needs a dimension to split and some sizes, for {spec}")
    pairs = [each if isinstance(each, tuple | list) else (None, each) for each in sizes]
    parts = shapes.infer_size(shapes.integers([size for _, size in pairs]), spec.shape[at])
    result = VIEW(input, (*spec.shape[:at], *parts, *spec.shape[at + 1 :]))
    names = (*input.names[:at], *(name for name, _ in pairs), *input.names[at + 1 :])
    return result.rename(*names) if any(names) else result


def _rearranged(spec: Spec, sources: tuple[int | None, ...]) -> tuple[Spec, int]:
    """Each new dimension is one of the old ones, or a new one of size 1."""
    shape: list[int] = []
    steps: list[int] = []
    for source in reversed(sources):
        after = shape[-1] * steps[-1] if shape else 1
        shape.append(1 if source is None else spec.shape[source])
        steps.append(after if source is None else spec.strides[source])
    names = name_rules.follow(spec.names, sources)
    return spec.with_layout(tuple(shape[::-1]), tuple(steps[::-1]), names), 0


def _arrange_back(grad: Tensor, spec: Spec, sources: tuple[int | None, ...]) -> Tensor:
    return PERMUTE(grad, _inverse(sources, spec.ndim))


@plan_cache
def _inverse(sources: tuple[int | None, ...], ndim: int) -> tuple[int | None, ...]:
    return tuple(sources.index(dim) if dim in sources else None for dim in range(ndim))


PERMUTE = View("permute", _rearranged, _arrange_back, is_cached=True)
TRANSPOSE = View("transpose", _rearranged, _arrange_back, is_cached=True)
T = View("t", _rearranged, _arrange_back, is_cached=True)
SQUEEZE = View("squeeze", _rearranged, _arrange_back, is_cached=True)
UNSQUEEZE = View("unsqueeze", _rearranged, _arrange_back, is_cached=True)


@public
def permute(
    input: Tensor, *order: Dim | Sequence[Dim], dims: Sequence[Dim] | None = None
) -> Tensor:
    """A view with the dimensions in another order."""
    spec = input._spec
    listed = dims if dims is not None else order[0] if len(order) == 1 else order
    sources = spec.dims(listed)
    if len(sources) != spec.ndim:
        raise RuntimeError(f"permute: {listed} does not list each dimension of {spec} once")
    return PERMUTE(input, sources)


@public
def transpose(input: Tensor, dim0: Dim, dim1: Dim) -> Tensor:
    """A view with two dimensions swapped."""
    return TRANSPOSE.apply(input, (_swapped(input._spec, dim0, dim1),))


@plan_cache
def _swapped(spec: Spec, dim0: Dim, dim1: Dim) -> tuple[int, ...]:
    first, second, order = spec.dim(dim0), spec.dim(dim1), list(range(spec.ndim))
    if order:
        order[first], order[second] = second, first
    return tuple(order)


@public
def transpose_(self: Tensor, dim0: Dim, dim1: Dim) -> Tensor:
    """In-place `transpose`."""
    return mutation.become_view(self, transpose(self, dim0, dim1), "transpose_")


@public
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix; a vector or a number stays as it is."""
    if input._spec.ndim > 2:
        raise RuntimeError(f"t() expects a tensor with <= 2 dimensions, got {input._spec}")
    return T.apply(input, (((), (0,), (1, 0))[input._spec.ndim],))


@public
def t_(self: Tensor) -> Tensor:
    """In-place `t`."""
    return mutation.become_view(self, t(self), "t_")


@public
def adjoint(input: Tensor) -> Tensor:
    """The conjugate transpose of the last two dimensions."""
    return input.mH


@public
def movedim(input: Tensor, source: Dim | Sequence[Dim], destination: ShapeLike) -> Tensor:
    """A view with some dimensions moved to new positions, and the rest in their old order."""
    spec = input._spec
    old, new = spec.dims(source), spec.dims(destination)
    if len(old) != len(new):
        raise RuntimeError(f"movedim: {source} and {destination} must list as many dimensions")
    others = iter(dim for dim in range(spec.ndim) if dim not in old)
    order = [old[new.index(dim)] if dim in new else next(others) for dim in range(spec.ndim)]
    return PERMUTE(input, tuple(order))


@public
def squeeze(input: Tensor, dim: Dims = None, *more: Dim, axis: Dims = None) -> Tensor:
    """A view without the dimensions of size 1: all of them, or those among `dim`."""
    spec, dim = input._spec, dim if axis is None else axis
    chosen = None if dim is None else spec.dims((dim, *more) if more else dim)
    return SQUEEZE(input, _left_by_squeeze(spec, chosen))


@plan_cache
def _left_by_squeeze(spec: Spec, chosen: tuple[int, ...] | None) -> tuple[int, ...]:
    dropped = range(spec.ndim) if chosen is None else chosen
    return tuple(d for d, size in enumerate(spec.shape) if size != 1 or d not in dropped)


@public
def squeeze_(self: Tensor, dim: Dims = None) -> Tensor:
    """In-place `squeeze`."""
    return mutation.become_view(self, squeeze(self, dim), "squeeze_")


@public
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1 at position `dim`."""
    ndim = input._spec.ndim
    at = shapes.wrap_dim(dim, ndim + 1)
    return UNSQUEEZE.apply(input, ((*range(at), None, *range(at, ndim)),))


@public
def unsqueeze_(self: Tensor, dim: int) -> Tensor:
    """In-place `unsqueeze`."""
    return mutation.become_view(self, unsqueeze(self, dim), "unsqueeze_")


@plan_cache
def _expanded(spec: Spec, sizes: Shape) -> tuple[Spec, int]:
    added = len(sizes) - spec.ndim
    is_kept = [size == -1 and dim >= added for dim, size in enumerate(sizes)]
    shape = (
        sizes
        if added < 0
        else tuple(
            spec.shape[dim - added] if is_kept[dim] else size for dim, size in enumerate(sizes)
        )
    )
    if any(size < 0 for size in shape) or not shapes.can_expand(spec.shape, shape):
        raise RuntimeError(
            f"{spec} cannot be expanded to {list(sizes)}: only a size of 1 stretches"
        )
    padded, _ = _rearranged(spec, (*[None] * added, *range(spec.ndim)))
    steps = padded.strides_over(shape) if spec.ndim else (0,) * added
    return spec.with_layout(shape, steps, padded.names), 0


EXPAND = View("expand", _expanded, lambda grad, spec, sizes: grad.sum_to_size(spec.shape))


@public
def expand(
    self: Tensor, *sizes: Any, size: ShapeLike | None = None, implicit: bool = False
) -> Tensor:
    """A view that repeats dimensions of size 1, without a copy. A size of -1 stays as it is."""
    return EXPAND(self, parse_sizes(sizes if size is None else (size,)))


@public
def expand_as(self: Tensor, other: Tensor) -> Tensor:
    """`expand` to the shape of `other`."""
    return EXPAND(self, other._spec.shape)


@public
def broadcast_to(input: Tensor, size: ShapeLike) -> Tensor:
    """`expand` as a function."""
    return EXPAND(input, shapes.integers(size))


def broadcast_shapes(*sizes: ShapeLike) -> Size:
    """The shape that tensors of these shapes broadcast to."""
    listed = [shapes.integers(each) for each in sizes]
    for shape in listed:
        shapes.check_shape(shape)
    return Size(shapes.broadcast(listed))


@public
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors, each expanded to their common shape. Fully named ones line up by name."""
    specs = [expect_tensor(each, "broadcast_tensors") for each in tensors]
    named = [spec.names for spec in specs if spec.names is not None and None not in spec.names]
    if named and len(named) == sum(spec.ndim > 0 for spec in specs):
        tensors = tuple(each.align_to(*name_rules.union(named)) for each in tensors)
    shape = shapes.broadcast(each._spec.shape for each in tensors)
    try:
        name_rules.pair_from_right((each._spec.names for each in tensors), len(shape))
    except RuntimeError as error:
        raise RuntimeError(f"{error}; the operands are {describe(specs)}") from None
    return tuple(EXPAND(each, shape) for each in tensors)


@public
def swapaxes(input: Tensor, axis0: Dim, axis1: Dim) -> Tensor:
    """NumPy's name for `transpose`."""
    return transpose(input, axis0, axis1)


moveaxis, swapdims = movedim, transpose
