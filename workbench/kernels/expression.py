"""Symbolic scalars. Calling a formula on them records it as a typed expression.

    x = operand(0, float32)
    1 - x * x        # sub(constant 1.0, mul(x, x)), all float32

Equal expressions are one object, so a repeated step is computed once, and a derivative that
mentions `exp(x)` is recognised as mentioning the op's own output.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from workbench.kernels.cache import lock
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, Number, dtype

Scalar: TypeAlias = "Expr | Number"


class Expr:
    """One step of a formula: `op` applied to `args`, with a fixed `detail` such as a constant.

    `varies` is false for a value that is the same all along a reduced row, like the row's sum.
    """

    __slots__ = ("__weakref__", "args", "detail", "dtype", "op", "ops", "varies")
    op: str
    dtype: dtype
    args: tuple[Expr, ...]
    detail: Any
    varies: bool
    ops: frozenset[str]  # Its own, and those of all the steps under it.

    def __add__(self, other: Scalar) -> Expr:
        return binary("add", self, other)

    def __radd__(self, other: Scalar) -> Expr:
        return binary("add", other, self)

    def __sub__(self, other: Scalar) -> Expr:
        return binary("sub", self, other)

    def __rsub__(self, other: Scalar) -> Expr:
        return binary("sub", other, self)

    def __mul__(self, other: Scalar) -> Expr:
        return binary("mul", self, other)

    def __rmul__(self, other: Scalar) -> Expr:
        return binary("mul", other, self)

    def __truediv__(self, other: Scalar) -> Expr:
        return binary("div", self, other)

    def __rtruediv__(self, other: Scalar) -> Expr:
        return binary("div", other, self)

    def __and__(self, other: Scalar) -> Expr:
        return binary("and", self, other)

    def __or__(self, other: Scalar) -> Expr:
        return binary("or", self, other)

    def __xor__(self, other: Scalar) -> Expr:
        return binary("xor", self, other)

    def __lshift__(self, other: Scalar) -> Expr:
        return binary("shift_left", self, other)

    def __rshift__(self, other: Scalar) -> Expr:
        return binary("shift_right", self, other)

    def __neg__(self) -> Expr:
        return node("neg", self.dtype, self)

    def __invert__(self) -> Expr:
        return self ^ (True if self.dtype is dtypes.bool else -1)

    def __abs__(self) -> Expr:
        if self.dtype.kind < Kind.FLOAT:
            return where(self < 0, -self, self) if self.dtype.is_signed else self
        return node("abs", self.dtype.to_real(), self)

    def __lt__(self, other: Scalar) -> Expr:
        return node("lt", dtypes.bool, *unify(self, other))

    def __le__(self, other: Scalar) -> Expr:
        return node("le", dtypes.bool, *unify(self, other))

    def __gt__(self, other: Scalar) -> Expr:
        return node("lt", dtypes.bool, *unify(other, self))

    def __ge__(self, other: Scalar) -> Expr:
        return node("le", dtypes.bool, *unify(other, self))

    def __eq__(self, other: Scalar) -> Expr:  # type: ignore[override]
        return node("eq", dtypes.bool, *unify(self, other))

    def __ne__(self, other: Scalar) -> Expr:  # type: ignore[override]
        return ~(self == other)

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a value: use where(condition, a, b)")

    def __float__(self) -> float:
        raise TypeError("a formula's value is not a number yet: use scalar.exp, not math.exp")

    def __repr__(self) -> str:
        parts = [*map(repr, self.args), *([] if self.detail is None else [repr(self.detail)])]
        return f"{self.op}({', '.join(parts)})"


_known: weakref.WeakValueDictionary[object, Expr] = weakref.WeakValueDictionary()


def node(op: str, type: dtype, *args: Expr, detail: Any = None, varies: bool | None = None) -> Expr:
    varies = any(arg.varies for arg in args) if varies is None else varies
    # The text of a constant tells 0.0 from -0.0, and makes NaN equal to itself.
    key = op, type, tuple(map(id, args)), repr(detail) if op == "constant" else detail, varies
    if (known := _known.get(key)) is not None:
        return known
    made = Expr()
    made.op, made.dtype, made.args, made.detail, made.varies = op, type, args, detail, varies
    made.ops = _union(op, *[arg.ops for arg in args])
    with lock:
        return _known.setdefault(key, made)


@lru_cache(maxsize=4096)  # So that the steps of a long formula share a few sets.
def _union(op: str, *sets: frozenset[str]) -> frozenset[str]:
    return frozenset([op]).union(*sets)


def constant(value: Number, type: dtype) -> Expr:
    if type.kind is Kind.INTEGER:
        wrapped = np.uint64(int(value.real) % 2**64).astype(type.numpy)
        return node("constant", type, detail=wrapped.item())
    with np.errstate(over="ignore"):
        return node("constant", type, detail=type.numpy.type(value).item())


def operand(index: int, stored: dtype, *, per_row: bool = False) -> Expr:
    """The current element of a kernel's input number `index`."""
    return node("operand", dtypes.in_registers(stored), detail=index, varies=not per_row)


