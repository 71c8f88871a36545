"""Parse source within limits. It is only ever parsed, and never run by Python."""

from __future__ import annotations

import ast
import re
import warnings
from dataclasses import dataclass

from workbench.ir.graph import Location
from workbench.jit.errors import CompileError, compile_error

MAX_SOURCE_CHARACTERS = 2_000_000
MAX_NESTING = 100


@dataclass(frozen=True)
class Source:
    """Parsed text. Line 1 of the tree is `lines[0]`, and line `first_line` of the file."""

    file: str
    lines: list[str]
    first_line: int
    statements: list[ast.stmt]

    def location(self, node: ast.AST) -> Location | None:
        line: int = getattr(node, "lineno", 0)
        if not 0 < line <= len(self.lines):
            return None
        column = getattr(node, "col_offset", 0)
        return Location(self.file, self.first_line + line - 1, column, self.lines[line - 1])

    def check_nesting(self, root: ast.AST) -> None:
        level = [root]
        for _ in range(MAX_NESTING):
            level = [child for node in level for child in ast.iter_child_nodes(node)]
            if not level:
                return
        message = f"statements and expressions nest more than {MAX_NESTING} deep"
        raise compile_error(message, self.location(root))


def parse(text: str, file: str, first_line: int = 1) -> Source:
    """The text may be indented as a whole."""
    if len(text) > MAX_SOURCE_CHARACTERS:
        raise CompileError(
            f"{file} has {len(text)} characters, and the limit is {MAX_SOURCE_CHARACTERS}"
        )
    lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
    first = next((line for line in lines if line.strip()[:1] not in ("", "#")), "")
    # Removing the indent instead would move the columns, and change multi-line strings.
    is_indented = first[:1].isspace()
    if is_indented:
        lines, first_line = ["if True:", *lines], first_line - 1
    try:
        statements = _tree("\n".join(lines)).body
    except SyntaxError as error:
        line = min(error.lineno or 1, len(lines))
        column = max((error.offset or 1) - 1, 0)
        location = Location(file, first_line + line - 1, column, lines[line - 1])
        raise compile_error(f"invalid syntax: {error.msg}", location) from None
    except (RecursionError, MemoryError):
        raise CompileError(f"{file} nests more than {MAX_NESTING} deep") from None
    except ValueError as error:
        raise CompileError(f"{file} is not source code: {error}") from None
    if is_indented and isinstance(wrapper := statements[0], ast.If):
        statements[:1] = wrapper.body + wrapper.orelse
    return Source(file, lines, first_line, statements)


def _tree(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # Those about style, such as `x is 1`.
        try:
            return ast.parse(text, type_comments="type:" in text)
        except SyntaxError:  # A comment may start with "type:" by chance.
            return ast.parse(text)
