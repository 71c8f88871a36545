"""Statements, one after another."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial

from workbench.ir.graph import Value
from workbench.jit import operators
from workbench.jit.language import branches, calls, expressions, loops, signatures, subscripts
from workbench.jit.language.builder import Builder, Flow
from workbench.jit.language.meanings import Definition, Intrinsic, Meaning, Namespace, Unusable
from workbench.jit.types import STR, TENSOR, UNKNOWN, Type


class Action(ast.stmt):
    """A step of the compiler's own, placed among statements."""

    def __init__(self, perform: Callable[[], object]) -> None:
        self.perform = perform


def run(b: Builder, body: Sequence[ast.stmt]) -> None:
    for position, node in enumerate(body):
        if b.flow is Flow.MAY_HAVE_LEFT:
            _unless_left(b, body[position:])
            return
        if b.flow is not Flow.RUNS:
            return
        with b.at(node):
            b.count_node()
            b.literals.clear()
            if not isinstance(node, ast.If):
                _statement(b, node)
            elif branches.branch(
                b,
                branches.condition(b, node.test),
                partial(run, b, node.body),
                partial(run, b, node.orelse),
                partial(_run_from, b, body, position + 1),
            ):
                return


def _run_from(b: Builder, body: Sequence[ast.stmt], start: int) -> None:
    run(b, body[start:])


def _unless_left(b: Builder, rest: Sequence[ast.stmt]) -> None:
    def skip() -> None:
        b.flow = Flow.LEFT

    def go_on() -> None:
        b.variables = {name: each for name, each in b.variables.items() if name[0] != "$"}
        b.flow = Flow.RUNS
        run(b, rest)

    has_left = expressions.as_value(b, b.variables["$left"])
    branches.branch(b, branches.Condition(has_left), skip, go_on)


def _statement(b: Builder, node: ast.stmt) -> None:
    match node:
        case Action():
            node.perform()
        case ast.Pass() | ast.Expr(value=ast.Constant()) | ast.AnnAssign(value=None):
            pass
        case ast.Expr(value=expression):
            expressions.meaning(b, expression)
        case ast.Assign(targets=targets, value=expression):
            found = expressions.meaning(b, expression)
            for target in targets:
                assign(b, target, found)
        case ast.AnnAssign(target=target, annotation=annotation, value=ast.expr() as expression):
            declared = signatures.read_type(b, annotation)
            assign(b, target, annotated(b, expression, declared, ast.unparse(target)))
        case ast.AugAssign():
            _update(b, node)
        case ast.Return(value=ast.expr() as expression) if b.caller and b.scope.is_library:
            loops.leave_function(b, expressions.meaning(b, expression))
        case ast.Return(value=expression):
            result = expressions.value(b, expression or ast.Constant(None), b.result)
            if b.result is not None:
                role = "the result" if hasattr(node, "lineno") else "the result, at the body's end,"
                result = b.convert(result, b.result, role, freely=result.type != TENSOR)
            loops.leave_function(b, result)
        case ast.For(orelse=[]):
            loops.for_loop(b, node.target, loops.iteration(b, node.iter), node.body)
        case ast.While(orelse=[]):
            loops.while_loop(b, node)
        case ast.For() | ast.While():
            raise b.error("a loop in a script cannot have an `else`")
        case ast.Break() | ast.Continue():
            loops.leave_iteration(b, isinstance(node, ast.Break))
        case ast.Raise(exc=ast.Call(func=kind, args=args)):
            _raise(b, ast.unparse(kind), args)
        case ast.Raise(exc=ast.Name() | ast.Attribute() as kind):
            _raise(b, ast.unparse(kind), [])
        case ast.Assert(test=test, msg=message):
            fail = partial(_raise, b, "AssertionError", [message or ast.Constant("assert failed")])
            branches.branch(b, branches.condition(b, test), lambda: None, fail)
        case ast.Delete(targets=targets):
            for target in targets:
                _delete(b, target)
        case ast.FunctionDef() if b.scope.is_archive or b.scope.is_library:
            b.variables[node.name] = Definition(node, b.source, b.scope, captured=dict(b.variables))
        case ast.With(items=items, body=body):
            exits = [_enter(b, item) for item in items]
            run(b, body)
            for leave in reversed(exits):
                leave()
        case _:
            kind_name = type(node).__name__
            raise b.error(f"this kind of statement ({kind_name}) is not supported in a script")


def annotated(b: Builder, node: ast.expr, declared: Type, role: str) -> Value:
    value = expressions.value(b, node, declared)
    if value.type == UNKNOWN and value.node is not None and value.node.kind.endswith("::tolist"):
        value.type = declared
    return b.convert(value, declared, role, freely=b.scope.is_archive)


def assign(b: Builder, target: ast.expr, found: Meaning) -> None:
    with b.at(target):
        if isinstance(target, ast.Name):
            if isinstance(found, Value) and not found.name and target.id.strip("_0123456789"):
                found.name = target.id
            if target.id != "_":
                b.variables[target.id] = found
        elif isinstance(target, ast.Tuple | ast.List):
            _unpack(b, target.elts, expressions.as_value(b, found))
        else:
            _lvalue(b, target).write(expressions.as_value(b, found))


