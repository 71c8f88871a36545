"""Copy a graph with its calls inlined, its constants folded and its unused nodes left out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.ir.graph import Block, Graph, Location, Node, Value
from workbench.jit.definitions import Function
from workbench.jit.errors import CompileError
from workbench.jit.runtime.structure import function_of
from workbench.jit.types import TENSOR, Type

# Past these, calls stay calls. A few functions that each call the next twice would fill memory.
MAX_INLINED_NODES, MAX_INLINED_DEPTH = 200_000, 40

UNKNOWN_VALUE: Any = object()
_SCALARS = (bool, int, float, str, type(None))
_COMPARISONS = {f"aten::{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge", "__not__")}
_IDENTITIES = {"aten::__is__", "aten::__isnot__"}
_ARITHMETIC = {
    f"aten::{name}"
    for name in ("add", "sub", "mul", "div", "floordiv", "remainder", "neg", "Float", "Int", "Bool")
} | {"aten::__and__", "aten::__or__", "aten::isinf"}
# These can neither fail nor change anything.
_HARMLESS = _IDENTITIES | {
    *("prim::Constant", "prim::Uninitialized", "prim::unchecked_cast", "prim::isinstance"),
    *("prim::ListConstruct", "prim::TupleConstruct", "prim::GetAttr", "prim::TupleUnpack"),
    *("aten::dim", "aten::__not__"),
}


def constant_of(value: Value) -> Any:
    """What `value` always is, or `UNKNOWN_VALUE`."""
    node = value.node
    is_constant = node is not None and node.kind == "prim::Constant"
    return node.attributes.get("value") if node and is_constant else UNKNOWN_VALUE


def folded(node: Node) -> Any:
    """The result of a quick op on constant numbers or text, or `UNKNOWN_VALUE`."""
    items = [constant_of(each) for each in node.inputs]
    if node.kind in _COMPARISONS or (node.kind in _IDENTITIES and any(i is None for i in items)):
        allowed: tuple[type, ...] = _SCALARS
    else:
        allowed = (bool, int, float) if node.kind in _ARITHMETIC else ()
    if items and not node.keywords and all(type(each) in allowed for each in items):
        with suppress(Exception):  # Dividing by zero is an error only if it is reached.
            result = function_of(node)(*items)
            if type(result) in (bool, float) or (type(result) is int and abs(result) < 1 << 63):
                return result
    return UNKNOWN_VALUE


def simplify(graph: Graph, known: Mapping[Value, Any] = {}, inline: bool = True) -> Graph:
    """The inputs in `known` are taken to be those constants."""
    result = Graph(name=graph.name)
    values = {each: result.add_input(each.type, each.name) for each in graph.inputs}
    values |= {each: result.constant(item, each.type) for each, item in known.items()}
    result.outputs = _Copier(inline).copy(graph, result, values, ())
    _share_constant_lists(result)
    remove_unused(result)
    return result


Callers = tuple[Location | None, ...]


class _Copier:
    def __init__(self, inline: bool) -> None:
        self.budget = MAX_INLINED_NODES if inline else 0

    def copy(
        self, source: Block, target: Block, values: dict[Value, Value], callers: Callers
    ) -> list[Value]:
        """Append the nodes of `source` to `target`, and give what its outputs have become."""
        self.budget -= len(source.nodes) + 1
        for node in source.nodes:
            inputs = [values[each] for each in node.inputs]
            outputs = self._shortcut(node, inputs, target, values, callers)
            if outputs is None:
                outputs = self._node(node, inputs, target, values, callers)
            values.update(zip(node.outputs, outputs, strict=True))
        return [values[each] for each in source.outputs]

    def _shortcut(
        self,
        node: Node,
        inputs: list[Value],
        target: Block,
        values: dict[Value, Value],
        callers: Callers,
    ) -> Sequence[Value] | None:
        """The node's outputs, if there is a way to them that does not need the node."""
        maker = inputs[0].node if inputs else None
        items = maker.inputs if maker and maker.kind == "prim::TupleConstruct" else None
        match node.kind:
            case "prim::unchecked_cast" if node.function is None:
                return inputs
            case "prim::Uninitialized":
                return [target.constant(None, node.outputs[0].type)]
            case "prim::If" if type(condition := constant_of(inputs[0])) is bool:
                return self.copy(node.blocks[not condition], target, values, callers)
            case "prim::TupleUnpack" if items is not None and len(items) == len(node.outputs):
                return items
            case "prim::TupleIndex" if items and type(index := constant_of(inputs[1])) is int:
                return [items[index]] if -len(items) <= index < len(items) else None
            case "aten::__is__" | "aten::__isnot__" if _is_tensor_and_none(inputs):
                return [target.constant(node.kind == "aten::__isnot__", node.outputs[0].type)]
        callee = node.function
        if isinstance(callee, Function) and self.budget > 0 and len(callers) < MAX_INLINED_DEPTH:
            try:
                graph = callee.graph
            except CompileError:  # It is raised again if the call is ever reached.
                return None
            arguments = dict(zip(graph.inputs, inputs, strict=True))
            return self.copy(graph, target, arguments, (node.location, *callers))
        return None

    def _node(
        self,
        node: Node,
        inputs: list[Value],
        target: Block,
        values: dict[Value, Value],
        callers: Callers,
    ) -> list[Value]:
        outputs = [Value(each.type, each.name) for each in node.outputs]
        attributes = node.attributes | {"callers": callers} if callers else node.attributes
        copied = replace(node, inputs=inputs, outputs=outputs, attributes=attributes, blocks=[])
        if len(outputs) == 1 and (result := folded(copied)) is not UNKNOWN_VALUE:
            return [target.constant(result, outputs[0].type)]
        for block in node.blocks:
            inner = Block()
            values.update({each: inner.add_input(each.type, each.name) for each in block.inputs})
            inner.outputs = self.copy(block, inner, values, callers)
            copied.blocks.append(inner)
        target.nodes.append(copied)
        return outputs


