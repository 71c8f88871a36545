"""The text of an argument as the user wrote it, so that generated code can be pasted back."""

import ast
import inspect
import linecache

from workbench.core.places import user_frame, user_variables


def first_argument(function: str) -> str | None:
    """The first argument of the call to `function` that the user is making, fit to subscript."""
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
    binds_tightly = isinstance(argument, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    return ast.unparse(argument) if binds_tightly else f"({ast.unparse(argument)})"


def variable_name(value: object) -> str | None:
    """A variable that holds `value`, for code whose source is not kept, as in a plain REPL."""
    variables = user_variables()
    return next((name for name, each in variables.items() if each is value and name != "_"), None)
