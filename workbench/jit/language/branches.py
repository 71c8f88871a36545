"""Conditions, and the `prim::If` that joins two paths through the code.

A graph is in SSA form: each value is assigned once, so a variable that the arms of a branch set
differently becomes an output of the `prim::If`, which other compilers call a phi node.

A graph has no jumps. `return`, `break` and `continue` put what they leave with into hidden
variables, and the statements after them run under a test of whether they did.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from workbench.ir.graph import Block, Value
from workbench.jit import types
from workbench.jit.definitions import Function
from workbench.jit.language import expressions, signatures
from workbench.jit.language.builder import Builder, Flow, unify
from workbench.jit.language.meanings import Intrinsic, Meaning, Op, Unusable
from workbench.jit.runtime.simplifying import constant_of
from workbench.jit.types import ANY, BOOL, NONE, UNKNOWN, Type

Narrowing = Mapping[str, Type]


class Condition(NamedTuple):
    """A bool, and the narrower types that variables have when it is true and when it is false."""

    value: Value
    if_true: Narrowing = MappingProxyType({})
    if_false: Narrowing = MappingProxyType({})

    def negated(self, b: Builder) -> Condition:
        return Condition(b.op("aten::__not__", self.value), self.if_false, self.if_true)


def condition(b: Builder, node: ast.expr) -> Condition:
    with b.at(node):
        match node:
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return condition(b, operand).negated(b)
            case ast.BoolOp(op=op, values=operands):
                result = condition(b, operands[0])
                for operand in operands[1:]:
                    result = _short_circuit(b, result, operand, isinstance(op, ast.And))
                return result
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[ast.Constant(None)]):
                return _is_none(b, node.left, isinstance(op, ast.IsNot))
            case ast.Call(args=[subject, kinds], func=ast.Name() | ast.Attribute() as callee):
                if b.scope.find_dotted(ast.unparse(callee)) == Intrinsic("isinstance"):
                    return is_instance(b, subject, kinds)
        return Condition(b.truth(expressions.value(b, node)))


def _short_circuit(b: Builder, first: Condition, operand: ast.expr, is_and: bool) -> Condition:
    seconds = []

    def evaluate() -> Value:
        seconds.append(condition(b, operand))
        return seconds[0].value

    arms = (evaluate, lambda: b.constant(False)) if is_and else (lambda: b.constant(True), evaluate)
    value = choose(b, first, *arms)
    if not seconds:
        return first
    (second,) = seconds
    if constant_of(first.value) is is_and:
        return Condition(value, second.if_true, second.if_false)
    if constant_of(second.value) is (not is_and):
        return Condition(b.constant(not is_and))
    if is_and:
        return Condition(value, if_true={**first.if_true, **second.if_true})
    return Condition(value, if_false={**first.if_false, **second.if_false})


def _is_none(b: Builder, subject: ast.expr, is_negated: bool) -> Condition:
    found = expressions.meaning(b, subject)
    if not isinstance(found, Value | Unusable):  # A function is something.
        return Condition(b.constant(is_negated))
    value = expressions.as_value(b, found)
    test = b.op("aten::__isnot__", value, b.constant(None)) if is_negated else None
    present = {subject.id: types.without(value.type, NONE)} if isinstance(subject, ast.Name) else {}
    if value.type == NONE or not types.is_subtype(NONE, value.type):
        return Condition(b.constant((value.type == NONE) != is_negated))
    if test is not None:
        return Condition(test, if_true=present)
    return Condition(b.op("aten::__is__", value, b.constant(None)), if_false=present)


def is_instance(b: Builder, subject: ast.expr, kinds: ast.expr) -> Condition:
    value = expressions.value(b, subject)
    choices = types.members(value.type)
    wanted = []
    for each in kinds.elts if isinstance(kinds, ast.Tuple) else [kinds]:
        bare = ast.unparse(each).capitalize()
        if bare not in ("List", "Tuple", "Dict"):
            wanted.append(signatures.read_type(b, each))
        elif value.type == ANY:
            raise b.error("say what the container holds, as in `isinstance(x, List[int])`")
        else:
            wanted += [choice for choice in choices if choice.kind == bare]
    if not wanted:
        return Condition(b.constant(False))
    tested = types.union(wanted)
    if value.type != UNKNOWN and types.is_subtype(value.type, tested):
        return Condition(b.constant(True))
    possible = [each for each in choices if types.is_subtype(each, tested)]
    possible += [each for each in wanted if types.is_subtype(each, value.type)]
    if not possible:
        return Condition(b.constant(False))
    test = b.add("prim::isinstance", [value], BOOL, attributes={"type": tested})
    if not isinstance(subject, ast.Name):
        return Condition(test)
    rest = types.without(value.type, tested)
    return Condition(test, {subject.id: types.union(possible)}, {subject.id: rest})


def narrow(b: Builder, narrowing: Narrowing) -> dict[Value, Value]:
    """Give variables their narrower types. The result maps each new value to the old one."""
    originals = {}
    for name, type in narrowing.items():
        if isinstance(old := b.variables.get(name), Value):
            b.variables[name] = new = b.cast(old, type)
            originals[new] = old
    return originals


@dataclass
class _Arm:
    """One side of a branch, as far as it has been compiled."""

    variables: dict[str, Meaning]
    flow: Flow
    block: Block = field(default_factory=Block)
    originals: dict[Value, Value] = field(default_factory=dict)

    def extend(self, b: Builder, action: Callable[[], object]) -> None:
        outer = b.block, b.variables, b.flow
        b.block, b.variables, b.flow = self.block, self.variables, self.flow
        action()
        self.variables, self.flow = b.variables, b.flow
        b.block, b.variables, b.flow = outer

    def decides(self, name: str) -> bool:
        """Whether the code after the branch can see what this side did to a variable."""
        return self.flow in (Flow.MAY_HAVE_LEFT, Flow.LEFT if name[0] == "$" else Flow.RUNS)


def choose(
    b: Builder, test: Condition, if_true: Callable[[], Value], if_false: Callable[[], Value]
) -> Value:
    """The value of `if_true() if test else if_false()`."""
    name = "the result of the conditional expression"
    before = dict(b.variables)

    def keep(evaluate: Callable[[], Value]) -> None:
        b.variables[name] = evaluate()

    branch(b, test, lambda: keep(if_true), lambda: keep(if_false))
    result, b.variables = b.variables.get(name), before
    return b.uninitialized(UNKNOWN) if result is None else expressions.as_value(b, result)


def branch(
    b: Builder,
    test: Condition,
    if_true: Callable[[], object],
    if_false: Callable[[], object],
    rest: Callable[[], object] | None = None,
) -> bool:
    """Compile both sides, or only one if the test is constant.

    If one side always leaves, the `rest` of the block goes into the other; the result tells so.
    """
    sides = (test.if_true, if_true), (test.if_false, if_false)
    if type(known := constant_of(test.value)) is bool:
        narrow(b, sides[not known][0])
        sides[not known][1]()
        return False

    def begin(narrowing: Narrowing, action: Callable[[], object]) -> _Arm:
        arm = _Arm(dict(b.variables), b.flow)
        arm.extend(b, lambda: arm.originals.update(narrow(b, narrowing)))
        arm.extend(b, action)
        return arm

    arms = [begin(*side) for side in sides]
    takes_rest = rest is not None and {arm.flow for arm in arms} == {Flow.LEFT, Flow.RUNS}
    if rest is not None and takes_rest:
        next(arm for arm in arms if arm.flow is Flow.RUNS).extend(b, rest)
    _join(b, test.value, arms)
    return takes_rest


def _join(b: Builder, test: Value, arms: list[_Arm]) -> None:
    flows = {arm.flow for arm in arms} - {Flow.RAISED}
    flow = Flow.MAY_HAVE_LEFT if len(flows) > 1 else next(iter(flows), Flow.RAISED)
    node = b.node("prim::If", [test], [], blocks=[arm.block for arm in arms])
    outer, variables = b.block, {}

    def add_output(name: str, type: Type, values: list[Value | None]) -> Value:
        for arm, value in zip(arms, values, strict=True):
            b.block = arm.block
            b.block.outputs.append(b.uninitialized(type) if value is None else b.cast(value, type))
        b.block = outer
        node.outputs.append(Value(type, name if name.isidentifier() else "", node))
        return node.outputs[-1]

    for name in arms[0].variables | arms[1].variables:
        before = b.variables.get(name)
        deciding = [arm for arm in arms if arm.decides(name)]
        found = [arm.variables.get(name) for arm in deciding]
        if not deciding or name == "$left":
            continue
        if before is not None and (
            all(each is before for each in found)
            or (len(found) == 2 and all(map(_is_unchanged, deciding, found, [before] * 2)))
        ):
            variables[name] = before
        elif isinstance(type := _joined_type(b, name, found), Type):
            values = [arm.variables.get(name) if arm.decides(name) else None for arm in arms]
            only_values = [each if isinstance(each, Value) else None for each in values]
            variables[name] = add_output(name, type, only_values)
        elif type is not None:
            variables[name] = type
    if flow is Flow.MAY_HAVE_LEFT:
        variables["$left"] = add_output("", BOOL, [_has_left(b, arm) for arm in arms])
    b.variables, b.flow = variables, flow


def _is_unchanged(arm: _Arm, found: Meaning | None, before: Meaning) -> bool:
    return found is before or (isinstance(found, Value) and arm.originals.get(found) is before)


def _has_left(b: Builder, arm: _Arm) -> Value:
    if arm.flow is not Flow.MAY_HAVE_LEFT:
        arm.extend(b, lambda: b.variables.update({"$left": b.constant(arm.flow is Flow.LEFT)}))
    return expressions.as_value(b, arm.variables["$left"])


def _joined_type(b: Builder, name: str, found: list[Meaning | None]) -> Meaning | None:
    """The type that a variable has after a branch, or else what it means there."""
    values = [each for each in found if isinstance(each, Value)]
    if name[0] != "$" and len(values) < len(found):
        for each in found:
            if isinstance(each, Unusable):
                return each
        if isinstance(found[0], Function | Op) and found[0] == found[-1]:
            return found[0]
        return Unusable(f"{name} is not given a value in both branches of an `if`")
    if not values:
        return None
    first, second = values[0].type, values[-1].type
    if (joined := unify(first, second)) is not None:
        return joined
    subject = "the function's result" if name == "$result" else name
    reason = f"{subject} is of type {first} in one branch and of type {second} in the other"
    if name[0] == "$":
        raise b.error(reason)
    return Unusable(reason)