def cast(value: Scalar, type: dtype) -> Expr:
    """Convert to `type`. For a narrow float the result is a float32 that it can hold."""
    if type in dtypes.HALVES or type in dtypes.FLOAT8:
        return node("decode", dtypes.float32, encode(value, type), detail=type)
    if type is dtypes.complex32:
        whole = cast(value, dtypes.complex64)
        parts = [node(part, dtypes.float32, whole) for part in ("real", "imag")]
        return node("complex", whole.dtype, *(cast(part, dtypes.float16) for part in parts))
    if not isinstance(value, Expr):
        return constant(value, type)
    if value.dtype is type:
        return value
    if type is dtypes.bool:
        return value != 0
    is_narrow = type.kind is Kind.INTEGER and (type.itemsize < 4 or type is dtypes.uint32)
    if value.dtype.is_floating_point and is_narrow:
        value = cast(value, dtypes.int64)  # So that -1.0 wraps to 255 and is not undefined.
    if value.dtype.is_floating_point and type is dtypes.uint64:
        return where(value < 0, cast(cast(value, dtypes.int64), type), node("cast", type, value))
    return node("cast", type, value)


def encode(value: Scalar, narrow: dtype) -> Expr:
    """The bits that store `value` in a half type or a float8."""
    bits = dtypes.uint8 if narrow in dtypes.FLOAT8 else dtypes.int16
    return node("encode", bits, cast(value, dtypes.float32), detail=narrow)


def unify(*values: Scalar) -> list[Expr]:
    """Give values one dtype. A literal takes the others' dtype, as it does beside a tensor."""
    typed = [value.dtype for value in values if isinstance(value, Expr)]
    literal = [_LITERAL_DTYPES[type(value)] for value in values if not isinstance(value, Expr)]
    common = dtypes.promote_ranked([typed, literal])
    return [cast(value, common) for value in values]


_LITERAL_DTYPES = {
    bool: dtypes.bool,
    int: dtypes.int64,
    float: dtypes.float32,
    complex: dtypes.complex64,
}


def binary(op: str, left: Scalar, right: Scalar) -> Expr:
    a, b = unify(left, right)
    if a.dtype is dtypes.bool:
        op = {"add": "or", "mul": "and"}.get(op, op)
    if op == "div" and a.dtype.kind < Kind.FLOAT:
        raise TypeError(f"cast {a.dtype.name} values to a floating-point dtype before dividing")
    return node(op, a.dtype, a, b)


def where(condition: Expr, if_true: Scalar, if_false: Scalar) -> Expr:
    """Choose between two values. Both are computed; only the chosen one gets a gradient."""
    choices = [if_true, if_false]
    if any(isinstance(each, Expr) and each.dtype is dtypes.bool for each in choices):
        # So that `where(c, x, 0)` has the dtype of `x`, whatever that is.
        choices = [bool(x) if isinstance(x, int) and x in (0, 1) else x for x in choices]
    a, b = unify(*choices)
    return node("where", a.dtype, cast(condition, dtypes.bool), a, b)


def steps(roots: Iterable[Expr], stop: Callable[[Expr], bool] | None = None) -> Iterator[Expr]:
    """Every step under `roots` once, arguments first, not looking inside those that `stop`."""
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        step, expanded = stack.pop()
        if expanded:
            yield step
        elif step not in seen:
            seen.add(step)
            stack.append((step, True))
            if stop is None or not stop(step):
                stack.extend((arg, False) for arg in reversed(step.args))


def rewrite(roots: Iterable[Expr], rule: Callable[[Expr], Expr | None]) -> list[Expr]:
    """Rebuild expressions bottom-up, replacing each step for which `rule` has an answer."""
    listed = list(roots)
    new: dict[Expr, Expr] = {}
    for step in steps(listed):
        rebuilt = with_args(step, [new[arg] for arg in step.args])
        replacement = rule(rebuilt)
        new[step] = rebuilt if replacement is None else replacement
    return [new[root] for root in listed]


def substitute(roots: Iterable[Expr], replacements: dict[Expr, Expr]) -> list[Expr]:
    """Replace whole subexpressions, all at once."""
    listed = list(roots)
    new = dict(replacements)
    for step in steps(listed, stop=replacements.__contains__):
        if step not in new:
            new[step] = with_args(step, [new[arg] for arg in step.args])
    return [new[root] for root in listed]


def with_args(step: Expr, args: Iterable[Expr], type: dtype | None = None) -> Expr:
    return node(step.op, type or step.dtype, *args, detail=step.detail, varies=step.varies)
