"""Once a graph has run often, hand each straight run of its tensor ops to the compiler."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

from workbench.ir.graph import Block, Graph, Node, Value
from workbench.jit.definitions import Function
from workbench.jit.runtime.simplifying import simplify
from workbench.jit.runtime.steps import assemble, reads
from workbench.jit.runtime.structure import Unsupported
from workbench.jit.types import Type

_PLAIN_KINDS = {"Tensor", "int", "float", "bool", "str", "number", "NoneType", "Device"}
_STRUCTURE = {
    *("prim::Constant", "prim::ListConstruct", "prim::TupleConstruct", "prim::ListUnpack"),
    *("prim::TupleUnpack", "prim::RaiseException", "prim::If", "prim::dtype", "prim::device"),
}
# These give no tensor, and read no tensor's elements.
_ON_SHAPES = {
    f"aten::{name}"
    for name in ("size", "dim", "len", "numel", "is_floating_point", "__is__", "__isnot__")
}
_ON_NUMBERS = {
    f"aten::{name}"
    for name in (
        *("add", "sub", "mul", "div", "floordiv", "remainder", "neg", "pow", "sqrt"),
        *("eq", "ne", "lt", "le", "gt", "ge", "__not__", "__and__", "__or__", "__contains__"),
        *("Int", "Float", "__getitem__", "slice", "list", "format"),
    )
}
# Of the ops that start with a list, these leave it as it is.
_ON_LISTS = {"aten::__getitem__", "aten::cat", "aten::stack", "aten::concat"}
# The shapes of these results depend on elements, or else the op is about autograd.
_EAGER = ("nonzero", "unique", "masked_select", "repeat_interleave", "grad", "_packed", "_pack_")


def fused(graph: Graph) -> Graph:
    """A copy in which each run is one node, with its `HotBlock` as the attribute "block"."""
    result = simplify(graph, inline=False)
    uses = Counter([*result.outputs, *(each for node in result.nodes for each in reads(node))])
    _group(result, uses)
    return result


def _is_plain(type: Type) -> bool:
    if type.kind in ("List", "Tuple", "Union"):
        is_flat = type.kind != "List" or type.parts[0].kind != "List"
        return is_flat and all(map(_is_plain, type.parts))
    return type.kind in _PLAIN_KINDS


def _makes_tensors(node: Node) -> bool:
    return node.kind.startswith("aten::") and any(v.type.holds_tensor for v in node.outputs)


def _is_straight(node: Node) -> bool:
    """Whether all that it does is decided by shapes and numbers, and changes only tensors."""
    if isinstance(node.function, Function | Unsupported):
        return False
    if not all(_is_plain(each.type) for each in (*node.inputs, *node.outputs)):
        return False
    if node.kind in _STRUCTURE or node.kind in _ON_SHAPES:
        return all(_is_straight(inner) for block in node.blocks for inner in block.nodes)
    if not _makes_tensors(node):
        return node.kind in _ON_NUMBERS and not any(v.type.holds_tensor for v in node.inputs)
    if any(word in node.kind for word in _EAGER):
        return False
    first = node.inputs[0].type if node.inputs else None
    return not (first and first.kind == "List" and first.holds_tensor) or node.kind in _ON_LISTS


def _group(block: Block, uses: Counter[Value]) -> None:
    constants = [node for node in block.nodes if node.kind == "prim::Constant"]
    others = [node for node in block.nodes if node.kind != "prim::Constant"]
    block.nodes = constants
    for is_straight, group in groupby(others, _is_straight):
        run = Graph(nodes=list(group))
        if is_straight and sum(map(_makes_tensors, run.walk())) > 1:
            block.nodes.append(_as_one_node(run, uses))
            continue
        block.nodes += run.nodes
        for inner in (inner for node in run.nodes for inner in node.blocks):
            _group(inner, uses)


def _as_one_node(run: Graph, uses: Counter[Value]) -> Node:
    from workbench.compiler.hot_blocks import CALLS_BEFORE_COMPILING, HotBlock

    made = {each for node in run.walk() for each in node.outputs}
    own_uses = Counter(each for node in run.nodes for each in reads(node))
    run.outputs = [v for node in run.nodes for v in node.outputs if uses[v] > own_uses[v]]
    for each in own_uses:
        if each not in made and each.node is not None and each.node.kind == "prim::Constant":
            run.nodes.insert(0, each.node)
        elif each not in made:
            run.inputs.append(each)
    program = assemble(run)
    block = HotBlock(lambda *inputs: tuple(program(inputs)))
    block.calls = CALLS_BEFORE_COMPILING
    function = block.run if len(run.outputs) != 1 else lambda *inputs: block.run(*inputs)[0]
    return Node("prim::FusionGroup", run.inputs, run.outputs, {"block": block}, function=function)