def _is_tensor(value: Value) -> bool:
    return isinstance(value.type, Type) and value.type == TENSOR


def _is_tensor_and_none(inputs: list[Value]) -> bool:
    first, second = inputs
    return _is_tensor(first) and constant_of(first) is not None and constant_of(second) is None


def _share_constant_lists(graph: Graph) -> None:
    """Build a list such as a stride once, if it only ever goes to ops that make tensors."""
    users: defaultdict[Value, list[Node | None]] = defaultdict(list)
    for node in graph.walk():
        for each in node.inputs:
            users[each].append(node)
    for block in (graph, *(inner for node in graph.walk() for inner in node.blocks)):
        for each in block.outputs:
            users[each].append(None)
    for node in graph.walk():
        if node.kind == "prim::ListConstruct":
            items = [constant_of(each) for each in node.inputs]
            if all(type(each) in (bool, int, float) for each in items) and all(
                user
                and user.kind.startswith("aten::")
                and any(map(_is_tensor, user.outputs))
                # An empty list may be one that tensors are popped from.
                and (items or user.inputs[0] is not node.outputs[0])
                for user in users[node.outputs[0]]
            ):
                node.kind, node.inputs, node.attributes = "prim::Constant", [], {"value": items}


def remove_unused(block: Block, used: set[Value] | None = None) -> None:
    """Drop the harmless nodes that nothing needs, and the results of an `if` that nothing reads."""
    used = set() if used is None else used
    used.update(block.outputs)
    kept = []
    for node in reversed(block.nodes):
        if node.kind == "prim::If":
            needed = [place for place, each in enumerate(node.outputs) if each in used]
            owners: list[Node | Block] = [node, *node.blocks]
            for owner in owners:
                owner.outputs = [owner.outputs[place] for place in needed]
        for inner in node.blocks:
            remove_unused(inner, used)
        is_idle = node.kind == "prim::If" and not any(inner.nodes for inner in node.blocks)
        if not (is_idle or node.kind in _HARMLESS) or not used.isdisjoint(node.outputs):
            used.update(node.inputs)
            kept.append(node)
    block.nodes = kept[::-1]
