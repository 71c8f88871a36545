"""A list of nodes, each after those that it reads."""

from __future__ import annotations

import builtins
import keyword
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

from workbench.borrowed.fx import codegen
from workbench.borrowed.fx.node import Node, map_aggregate, map_arg

_OPS = ("placeholder", "get_attr", "call_function", "call_method", "call_module", "output")
_RESERVED = {*keyword.kwlist, *vars(builtins), "self", "torch", "inf", "nan"}


class _Nodes:
    """A graph's nodes. They may be added and erased during a loop over them."""

    def __init__(self, root: Node) -> None:
        self.root = root

    def _walk(self, direction: str) -> Iterator[Node]:
        node = self.root
        while (node := getattr(node, direction)) is not self.root:
            if not node._erased:
                yield node

    __iter__, __reversed__ = partialmethod(_walk, "next"), partialmethod(_walk, "prev")

    def __len__(self) -> int:
        return sum(1 for _ in self)


@dataclass
class _Position:
    """Stands for a node in a pickle."""

    number: int


class Graph:
    """Build one with `symbolic_trace`, or by hand with `placeholder`, `call_function` and so on."""

    def __init__(self, owning_module: Any = None, tracer_cls: type | None = None) -> None:
        self.owning_module, self._tracer_cls = owning_module, tracer_cls
        self._root = Node(self, "", "root", "")
        self._insert: Callable[[Node], None] = self._root.prepend
        self._names = set(_RESERVED)
        self._counts: Counter[str] = Counter()

    @property
    def nodes(self) -> Any:
        return _Nodes(self._root)

    def find_nodes(self, *, op: str, target: Any = None) -> list[Node]:
        return [x for x in self.nodes if x.op == op and (target is None or x.target == target)]

    def _fresh_name(self, wish: str) -> str:
        name = re.sub(r"^(?=\d|$)|\W+", "_", wish, flags=re.ASCII)
        stem = re.sub(r"(?<=.)_\d+$", "", name)
        while name in self._names:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._names.add(name)
        return name

    def create_node(
        self,
        op: str,
        target: Any,
        args: Any = None,
        kwargs: Any = None,
        name: str | None = None,
        type_expr: Any = None,
    ) -> Node:
        """Add a node: at the end, or where `inserting_before` or `inserting_after` has said."""
        if op not in _OPS:
            raise ValueError(f"a node's op must be one of {_OPS}, not {op!r}")
        if name is None:
            name = target if isinstance(target, str) else target.__name__
            name = re.sub(r"^__(.*)__$", r"\1", re.sub(r"(?<=[a-z])([A-Z])", r"_\1", name).lower())
        node = Node(self, self._fresh_name(name), op, target, type_expr)
        node._read(args or (), kwargs or {})
        self._insert(node)
        return node

    call_function = partialmethod(create_node, "call_function")
    call_method = partialmethod(create_node, "call_method")
    call_module = partialmethod(create_node, "call_module")
    get_attr = partialmethod(create_node, "get_attr")

    def placeholder(self, name: str, type_expr: Any = None, default_value: Any = ...) -> Node:
        default = () if default_value is ... else (default_value,)
        return self.create_node("placeholder", name, default, type_expr=type_expr)

    def output(self, result: Any, type_expr: Any = None) -> Node:
        return self.create_node("output", "output", (result,), type_expr=type_expr)

    def _inserting(self, insert: Callable[[Node], None]) -> AbstractContextManager[Any]:
        undo = ExitStack()
        undo.callback(setattr, self, "_insert", self._insert)
        self._insert = insert
        return undo

    def inserting_before(self, n: Node | None = None) -> AbstractContextManager[Any]:
        """Put new nodes before `n`, or at the start: from now on, or for a `with` block."""
        return self._inserting(n.prepend if n else self._root.append)

    def inserting_after(self, n: Node | None = None) -> AbstractContextManager[Any]:
        """Put each new node just after `n`, or at the end."""
        return self._inserting(n.append if n else self._root.prepend)

    def erase_node(self, to_erase: Node) -> None:
        if to_erase.users:
            raise RuntimeError(f"cannot erase {to_erase}, which {list(to_erase.users)} still use")
        if not to_erase._erased:
            to_erase._unlink()
            to_erase._read(*map_arg((to_erase.args, to_erase.kwargs), lambda each: None))
            to_erase._erased = True

    def node_copy(self, node: Node, arg_transform: Callable[[Node], Any] = lambda x: x) -> Node:
        """Copy a node of another graph. `arg_transform` gives the node here for each input."""
        args, kwargs = map_arg((node.args, node.kwargs), arg_transform)
        copy = self.create_node(node.op, node.target, args, kwargs, node.name, node.type)
        copy.meta = dict(node.meta)
        return copy

    def graph_copy(self, g: Graph, val_map: dict[Node, Any]) -> Any:
        """Copy the nodes of `g` that are not yet in `val_map`, and return what it would return."""
        for node in g.nodes:
            if node.op == "output":
                return map_arg(node.args[0], val_map.__getitem__)
            if node not in val_map:
                val_map[node] = self.node_copy(node, val_map.__getitem__)
        return None

    def eliminate_dead_code(self) -> bool:
        """Erase the nodes that the output does not need. Returns whether there were any."""
        kept, count = set(filter(_is_statement, self.nodes)), len(self.nodes)
        for node in reversed(self.nodes):
            if not (node.users or node in kept):
                self.erase_node(node)
        return len(self.nodes) < count

    def lint(self) -> None:
        """Raise if a node reads one that is not before it, or names what the module lacks."""
        seen: set[Node] = set()
        for node in self.nodes:
            if late := [each for each in node.all_input_nodes if each not in seen]:
                raise RuntimeError(f"{node} uses {late[0]} before this graph has defined it")
            if self.owning_module is not None and node.op in ("get_attr", "call_module"):
                try:
                    operator.attrgetter(node.target)(self.owning_module)
                except AttributeError:
                    raise RuntimeError(f"{node} names {node.target}, which is not there") from None
            seen.add(node)

    def python_code(self, root_module: str = "self") -> codegen.PythonCode:
        return codegen.PythonCode(self, root_module)

    def print_tabular(self) -> None:
        rows = [["opcode", "name", "target", "args", "kwargs"]]
        rows += [[str(y) for y in (x.op, x, x.target, x.args, x.kwargs)] for x in self.nodes]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        for row in rows:
            print("  ".join(map(str.ljust, row, widths)).rstrip())

    def __str__(self) -> str:
        return "\n    ".join(["graph():", *map(codegen.describe, self.nodes)])

    def __getstate__(self) -> Any:
        """As a flat list, since following the links would overflow Python's stack."""
        positions = {node: _Position(number) for number, node in enumerate(self.nodes)}
        rows = [
            (x.op, x.target, *map_arg((x.args, x.kwargs), positions.get), x.name, x.type, x.meta)
            for x in positions
        ]
        return rows, self._tracer_cls

    def __setstate__(self, state: Any) -> None:
        Graph.__init__(self, None, state[1])
        made: list[Node] = []
        for op, target, args, kwargs, name, type, meta in state[0]:
            args, kwargs = map_aggregate(
                (args, kwargs), lambda x: made[x.number] if isinstance(x, _Position) else x
            )
            made.append(self.create_node(op, target, args, kwargs, name, type))
            made[-1].meta = meta


def _is_statement(node: Node) -> bool:
    """Whether it is there for something other than its value, as `x.add_(1)` on a line is."""
    name = getattr(node.target, "__name__", node.target)
    writes = name.endswith("_") or name in ("setitem", "_assert") or node.kwargs.get("inplace")
    is_call = node.op in ("call_function", "call_method")
    return node.op in ("placeholder", "output") or bool(is_call and writes and not node.users)
