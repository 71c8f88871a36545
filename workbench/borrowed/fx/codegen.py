"""A graph as text: a listing of its nodes, and the Python that runs them."""

from __future__ import annotations

import keyword
import math
import operator
import sys
from typing import TYPE_CHECKING, Any

from workbench.borrowed.fx.node import Node, map_arg
from workbench.overrides import resolve_name
from workbench.spec.dtypes import dtype

if TYPE_CHECKING:
    from workbench.borrowed.fx.graph import Graph

# fmt: off
ARITHMETIC = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "matmul": "@", "lshift": "<<", "rshift": ">>", "and_": "&", "or_": "|", "xor": "^",
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
FORMS = {
    **{name: f"{{}} {sign} {{}}" for name, sign in (ARITHMETIC | _COMPARISONS).items()},
    "neg": "-{}", "pos": "+{}", "invert": "~{}", "getitem": "{}[{}]",
}
# fmt: on


def public_path(function: Any) -> str | None:
    """Such as "torch.relu", if that really leads to the function."""
    path = resolve_name(function) or "."
    try:
        found = operator.attrgetter(path.partition(".")[2])(sys.modules["torch"])
    except AttributeError:
        return None
    return path if found is function else None


class _Text(str):
    """Its `repr` has no quotes."""

    __repr__ = str.__str__


def describe(node: Node) -> str:
    """A node's line in the listing."""
    args, kwargs = map_arg((node.args, node.kwargs), lambda each: _Text(f"%{each}"))

    def text(value: Any) -> str:
        if type(value) is tuple:
            return f"({', '.join(map(text, value))}{',' * (len(value) == 1)})"
        if type(value) is dict:
            return "{" + ", ".join(f"{key}: {text(each)}" for key, each in value.items()) + "}"
        return str(value)

    if node.op == "output":
        return f"return {node.args[0]}"
    target = node.target
    if not isinstance(target, str):
        target = public_path(target) or f"{target.__module__}.{target.__name__}".lstrip("_")
    kind = f"{_type_name(node.type)} " if node.type else ""
    line = f"%{node} : {kind}[num_users={len(node.users)}] = {node.op}[target={target}]"
    if node.op in ("placeholder", "get_attr"):
        return line + (f"(default={args[0]})" if args else "")
    return f"{line}(args = {text(args)}, kwargs = {text(kwargs)})"


def _type_name(hint: Any) -> str:
    return public_path(hint) or (hint.__name__ if isinstance(hint, type) else str(hint))


def _is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


class PythonCode:
    """`src` defines `forward`, and `globals` holds whatever it names that has no literal."""

    def __init__(self, graph: Graph, root: str) -> None:
        self.globals: dict[str, Any] = {"torch": sys.modules["torch"]}
        self._root, self._taken = root, set(graph._names)
        self._parameters, lines = [root], []
        last_user = {each: node for node in graph.nodes for each in node.all_input_nodes}
        for node in graph.nodes:
            if node.op == "placeholder":
                lines += self._declare(node)
            elif node.op == "output":
                lines.append(f"return {self._value(node.args[0])}")
            else:
                # Letting go of each value after its last use frees its memory.
                done = [each for each in node.all_input_nodes if last_user[each] is node]
                names = "".join(f"{each} = " for each in done + [node] * (not node.users))
                freeing = f";  {names}None" if names else ""
                lines.append(f"{node} = {self._expression(node)}{freeing}")
        body = "".join(f"    {line}\n" for line in lines or ["pass"])
        self.src = f"\n\n\ndef forward({', '.join(self._parameters)}):\n{body}    "

    def _declare(self, node: Node) -> list[str]:
        name = node.target if _is_name(node.target) and node.target != "torch" else node.name
        if node.meta.get("is_keyword_only") and "*" not in self._parameters:
            self._parameters.append("*")
        hint = " : torch.Tensor" if public_path(node.type) == "torch.Tensor" else ""
        default = f" = {self._value(node.args[0])}" if node.args else ""
        self._parameters.append(name + hint + default)
        return [f"{node} = {name}"] if name != node.name else []

    def _global(self, value: Any) -> str:
        name = getattr(value, "__name__", type(value).__name__)
        name = name if _is_name(name) else "constant"
        while name in self._taken or self.globals.setdefault(name, value) is not value:
            name = f"_{name}"
        return name

    def _value(self, value: Any) -> str:
        kind, show = type(value), self._value
        if isinstance(value, tuple | list):
            items = ", ".join(map(show, value))
            if hasattr(value, "_fields"):
                return f"{self._global(kind)}({items})"
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if kind is dict:
            return "{" + ", ".join(f"{show(key)}: {show(x)}" for key, x in value.items()) + "}"
        if kind is slice:
            return f"slice{show((value.start, value.stop, value.step))}"
        is_literal = kind in (bool, int, str) or (kind is float and math.isfinite(value))
        if is_literal or value is None or value is ... or isinstance(value, Node | dtype):
            return repr(value)
        return public_path(value) or self._global(value)

    def _operand(self, value: Any) -> str:
        """`-2 ** x` is not `(-2) ** x`."""
        text = self._value(value)
        return f"({text})" if text.startswith("-") else text

    def _expression(self, node: Node) -> str:
        target, args, show = node.target, node.args, self._value
        if node.op in ("get_attr", "call_module"):
            function = _attribute(self._root, *target.split("."))
            if node.op == "get_attr":
                return function
        elif node.op == "call_method":
            function, args = _attribute(self._operand(args[0]), target), args[1:]
        elif target is getattr and len(args) == 2 and isinstance(args[1], str):
            return _attribute(self._operand(args[0]), args[1])
        elif target.__name__ in FORMS and target is getattr(operator, target.__name__):
            return FORMS[target.__name__].format(self._operand(args[0]), *map(show, args[1:]))
        else:
            function = show(target)
        keywords = [
            f"{key} = {show(each)}" if _is_name(key) else f"**{show({key: each})}"
            for key, each in node.kwargs.items()
        ]
        return f"{function}({', '.join([*map(show, args), *keywords])})"


def _attribute(owner: str, *names: str) -> str:
    for name in names:
        owner = f"{owner}.{name}" if _is_name(name) else f"getattr({owner}, {_quoted(name)})"
    return owner


def _quoted(text: str) -> str:
    return f'"{text}"' if text.isalnum() else repr(text)
