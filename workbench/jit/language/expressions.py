"""Names, attributes, operators and literals."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce

from workbench.ir.graph import Value
from workbench.jit import operators, types
from workbench.jit.definitions import Class, Member
from workbench.jit.language import branches, calls, loops, subscripts
from workbench.jit.language.builder import Builder
from workbench.jit.language.meanings import (
    Constant,
    Definition,
    Intrinsic,
    Meaning,
    Method,
    Namespace,
    Op,
    PythonCall,
    SpecOf,
    Unusable,
)
from workbench.jit.runtime.simplifying import UNKNOWN_VALUE, constant_of
from workbench.jit.types import NONE, UNKNOWN, Type

OPERATORS: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.Pow: "pow",
    ast.FloorDiv: "floordiv",
    ast.Mod: "remainder",
    ast.MatMult: "matmul",
    ast.BitAnd: "__and__",
    ast.BitOr: "__or__",
    ast.BitXor: "__xor__",
    ast.LShift: "__lshift__",
    ast.RShift: "__rshift__",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "__is__",
    ast.IsNot: "__isnot__",
}
_SPECIAL_METHODS = {"div": "truediv", "remainder": "mod"}


def value(b: Builder, node: ast.expr, hint: Type | None = None) -> Value:
    """`hint` is the type that is expected, if that is known."""
    with b.at(node):
        if isinstance(node, ast.ListComp | ast.DictComp | ast.GeneratorExp):
            return loops.comprehension(b, node, hint)
        return as_value(b, meaning(b, node))


def values(b: Builder, nodes: Sequence[ast.expr]) -> list[Value]:
    """The items of a literal or a call, with starred tuples spread out."""
    found: list[Value] = []
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += _spread(b, value(b, node.value))
        else:
            found.append(value(b, node))
    return found


def _spread(b: Builder, whole: Value) -> Sequence[Value]:
    if whole.type.kind != "Tuple":
        raise b.error(f"only a tuple can be spread with `*`, and this is a {whole.type}")
    return b.items_of(whole)


def as_value(b: Builder, found: Meaning) -> Value:
    match found:
        case Value():
            return found
        case Constant():
            return b.constant(found.value)
        case SpecOf():
            return b.op("aten::size", found.tensor)
        case Unusable():
            raise b.error(found.reason)
    name = found.tree.name if isinstance(found, Definition) else found.name or str(found)
    advice = ". Is a call missing?" if isinstance(found, Method | Op) else ""
    raise b.error(f"{name} cannot be used as a value in a script{advice}")


def meaning(b: Builder, node: ast.expr) -> Meaning:
    with b.at(node):
        found = _meaning(b, node)
        return as_value(b, found) if isinstance(found, Constant | Unusable) else found


def _meaning(b: Builder, node: ast.expr) -> Meaning:
    match node:
        case ast.Name(id=name):
            found = b.variables.get(name) or b.scope.find(name)
            return found or Unusable(f"undefined value {name}")
        case ast.Constant(value=str(text)) if b.scope.is_archive and not text.isascii():
            with suppress(UnicodeError):  # An archive escapes each byte of UTF-8 on its own.
                text = text.encode("latin1").decode()
            return Constant(text)
        case ast.Constant(value=item):
            return Constant(item)
        case ast.Attribute(value=owner, attr=name):
            return attribute(b, meaning(b, owner), name)
        case ast.Call():
            return calls.call_expression(b, node)
        case ast.Subscript():
            return subscripts.lvalue(b, node).read()
        case ast.BinOp(left=left, op=op, right=right):
            return binary(b, OPERATORS[type(op)], value(b, left), value(b, right))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(item) | float(item))):
            return Constant(-item)
        case (
            ast.UnaryOp(op=ast.Not())
            | ast.BoolOp()
            | ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(None)])
        ):
            return branches.condition(b, node).value
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return value(b, operand)
        case ast.UnaryOp(op=op, operand=operand):
            name = "aten::neg" if isinstance(op, ast.USub) else "aten::bitwise_not"
            return b.op(name, value(b, operand))
        case ast.Compare(left=left, ops=ops, comparators=others):
            return _comparisons(b, value(b, left), list(zip(ops, others, strict=True)))
        case ast.IfExp(test=test, body=if_true, orelse=if_false):
            chosen = branches.condition(b, test)
            if type(known := constant_of(chosen.value)) is bool and b.scope.is_library:
                return meaning(b, if_true if known else if_false)  # It may be a function.
            return branches.choose(b, chosen, lambda: value(b, if_true), lambda: value(b, if_false))
        case ast.Tuple(elts=items):
            return b.tuple(values(b, items))
        case ast.List(elts=items):
            return _list(b, items)
        case ast.Dict(keys=keys, values=items) if None not in keys:
            pairs = zip(filter(None, keys), items, strict=True)
            return b.dict([value(b, each) for pair in pairs for each in pair])
        case ast.ListComp() | ast.DictComp() | ast.GeneratorExp():
            return loops.comprehension(b, node, None)
        case ast.JoinedStr(values=pieces):
            return _formatted(b, pieces)
    return Unusable(f"this kind of expression ({type(node).__name__}) is not supported in a script")


def _list(b: Builder, nodes: list[ast.expr]) -> Value:
    """A starred list splits the literal into pieces, which are concatenated."""
    pieces: list[Value] = []
    items: list[Value] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            items.append(value(b, node))
        elif (spread := value(b, node.value)).type.kind == "List":
            pieces += [b.list(items, spread.type.parts[0]), spread] if items else [spread]
            items = []
        else:
            items += _spread(b, spread)
    if items or len(pieces) < 2:  # Adding an empty list makes a copy.
        pieces.append(b.list(items, pieces[0].type.parts[0] if pieces else None))
    return reduce(partial(b.op, "aten::add"), pieces)


def attribute(b: Builder, owner: Meaning, name: str) -> Meaning:
    match owner:
        case Namespace():
            return owner.find(name) or Unusable(f"{owner.name}.{name} is not available in a script")
        case Type(kind="Enum") if name in owner.definition:
            return Constant(owner.definition[name])
        case Type(kind="Class") if name == "__new__":
            return Intrinsic("__new__")
        case Type(kind="Class") if name == "__name__":
            return Constant(owner.definition.short_name)
        case SpecOf() if name == "with_shape":
            return Intrinsic("first_argument")
        case SpecOf(tensor=tensor):
            return b.op("aten::numel", tensor) if name == "numel" else attribute(b, tensor, name)
        case Value(type=Type(kind="Tensor")) if name == "_spec" and b.scope.is_library:
            return SpecOf(owner)
        case Value(type=Type(kind="Tensor")) if name == "names" and b.scope.is_library:
            return Constant(())
        case Type(kind="Class"):
            found: Meaning | None = owner.definition.find_static(name)
            return found or owner.definition.method(name) or Unusable(f"{owner} has no {name}")
        case Op(name=kind) if name == "default" or name[:1].isupper():
            return Op(kind)  # `ops.aten.add.Tensor`: the types choose the overload anyway.
    holder = as_value(b, owner)
    kind_of: Type = holder.type
    if kind_of.kind == "Class":
        return _member(b, holder, kind_of.definition, name)
    if name in kind_of.fields:
        return b.items_of(holder)[kind_of.fields.index(name)]
    if kind_of.kind == "Enum" and name in ("name", "value"):
        first: Member = next(iter(kind_of.definition.values()))
        return b.add(f"prim::Enum{name.title()}", [holder], types.type_of(getattr(first, name)))
    if kind_of == UNKNOWN:
        is_held = holder.node is not None and holder.node.kind == "prim::GetAttr"
        return Method(holder, name) if operators.exists(f"aten::{name}") and not is_held else holder
    if op := operators.attribute_form(kind_of, name):
        return b.op(op, holder)
    if operators.method_form(kind_of, name) or (b.scope.is_archive and not name.startswith("__")):
        return Method(holder, name)
    advice = ". Test it with `is not None` first" if NONE in kind_of.parts else ""
    return Unusable(f"a value of type {kind_of} has no attribute or method {name!r}{advice}")


def _member(b: Builder, owner: Value, definition: Class, name: str) -> Meaning:
    if name in definition.attributes:
        return b.attribute(owner, name)
    if name in definition.constants:
        return Constant(definition.constants[name])
    found: Meaning | None = definition.find_static(name)
    if isinstance(found, PythonCall):
        return replace(found, owner=owner)
    if found is not None:
        is_method = isinstance(found, Definition) and found.is_method
        return Method(owner, name) if is_method else found
    if (getter := definition.method(f"__{name}_getter")) is not None:
        return calls.call(b, getter, [owner], {})
    is_listing = definition.container == "dict" and name in ("keys", "values", "items")
    if is_listing or name in ("children", "named_children") or any(definition.overloads(name)):
        return Method(owner, name)
    return Unusable(f"{definition.short_name} has no attribute {name!r}")


def binary(b: Builder, name: str, left: Value, right: Value) -> Value:
    kinds = left.type.kind, right.type.kind
    if kinds[0] == "Class" and "__is" not in name:
        special = f"__{_SPECIAL_METHODS.get(name, name.strip('_'))}__"
        return calls.call(b, attribute(b, left, special), [right], {})
    if kinds == ("int", "int") and "__is" in name:  # As in `x.dtype is wb.bool`.
        name = "eq" if name == "__is__" else "ne"
    if kinds == ("Tuple", "Tuple") and name == "add":
        return b.tuple([*b.items_of(left), *b.items_of(right)])
    if kinds == ("Tuple", "int") and name == "mul" and constant_of(right) in range(1000):
        return b.tuple([*b.items_of(left)] * constant_of(right))
    if name in ("eq", "ne") and (kinds == ("Enum", "Enum") or "NoneType" in kinds):
        test = "__is__" if name == "eq" else "__isnot__"
        if "Enum" in kinds and left.type == right.type:
            sides = [as_value(b, attribute(b, each, "value")) for each in (left, right)]
            return b.op(f"aten::{name}", *sides)
        return b.op(f"aten::{test}", left, right)
    if kinds[0] == "str" and name == "remainder":
        items = b.items_of(right) if kinds[1] == "Tuple" else [right]
        return b.op("aten::percentFormat", left, *items)
    return b.op(f"aten::{name}", left, right)


def _comparisons(b: Builder, left: Value, chain: list[tuple[ast.cmpop, ast.expr]]) -> Value:
    (op, operand), *rest = chain
    right = value(b, operand)
    if isinstance(op, ast.In | ast.NotIn):
        result = _contains(b, right, left)
        result = result if isinstance(op, ast.In) else b.op("aten::__not__", result)
    else:
        result = binary(b, OPERATORS[type(op)], left, right)
    if not rest:
        return result
    so_far = branches.Condition(b.truth(result))
    return branches.choose(
        b, so_far, lambda: b.truth(_comparisons(b, right, rest)), lambda: b.constant(False)
    )


def _contains(b: Builder, container: Value, item: Value) -> Value:
    wanted = constant_of(item)
    if container.type.kind == "Class":
        if container.type.definition.container != "dict" or wanted is UNKNOWN_VALUE:
            return calls.call(b, attribute(b, container, "__contains__"), [item], {})
        return b.constant(wanted in subscripts.members_of(container))
    if container.type.kind == "Tuple":
        items = b.items_of(container)
        known = [wanted, *map(constant_of, items)]
        if all(isinstance(each, int | float | str | None) for each in known):
            return b.constant(wanted in known[1:])
        container = b.list(items)
    return b.op("aten::__contains__", container, item)


def _formatted(b: Builder, pieces: list[ast.expr]) -> Value:
    template, items = "", []
    for piece in pieces:
        if isinstance(piece, ast.FormattedValue):
            is_plain = piece.conversion in (-1, ord("s")) or b.scope.is_library
            if piece.format_spec is not None or not is_plain:
                raise b.error("an f-string in a script cannot have a format or a conversion")
            piece = piece.value
        item = value(b, piece)
        text = constant_of(item)
        if type(text) is int or (isinstance(text, str) and "{" not in text and "}" not in text):
            template += str(text)
        else:
            template += "{}"
            items.append(item)
    return b.op("aten::format", b.constant(template), *items) if items else b.constant(template)


def static_value(b: Builder, found: Value) -> object:
    """What an expression made of constants comes to, for a default or a class's constant."""
    b.count_node()  # One list may be named many times, in a list that is named many times.
    node = found.node
    items = [] if node is None else [static_value(b, each) for each in node.inputs]
    match node and node.kind, items:
        case "prim::Constant", _:
            return constant_of(found)
        case "prim::unchecked_cast", [item]:
            return item
        case "prim::TupleConstruct", _:
            return tuple(items)
        case "prim::ListConstruct", _:
            return items
        case "prim::DictConstruct", _:
            return dict(zip(items[::2], items[1::2], strict=True))
        case "aten::device", [str()] if node and node.function:
            return node.function(*items)
    raise b.error("this must be a constant")
