"""`x[...]` and `x[...] = value`.

Integers, slices, `None` and `...` give a view. Tensors and lists then select from that view, so
an integer never counts as an advanced index, which is where PyTorch and NumPy differ.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from workbench.core.base import Operand, Tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import Signature, signatures
from workbench.core.host import as_operand
from workbench.core.mutation import shares_memory
from workbench.core.other_libraries import refuse_foreign
from workbench.ops.composites import every_example, paired
from workbench.ops.indexing.gathers import check_source, paired_source
from workbench.ops.indexing.masks import marked_elements
from workbench.ops.indexing.packing import packer
from workbench.ops.indexing.selection import (
    PUT,
    PUT_ADDING,
    TAKE,
    Carried,
    Selection,
    checked_index,
)
from workbench.ops.shapes.dimension_names import RENAME
from workbench.ops.shapes.slices import SELECT, SLICE
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors.copies import check_fill_value
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, META
from workbench.spec.names import Names
from workbench.spec.spec import Spec

# Index tensors, by the first dimension that each applies to.
Advanced = dict[int, Tensor]
_PACK = packer("index")


def is_mask(item: Tensor) -> bool:
    return item._spec.dtype in (dtypes.bool, dtypes.uint8)


def _is_positions(item: object) -> bool:
    return isinstance(item, Tensor) and item._spec.dtype is dtypes.int64 and item._spec.ndim > 0


def _as_item(item: Any) -> Any:
    """One part of a subscript as an int, a slice, None, `...` or a tensor."""
    if item is None or item is ... or type(item) in (int, slice):
        return item
    if isinstance(item, Tensor) and item._spec.ndim:
        return item
    refuse_foreign(item, "indexing")
    is_array = hasattr(item, "__array__") and not isinstance(item, Tensor | np.number)
    if is_array or isinstance(item, bool | list | tuple | range):
        item = tensor(item)
        if not is_mask(item) and (item.dtype.kind is dtypes.Kind.INTEGER or not item.numel()):
            item = item.long()
    if isinstance(item, Tensor):
        spec = item._spec
        is_number = (
            not spec.ndim
            and spec.device is CPU
            and spec.dtype.kind is dtypes.Kind.INTEGER
            and not is_mask(item)
        )
        return item.item() if is_number and every_example(item) is item else item
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(
        "only integers, slices (`:`), ellipsis (`...`), None and integer or bool tensors or lists "
        f"are valid indices (got {type(item).__name__})"
    )


def _items(spec: Spec, subscript: Any) -> list[Any]:
    if isinstance(subscript, dict):
        by_dim = dict(zip(spec.dims(list(subscript)), subscript.values(), strict=True))
        subscript = tuple(by_dim.get(dim, slice(None)) for dim in range(spec.ndim))
    elif (
        isinstance(subscript, list)
        and len(subscript) < 32
        and any(makes_list_a_tuple(each) for each in subscript)
    ):
        subscript = tuple(subscript)
    return list(map(_as_item, subscript if isinstance(subscript, tuple) else (subscript,)))


def makes_list_a_tuple(item: object) -> bool:
    """PyTorch reads a short list that holds more than plain numbers as one index per dimension."""
    return item is None or item is ... or isinstance(item, Tensor | Sequence | slice | np.ndarray)


def dims_used(item: Any) -> int:
    if isinstance(item, Tensor):
        return item._spec.ndim if is_mask(item) else 1
    return 0 if item is None or item is ... else 1


def _slice(view: Tensor, dim: int, item: slice) -> Tensor:
    size = view._spec.shape[dim]
    start, stop, step = item.indices(size)
    if step < 0:
        raise ValueError("step must be greater than zero; use flip() to reverse a dimension")
    length = len(range(start, stop, step))
    return SLICE.apply(view, (dim, start, length, min(step, max(size, 2**16))))


_ONE_DIMENSION = frozenset({int, slice})


def _apply_basic(input: Tensor, subscript: Any) -> tuple[Tensor, Advanced]:
    """The view that the basic parts give, and the tensors that are left to apply to it."""
    parts = subscript if type(subscript) is tuple else (subscript,)
    if len(parts) <= input._spec.ndim and all(map(_is_positions, parts)):
        return input, dict(enumerate(parts))
    if type(subscript) is tuple and _ONE_DIMENSION.issuperset(map(type, subscript)):
        items, spare = list(subscript), input._spec.ndim - len(subscript)
    else:
        items = _items(input._spec, subscript)
        spare = input._spec.ndim - sum(map(dims_used, items))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {input.ndim}: {input._spec}")
    view, dim, advanced = input, 0, {}
    for item in items:
        if isinstance(item, int):
            view = SELECT.apply(view, (dim, item))
        elif isinstance(item, slice):
            is_whole = item.start is None and item.stop is None and item.step is None
            view, dim = view if is_whole else _slice(view, dim, item), dim + 1
        elif item is ...:
            dim, spare = dim + spare, 0
        elif item is None:
            view, dim = view.unsqueeze(dim), dim + 1
        else:
            if not dims_used(item):  # A lone True or False adds a dimension and masks it.
                view, item = view.unsqueeze(dim), item.view(1)
            if view._spec.names and is_mask(item):
                item = paired(item, view._spec, "indexing", range(dim, dim + item.ndim))
            advanced[dim] = item
            dim += dims_used(item)
            if is_mask(item) and item._spec.shape != view._spec.shape[dim - item.ndim : dim]:
                raise IndexError(
                    f"The shape of the mask {item._spec} does not match dimension "
                    f"{dim - item.ndim} and on of the indexed tensor {view._spec}"
                )
    return view, advanced


def _selection(spec: Spec, advanced: Advanced) -> tuple[Selection, Names]:
    """The selection, and the names that the indices give to their dimensions of it."""
    indices: Advanced = {}
    for first, item in advanced.items():
        if is_mask(item):
            indices.update(enumerate(item.nonzero(as_tuple=True), first))
        else:
            indices[first] = item
    dims, checked = tuple(indices), []
    if len(dims) > 1 and sum(each._spec.names is not None for each in indices.values()) > 1:
        indices = dict(zip(dims, broadcast_tensors(*indices.values()), strict=True))
    specs = tuple([each._spec for each in indices.values()])
    shape, carried, trailing, names = _layout(spec, dims, specs)
    if 0 in shape and not all(each.numel for each in specs):
        # Beside an index with no elements the others point nowhere, so none is out of range.
        indices = dict(zip(dims, broadcast_tensors(*indices.values()), strict=True))
    for dim, index in indices.items():
        checked.append(checked_index(index, spec, dim, wraps=True, trailing=trailing))
    return Selection(tuple(checked), dims, shape, carried), names


@plan_cache
def _layout(
    spec: Spec, dims: tuple[int, ...], indices: tuple[Spec, ...]
) -> tuple[shapes.Shape, Carried, int, Names]:
    """A selection's `shape` and `carried`, how many dimensions follow the indices', and names."""
    try:
        block = shapes.broadcast(index.shape for index in indices)
    except RuntimeError:
        listed = ", ".join(str(list(index.shape)) for index in indices)
        raise IndexError(
            f"shape mismatch: indexing tensors could not be broadcast together with shapes {listed}"
        ) from None
    # The indices' dimensions replace the indexed ones if those are neighbours, else come first.
    start = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    others = [dim for dim in range(spec.ndim) if dim not in dims]
    before, after = others[:start], others[start:]
    shape = (*(spec.shape[dim] for dim in before), *block, *(spec.shape[dim] for dim in after))
    names = name_rules.pair_from_right((index.names for index in indices), len(block))
    if names is None and len(dims) == len(block) == 1:
        names = name_rules.follow(spec.names, dims)
    names = names and (*[None] * len(before), *names, *[None] * len(after))
    return shape, (*before, *[None] * len(block), *after), len(after), names


def _plan_plain(key: tuple[Spec, tuple[Signature, ...]]) -> tuple[Any, ...] | None:
    spec, indices = key
    specs = tuple(each for each in indices if isinstance(each, Spec) and each.ndim and each.numel)
    if len(specs) < len(indices) or len(specs) > spec.ndim or spec.names:
        return None
    if any(each.dtype is not dtypes.int64 or each.names for each in specs):
        return None
    dims = tuple(range(len(specs)))
    return dims, *_layout(spec, dims, specs)


_plain_plans = PlanTable(_plan_plain)


def _plain_selection(spec: Spec, indices: tuple[Any, ...]) -> Selection | None:
    """`_selection`, sooner, if the subscript is only int64 tensors and nothing has names."""
    if (plan := _plain_plans[spec, signatures(indices)]) is None:
        return None
    (dims, shape, carried, trailing, _), checked = plan, []
    for dim in dims:
        checked.append(checked_index(indices[dim], spec, dim, wraps=True, trailing=trailing))
    return Selection(tuple(checked), dims, shape, carried)


def _marks_elements(mask: Spec, spec: Spec) -> bool:
    """Whether the mask can be used as it is, with no index for each dimension."""
    is_plain = spec.numel > 0 and mask.names is spec.names is None
    is_alike = mask.shape == spec.shape and mask.device is spec.device
    return mask.dtype is dtypes.bool and is_plain and is_alike


def get_item(input: Tensor, subscript: Any) -> Tensor:
    if type(subscript) is int and input._spec.ndim:
        return SELECT.apply(input, (0, subscript))
    if type(subscript) is slice and input._spec.ndim:
        return _slice(input, 0, subscript)
    if subscript is None:
        return input.unsqueeze(0)
    if isinstance(subscript, Tensor) and _marks_elements(subscript._spec, input._spec):
        return marked_elements(input, subscript, _PACK)
    indices = subscript if type(subscript) is tuple else (subscript,)
    is_advanced = indices and isinstance(indices[0], Tensor)
    if is_advanced and (plain := _plain_selection(input._spec, indices)):
        return TAKE.apply((input, plain))
    view, advanced = _apply_basic(input, subscript)
    if not advanced:
        return RENAME(view, view._spec.names) if view is input else view
    selection, _ = _selection(view._spec, advanced)
    result = TAKE.apply((view, selection))
    if view._spec.names and len(selection.dims) == 1 and result.ndim == view.ndim:
        result._spec = result._spec.with_names(view._spec.names)  # As `index_select` does.
    return result


def _fitted(value: Tensor, shape: shapes.Shape) -> Tensor:
    """`value` without surplus leading dimensions of size 1, checked to broadcast to `shape`."""
    given = value._spec
    if given.shape == shape:
        return value
    while value.ndim > len(shape) and value.shape[0] == 1:
        value = value.squeeze(0)
    if not shapes.can_expand(value._spec.shape, shape):
        raise RuntimeError(
            f"shape mismatch: the value {given} cannot be broadcast to the indexing result "
            f"of shape {list(shape)}"
        )
    return value


def set_item(input: Tensor, subscript: Any, new: Any) -> None:
    value = as_operand(new)
    if value is None:
        raise TypeError(f"can't assign a {type(new).__name__} to {input._spec}")
    if (
        isinstance(subscript, Tensor)
        and not isinstance(value, Tensor)
        and _marks_elements(subscript._spec, input._spec)
        and not (input.requires_grad or shares_memory(subscript, input))
    ):
        input.masked_fill_(subscript, value)  # Nothing keeps or changes the mask, so skip its copy.
        return
    view, advanced = _apply_basic(input, subscript)
    spec = view._spec
    if not advanced:
        if (
            isinstance(value, Tensor)
            and value._storage is view._storage
            and value.numel() < spec.numel
        ):
            value = value.clone()  # So that `x[:] = x[2]` copies one row to all, as in PyTorch.
        value = paired(value, spec, "assignment")
        view.copy_(_fitted(value, spec.shape) if isinstance(value, Tensor) else value)
        return
    if isinstance(value, Tensor) and (not value.ndim or isinstance(new, np.ndarray)):
        value = value.to(spec.device, spec.dtype)
    (first, mask), *more = advanced.items()
    if (
        not more
        and mask._spec.dtype is dtypes.bool
        and not (isinstance(value, Tensor) and value.ndim)
    ):
        # One value under one mask needs no list of positions.
        copy = mask.clone() if mask._spec.device is spec.device else mask.to(spec.device)
        padding = (1,) * (spec.ndim - first - mask._spec.ndim)
        padded = restride(copy, copy._spec.shape + padding, copy._spec.strides + padding)
        view.masked_fill_(padded, value.clone() if isinstance(value, Tensor) else value)
        return
    PUT.in_place(view, *_put_arguments(spec, advanced, value))


def _put_arguments(spec: Spec, advanced: Advanced, value: Operand) -> tuple[Selection, Operand]:
    if spec.device is META and any(map(is_mask, advanced.values())):
        # How many elements a mask marks is unknown here, and changes no shape: write one.
        advanced = {
            dim: item.new_zeros((), dtype=dtypes.int64)
            for first, item in advanced.items()
            for dim in range(first, first + dims_used(item))
        }
        value = value.sum(dtype=value.dtype) if isinstance(value, Tensor) else value
    selection, index_names = _selection(spec, advanced)
    if not isinstance(value, Tensor):
        return selection, check_fill_value(value, spec.dtype)
    value = value if value.ndim else value.to(spec.device)
    check_source(spec, value, "index_put")
    value = paired_source(value, spec, selection, index_names, "index_put")
    return selection, _fitted(value, selection.shape)


def _index_tensors(input: Tensor, indices: Sequence[Tensor]) -> Advanced:
    advanced, dim = {}, 0
    for index in indices:
        covered = range(input.ndim)[dim : dim + dims_used(index)]
        shape = input._spec.shape[dim : dim + dims_used(index)]
        index = paired(index, input._spec, "index_put", covered) if is_mask(index) else index
        advanced[dim] = index
        if not shape or (is_mask(index) and shape != index._spec.shape):
            raise IndexError(
                f"index_put: {index._spec} cannot index dimension {dim} of {input._spec}"
            )
        dim += len(shape)
    if not advanced:
        raise RuntimeError("index_put: at least one index is needed")
    return advanced


@public
def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """A copy of `input` after `input[indices] = values`, or after adding each of the values."""
    arguments = _put_arguments(input._spec, _index_tensors(input, indices), values)
    return (PUT_ADDING if accumulate else PUT).on_copy(input, *arguments)


@public
def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """In-place `index_put`."""
    arguments = _put_arguments(input._spec, _index_tensors(input, indices), values)
    return (PUT_ADDING if accumulate else PUT).in_place(input, *arguments)
