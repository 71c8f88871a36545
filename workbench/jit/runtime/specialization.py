"""Read a module's attributes once for each call, and keep a program for each setting of its flags.

With every layer inlined, most of a method's nodes fetch weights and test `training`. Afterwards
little is left but the tensor ops, which is what makes a script as quick as eager code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from workbench.core.grad_mode import is_grad_enabled, set_grad_enabled
from workbench.ir.graph import Block, Graph, Value
from workbench.jit.definitions import Class, Function
from workbench.jit.errors import CompileError
from workbench.jit.runtime.fusing import fused
from workbench.jit.runtime.simplifying import simplify
from workbench.jit.runtime.steps import Program, assemble
from workbench.jit.types import BOOL

MAX_SETTINGS = 8
# The way to an attribute: each name, with the dict that holds it if it is a module's member.
Path = tuple[tuple[str, str], ...]


def prepare_function(function: Function) -> Program:
    try:
        graph = simplify(function.graph)
        is_method = function.owner is not None and function.owner.is_module
        paths = _lift_attributes(graph) if is_method else {}
        program = _with_attributes(graph, paths) if paths else assemble(graph, fused)
    except RecursionError:
        raise CompileError(f"the blocks and calls of {function.name} nest too deeply") from None
    return keeping_grad_mode(program, graph)


def keeping_grad_mode(program: Program, graph: Graph) -> Program:
    """An error within `with no_grad()` must not leave gradients off."""
    if all(node.kind != "aten::set_grad_enabled" for node in graph.walk()):
        return program

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        was_enabled = is_grad_enabled()
        try:
            return program(inputs)
        except BaseException:
            set_grad_enabled(was_enabled)
            raise

    return run


def _lift_attributes(graph: Graph) -> dict[Value, Path]:
    """Make an input of each attribute that cannot change during a call, and give their paths."""
    nodes = list(graph.walk())
    if any(isinstance(node.function, Function) or node.kind == "prim::PythonOp" for node in nodes):
        return {}
    written = {node.attributes["name"] for node in nodes if node.kind == "prim::SetAttr"}
    paths: dict[Value, Path] = {graph.inputs[0]: ()}
    inputs: dict[Path, Value] = {}
    renamed: dict[Value, Value] = {}

    def lift(block: Block) -> None:
        kept = []
        for node in block.nodes:
            node.inputs = [renamed.get(each, each) for each in node.inputs]
            for inner in node.blocks:
                lift(inner)
            owner = node.inputs[0] if node.kind == "prim::GetAttr" else None
            if owner in paths and owner.type.kind == "Class":
                # The owner's own class is asked, since a cast may have claimed another.
                name, declared = node.attributes["name"], owner.type.definition.attributes
                if name in declared and name not in written:
                    path = (*paths[owner], (name, _table_of(owner.type.definition, name)))
                    renamed[node.outputs[0]] = inputs.setdefault(path, Value(declared[name], name))
                    paths[inputs[path]] = path
                    continue
            kept.append(node)
        block.nodes, block.outputs = kept, [renamed.get(each, each) for each in block.outputs]

    lift(graph)
    graph.inputs += inputs.values()
    return {value: path for path, value in inputs.items()}


def _table_of(owner: Class, name: str) -> str:
    if name in owner.parameters:
        return "_parameters"
    return "_buffers" if name in owner.buffers else "_modules"


def _reader(paths: Sequence[Path]) -> Callable[[Any], tuple[Any, ...]]:
    def read(module: Any) -> tuple[Any, ...]:
        found = []
        for path in paths:
            value = module
            for name, table in path:
                own = value.__dict__
                value = own[name] if name in own else own[table][name]
            found.append(value)
        return tuple(found)

    return read


def _with_attributes(graph: Graph, paths: dict[Value, Path]) -> Program:
    count, owner = len(graph.inputs) - len(paths), graph.inputs[0].type.definition
    flags = [value for value in paths if value.type == BOOL]
    read_flags = _reader([paths[each] for each in flags]) if flags else None

    def prepared(settings: Sequence[bool]) -> tuple[Program, Callable[[Any], tuple[Any, ...]]]:
        special = simplify(graph, dict(zip(flags, settings, strict=False)))
        used = set(special.outputs)
        for node in special.walk():
            used.update(node.inputs, *(block.outputs for block in node.blocks))
        lifted = zip(special.inputs[count:], paths.values(), strict=True)
        needed = {value: path for value, path in lifted if value in used}
        special.inputs[count:] = needed
        return assemble(special, fused), _reader(list(needed.values()))

    programs: dict[tuple[bool, ...], tuple[Program, Callable[[Any], tuple[Any, ...]]]] = {}

    def run(inputs: Sequence[Any]) -> Sequence[Any]:
        module = inputs[0]
        if getattr(module, "_script_class", None) is not owner:
            raise TypeError(f"{graph.name} needs a {owner.short_name} as `self`")
        settings = read_flags(module) if read_flags else ()
        if settings not in programs:
            settings = settings if len(programs) < MAX_SETTINGS else ()
            if settings not in programs:
                programs[settings] = prepared(settings)
        program, read = programs[settings]
        return program((*inputs, *read(module)))

    return run
