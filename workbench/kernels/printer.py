"""Expressions as lines of Numba source, one step to a line.

Numba's own arithmetic is not a tensor library's: int8 + int8 is int64, and float32 times a literal
is float64. So every constant and every integer step is cast. A step that is no Python operator
is printed as a call, `exp(x)` or `where(c, a, b)`, to a function that the back end supplies.
"""

from __future__ import annotations
import __future__

import hashlib
import inspect
import linecache
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from workbench.kernels.expression import Expr, steps
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, dtype

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_BITWISE = {"and": "&", "or": "|", "xor": "^", "shift_left": "<<", "shift_right": ">>"}
_COMPARISONS = {"lt": "<", "le": "<=", "eq": "=="}


def type_name(type: dtype) -> str:
    return "boolean" if type is dtypes.bool else type.name


def define(source: str, vocabulary: dict[str, Any]) -> Any:
    """The function `kernel` in printed source, with lines that tracebacks can show."""
    filename = f"<kernel {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {**vocabulary, "inf": math.inf, "nan": math.nan, "__name__": __name__}
    # The routines that a formula calls may have annotations that mean nothing here.
    exec(compile(source, filename, "exec", __future__.annotations.compiler_flag), namespace)
    return namespace["kernel"]


class Printer:
    """Collects the lines of one function. Loop templates subclass it and define `leaf`."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names: dict[Expr, str] = {}
        self.routines: dict[str, str] = {}
        self._depth = 1
        self._variables = 0

    def leaf(self, step: Expr, args: list[str]) -> str:
        """The source of a `load`, `previous` or `running` step."""
        raise NotImplementedError

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """An indented block, whose variables are forgotten when it ends."""
        self.line(header + ":")
        outside = dict(self.names)
        self._depth += 1
        yield
        self._depth -= 1
        self.names = outside

    def variable(self, text: str, stem: str = "v") -> str:
        self._variables += 1
        self.line(f"{stem}{self._variables} = {text}")
        return f"{stem}{self._variables}"

    def value(self, root: Expr) -> str:
        """Print whatever `root` still needs, and return the name that holds it."""
        for step in steps([root], stop=self.names.__contains__):
            if step not in self.names:
                text = self._text(step, [self.names[arg] for arg in step.args])
                is_simple = step.op == "constant" or text.isidentifier()
                self.names[step] = text if is_simple else self.variable(text)
        return self.names[root]

    def _text(self, step: Expr, args: list[str]) -> str:
        op, name = step.op, type_name(step.dtype)
        is_integer = step.dtype.kind is Kind.INTEGER
        if op in ("load", "previous", "running"):
            return self.leaf(step, args)
        if op == "constant":
            return str(step.detail) if step.dtype is dtypes.bool else f"{name}({step.detail!r})"
        if op == "require":
            self.line(f"status |= where({args[0]}, 0, {int(step.detail)})")
            return args[0]
        if op == "call":
            self.routines[step.detail.__name__] = inspect.getsource(step.detail)
            return f"{name}({step.detail.__name__}({', '.join(args)}))"
        if op == "cast":
            return f"{name}({args[0]})"
        if op == "reinterpret":
            return f"reinterpret({args[0]}, {name})"
        if op in ("decode", "encode"):
            return f"{op}_{step.detail.name}({args[0]})"
        if op == "neg" and not is_integer:
            return f"-{args[0]}"
        if op == "neg":
            op, args = "sub", ["0", *args]
        if op in _ARITHMETIC and step.dtype is dtypes.int64:
            # Signed overflow is undefined for the compiler, but a tensor's must wrap.
            args = [f"uint64({arg})" for arg in args]
        symbol = _ARITHMETIC.get(op) or _BITWISE.get(op) or _COMPARISONS.get(op)
        if symbol is None:
            return f"{op}({', '.join(args)})"
        text = f"{args[0]} {symbol} {args[1]}"
        return f"{name}({text})" if is_integer else text

    def source(self, signature: str, prologue: list[str]) -> str:
        """The finished module: the routines that the formula calls, then the kernel."""
        routines = [f"@routine\n{text}\n" for text in self.routines.values()]
        opening = [f"    {line}" for line in prologue]
        return "\n".join([*routines, f"def {signature}:", *opening, *self.lines, ""])
