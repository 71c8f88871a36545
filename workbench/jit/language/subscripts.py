"""`a[i]`, to read and to write."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import NamedTuple, NoReturn

from workbench.ir.graph import Value
from workbench.jit import operators, types
from workbench.jit.language import calls, expressions
from workbench.jit.language.builder import Builder
from workbench.jit.runtime.simplifying import UNKNOWN_VALUE, constant_of
from workbench.jit.types import INT, NONE, TENSOR, UNKNOWN


class LValue(NamedTuple):
    """Somewhere to assign to. Its parts have been evaluated, once, as `+=` needs."""

    read: Callable[[], Value]
    write: Callable[[Value], object]


class _Slice(NamedTuple):
    start: Value
    stop: Value
    step: Value


Index = Value | _Slice | EllipsisType


def members_of(container: Value) -> list[str]:
    """The names of what a `Sequential`, a `ModuleDict` or the like holds."""
    definition = container.type.definition
    return [
        name
        for name, type in definition.attributes.items()
        if name in definition.parameters or (type.kind == "Class" and type.definition.is_module)
    ]


def lvalue(b: Builder, node: ast.Subscript) -> LValue:
    container = expressions.value(b, node.value)
    kind = container.type.kind
    if kind == "Tensor":
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        return _in_tensor(b, container, [each for part in parts for each in _indices(b, part)])
    index = _slice(b, node.slice) if isinstance(node.slice, ast.Slice) else None
    key = index or expressions.value(b, node.slice)

    def refuse(item: Value) -> NoReturn:
        part = "a slice" if index else "an item"
        raise b.error(f"{part} of a {container.type} cannot be assigned in a script")

    def special(name: str, *args: Value) -> Value:
        return calls.call(b, expressions.attribute(b, container, name), args, {})

    if kind == "Tuple":
        return LValue(lambda: _in_tuple(b, container, key), refuse)
    if kind == "Class" and container.type.definition.container:
        return LValue(lambda: _in_container(b, container, key), refuse)
    if isinstance(key, _Slice):
        return LValue(lambda: b.op("aten::slice", container, *key), refuse)
    if kind == "Class":
        return LValue(
            lambda: special("__getitem__", key), lambda item: special("__setitem__", key, item)
        )
    if kind not in ("List", "Dict", "str", "Unknown"):
        raise b.error(f"a value of type {container.type} cannot be indexed")

    def write(item: Value) -> None:
        held = container.type.parts[-1] if container.type.parts else UNKNOWN
        b.op("aten::_set_item", container, key, b.convert(item, held, "the item", exactly=False))

    return LValue(lambda: b.op("aten::__getitem__", container, key), write)


def _slice(b: Builder, node: ast.Slice) -> _Slice:
    parts = (node.lower, None), (node.upper, None), (node.step, 1)
    return _Slice(*(expressions.value(b, n) if n else b.constant(usual) for n, usual in parts))


def _picked(b: Builder, count: int, key: Value | _Slice) -> int | range:
    """The positions that a constant index or slice means."""
    parts = [constant_of(each) for each in (key if isinstance(key, _Slice) else [key])]
    if not all(isinstance(each, int | None) for each in parts):
        raise b.error(
            "this index must be a constant integer, since the items may differ in type. "
            "A `for` loop, with `enumerate` if need be, can visit each"
        )
    try:
        position: int | range = range(count)[slice(*parts) if len(parts) > 1 else parts[0]]
    except (IndexError, TypeError, ValueError):
        raise b.error(f"the index is out of range for {count} items") from None
    return position


def _in_tuple(b: Builder, container: Value, key: Value | _Slice) -> Value:
    parts = container.type.parts
    if isinstance(key, Value) and constant_of(key) is UNKNOWN_VALUE and len(set(parts)) == 1:
        index = b.convert(key, INT, "an index", freely=True)
        return b.add("prim::TupleIndex", [container, index], parts[0])
    picked = _picked(b, len(parts), key)
    if isinstance(picked, range):
        items = b.items_of(container)
        return b.tuple([items[each] for each in picked])
    if container.node is not None and container.node.kind == "prim::TupleConstruct":
        return container.node.inputs[picked]
    return b.add("prim::TupleIndex", [container, b.constant(picked)], parts[picked])


def _in_container(b: Builder, container: Value, key: Value | _Slice) -> Value:
    names = members_of(container)
    if container.type.definition.container == "dict":
        if not isinstance(key, Value) or constant_of(key) not in names:
            raise b.error(f"the key must be a constant, and one of {names}")
        return b.attribute(container, constant_of(key))
    picked = _picked(b, len(names), key)
    if isinstance(picked, int):
        return b.attribute(container, names[picked])
    return b.tuple([b.attribute(container, names[each]) for each in picked])


def _indices(b: Builder, node: ast.expr) -> Sequence[Index]:
    if isinstance(node, ast.Slice):
        return [_slice(b, node)]
    if isinstance(node, ast.Constant) and node.value is ...:
        return [...]
    index = expressions.value(b, node)
    if index.type.kind == "Tuple":
        index = b.list(b.items_of(index))
    if index.type.kind == "List":
        return [b.op("aten::tensor", index)]
    if index.type not in (INT, NONE, TENSOR):
        with b.at(node):
            raise b.error(f"a tensor cannot be indexed by a value of type {index.type}")
    return [index]


def _apply_views(
    b: Builder, tensor: Value, indices: Sequence[Index], direction: int
) -> tuple[Value, list[Value | None]]:
    """Index from the first dimension on, or from the last one back.

    The list has an entry for each dimension that was passed: the tensor that indexes it, or None.
    """
    passed: list[Value | None] = []
    for index in indices[::direction]:
        dim = b.constant(len(passed) if direction > 0 else -1 - len(passed))
        if isinstance(index, _Slice):
            tensor = b.op("aten::slice", tensor, dim, *index)
        elif not isinstance(index, Value):
            raise b.error("an index can have only one ellipsis")
        elif index.type == INT:
            tensor = b.op("aten::select", tensor, dim, index)
            continue
        elif index.type == NONE:
            tensor = b.op("aten::unsqueeze", tensor, dim)
        passed.append(index if isinstance(index, Value) and index.type == TENSOR else None)
    return tensor, passed[::direction]


def _in_tensor(b: Builder, tensor: Value, indices: list[Index]) -> LValue:
    split = indices.index(...) if ... in indices else len(indices)
    view, head = _apply_views(b, tensor, indices[:split], 1)
    view, tail = _apply_views(b, view, indices[split + 1 :], -1)

    def listed(entries: list[Value | None]) -> Value:
        return b.list([each or b.constant(None) for each in entries], types.optional(TENSOR))

    def overwrite(item: Value) -> None:
        # `x[i] += 1` has written to the view already.
        maker = item.node
        if not (maker and operators.is_in_place(maker.kind) and maker.inputs[:1] == [view]):
            b.op("aten::copy_" if item.type == TENSOR else "aten::fill_", view, item)

    if not any(head + tail):
        return LValue(lambda: view, overwrite)
    if any(tail):
        skipped = b.op("aten::sub", b.op("aten::dim", view), b.constant(len(head + tail)))
        middle = b.op("aten::mul", listed([None]), skipped)
        tensors = b.op("aten::add", b.op("aten::add", listed(head), middle), listed(tail))
    else:
        tensors = listed(head[: max(dim for dim, each in enumerate(head) if each) + 1])

    def scatter(item: Value) -> None:
        if item.type != TENSOR:
            like = {name: b.op(f"prim::{name}", view) for name in ("dtype", "device")}
            item = b.op("aten::tensor", item, keywords=like)
        b.op("aten::index_put_", view, tensors, item)

    return LValue(lambda: b.op("aten::index", view, tensors), scatter)
