"""Split a function in two at a statement, so that the first part's Python can be skipped.

A training step often ends with `losses.append(loss.item())`. That line must run on every call,
but it is no reason to run the lines before it.
"""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import inspect
import linecache
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType
from typing import Any

from workbench.core.base import Tensor

# With these, a function could tell that it has been split.
_INTROSPECTION = {"locals", "vars", "dir", "eval", "exec", "_getframe", "currentframe"}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_CARRY = "carry.locals"  # No program can have a variable of this name.


class Split:
    """`tail(**head(...))` does what the function does. `line` is the first of the tail."""

    def __init__(self, function: FunctionType, definition: ast.FunctionDef, at: int) -> None:
        self.function, self.definition = function, definition
        self.made_from = function.__code__, function.__defaults__, function.__kwdefaults__
        self.statements, self.line = definition.body[at:], definition.body[at].lineno
        needed = {x.id for x in _nodes(self.statements) if isinstance(x, ast.Name)}
        self._carry = CellType(Carrier(frozenset(needed)))
        ending = ast.Return(ast.Call(ast.Name(_CARRY, ast.Load()), [], []))
        self.head = self._function(definition.args, [*definition.body[:at], ending])
        self.head.__defaults__, self.head.__kwdefaults__ = self.made_from[1:]
        self._tail_for = functools.cache(self._tail_for)  # type: ignore[method-assign]

    def is_outdated(self) -> bool:
        function, (code, defaults, keywords) = self.function, self.made_from
        is_same = function.__code__ is code and function.__defaults__ is defaults
        return not is_same or function.__kwdefaults__ is not keywords

    def tail(self, /, **variables: Any) -> Any:
        __tracebackhide__ = True  # IPython then leaves this frame out.
        return self._tail_for(tuple(variables))(*variables.values())

    def _tail_for(self, bound: tuple[str, ...]) -> Callable[..., Any]:
        parameters = ast.arguments([], list(map(ast.arg, bound)), None, [], [], None, [])
        return self._function(parameters, self.statements)

    def _function(self, parameters: ast.arguments, body: list[ast.stmt]) -> FunctionType:
        """A function with the original's globals, cells, name and line numbers."""
        function, code = self.function, self.function.__code__
        declarations = [x for x in _nodes(self.definition.body) if isinstance(x, _DECLARATIONS)]
        # An annotation makes a name local, even where this half never assigns to it.
        names = (x for x in (*code.co_varnames, *code.co_cellvars) if x.isidentifier())
        local = [ast.AnnAssign(ast.Name(x, ast.Store()), ast.Constant(0), None, 1) for x in names]
        inner = copy.copy(self.definition)
        statements = [x for x in body if not isinstance(x, _DECLARATIONS)]
        inner.args, inner.body = parameters, [*declarations, *local, *statements]
        inner.decorator_list, inner.name = [], "split.half"
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        cells[_CARRY] = self._carry
        outer = copy.copy(inner)
        outer.args = ast.arguments([], list(map(ast.arg, cells)), None, [], [], None, [])
        outer.body = [inner]
        module = ast.fix_missing_locations(ast.Module([outer], []))
        compiled = compile(module, code.co_filename, "exec", _future_flags(code), True)
        half = [x for x in _codes(compiled) if x.co_name == inner.name][1]
        half = half.replace(co_name=code.co_name, co_qualname=code.co_qualname)
        closure = tuple(cells[name] for name in half.co_freevars)
        return FunctionType(half, function.__globals__, function.__name__, None, closure)


_DECLARATIONS = ast.Global | ast.Nonlocal


class Carrier:
    """Gives its caller's local variables, less the tensors that the tail has no use for."""

    def __init__(self, needed: frozenset[str]) -> None:
        self._needed = needed

    def __call__(self) -> dict[str, Any]:
        frame = inspect.currentframe().f_back  # type: ignore[union-attr]
        assert frame is not None
        # Other objects stay alive to the end, since their destructors may have effects.
        return {
            name: value
            for name, value in frame.f_locals.items()
            if name not in frame.f_code.co_freevars
            and (name in self._needed or not isinstance(value, Tensor))
        }


def split(function: Any, line: int) -> Split | None:
    """Before the top-level statement that holds `line`. None if the halves might differ."""
    if type(function) is not FunctionType or (definition := _definition(function)) is None:
        return None
    code, body = function.__code__, definition.body
    at = sum(line > (statement.end_lineno or line) for statement in body)
    names = {name for each in _codes(code) for name in (*each.co_names, *each.co_varnames)}
    if not 0 < at < len(body) or code.co_flags & _SUSPENDS or names & _INTROSPECTION:
        return None
    inner = [x for statement in body for x in ast.walk(statement) if x is not statement]
    # Inside a class, `super()` and names like `__x` depend on their surroundings.
    is_in_class = "__class__" in code.co_freevars or any(_is_mangled(name) for name in names)
    if is_in_class or any(isinstance(x, _DECLARATIONS) for x in inner):
        return None
    # A closure made in the head would not see what the tail assigns.
    assigned = set(map(_name_bound_by, _nodes(body[at:])))
    returns_early = any(isinstance(x, ast.Return) for x in _nodes(body[:at]))
    if returns_early or assigned & set(code.co_cellvars):
        return None
    return Split(function, definition, at)


def _is_mangled(name: str) -> bool:
    return name.startswith("_") and "__" in name[1:] and not name.endswith("__")


def _name_bound_by(node: ast.AST) -> str:
    """Besides assignments, `def`, `class`, `import`, `except` and `case` bind names."""
    if isinstance(node, ast.Name):
        return "" if isinstance(node.ctx, ast.Load) else node.id
    names = (getattr(node, field, None) for field in ("asname", "name", "rest"))
    return next((x for x in names if isinstance(x, str)), "").partition(".")[0]


def _definition(function: FunctionType) -> ast.FunctionDef | None:
    """Its syntax tree, if the file or cell still compiles to the very code that is running."""
    code = function.__code__
    try:
        tree = ast.parse("".join(linecache.getlines(code.co_filename)))
        found = [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
        found = [x for x in found if _first_line(x) == code.co_firstlineno]
        # A notebook compiles each statement of a cell by itself, which gives other bytecode.
        units = [tree.body, *([x] for x in tree.body if any(y in found for y in ast.walk(x)))]
        flags = _future_flags(code)
        for unit in units if found else ():
            compiled = compile(ast.Module(unit, []), code.co_filename, "exec", flags, True)
            if code in _codes(compiled):
                return found[0]
    except (SyntaxError, ValueError):
        pass
    return None


def _future_flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _first_line(definition: ast.FunctionDef) -> int:
    return min([definition.lineno, *(each.lineno for each in definition.decorator_list)])


def _nodes(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _codes(code: CodeType) -> Iterator[CodeType]:
    """`code`, and those that are nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
