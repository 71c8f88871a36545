"""`for`, `while` and comprehensions. A loop over a tuple or over modules is unrolled."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from workbench.ir.graph import Block, Value
from workbench.jit import types
from workbench.jit.definitions import ENDLESS
from workbench.jit.language import branches, expressions, statements, subscripts
from workbench.jit.language.builder import Builder, Flow, Loop
from workbench.jit.language.meanings import Intrinsic, Meaning, Unusable
from workbench.jit.runtime.simplifying import constant_of
from workbench.jit.types import BOOL, INT, NONE, STR, TENSOR, UNKNOWN, Type


class Iteration(NamedTuple):
    """What a `for` goes through. A plain number as `length` means that the loop is unrolled."""

    length: int | Value
    item: Callable[[Value], Value]


def iteration(b: Builder, node: ast.expr) -> Iteration:
    with b.at(node):
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            callee = b.variables.get(node.func.id) or b.scope.find(node.func.id)
            if isinstance(callee, Intrinsic) and callee.name in _COMBINERS:
                return _COMBINERS[callee.name](b, node)
        return _iteration_of(b, expressions.value(b, node))


def _iteration_of(b: Builder, value: Value) -> Iteration:
    kind = value.type.kind
    if kind == "Class" and value.type.definition.container:
        names = subscripts.members_of(value)
        if value.type.definition.container == "dict":
            return Iteration(len(names), lambda index: b.constant(names[constant_of(index)]))
        return Iteration(len(names), lambda index: b.attribute(value, names[constant_of(index)]))
    if kind == "Tuple":
        items = b.items_of(value)
        return Iteration(len(items), lambda index: items[constant_of(index)])
    if kind == "Tensor":
        return Iteration(
            b.op("aten::len", value),
            lambda index: b.op("aten::select", value, b.constant(0), index),
        )
    if kind not in ("List", "Dict", "str", "Unknown"):
        raise b.error(f"a script cannot loop over a value of type {value.type}")
    listed = b.op("aten::keys", value) if kind == "Dict" else value
    return Iteration(b.op("aten::len", listed), partial(b.op, "aten::__getitem__", listed))


def _operands(b: Builder, node: ast.Call, counts: range, keyword: str = "") -> list[ast.expr]:
    found = [*node.args, *(each.value for each in node.keywords if each.arg == keyword)]
    if len(found) not in counts or len(found) != len(node.args) + len(node.keywords):
        raise b.error(f"these are not arguments that {ast.unparse(node.func)}() takes in a script")
    return found


def _range(b: Builder, node: ast.Call) -> Iteration:
    given = expressions.values(b, _operands(b, node, range(1, 4)))
    bounds = [b.convert(each, INT, "an argument of range()", freely=True) for each in given]
    if len(bounds) == 1:
        return Iteration(bounds[0], lambda index: index)
    start, stop, step = (*bounds, b.constant(1))[:3]
    length = b.op("aten::__range_length", start, stop, step)
    return Iteration(length, lambda index: b.op("aten::__derive_index", index, start, step))


def _enumerate(b: Builder, node: ast.Call) -> Iteration:
    first, *rest = _operands(b, node, range(1, 3), "start")
    inner = iteration(b, first)
    starts = [b.convert(expressions.value(b, each), INT, "the start") for each in rest]

    def item(index: Value) -> Value:
        return b.tuple([b.op("aten::add", index, *starts) if starts else index, inner.item(index)])

    return Iteration(inner.length, item)


def _zip(b: Builder, node: ast.Call) -> Iteration:
    if b.scope.is_library:  # Its `strict` only guards against the library's own mistakes.
        node = ast.Call(node.func, node.args, [])
    parts = [iteration(b, each) for each in _operands(b, node, range(1, 100))]
    fixed = [each.length for each in parts if isinstance(each.length, int)]
    varying = [each.length for each in parts if isinstance(each.length, Value)]
    if fixed and varying:
        raise b.error("zip() cannot mix modules or tuples with lists, whose length may vary")
    length = min(fixed) if fixed else reduce(partial(b.op, "prim::min"), varying)
    return Iteration(length, lambda index: b.tuple([each.item(index) for each in parts]))


def _reversed(b: Builder, node: ast.Call) -> Iteration:
    inner = iteration(b, _operands(b, node, range(1, 2))[0])
    length = inner.length if isinstance(inner.length, Value) else b.constant(inner.length)
    last = b.op("aten::sub", length, b.constant(1))
    return Iteration(inner.length, lambda index: inner.item(b.op("aten::sub", last, index)))


_COMBINERS = {"range": _range, "enumerate": _enumerate, "zip": _zip, "reversed": _reversed}


def for_loop(b: Builder, target: ast.expr, source: Iteration, body: Sequence[ast.stmt]) -> None:
    def begin(index: Value) -> None:
        statements.assign(b, target, source.item(index))

    if isinstance(source.length, Value):
        _loop(b, b.cast(source.length, INT), None, [target], body, begin)
        return
    unrolled: list[ast.stmt] = []
    for position in range(source.length):
        unrolled += [statements.Action(partial(begin, b.constant(position))), *body]
    was_unrolling, b.is_unrolling = b.is_unrolling, True
    statements.run(b, unrolled)
    b.is_unrolling = was_unrolling


def while_loop(b: Builder, node: ast.While) -> None:
    _loop(b, b.constant(ENDLESS), node.test, [], node.body, lambda index: None)


def _loop(
    b: Builder,
    trips: Value,
    test: ast.expr | None,
    targets: list[ast.expr],
    body: Sequence[ast.stmt],
    begin: Callable[[Value], object],
) -> None:
    starts = branches.condition(b, test) if test else branches.Condition(b.constant(True))
    assigned = _assigned([*targets, *body])
    first = {name: v for name in assigned if isinstance(v := b.variables.get(name), Value)}
    loop = Loop({name: each.type for name, each in first.items()}, test)
    outer = b.block, b.variables, b.loop, b.is_unrolling
    lost = {n: Unusable(f"{n} has no value before the loop that assigns it") for n in assigned}

    b.block, b.loop, b.is_unrolling = (block := Block()), loop, False
    counter = block.add_input(INT)
    carried = {name: block.add_input(type, name) for name, type in loop.carried.items()}
    b.variables = b.variables | {name: lost[name] for name in lost if name in b.variables} | carried
    branches.narrow(b, starts.if_true)
    begin(counter)
    statements.run(b, [*body, ast.Continue()])
    # A `return` within the loop is carried out of it, as a flag and a result.
    result = b.variables.get("$result")
    leaving = {"$returned": BOOL, "$result": result.type} if isinstance(result, Value) else {}
    wanted = {"$goes_on": BOOL, **{f"$next {k}": v for k, v in loop.carried.items()}, **leaving}
    for name, type in wanted.items():
        found = b.variables.get(name)
        block.outputs.append(found if isinstance(found, Value) else b.uninitialized(type))
    block.inputs += [Value(type) for type in leaving.values()]

    b.block, b.variables, b.loop, b.is_unrolling = outer
    b.flow = Flow.RUNS
    extra = [b.constant(False), b.uninitialized(leaving["$result"])] if leaving else []
    inputs = [trips, starts.value, *first.values(), *extra]
    outputs = b.node("prim::Loop", inputs, [v.type for v in inputs[2:]], blocks=[block]).outputs
    b.variables.update(lost)
    for name, output in zip(first, outputs, strict=False):
        b.variables[name], output.name = output, name
    is_endless = test is not None and constant_of(starts.value) is True and not loop.can_end
    if leaving:
        leave_function(b, outputs[-1])
        if not is_endless:
            b.variables["$left"], b.flow = outputs[-2], Flow.MAY_HAVE_LEFT
    elif is_endless:
        b.flow = Flow.RAISED


def _assigned(roots: Sequence[ast.AST]) -> list[str]:
    """The names that are assigned to, apart from a comprehension's own."""
    names: dict[str, None] = {}
    waiting = list(reversed(roots))
    while waiting:
        node = waiting.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names[node.id] = None
        elif not isinstance(node, ast.comprehension):
            waiting += reversed(list(ast.iter_child_nodes(node)))
    return list(names)


