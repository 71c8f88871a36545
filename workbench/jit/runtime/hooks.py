"""The slower way to run a method, for when Python has put hooks on its submodules."""

from __future__ import annotations

from functools import partial
from typing import Any

from workbench.jit.definitions import Function
from workbench.jit.runtime.simplifying import simplify
from workbench.jit.runtime.specialization import keeping_grad_mode
from workbench.jit.runtime.steps import Program, assemble
from workbench.nn.modules.hooks import call_with_hooks, has_hooks
from workbench.nn.modules.module import Module


def prepare_with_hooks(function: Function) -> Program:
    graph = simplify(function.graph, inline=False)
    for node in graph.walk():
        if isinstance(node.function, Function):
            node.function = partial(_call, node.function)
    return keeping_grad_mode(assemble(graph), graph)


def _call(function: Function, *inputs: Any) -> Any:
    module = inputs[0] if function.name.partition("__")[0] == "forward" and inputs else None
    if not (isinstance(module, Module) and has_hooks(module)):
        return function.run_with_hooks(inputs)[0]
    pairs = list(zip(function.arguments, inputs, strict=True))[1:]
    args = tuple(item for each, item in pairs if not each.is_keyword_only)
    return call_with_hooks(module, args, {a.name: item for a, item in pairs if a.is_keyword_only})
