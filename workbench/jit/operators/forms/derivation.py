"""A form's signature is the real function's, and its arguments are matched by name.

From `F.relu` and the schema `relu(Tensor self)`, `derive` writes:

    def relu(input, inplace=False):
        return aten.relu_(input) if inplace else aten.relu(input)
"""

from __future__ import annotations

import ast
import inspect
import linecache
from collections.abc import Callable, Collection
from typing import Any

from workbench.jit.operators import operator_table
from workbench.jit.operators.forms import aten_arguments
from workbench.jit.operators.namespace import aten
from workbench.jit.operators.schemas import REQUIRED


def derive(function: Callable[..., Any], target: Callable[..., Any] | str) -> Any:
    """A function that is called as `function` is, and calls an operator or a written form."""
    parameters = inspect.signature(function).parameters
    if isinstance(target, str):
        body = _operator_call(target, parameters)
    else:
        body = _helper_call("form", target, parameters)
    # A parameter that nothing uses is left out, so that giving it is an error.
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    kept, has_gap = [], False
    for name, parameter in parameters.items():
        has_gap |= name not in used and name not in aten_arguments.WITHOUT_EFFECT
        if name in used or name in aten_arguments.WITHOUT_EFFECT:
            kind = parameter.KEYWORD_ONLY if has_gap else parameter.kind
            kept.append(parameter.replace(kind=kind, annotation=parameter.empty))
    source = f"def {function.__name__}{inspect.Signature(kept)}:\n    return {body}\n"

    # The compiler reads a function's source back through `linecache`.
    file = f"<form of {function.__module__}.{function.__qualname__}>"
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    namespace: dict[str, Any] = {"__name__": __name__, "form": target}
    namespace |= {"aten": aten, "aten_arguments": aten_arguments}
    exec(compile(source, file, "exec"), namespace)
    return namespace[function.__name__]


def _helper_call(callee: str, helper: Callable[..., Any], names: Collection[str]) -> str:
    wanted = inspect.signature(helper).parameters
    given = [name for name in wanted if name in names]
    return f"{callee}({', '.join(f'{name}={name}' for name in given)})"


def _operator_call(operator: str, names: Collection[str]) -> str:
    schemas = [schema for schema, _ in operator_table.overloads(f"aten::{operator}")]
    fullest = max(schemas, key=lambda each: sum(p.name != "out" for p in each.parameters))
    listed = []
    for parameter in fullest.parameters:
        name = parameter.name
        if name in aten_arguments.TRANSLATED:
            value = _helper_call(f"aten_arguments.{name}", getattr(aten_arguments, name), names)
        elif name in names:
            value = name
        elif name == "self":
            value = next(iter(names))
        elif parameter.default is REQUIRED:
            raise TypeError(f"nothing among {list(names)} gives the {name} of {fullest}")
        else:
            continue
        listed.append(f"{name}={value}" if parameter.keyword_only else value)

    def call(suffix: str = "") -> str:
        return f"aten.{operator}{suffix}({', '.join(listed)})"

    if "inplace" in names:
        return f"{call('_')} if inplace else {call()}"
    if "return_indices" not in names:
        return call()
    if fullest.result.kind == "Tuple":
        return f"{call()} if return_indices else {call()}[0]"
    return f"{call('_with_indices')} if return_indices else {call()}"
