"""The state of one function's compilation, and the nodes that every part of it adds."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NoReturn

from workbench.ir.graph import Block, Location, Node, Value
from workbench.jit import operators, types
from workbench.jit.errors import CompileError, compile_error
from workbench.jit.language.meanings import Definition, Meaning
from workbench.jit.runtime.simplifying import UNKNOWN_VALUE, constant_of, folded
from workbench.jit.runtime.structure import Unsupported
from workbench.jit.types import BOOL, DEVICE, FLOAT, INT, NONE, NUMBER, STR, TENSOR, UNKNOWN, Type

# Unrolled loops, and tuples of tuples, can grow far faster than their source.
MAX_NODES, MAX_TYPE_PARTS = 200_000, 5_000


class Flow(Enum):
    """Whether the next statement runs."""

    RUNS = auto()
    # It does unless the hidden variable `$left` is true.
    MAY_HAVE_LEFT = auto()
    # No: `return`, `break` or `continue` came first.
    LEFT = auto()
    RAISED = auto()


@dataclass
class Loop:
    """The innermost loop: the variables that it carries, and its test if it is a `while`."""

    carried: dict[str, Type]
    test: ast.expr | None
    can_end: bool = False


class Builder:
    def __init__(self, definition: Definition, block: Block, caller: Builder | None = None) -> None:
        self.source, self.scope, self.block = definition.source, definition.scope, block
        # Names that start with "$" carry what a `return`, `break` or `continue` leaves with.
        self.variables: dict[str, Meaning] = {}
        self.flow = Flow.RUNS
        self.loop: Loop | None = None
        self.is_unrolling = False
        self.result: Type | None = None
        # The list and dict literals of this statement. Their type can still be chosen.
        self.literals: set[Value] = set()
        # An inlined function's nodes and errors belong to the line that called it.
        self.caller = caller
        self.root: Builder = caller.root if caller else self
        self.depth: int = caller.depth + 1 if caller else 0
        self.syntax: ast.AST = definition.tree
        self.count = 0

    @property
    def location(self) -> Location | None:
        return self.root.source.location(self.root.syntax)

    def error(self, message: str) -> CompileError:
        return compile_error(message, self.location)

    @contextmanager
    def at(self, syntax: ast.AST) -> Iterator[None]:
        outer = self.syntax
        self.syntax = syntax if hasattr(syntax, "lineno") else outer
        try:
            yield
        finally:
            self.syntax = outer

    def node(
        self, kind: str, inputs: Sequence[Value], results: Sequence[Type], **fields: Any
    ) -> Node:
        self.count_node()
        return self.block.add(kind, inputs, results, location=self.location, **fields)

    def count_node(self) -> None:
        self.root.count += 1
        if self.root.count > MAX_NODES:
            raise self.error(f"the function needs more than {MAX_NODES} nodes")

    def add(self, kind: str, inputs: Sequence[Value], result: Type, **fields: Any) -> Value:
        if result.parts:
            self.check_size(result)
        return self.node(kind, inputs, [result], **fields).outputs[0]

    def check_size(self, whole: Type) -> None:
        level, seen = [whole], 0
        for _ in range(30):
            level = [part for each in level for part in each.parts]
            seen += len(level)
            if not level:
                return
            if seen > MAX_TYPE_PARTS:
                break
        raise self.error(f"a type has over {MAX_TYPE_PARTS} parts, or nests over 30 deep")

    def uninitialized(self, type: Type) -> Value:
        return self.add("prim::Uninitialized", [], type)

    def constant(self, item: Any, type: Type | None = None) -> Value:
        """A list or dict is built anew each time, since the script may change it."""
        item = operators.encode(item)
        if isinstance(item, tuple):
            value = self.tuple([self.constant(each) for each in item])
        elif isinstance(item, list):
            value = self.list([self.constant(each) for each in item])
        elif isinstance(item, dict):
            value = self.dict([self.constant(each) for pair in item.items() for each in pair])
        elif isinstance(item, int) and not -(1 << 63) <= item < 1 << 63:
            raise self.error("an integer must fit in 64 bits")
        else:
            try:
                value = self.add(
                    "prim::Constant", [], types.type_of(item), attributes={"value": item}
                )
            except TypeError as error:
                raise self.error(str(error)) from None
        return value if type is None else self.convert(value, type, "a constant")

    def tuple(self, items: Sequence[Value], type: Type | None = None) -> Value:
        type = type or types.tuple_of(each.type for each in items)
        return self.add("prim::TupleConstruct", items, type)

    def list(self, items: Sequence[Value], element: Type | None = None) -> Value:
        element = element or _common_type(items, TENSOR)
        items = [self.convert(each, element, "an item", exactly=False) for each in items]
        self.literals.add(result := self.add("prim::ListConstruct", items, types.list_of(element)))
        return result

    def dict(self, items: Sequence[Value], type: Type | None = None) -> Value:
        """`items` are keys and values in turn."""
        type = type or types.dict_of(
            _common_type(items[::2], STR), _common_type(items[1::2], TENSOR)
        )
        if type.parts[0].kind in ("List", "Dict"):
            raise self.error(f"the keys of a dict cannot be of type {type.parts[0]}")
        items = [
            self.convert(each, type.parts[index % 2], "an item", exactly=False)
            for index, each in enumerate(items)
        ]
        self.literals.add(result := self.add("prim::DictConstruct", items, type))
        return result

    def items_of(self, value: Value) -> Sequence[Value]:
        """The members of a tuple."""
        maker = value.node
        if maker is not None and maker.kind == "prim::TupleConstruct":
            return maker.inputs
        parts = value.type.parts
        return self.node("prim::TupleUnpack", [value], parts).outputs if parts else []

    def attribute(self, owner: Value, name: str) -> Value:
        type = owner.type.definition.attributes[name]
        value = self.add("prim::GetAttr", [owner], type, attributes={"name": name})
        value.name = name if name.isidentifier() else ""
        return value

    def op(self, name: str, *args: Value, keywords: Mapping[str, Value] = {}) -> Value:
        """Call the overload of an operator that fits the arguments' types."""
        if "out" in keywords and keywords["out"].type == NONE:
            keywords = {key: each for key, each in keywords.items() if key != "out"}
        inputs = [*args, *keywords.values()]
        function: Any
        if "input" in keywords and operators.exists(name):
            first = operators.keyword_name(name, "input")
            keywords = {first if key == "input" else key: each for key, each in keywords.items()}
        try:
            if operators.exists(name) and any(is_unknown(each.type) for each in inputs):
                function, result = after_unsupported, UNKNOWN
            else:
                found = self._resolve(name, inputs, [*keywords])
                pairs = zip(inputs, found.wanted, strict=True)
                # Converting here saves doing so in every call, and PyTorch converts less.
                converted = [
                    (self.converted(each, wanted) or each) if _is_concrete(wanted) else each
                    for each, wanted in pairs
                ]
                if converted != inputs:
                    inputs, found = converted, self._resolve(name, converted, [*keywords])
                function, result = found.function, found.result
        except (operators.UnknownOperator, operators.NoOverload) as error:
            if not self.scope.is_archive:
                is_optional = any(NONE in each.type.parts for each in inputs)
                advice = "\nAn Optional needs a test with `is not None` before it is used"
                raise self.error(str(error) + advice * is_optional) from None
            detail = f" in this form: {error}" if operators.exists(name) else ""
            function, result = Unsupported(name, detail), UNKNOWN
        value = self.add(name, inputs, result, function=function, keywords=(*keywords,))
        if result == NONE:
            return self.constant(None)
        if (item := folded(self.block.nodes[-1])) is not UNKNOWN_VALUE:
            self.block.nodes.pop()
            return self.constant(item)
        return value

    def _resolve(
        self, name: str, inputs: Sequence[Value], keywords: Sequence[str]
    ) -> operators.Operator:
        given, count = [each.type for each in inputs], len(inputs) - len(keywords)
        named = dict(zip(keywords, given[count:], strict=True))
        return operators.resolve(name, given[:count], named, self.scope.version)

    def cast(self, value: Value, type: Type) -> Value:
        if value.type == type:
            return value
        result = self.add("prim::unchecked_cast", [value], type)
        result.name = value.name
        return result

    def truth(self, value: Value) -> Value:
        """`bool(value)`."""
        item = constant_of(value)
        if value.type == BOOL:
            return value
        if isinstance(item, int | float | str | None):
            return self.constant(bool(item))
        if value.type.kind in ("List", "Dict", "str"):
            return self.op("aten::gt", self.op("aten::len", value), self.constant(0))
        if value.type == UNKNOWN:
            return self.cast(value, BOOL)
        if value.type not in (TENSOR, INT, FLOAT, NUMBER):
            advice = ": test it with `is None`" if NONE in types.members(value.type) else ""
            raise self.error(f"a value of type {value.type} cannot be a condition{advice}")
        return self.op("aten::Bool", value)

    def convert(
        self, value: Value, wanted: Type, role: str, exactly: bool = True, freely: bool = False
    ) -> Value:
        """`value` as a `wanted`. Unless `exactly`, a subtype stays as it is.

        If `freely`, a tensor may become a number, as it may for an argument.
        """
        result = self.converted(value, wanted, freely)
        if result is None:
            raise self.error(f"{role} must be of type {wanted}, but is of type {value.type}")
        return self.cast(result, wanted) if exactly else result

    def converted(self, value: Value, wanted: Type, freely: bool = False) -> Value | None:
        given = value.type
        if types.is_subtype(given, wanted):
            return value
        if wanted.kind == "Union":
            attempts = (self.converted(value, each, freely) for each in wanted.parts)
            return next(filter(None, attempts), None)
        if name := _CONVERSIONS.get((given, wanted)) or (freely and _FREE.get((given, wanted))):
            return self.op(name, value)
        if given.kind == "Tuple" and wanted.kind in ("Tuple", "List"):
            items = self.items_of(value)
        elif value in self.literals and value.node and given.kind == wanted.kind:
            items = value.node.inputs
        else:
            return None
        if wanted.kind == "Tuple" and len(items) != len(wanted.parts):
            return None
        parts = [wanted.parts[index % len(wanted.parts)] for index in range(len(items))]
        results = [self.converted(*pair, freely) for pair in zip(items, parts, strict=True)]
        if len(done := [each for each in results if each is not None]) < len(items):
            return None
        if wanted.kind == "List":
            return self.list(done, wanted.parts[0])
        if wanted.kind == "Dict":
            return self.dict(done, wanted)
        return self.tuple([*map(self.cast, done, parts)], wanted)


