"""Write each op's export and Tensor method out as plain source, between the `>>>` marks.

Run `python tools/bind_ops.py` after adding a `@public` function to `workbench/ops/`.
Bindings made at run time would be shorter, but editors and type checkers could not see them.
"""

import ast
import re
import textwrap
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent / "workbench"
# The first parameters of the functions that each of these makes.
MAKERS = {"unary": ("input", "input"), "binary": ("input", "self"), "cast": ("self",)}


def op_files() -> list[Path]:
    """Those in `matrices/` are left out, since only `workbench.linalg` exports their functions."""
    found = (PACKAGE / "ops").glob("*/[a-z]*.py")
    return sorted(path for path in found if path.parent.name != "matrices")


def first_parameters(path: Path) -> dict[str, str]:
    """For each name that a module exports, the name of its first parameter."""
    first: dict[str, str] = {}
    second: dict[str, str] = {}
    exported: list[str] = []
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.FunctionDef):
            parameters = [each.arg for each in statement.args.posonlyargs + statement.args.args]
            first[statement.name], second[statement.name], *_ = [*parameters, "", ""]
            if any(ast.unparse(each).startswith("public") for each in statement.decorator_list):
                exported.append(statement.name)
        elif isinstance(statement, ast.ClassDef):
            if "metaclass=TensorType" in map(ast.unparse, statement.keywords):
                exported.append(statement.name)
        elif isinstance(statement, ast.Assign):
            targets, values = (
                ast.unparse(side).strip("()").split(", ")
                for side in (statement.targets[0], statement.value)
            )
            if targets == ["__all__"]:
                exported += ast.literal_eval(statement.value)
            if all(each.startswith("_") for each in targets):
                continue
            if firsts := MAKERS.get(values[0].partition("(")[0]):
                first |= dict(zip(targets, firsts, strict=True))
                exported += targets
            if values[0].startswith("public_partial("):
                first[targets[0]] = second[values[1]]
                exported += targets
            for alias, name in zip(targets, values, strict=False):
                if name in exported and not alias.startswith("_"):
                    first[alias] = first[name]
                    exported.append(alias)
    return {name: first.get(name, "") for name in sorted(set(exported))}


def wrapped(items: list[str]) -> list[str]:
    return textwrap.wrap(
        ", ".join(items) + ",", 100, initial_indent="    ", subsequent_indent="    "
    )


def fill(text: str, label: str, lines: list[str]) -> str:
    pattern = rf"(?s)(# >>> {label} [^\n]*\n).*?( *# <<<)"
    return re.sub(pattern, lambda match: match[1] + "\n".join([*lines, match[2]]), text, count=1)


def bound_sources() -> dict[Path, str]:
    """What `__init__.py` and `tensor.py` should hold."""
    imports, exports, modules, methods = [], [], [], []
    for path in op_files():
        names, topic = first_parameters(path), f"workbench.ops.{path.parent.name}"
        if functions := [name for name, first in names.items() if first != "self"]:
            imports += [f"from {topic}.{path.stem} import (", *wrapped(functions), ")"]
            exports += [f'"{name}"' for name in functions]
        if bound := [name for name, first in names.items() if first in ("self", "input")]:
            modules.append(f"from {topic} import {path.stem} as _{path.stem}")
            methods += [f"    {name} = _{path.stem}.{name}" for name in bound]
    package, tensor = PACKAGE / "__init__.py", PACKAGE / "tensor.py"
    with_imports = fill(package.read_text(), "imports", imports)
    return {
        package: fill(with_imports, "exports", ["__all__ += [", *wrapped(sorted(exports)), "]"]),
        tensor: fill(fill(tensor.read_text(), "imports", modules), "methods", methods),
    }


if __name__ == "__main__":
    for source_path, source in bound_sources().items():
        source_path.write_text(source)
