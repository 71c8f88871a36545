"""`x[...]` and `x[...] = value`, written with aten's operators."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from workbench.jit.operators import aten
from workbench.jit.tracing.reports import refusal
from workbench.ops.indexing.subscripts import dims_used, is_mask, makes_list_a_tuple
from workbench.ops.tensors.from_data import tensor
from workbench.tensor import Tensor


def _items(input: Tensor, subscript: Any) -> list[Any]:
    if isinstance(subscript, dict):
        by_dim = dict(zip(input._spec.dims(list(subscript)), subscript.values(), strict=True))
        subscript = tuple(by_dim.get(dim, slice(None)) for dim in range(input.ndim))
    elif (
        isinstance(subscript, list)
        and len(subscript) < 32
        and any(map(makes_list_a_tuple, subscript))
    ):
        subscript = tuple(subscript)
    items = list(subscript) if isinstance(subscript, tuple) else [subscript]
    for place, item in enumerate(items):
        if isinstance(item, bool | np.bool_ | list | tuple | range | np.ndarray):
            made = tensor(item)
            items[place] = made if is_mask(made) else made.long()
        elif not (item is None or item is ... or isinstance(item, int | slice | Tensor)):
            items[place] = operator.index(item)
    return items


def _basic_part(input: Tensor, subscript: Any) -> tuple[Tensor, list[Tensor | None]]:
    """The view that ints, slices, `None` and `...` give, and the index tensors that are left."""
    items = _items(input, subscript)
    spare = input.ndim - sum(map(dims_used, items))
    if spare < 0:
        raise IndexError(f"too many indices for tensor of dimension {input.ndim}: {input._spec}")
    view, dim = input, 0
    indices: list[Tensor | None] = []
    for item in items:
        if isinstance(item, Tensor) and (item.ndim or is_mask(item)):
            if not item.ndim:
                view, item = aten.unsqueeze(view, dim), item.view(1)
            indices.append(item)
            dim += dims_used(item)
        elif isinstance(item, int | Tensor):
            view = aten.select(view, dim, item)
        elif item is ...:
            indices += [None] * spare
            dim, spare = dim + spare, 0
        else:
            if item is None:
                view = aten.unsqueeze(view, dim)
            elif not (item.start is item.stop is item.step is None):
                step = 1 if item.step is None else item.step
                view = aten.slice(view, dim, item.start, item.stop, step)
            indices.append(None)
            dim += 1
    while indices and indices[-1] is None:
        indices.pop()
    return view, indices


def get_item(input: Tensor, subscript: Any) -> Any:
    view, indices = _basic_part(input, subscript)
    if indices:
        return aten.index(view, indices)
    return aten.alias(view) if view is input else view


def set_item(input: Tensor, subscript: Any, new: Any) -> None:
    view, indices = _basic_part(input, subscript)
    if isinstance(new, np.ndarray):
        new = tensor(new).type_as(view)
    if not isinstance(new, Tensor):
        if not isinstance(new, int | float | complex | np.generic):
            raise refusal(f"assigning a {type(new).__name__} to a tensor")
        if not indices:
            aten.fill_(view, new)
            return
        new = aten.new_full(view, [], new)
    if indices:
        aten.index_put_(view, indices, new if new.ndim else new.type_as(view))
        return
    while new.ndim > view.ndim:
        new = aten.squeeze(new, 0) if new._spec.shape[0] == 1 else new.expand_as(view)
    # The source may be a part of the target, as in `x[:] = x[2]`.
    aten.copy_(view, new.clone() if new._storage.root() is view._storage.root() else new)