_CONVERSIONS = {
    (INT, FLOAT): "aten::Float",
    (NUMBER, FLOAT): "aten::Float",
    (STR, DEVICE): "aten::device",
}
_FREE = {
    (NUMBER, INT): "aten::Int",
    (TENSOR, INT): "aten::IntImplicit",
    (TENSOR, FLOAT): "aten::FloatImplicit",
    (TENSOR, NUMBER): "aten::ScalarImplicit",
}


def is_unknown(type: Type) -> bool:
    """Whether a value of this type comes from an op that the library lacks."""
    return type.kind == "Unknown" or any(map(is_unknown, type.parts))


def _is_concrete(type: Type) -> bool:
    """Whether it is free of a schema's type variables."""
    return not type.name and all(map(_is_concrete, type.parts))


def unify(first: Type, second: Type) -> Type | None:
    # A branch with an unsupported op never finishes, so it has no say.
    if is_unknown(first) != is_unknown(second):
        return second if is_unknown(first) else first
    return types.unify(first, second)


def _common_type(items: Sequence[Value], if_empty: Type) -> Type:
    found: list[Type] = list(dict.fromkeys(each.type for each in items))
    result, *others = found or [if_empty]
    if {result, *others} == {INT, FLOAT}:
        return FLOAT
    for each in others:
        result = types.unify(result, each) or types.union([result, each])
    return result


def after_unsupported(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("this op is given a value of a kind that is not supported")