def leave_function(b: Builder, result: Meaning) -> None:
    b.variables["$result"], b.flow = result, Flow.LEFT
    if b.loop is not None:
        b.variables |= {"$returned": b.constant(True), "$goes_on": b.constant(False)}


def leave_iteration(b: Builder, is_break: bool) -> None:
    """`break` or `continue`, which is also how every trip ends."""
    if b.is_unrolling:
        raise b.error("a loop over modules or a tuple is unrolled, so cannot `break` or `continue`")
    if b.loop is None:
        raise b.error("`break` and `continue` belong within a loop")
    for name, type in b.loop.carried.items():
        value = expressions.as_value(b, b.variables[name])
        result = b.converted(value, type)
        if result is None:
            advice = f". Declare it as `{name}: Optional[{value.type}] = None`" * (type == NONE)
            raise b.error(
                f"{name} is of type {type} before the loop, but of type {value.type} within it"
                + advice
            )
        b.variables[f"$next {name}"] = b.cast(result, type)
    test = None if is_break else b.loop.test
    goes_on = branches.condition(b, test).value if test else b.constant(not is_break)
    b.loop.can_end |= constant_of(goes_on) is not True
    b.variables |= {"$goes_on": goes_on, "$returned": b.constant(False)}
    b.flow = Flow.LEFT


def comprehension(
    b: Builder, node: ast.ListComp | ast.DictComp | ast.GeneratorExp, hint: Type | None
) -> Value:
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    kind, usual = ("Dict", (STR, TENSOR)) if len(parts) == 2 else ("List", (TENSOR,))
    # Without a hint, the type is that of the first item, which is not known yet.
    hint = hint and types.without(hint, NONE)
    result = b.add(f"prim::{kind}Construct", [], hint if hint and hint.kind == kind else UNKNOWN)
    # If the items are known one by one, they go straight into the node that makes the result.
    creation, is_fixed = b.block.nodes[-1], len(node.generators) == 1

    def store() -> None:
        items = [expressions.value(b, each) for each in parts]
        if result.type == UNKNOWN:
            result.type = Type(kind, tuple(each.type for each in items))
        pairs = zip(items, result.type.parts, strict=True)
        items = [b.convert(*pair, "an item", exactly=False) for pair in pairs]
        if is_fixed:
            creation.inputs += items
        else:
            b.op("aten::_set_item" if kind == "Dict" else "aten::append", result, *items)

    def visit(clauses: list[ast.comprehension]) -> None:
        clause, *rest = clauses
        source = iteration(b, clause.iter)
        nonlocal is_fixed
        is_fixed &= isinstance(source.length, int) and not clause.ifs
        for name in _assigned([clause.target]):
            b.variables.pop(name, None)
        body: ast.stmt = statements.Action(partial(visit, rest) if rest else store)
        for test in reversed(clause.ifs):
            body = ast.If(test, [body], [])
        for_loop(b, clause.target, source, [body])

    before, literals = dict(b.variables), set(b.literals)
    visit(node.generators)
    b.variables, b.literals = before, literals
    if is_fixed:
        b.block.nodes.remove(creation)
        b.block.nodes.append(creation)
    if result.type == UNKNOWN:
        result.type = Type(kind, usual)
    return result
