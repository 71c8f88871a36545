"""One step of a graph. It knows the nodes that it reads, and those that read it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from workbench.borrowed.fx.graph import Graph

Target: TypeAlias = Callable[..., Any] | str
Argument: TypeAlias = Any


def map_aggregate(a: Any, fn: Callable[[Any], Any]) -> Any:
    """`a` with `fn` applied to all that is in its tuples, lists, dicts and slices."""
    if isinstance(a, tuple):
        return getattr(a, "_make", tuple)(map_aggregate(each, fn) for each in a)
    if isinstance(a, list):
        return [map_aggregate(each, fn) for each in a]
    if isinstance(a, dict):
        return {key: map_aggregate(each, fn) for key, each in a.items()}
    if isinstance(a, slice):
        return slice(*map_aggregate((a.start, a.stop, a.step), fn))
    return fn(a)


def map_arg(a: Any, fn: Callable[[Node], Any]) -> Any:
    """`a` with `fn` applied to each node in it."""
    return map_aggregate(a, lambda each: fn(each) if isinstance(each, Node) else each)


class Node:
    """`op` says what kind of step it is, and so what `target` means.

    | `op` | `target` |
    | "placeholder" | The name of an argument. `args` holds its default, if any |
    | "get_attr", "call_module" | A dotted path from the root module |
    | "call_function", "call_method" | The function; the name of a method of `args[0]` |
    | "output" | Nothing: `args[0]` is returned |
    """

    def __init__(self, graph: Graph, name: str, op: str, target: Any, type: Any = None) -> None:
        self.graph, self.name, self.op, self.target, self.type = graph, name, op, target, type
        self.users: dict[Node, None] = {}
        self.all_input_nodes: list[Node] = []
        self.meta: dict[str, Any] = {}
        self.prev = self.next = self  # The graph is a ring of nodes.
        self._erased = False
        self._read((), {})

    def _read(self, args: Any, kwargs: Any) -> None:
        for each in self.all_input_nodes:
            del each.users[self]
        inputs: dict[Node, Node] = {}
        self._args, self._kwargs = map_arg((tuple(args), kwargs), lambda x: inputs.setdefault(x, x))
        self.all_input_nodes = list(inputs)
        for each in inputs:
            each.users[self] = None

    @property
    def args(self) -> Any:
        return self._args

    @args.setter
    def args(self, args: Any) -> None:
        self._read(args, self._kwargs)

    @property
    def kwargs(self) -> Any:
        return self._kwargs

    @kwargs.setter
    def kwargs(self, kwargs: Any) -> None:
        self._read(self._args, kwargs)

    def update_arg(self, idx: int, arg: Any) -> None:
        args = list(self.args)
        args[idx] = arg
        self.args = args

    def update_kwarg(self, key: str, arg: Any) -> None:
        self.kwargs = {**self.kwargs, key: arg}

    def replace_input_with(self, old_input: Node, new_input: Node) -> None:
        arguments = self.args, self.kwargs
        self._read(*map_arg(arguments, lambda each: new_input if each is old_input else each))

    def replace_all_uses_with(
        self,
        replace_with: Node,
        delete_user_cb: Callable[[Node], bool] | None = None,
        *,
        propagate_meta: bool = False,
    ) -> list[Node]:
        """Make this node's users read another, and return them. The callback may choose some."""
        if propagate_meta:
            replace_with.meta.update(self.meta)
        users = [each for each in self.users if delete_user_cb is None or delete_user_cb(each)]
        for user in users:
            user.replace_input_with(self, replace_with)
        return users

    def _unlink(self) -> None:
        """It keeps its own links, so that a loop over the graph can go on from it."""
        self.prev.next, self.next.prev = self.next, self.prev

    def prepend(self, x: Node) -> None:
        """Move `x` to just before this node."""
        if x is not self:
            x._unlink()
            x.prev, x.next = self.prev, self
            self.prev.next = self.prev = x

    def append(self, x: Node) -> None:
        """Move `x` to just after this node."""
        self.next.prepend(x)

    def format_node(self) -> str:
        from workbench.borrowed.fx.codegen import describe

        return describe(self)

    def __repr__(self) -> str:
        return self.name
