"""The functions and classes at the top level of a text, each read when it is first named."""

from __future__ import annotations

import ast
from typing import Any

from workbench.ir.graph import Block
from workbench.jit import types
from workbench.jit.definitions import Class, Function, check_attribute_name, enum_type
from workbench.jit.errors import CompileError, compile_error
from workbench.jit.language.builder import Builder
from workbench.jit.language.meanings import Definition, Scope
from workbench.jit.language.parser import Source
from workbench.jit.language.signatures import declare, read_constant, read_type
from workbench.jit.types import TENSOR, UNKNOWN, Type

CONTAINERS = {
    **dict.fromkeys(("Sequential", "ModuleList", "ParameterList"), "sequence"),
    **dict.fromkeys(("ModuleDict", "ParameterDict"), "dict"),
}
_LISTS = {
    "__parameters__": "parameters",
    "__buffers__": "buffers",
    "__forward_pre_hooks__": "pre_hooks",
    "__forward_hooks__": "hooks",
}


class Declarations:
    """`prefix` is the dotted name of the text, and `origin` the archive's code, if any."""

    def __init__(self, source: Source, scope: Scope, prefix: str, origin: Any = None) -> None:
        self.source, self.scope, self.prefix, self.origin = source, scope, prefix, origin
        self.trees = {
            node.name: node
            for node in source.statements
            if isinstance(node, ast.FunctionDef | ast.ClassDef)
        }
        self.found: dict[str, Function | Type] = {}

    def find(self, name: str) -> Function | Type | None:
        if name not in self.found and name in self.trees:
            tree = self.trees[name]
            try:
                if isinstance(tree, ast.FunctionDef):
                    self.found[name] = declare(Definition(tree, self.source, self.scope))
                else:
                    self._read_class(tree)
            except BaseException as error:
                self.found.pop(name, None)
                if isinstance(error, RecursionError):
                    message = f"the definition of {name} nests too deeply, or contains itself"
                    raise compile_error(message, self.source.location(tree)) from None
                raise
        return self.found.get(name)

    def _read_class(self, tree: ast.ClassDef) -> None:
        b = Builder(Definition(tree, self.source, self.scope), Block())  # type: ignore[arg-type]
        name = f"{self.prefix}.{tree.name}"
        fields = [node for node in tree.body if not isinstance(node, ast.FunctionDef)]
        for node in (*tree.bases, *fields):
            self.source.check_nesting(node)
        match [ast.unparse(base).rpartition(".")[2] for base in tree.bases]:
            case ["NamedTuple"]:
                self.found[tree.name] = _named_tuple(b, name, fields)
            case ["Enum"]:
                self.found[tree.name] = _enum(b, name, fields)
            case ["ModuleInterface" | "Interface"] if self.scope.is_archive:
                self.found[tree.name] = UNKNOWN
            case [] | ["object"]:
                self._fill(b, Class(name, is_module=False), tree)
            case ["Module"] if self.scope.is_archive:
                self._fill(b, Class(name, is_module=True), tree)
            case _:
                raise b.error("a class in a script can inherit only from NamedTuple or Enum")

    def _fill(self, b: Builder, made: Class, tree: ast.ClassDef) -> None:
        self.found[tree.name] = made.type  # Its methods mention it.
        methods = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}

        def define(name: str) -> Function | None:
            if name not in methods:
                return None
            return declare(Definition(methods[name], self.source, self.scope), made)

        made.define, made.declared_methods, made.origin = define, list(methods), self.origin
        for node in tree.body:
            with b.at(node):
                _read_member(b, made, node)
        if made.is_module:  # A subclass of a container is known only by its numbered children.
            made.container = CONTAINERS.get(tree.name, "sequence" * ("0" in made.attributes))
        for name in made.parameters + made.buffers:
            if not types.is_subtype(made.attributes.get(name, types.ANY), types.optional(TENSOR)):
                raise b.error(f"the parameter or buffer {name} is not declared as a tensor")
        if not self.scope.is_archive:
            discover_attributes(made)


def discover_attributes(made: Class) -> None:
    """An ordinary class has the attributes that its `__init__` assigns."""
    made.is_open = True
    try:
        if (initializer := made.method("__init__")) is not None:
            _ = initializer.graph
    finally:
        made.is_open = False


def _read_member(b: Builder, made: Class, node: ast.stmt) -> None:
    match node:
        case ast.AnnAssign(target=ast.Name(id=name), value=None):
            _add_attribute(b, made, name, node.annotation)
        case ast.Assign(
            targets=[ast.Subscript(ast.Name("__annotations__"), ast.Constant() as key)]
        ):
            _add_attribute(b, made, str(read_constant(b, key)), node.value)
        case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
            made.constants[name] = read_constant(b, value)
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.List()) if name in _LISTS:
            setattr(made, _LISTS[name], [str(each) for each in read_constant(b, node.value)])
        case ast.Assign(targets=[ast.Name(id="__annotations__")]):
            pass
        case ast.FunctionDef() | ast.Pass() | ast.Expr(value=ast.Constant()):
            pass
        case _:
            raise b.error("a class in a script can hold only methods and annotated names")


def _add_attribute(b: Builder, made: Class, name: str, annotation: ast.expr) -> None:
    try:
        check_attribute_name(name)
    except CompileError as error:
        raise b.error(str(error)) from None
    made.attributes[name] = read_type(b, annotation)


def _named_tuple(b: Builder, name: str, body: list[ast.stmt]) -> Type:
    fields, defaults = {}, {}
    for node in body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            fields[node.target.id] = read_type(b, node.annotation)
            if node.value is not None:
                defaults[node.target.id] = read_constant(b, node.value)
    result = Type("Tuple", tuple(fields.values()), name, tuple(fields), defaults)
    b.check_size(result)
    return result


def _enum(b: Builder, name: str, body: list[ast.stmt]) -> Type:
    values = {
        ast.unparse(node.targets[0]): read_constant(b, node.value)
        for node in body
        if isinstance(node, ast.Assign)
    }
    try:
        return enum_type(name, values)
    except TypeError as error:
        raise b.error(str(error)) from None
