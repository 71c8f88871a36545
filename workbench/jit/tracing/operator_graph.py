"""Adding operators to a graph, with arguments in the exact types that PyTorch asks for."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from workbench.ir.graph import Graph, Node, Value
from workbench.jit import operators, types
from workbench.jit.tracing.reports import user_location
from workbench.jit.types import DEVICE, FLOAT, INT, NONE, TENSOR, Type
from workbench.spec import devices

_RANDOM = "aten::rand", "aten::dropout", "aten::feature_", "aten::alpha_dropout"


def _type_of(argument: Any) -> Type:
    if isinstance(argument, list | tuple):
        return types.tuple_of(map(_type_of, argument))
    return (
        argument.type if isinstance(argument, Value) else types.type_of(operators.encode(argument))
    )


class Builder:
    """An argument is a `Value`, a Python constant, or a list of these."""

    def __init__(self, name: str) -> None:
        self.graph, self.scope = Graph(name=name), ""
        self.effects: set[Node] = set()

    def add(
        self, kind: str, inputs: Sequence[Value], results: Sequence[Any], **fields: Any
    ) -> Node:
        node = self.graph.add(kind, inputs, results, location=user_location(), **fields)
        node.scope = self.scope
        return node

    def keep(self, node: Node) -> None:
        """Mark a node that must run even if nothing uses its result."""
        self.effects.add(node)

    def resolve(
        self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> operators.Operator:
        keywords = {key: _type_of(each) for key, each in kwargs.items()}
        return operators.resolve(name, list(map(_type_of, args)), keywords)

    def op(self, name: str, /, *args: Any, **kwargs: Any) -> Value:
        """Add a call of an operator, which is aten's unless its name says otherwise."""
        name = name if "::" in name else f"aten::{name}"
        operator = self.resolve(name, args, kwargs)
        count = sum(not each.keyword_only for each in operator.schema.parameters)
        if (
            len(args) >= count > 0
            and operator.wanted[count - 1] != operator.schema.parameters[count - 1].type
        ):
            return self.op(name, *args[: count - 1], args[count - 1 :], **kwargs)  # `x.view(2, 3)`
        inputs = list(map(self.value, [*args, *kwargs.values()], operator.wanted))
        operator = self.resolve(
            name, inputs[: len(args)], dict(zip(kwargs, inputs[len(args) :], strict=True))
        )
        node = self.add(
            name, inputs, [operator.result], keywords=tuple(kwargs), function=operator.function
        )
        # An unused random number still moves the generator on.
        if operator.mutates or name.startswith(_RANDOM) or "Generator" in operator.schema.signature:
            self.keep(node)
        return node.outputs[0]

    def value(self, argument: Any, wanted: Type = types.ANY) -> Value:
        """The argument as one value, converted to the `wanted` type if that is needed."""
        inner = types.without(wanted, NONE)
        if isinstance(argument, list | tuple):
            return self._sequence(argument, inner)
        if isinstance(argument, Value):
            converts = inner in (INT, FLOAT) and argument.type in (INT, TENSOR)
            if converts and argument.type != inner:
                return self.op("Int" if inner == INT else "Float", argument)
            return argument
        if isinstance(argument, dict):
            keys, items = list(map(self.value, argument)), list(map(self.value, argument.values()))
            result = types.dict_of(_common(keys, types.STR), _common(items, TENSOR))
            pairs = [each for pair in zip(keys, items, strict=True) for each in pair]
            return self.add("prim::DictConstruct", pairs, [result]).outputs[0]
        constant = operators.encode(argument)
        if constant is not None and (inner.parts[0] if inner.kind == "List" else inner) == FLOAT:
            constant = float(constant)
        elif constant is not None and inner == DEVICE:
            constant = devices.device(constant)
        return self.graph.constant(constant, types.type_of(constant))

    def _sequence(self, argument: Sequence[Any], wanted: Type) -> Value:
        if wanted.kind != "List" and isinstance(argument, tuple):
            items = list(map(self.value, argument))
            result = types.tuple_of(each.type for each in items)
            return self.add("prim::TupleConstruct", items, [result]).outputs[0]
        element = wanted.parts[0] if wanted.kind == "List" else types.ANY
        if element.kind == "Variable":
            argument = [list(each) if isinstance(each, tuple) else each for each in argument]
        items = [self.value(each, element) for each in argument]
        if element.kind in ("Variable", "Any"):
            element = _common(items, TENSOR)
        if element in (INT, FLOAT) and not any(isinstance(each, Value) for each in argument):
            constants = [each.node.attributes["value"] for each in items if each.node]
            return self.graph.constant(constants, types.list_of(element))
        return self.add("prim::ListConstruct", items, [types.list_of(element)]).outputs[0]

    def unpack(self, whole: Value, count: int) -> list[Value]:
        """The items of a list or a tuple."""
        parts = whole.type.parts * count if whole.type.kind == "List" else whole.type.parts
        return self.add(f"prim::{whole.type.kind}Unpack", [whole], parts).outputs

    def finish(self, output: Value) -> Graph:
        """The graph, without the nodes that lead nowhere."""
        self.graph.nodes = live_nodes(self.graph.nodes, self.effects, output)
        self.graph.outputs = [output]
        return self.graph


def live_nodes(
    nodes: Sequence[Node], effects: Collection[Node], output: Value, given: Collection[object] = ()
) -> list[Node]:
    """Those that `output` or an effect needs, if the `given` values are there already."""
    used, kept = {output}, []
    for node in reversed(nodes):
        if node in effects or any(each in used and each not in given for each in node.outputs):
            used.update(node.inputs)
            kept.append(node)
    return kept[::-1]


def _common(values: Sequence[Value], if_empty: Type) -> Type:
    return types.union(each.type for each in values) if values else if_empty
