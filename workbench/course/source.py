"""A solution's source, as a learner would type it: no `@exercise`, and no annotations."""

from __future__ import annotations

import ast
import inspect
import textwrap
from typing import Any


def plain_source(solution: Any) -> str:
    source = textwrap.dedent(inspect.getsource(solution))
    tree, lines = ast.parse(source), source.splitlines()
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in sorted(functions, key=lambda node: -node.lineno):
        if function.returns is not None:
            for argument in ast.walk(function.args):
                if isinstance(argument, ast.arg):
                    argument.annotation = None
            header = f"def {function.name}({ast.unparse(function.args)}):"
            span = slice(function.lineno - 1, function.returns.end_lineno)
            lines[span] = [" " * function.col_offset + header]
    definition = tree.body[0]
    decorators = getattr(definition, "decorator_list", [])
    return "\n".join(lines[decorators[0].end_lineno if decorators else 0 :])
