"""From a function's source to a `Function`: its signature now, and its graph when it is needed."""

from __future__ import annotations

import ast
from functools import partial
from typing import Any

from workbench.ir.graph import Block, Graph
from workbench.jit import types
from workbench.jit.definitions import REQUIRED, Argument, Class, Function
from workbench.jit.language import expressions, statements
from workbench.jit.language.builder import Builder, Flow
from workbench.jit.language.meanings import Definition, Intrinsic, Meaning
from workbench.jit.runtime.simplifying import remove_unused
from workbench.jit.types import NONE, TENSOR, UNKNOWN, Type


def read_type(b: Builder, node: ast.expr) -> Type:
    def lookup(dotted: str) -> Type | None:
        found = b.scope.find_dotted(dotted)
        return found if isinstance(found, Type) else None

    match node:
        case ast.Subscript(value=ast.Name("Future") | ast.Attribute(attr="Future"), slice=inner):
            node = inner  # `fork` runs its function at once, so a future is its result.
    try:
        return types.from_ast(node, lookup)
    except TypeError as error:
        with b.at(node):
            raise b.error(str(error)) from None


def read_constant(b: Builder, node: ast.expr) -> Any:
    with b.at(node):
        return expressions.static_value(b, expressions.value(b, node))


def parameters(tree: ast.FunctionDef) -> list[tuple[ast.arg, Argument]]:
    """The named arguments, without their types, and with their defaults still as syntax."""
    listed = tree.args
    positional = listed.posonlyargs + listed.args
    defaults = [*[None] * (len(positional) - len(listed.defaults)), *listed.defaults]
    pairs = zip(positional + listed.kwonlyargs, defaults + listed.kw_defaults, strict=True)
    return [
        (node, Argument(node.arg, UNKNOWN, syntax or REQUIRED, node in listed.kwonlyargs))
        for node, syntax in pairs
    ]


def _annotations(b: Builder, tree: ast.FunctionDef, named: list[ast.arg]) -> dict[str, ast.expr]:
    found = {each.arg: each.annotation for each in named} | {"return": tree.returns}
    if tree.type_comment:
        try:
            comment = ast.parse(tree.type_comment, mode="func_type")
        except (SyntaxError, RecursionError, MemoryError):
            raise b.error(f"the type comment {tree.type_comment!r} is not a signature") from None
        # It may leave out `self`.
        found |= zip([each.arg for each in reversed(named)], comment.argtypes[::-1], strict=False)
        found["return"] = comment.returns
    return {name: node for name, node in found.items() if node is not None}


def declare(definition: Definition, owner: Class | None = None, name: str = "") -> Function:
    """If there is an `owner`, the function is its method."""
    tree = definition.tree
    definition.source.check_nesting(tree)
    b = Builder(definition, Block())
    if tree.args.vararg or tree.args.kwarg:
        raise b.error("a script function cannot take *args or **kwargs")
    listed = parameters(tree)
    if owner is not None and not listed:
        raise b.error("a method needs `self` as its first argument")
    if len({node.arg for node, _ in listed}) < len(listed):
        raise b.error("two arguments have the same name")
    annotations = _annotations(b, tree, [node for node, _ in listed])

    def declared(name: str) -> Type | None:
        if name in definition.hints:
            return definition.hints[name]
        return read_type(b, annotations[name]) if name in annotations else None

    arguments: list[Argument] = []
    for node, argument in listed:
        with b.at(node):
            is_self = owner is not None and not arguments
            type = owner.type if owner is not None and is_self else declared(node.arg)
            default = definition.defaults.get(node.arg, REQUIRED)
            if default is REQUIRED and argument.default is not REQUIRED:
                default = read_constant(b, argument.default)
            arguments.append(_typed(b, argument._replace(default=default), type))
    result = declared("return")
    build = partial(_compile, definition)
    result = None if result == UNKNOWN else result
    return Function(name or tree.name, arguments, result, build, owner, definition.scope.version)


def _typed(b: Builder, argument: Argument, type: Type | None) -> Argument:
    default = argument.default
    if default is REQUIRED:
        return argument._replace(type=type or TENSOR)
    if default is None:
        return argument._replace(type=types.optional(type or TENSOR))
    value = b.constant(default)
    value = b.convert(value, type or value.type, f"the default of {argument.name}")
    return argument._replace(type=value.type, default=expressions.static_value(b, value))


def _compile(definition: Definition, function: Function) -> Graph:
    graph = Graph(name=function.name)
    b = Builder(definition, graph)
    b.variables = {each.name: graph.add_input(each.type, each.name) for each in function.arguments}
    b.result = function.declared_result
    try:
        graph.outputs = [expressions.as_value(b, body(b, definition.tree))]
    except RecursionError:
        raise b.error("the blocks and calls of this function nest too deeply") from None
    remove_unused(graph)
    return graph


def body(b: Builder, tree: ast.FunctionDef) -> Meaning:
    """Compile a function's statements, and give its result."""
    exits = []
    for decorator in tree.decorator_list:
        call = decorator if isinstance(decorator, ast.Call) else ast.Call(decorator, [], [])
        found = b.scope.find_dotted(ast.unparse(call.func))
        if isinstance(found, Intrinsic) and found.name in statements.GRAD_MODES:
            exits.append(
                statements.switch_gradients(b, found.name, expressions.values(b, call.args))
            )
    statements.run(b, [*tree.body, ast.Return(None)])
    for leave in reversed(exits):
        leave()
    if b.flow is Flow.RAISED:
        return b.uninitialized(UNKNOWN if b.caller else b.result or NONE)
    return b.variables["$result"]
