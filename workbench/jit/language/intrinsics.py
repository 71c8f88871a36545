"""The functions that the compiler carries out itself, as they need types or syntax."""

from __future__ import annotations

import ast
from functools import partial, reduce

from workbench.ir.graph import Value
from workbench.jit import operators
from workbench.jit.language import (
    branches,
    calls,
    expressions,
    loops,
    signatures,
    statements,
    subscripts,
)
from workbench.jit.language.builder import Builder, is_unknown
from workbench.jit.language.meanings import Meaning, Unusable
from workbench.jit.runtime.simplifying import constant_of
from workbench.jit.runtime.structure import checked
from workbench.jit.types import NONE, STR, Type, is_subtype, without


def call(b: Builder, name: str, node: ast.Call) -> Meaning:
    if name == "nothing":
        return b.constant(None)
    if name == "first_argument":
        return expressions.meaning(b, node.args[0])
    found = None if node.keywords else _on_syntax(b, name, node.args)
    if found is not None:
        return found
    if name == "fork" and node.args:
        callee = expressions.meaning(b, node.args[0])
        return calls.call(b, callee, *calls.operands(b, node.args[1:], node.keywords))
    if name in ("range", "zip", "enumerate", "reversed"):
        raise b.error(f"in a script, {name}() can only be looped over or given to list()")
    args, keywords = calls.operands(b, node.args, node.keywords)
    if name == "dict" and not args:
        return b.dict([each for key, item in keywords.items() for each in (b.constant(key), item)])
    if not keywords and (found := _on_values(b, name, args)) is not None:
        return found
    if name not in operators.BUILTINS:
        raise b.error(f"{name}() cannot be used like this in a script")
    return b.op(operators.BUILTINS[name], *args, keywords=keywords)


def _on_syntax(b: Builder, name: str, args: list[ast.expr]) -> Meaning | None:
    match name, args:
        case "annotate", [type, item]:
            return statements.annotated(b, item, signatures.read_type(b, type), "the value")
        case "unchecked_cast", [type, item]:
            return _checked_cast(b, expressions.value(b, item), signatures.read_type(b, type))
        case "uninitialized", [type]:
            return b.uninitialized(signatures.read_type(b, type))
        case "__new__", [type] if (made := signatures.read_type(b, type)).kind == "Class":
            if not made.definition.is_module:
                return b.add("prim::CreateObject", [], made)
        case "isinstance", [subject, kinds]:
            return branches.is_instance(b, subject, kinds).value
        case (("getattr" | "hasattr"), [owner, key, *default]) if len(default) < 2:
            holder, text = expressions.meaning(b, owner), constant_of(expressions.value(b, key))
            if not isinstance(text, str):
                raise b.error(f"the name given to {name}() must be a constant string")
            found = expressions.attribute(b, holder, text)
            if name == "hasattr":
                return b.constant(not isinstance(found, Unusable))
            is_missing = default and isinstance(found, Unusable)
            return expressions.meaning(b, default[0]) if is_missing else found
        case "list", [ast.Attribute(attr="shape") as source]:  # Which needs no loop.
            return b.op("aten::list", expressions.value(b, source))
        case "list", [source]:
            item = ast.Name("item", ast.Load())
            clause = ast.comprehension(ast.Name("item", ast.Store()), source, [], 0)
            return loops.comprehension(b, ast.ListComp(item, [clause]), None)
        case "tuple", [ast.GeneratorExp(item, [ast.comprehension(target, source, [])])]:
            return _unrolled(b, item, target, loops.iteration(b, source))
        case "tuple", [source] if isinstance((items := loops.iteration(b, source)).length, int):
            return b.tuple([items.item(b.constant(index)) for index in range(items.length)])
    return None


def _unrolled(b: Builder, item: ast.expr, target: ast.expr, source: loops.Iteration) -> Value:
    """`tuple(item for target in source)`."""
    if not isinstance(source.length, int):
        raise b.error("a tuple's length must be known, so it cannot be made from a list")
    before, items = dict(b.variables), []
    for index in range(source.length):
        statements.assign(b, target, source.item(b.constant(index)))
        items.append(expressions.value(b, item))
    b.variables = before
    return b.tuple(items)


def _checked_cast(b: Builder, value: Value, type: Type) -> Value:
    """Ops trust their arguments' types, so a file's word is not taken for one."""
    if not is_unknown(value.type) and is_subtype(without(value.type, NONE), type):
        return b.cast(value, type)
    return b.add("prim::unchecked_cast", [value], type, function=partial(checked, type))


def _on_values(b: Builder, name: str, args: list[Value]) -> Meaning | None:
    match name, args:
        case "print", _:
            b.node("prim::Print", args, [])
            return b.constant(None)
        case "is_scripting", []:
            return b.constant(True)
        case "is_tracing", []:
            return b.constant(False)
        case "set_grad_enabled", [mode]:
            return b.op("aten::set_grad_enabled", mode)
        case "type", [Value(type=Type(kind="Class") as made)]:
            return made
        case "tuple", [Value(type=Type(kind="List")) as item] if b.scope.is_library:
            return item  # Its length is not known.
        case "list", []:
            return b.list([])
        case (("int" | "float" | "bool"), [item]) if item.type.kind == name:
            return item
        case "float", [item] if item.type == STR and constant_of(item) in ("inf", "-inf", "nan"):
            return b.constant(float(constant_of(item)))
        case "bool", [Value(type=Type(kind="Union", parts=parts)) as item] if NONE in parts:
            is_none = branches.Condition(b.op("aten::__is__", item, b.constant(None)))
            present = partial(b.cast, item, without(item.type, NONE))
            return branches.choose(
                b, is_none, lambda: b.constant(False), lambda: b.truth(present())
            )
        case "bool", [item] if item.type.kind != "Class":
            return b.truth(item)
        case "len", [Value(type=Type(kind="Tuple", parts=parts))]:
            return b.constant(len(parts))
        case "len", [Value(type=Type(kind="Class")) as item] if item.type.definition.container:
            return b.constant(len(subscripts.members_of(item)))
        case (("len" | "int" | "float" | "bool"), [Value(type=Type(kind="Class")) as item]):
            return calls.call(b, expressions.attribute(b, item, f"__{name}__"), [], {})
        case (("min" | "max"), [_, _, _, *_]):
            return reduce(partial(b.op, operators.BUILTINS[name]), args)
    return None
