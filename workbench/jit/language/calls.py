"""Calls of ops, functions, methods, modules and classes."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from workbench.ir.graph import Value
from workbench.jit import operators, types
from workbench.jit.definitions import REQUIRED, Argument, Class, Function, bind
from workbench.jit.errors import ArgumentError, CompileError, show
from workbench.jit.language import expressions, intrinsics, signatures, statements, subscripts
from workbench.jit.language.builder import Builder, after_unsupported
from workbench.jit.language.meanings import Definition, Intrinsic, Meaning, Method, Op, PythonCall
from workbench.jit.runtime.structure import Unsupported
from workbench.jit.types import NONE, UNKNOWN, Type

Keywords = Mapping[str, Value]

MAX_INLINING = 20


def call_expression(b: Builder, node: ast.Call) -> Meaning:
    callee = expressions.meaning(b, node.func)
    if isinstance(callee, Intrinsic):
        return intrinsics.call(b, callee.name, node)
    if b.scope.is_library and (inlined := _inlined(callee)) is not None:
        # The library's helpers also take and give what is no value, such as functions.
        definition, args = inlined
        for each in node.args:
            is_starred = isinstance(each, ast.Starred)
            args += expressions.values(b, [each]) if is_starred else [expressions.meaning(b, each)]
        named = {str(each.arg): expressions.meaning(b, each.value) for each in node.keywords}
        return _inline(b, definition, args, named)
    return call(b, callee, *operands(b, node.args, node.keywords))


def _inlined(callee: Meaning) -> tuple[Definition, list[Meaning]] | None:
    """The source to compile in the place of a call, and the argument that is bound already."""
    if isinstance(callee, Method) and callee.owner.type.kind == "Class":
        found = callee.owner.type.definition.find_static(callee.name)
        return (found, [callee.owner]) if isinstance(found, Definition) else None
    return (callee, []) if isinstance(callee, Definition) else None


def operands(
    b: Builder, args: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> tuple[list[Value], Keywords]:
    if any(each.arg is None for each in keywords):
        raise b.error("a script cannot spread keyword arguments with `**`")
    positional = expressions.values(b, args)
    return positional, {str(each.arg): expressions.value(b, each.value) for each in keywords}


def call(b: Builder, callee: Meaning, args: Sequence[Value], keywords: Keywords) -> Value:
    if (inlined := _inlined(callee)) is not None:
        return expressions.as_value(b, _inline(b, inlined[0], [*inlined[1], *args], keywords))
    match callee:
        case Op(name="prim::RaiseException") if len(args) in (1, 2):
            statements.fail(b, args)
            return b.constant(None)
        case Op():
            return _call_op(b, callee.name, args, keywords)
        case Function():
            return _call_function(b, [callee], args, keywords)
        case Method():
            return _call_method(b, callee.owner, callee.name, args, keywords)
        case PythonCall():
            return _call_python(b, callee, args, keywords)
        case Type(kind="Class"):
            instance = b.add("prim::CreateObject", [], callee)
            _call_method(b, instance, "__init__", args, keywords)
            return instance
        case Type(kind="Tuple", fields=[_, *_]):
            defaults = callee.definition or {}
            pairs = zip(callee.fields, callee.parts, strict=True)
            fields = [Argument(name, type, defaults.get(name, REQUIRED)) for name, type in pairs]
            items = _arranged(b, callee.name, fields, args, keywords)
            return b.tuple([*map(b.cast, items, callee.parts)], callee)
        case Type(kind="Device"):
            return b.op("aten::device", *args, keywords=keywords)
        case Type(kind="Unknown"):
            callee = b.uninitialized(UNKNOWN)
    value = expressions.as_value(b, callee)
    if value.type == UNKNOWN:
        # An object that an unsupported op made is not one more thing that is unsupported.
        is_held = value.node is not None and value.node.kind == "prim::GetAttr"
        unknown = Unsupported("prim::CallMethod", " on an interface or an object written in C++")
        function = unknown if is_held else after_unsupported
        return b.add("prim::CallUnknown", [value, *args], UNKNOWN, function=function)
    if value.type.kind != "Class":
        raise b.error(f"a value of type {value.type} cannot be called")
    if not value.type.definition.is_module:
        return _call_method(b, value, "__call__", args, keywords)
    return call_module(b, value, args, keywords)


def _call_op(b: Builder, name: str, args: Sequence[Value], keywords: Keywords) -> Value:
    if name in ("aten::eq", "aten::ne") and [each.type.kind for each in args] == ["Enum"] * 2:
        return expressions.binary(b, name.removeprefix("aten::"), *args)
    if name.endswith(("::unchecked_unwrap_optional", "::_unwrap_optional")) and len(args) == 1:
        return b.cast(args[0], types.without(args[0].type, NONE))
    if name == "aten::wait" and len(args) == 1:
        return args[0]
    return b.op(name, *args, keywords=keywords)


def call_module(b: Builder, module: Value, args: Sequence[Value], keywords: Keywords) -> Value:
    """`forward`, with the hooks that were compiled along with it."""
    definition: Class = module.type.definition
    if keywords and (definition.pre_hooks or definition.hooks):
        raise b.error("a module with hooks takes its arguments by position in a script")
    for name in definition.pre_hooks:
        changed = _call_method(b, module, name, [b.tuple(args)], {})
        if changed.type != NONE:
            args = b.items_of(changed) if changed.type.kind == "Tuple" else [changed]
    result = _call_method(b, module, "forward", args, keywords)
    for name in definition.hooks:
        changed = _call_method(b, module, name, [b.tuple(args), result], {})
        result = result if changed.type == NONE else changed
    return result


def _call_method(
    b: Builder, owner: Value, name: str, args: Sequence[Value], keywords: Keywords
) -> Value:
    if owner.type.kind != "Class":
        form = operators.method_form(owner.type, name) or f"aten::{name}"
        callee = Op(form) if isinstance(form, str) else b.scope.wrap(form)
        return call(b, callee, [owner, *args], keywords)
    definition: Class = owner.type.definition
    if found := list(definition.overloads(name)):
        return _call_function(b, found, [owner, *args], keywords)
    if isinstance(static := definition.find_static(name), PythonCall):
        return _call_python(b, static, [owner, *args], keywords)
    if name not in ("keys", "values", "items", "children", "named_children") or args or keywords:
        raise b.error(f"{definition.short_name} has no method {name}")
    names = subscripts.members_of(owner)
    names = [each for each in names if "children" not in name or each not in definition.parameters]
    keys, members = map(b.constant, names), (b.attribute(owner, each) for each in names)
    if name in ("items", "named_children"):
        return b.tuple([b.tuple(pair) for pair in zip(keys, members, strict=True)])
    return b.tuple(list(keys if name == "keys" else members))


def _bound(b: Builder, name: str, arguments: Sequence[Argument], *given: Any) -> list[Any]:
    try:
        return bind(name, arguments, *given)
    except ArgumentError as error:
        raise b.error(str(error)) from None


def _arranged(
    b: Builder, name: str, arguments: Sequence[Argument], args: Sequence[Value], keywords: Keywords
) -> list[Value]:
    """One value of the right type for each argument."""
    given = _bound(b, name, arguments, args, keywords)
    return [
        b.convert(
            b.constant(each.default) if value is REQUIRED else value,
            each.type,
            f"the argument {each.name} of {name}()",
            exactly=False,
            freely=True,
        )
        for each, value in zip(arguments, given, strict=True)
    ]


def _call_function(
    b: Builder, overloads: list[Function], args: Sequence[Value], keywords: Keywords
) -> Value:
    errors = []
    for function in overloads:
        try:
            inputs = _arranged(b, function.name, function.arguments, args, keywords)
            break
        except CompileError as error:
            errors.append(error)
    else:
        raise errors[0]
    try:
        # An archive's functions declare their results, so they can wait until they are called.
        result = function.result if b.scope.is_archive else function.graph.outputs[0].type
    except CompileError as error:
        raise CompileError(f"{error}{show(b.location)}") from None
    kind = "prim::CallFunction" if function.owner is None else "prim::CallMethod"
    return b.add(kind, inputs, result, function=function, attributes={"name": function.name})


def _call_python(
    b: Builder, callee: PythonCall, args: Sequence[Value], keywords: Keywords
) -> Value:
    function, result, name = callee.function, callee.result, callee.name
    if function is None:
        message = f"{name} is marked as unused, so a script cannot call it"
        b.node("prim::RaiseException", [b.constant(message)], [])
        return b.uninitialized(result)
    return b.add(
        "prim::PythonOp",
        [*filter(None, [callee.owner]), *args, *keywords.values()],
        result,
        function=lambda *args, **kwargs: types.convert(function(*args, **kwargs), result),
        keywords=(*keywords,),
        attributes={"name": name},
    )


def _inline(
    b: Builder, definition: Definition, args: Sequence[Meaning], keywords: Mapping[str, Meaning]
) -> Meaning:
    tree = definition.tree
    if b.depth > MAX_INLINING:
        raise b.error(f"{tree.name} calls itself, which a script cannot do")
    inner = Builder(definition, b.block, caller=b)
    inner.literals, inner.variables = set(b.literals), dict(definition.captured)
    listed = signatures.parameters(tree)
    if tree.args.vararg is not None:
        count = len(tree.args.posonlyargs + tree.args.args)
        rest = [expressions.as_value(b, each) for each in args[count:]]
        inner.variables[tree.args.vararg.arg], args = b.tuple(rest), args[:count]
    given = _bound(b, tree.name, [argument for _, argument in listed], args, keywords)
    for (node, argument), found in zip(listed, given, strict=True):
        found = expressions.meaning(inner, argument.default) if found is REQUIRED else found
        if isinstance(found, Value) and found.type.kind != "Tuple" and node.annotation:
            with suppress(CompileError):  # The library's annotations need not be a script's.
                declared = signatures.read_type(inner, node.annotation)
                found = inner.converted(found, declared) or found
        inner.variables[node.arg] = found
    return signatures.body(inner, tree)
