"""The text of an argument as the user wrote it, so that generated code can be pasted back."""

import ast
import inspect
import linecache
import sys

from workbench.core.call_sites import ipython_shell, user_frame, user_variables
from workbench.nn.modules.module import Module
from workbench.tensor import Tensor


def first_argument(function: str) -> str | None:
    """The first argument of the call to `function` that the user is making, fit to subscript.

    It is empty if running that text again might give other values, and None if there is no text.
    """
    frame = user_frame()
    place = inspect.getframeinfo(frame, context=0).positions
    if place is None or place.lineno is None or place.end_lineno is None:
        return None
    # Columns count bytes.
    lines = linecache.getlines(frame.f_code.co_filename)[place.lineno - 1 : place.end_lineno]
    parts = [line.encode() for line in lines] or [b""]
    parts[-1] = parts[-1][: place.end_col_offset]
    parts[0] = parts[0][place.col_offset :]
    try:
        call = ast.parse(b"(" + b"".join(parts) + b")", mode="eval").body
    except SyntaxError:  # The file has changed, or a cell magic has moved the line.
        return None
    if not (isinstance(call, ast.Call) and call.args and ast.unparse(call.func).endswith(function)):
        return None
    argument = call.args[0]
    if isinstance(argument, ast.Starred):
        return None
    if not _is_repeatable(argument):
        return ""
    binds_tightly = isinstance(argument, ast.Name | ast.Attribute | ast.Subscript)
    return ast.unparse(argument) if binds_tightly else f"({ast.unparse(argument)})"


def _is_repeatable(expression: ast.expr) -> bool:
    """A call may draw random numbers or run a model, and so may an index into a data set."""
    nodes = list(ast.walk(expression))
    if any(isinstance(node, ast.Call | ast.NamedExpr | ast.Await | ast.Yield) for node in nodes):
        return False
    variables = user_variables()
    for node in reversed(nodes):  # Inner subscripts first.
        if isinstance(node, ast.Subscript):
            try:
                indexed = eval(ast.unparse(node.value), variables)
            except NameError:
                return False
            if not isinstance(indexed, Tensor | list | tuple | dict | Module):
                return False
    return True


def variable_name(value: object) -> str | None:
    """A variable that holds `value`, for code whose source is not kept, as in a plain REPL."""
    variables = user_variables()
    return next((name for name, each in variables.items() if each is value and name != "_"), None)


def package_name() -> str:
    """How the user's code can name `workbench.widgets`."""
    # A control's callback has no frame of the user's above it.
    variables = {**getattr(ipython_shell(), "user_ns", {}), **user_variables()}
    for module, rest in (("workbench", ".widgets"), ("workbench.widgets", "")):
        for name, value in variables.items():
            if value is sys.modules[module] and not name.startswith("_"):
                return f"{name}{rest}"
    return "__import__('workbench').widgets"