def _unpack(b: Builder, targets: list[ast.expr], value: Value) -> None:
    stars = [index for index, each in enumerate(targets) if isinstance(each, ast.Starred)]
    if value.type.kind == "Tuple":
        items = list(b.items_of(value))
    elif value.type.kind in ("List", "Unknown") and not stars and targets:
        element = value.type.parts[0] if value.type.parts else UNKNOWN
        items = b.node("prim::ListUnpack", [value], [element] * len(targets)).outputs
    else:
        raise b.error(f"a value of type {value.type} cannot be unpacked like this")
    if len(stars) == 1 and len(items) >= len(targets) - 1:
        middle = slice(stars[0], stars[0] + len(items) - len(targets) + 1)
        items[middle] = [b.tuple(items[middle])]
    if len(items) != len(targets) or len(stars) > 1:
        raise b.error(f"a tuple of {len(items)} cannot be unpacked into {len(targets)} targets")
    for target, item in zip(targets, items, strict=True):
        assign(b, target.value if isinstance(target, ast.Starred) else target, item)


def _lvalue(b: Builder, target: ast.expr) -> subscripts.LValue:
    match target:
        case ast.Name():
            return subscripts.LValue(
                partial(expressions.value, b, target), partial(assign, b, target)
            )
        case ast.Subscript():
            return subscripts.lvalue(b, target)
        case ast.Attribute(attr=name):
            owner = expressions.value(b, target.value)
            return subscripts.LValue(
                lambda: expressions.as_value(b, expressions.attribute(b, owner, name)),
                partial(set_attribute, b, owner, name),
            )
    raise b.error("this cannot be assigned to")


def set_attribute(b: Builder, owner: Value, name: str, value: Value) -> None:
    if owner.type.kind != "Class":
        raise b.error(f"an attribute of a {owner.type} cannot be assigned in a script")
    definition = owner.type.definition
    if definition.is_open and not name.startswith(("__", "_script_")):
        definition.attributes.setdefault(name, value.type)
    if (setter := definition.method(f"__{name}_setter")) is not None:
        calls.call(b, setter, [owner, value], {})
        return
    if name not in definition.attributes:
        reason = "is a constant" if name in definition.constants else "is not set in __init__"
        raise b.error(f"{definition.short_name}.{name} cannot be assigned: it {reason}")
    value = b.convert(value, definition.attributes[name], f"the attribute {name}", exactly=False)
    b.node("prim::SetAttr", [owner, value], [], attributes={"name": name})


def _update(b: Builder, node: ast.AugAssign) -> None:
    target = _lvalue(b, node.target)
    old, change = target.read(), expressions.value(b, node.value)
    name = expressions.OPERATORS[type(node.op)]
    in_place = {"floordiv": "floor_divide_"}.get(name, f"{name}_")
    in_place = f"aten::__i{name[2:]}" if name.startswith("__") else f"aten::{in_place}"
    if old.type.kind in ("Tensor", "List") and operators.exists(in_place):
        target.write(b.op(in_place, old, change))
    else:
        target.write(expressions.binary(b, name, old, change))


def _raise(b: Builder, kind: str, args: list[ast.expr]) -> None:
    if isinstance(held := b.variables.get(kind), Namespace):  # A class given as an argument.
        kind = held.name
    items = expressions.values(b, args) or [b.constant("")]
    if len(items) > 1 or items[0].type != STR:
        items = [b.op("aten::format", b.constant(", ".join(["{}"] * len(items))), *items)]
    fail(b, [items[0], b.constant(f"builtins.{kind.rpartition('.')[2]}")])


def fail(b: Builder, message_and_class: Sequence[Value]) -> None:
    b.node("prim::RaiseException", message_and_class, [])
    b.flow = Flow.RAISED


def _delete(b: Builder, target: ast.expr) -> None:
    if isinstance(target, ast.Name):
        b.variables[target.id] = Unusable(f"{target.id} has been deleted")
    elif isinstance(target, ast.Subscript):
        b.op("aten::Delete", *expressions.values(b, [target.value, target.slice]))
    else:
        raise b.error("a script can delete only variables and the items of lists and dicts")


def _enter(b: Builder, item: ast.withitem) -> Callable[[], object]:
    """Start a `with` block, and give what ends it."""
    manager = item.context_expr
    if isinstance(manager, ast.Call):
        callee = expressions.meaning(b, manager.func)
        if isinstance(callee, Intrinsic) and callee.name in GRAD_MODES:
            return switch_gradients(b, callee.name, expressions.values(b, manager.args))
    owner = expressions.value(b, manager)
    entered = calls.call(b, expressions.attribute(b, owner, "__enter__"), [], {})
    if item.optional_vars is not None:
        assign(b, item.optional_vars, entered)
    leave = expressions.attribute(b, owner, "__exit__")
    return lambda: calls.call(b, leave, [b.constant(None)] * 3, {})


GRAD_MODES = {"no_grad": False, "enable_grad": True, "set_grad_enabled": None}


def switch_gradients(b: Builder, name: str, args: Sequence[Value]) -> Callable[[], object]:
    before = b.op("aten::is_grad_enabled")
    fixed = [] if GRAD_MODES[name] is None else [b.constant(GRAD_MODES[name])]
    b.op("aten::set_grad_enabled", *fixed, *args)
    return lambda: b.op("aten::set_grad_enabled", before)
