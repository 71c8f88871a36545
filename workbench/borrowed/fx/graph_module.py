"""A module whose `forward` is generated from a graph."""

from __future__ import annotations

import hashlib
import linecache
import textwrap
from typing import Any, Self

from workbench.borrowed.fx.graph import Graph
from workbench.nn import Module, Parameter
from workbench.tensor import Tensor

# torchvision's feature extractor imports these two, and `_copy_attr`.
_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"


class _CodeOnlyModule(Module):
    def __init__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)


def _assign(root: Module, target: str, value: Any, is_persistent: bool = True) -> None:
    """Put a value at a dotted path, with empty modules on the way where there are none."""
    *path, name = target.split(".")
    for step in path:
        if not hasattr(root, step):
            root.add_module(step, Module())
        root = getattr(root, step)
    if getattr(root, name, None) is value:  # It came with a module that was copied whole.
        return
    if isinstance(value, Tensor) and not isinstance(value, Parameter):
        root.register_buffer(name, value, is_persistent)
    else:
        setattr(root, name, value)


def _copy_attr(source: Module, destination: Module, target: str) -> None:
    path, _, name = target.rpartition(".")
    owner = source.get_submodule(path)
    _assign(
        destination, target, getattr(owner, name), name not in owner._non_persistent_buffers_set
    )


class GraphModule(Module):
    """It shares with `root`, a module or a dict by dotted path, the members that `graph` names.

    Call `recompile()` after you edit the graph.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # A class for each instance, to hold its `forward` and its name.
        base = vars(cls).get("_shared_class", cls)
        return object.__new__(type(cls.__name__, (base,), {"_shared_class": base}))

    def __init__(self, root: Any, graph: Graph, class_name: str = "GraphModule") -> None:
        super().__init__()
        type(self).__name__ = class_name
        self.training = getattr(root, "training", True)
        for node in graph.nodes:
            if node.op in ("get_attr", "call_module") and isinstance(root, dict):
                _assign(self, node.target, root[node.target])
            elif node.op in ("get_attr", "call_module"):
                _copy_attr(root, self, node.target)
        self.meta: dict[str, Any] = {}
        self.graph = graph

    @property
    def graph(self) -> Graph:
        return self._graph

    @graph.setter
    def graph(self, graph: Graph) -> None:
        self._graph, graph.owning_module = graph, self
        self.recompile()

    def recompile(self) -> None:
        """Generate `code` and `forward` from the graph as it is now."""
        generated = self._graph.python_code()
        self.code = source = generated.src
        # Tracebacks and `inspect` find the lines there.
        file = f"<fx {hashlib.sha256(source.encode()).hexdigest()[:12]}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec", dont_inherit=True), generated.globals)
        type(self).forward = generated.globals["forward"]

    def add_submodule(self, target: str, m: Module) -> bool:
        _assign(self, target, m)
        return True

    def delete_submodule(self, target: str) -> bool:
        """Returns whether there was one."""
        if target not in dict(self.named_modules(remove_duplicate=False)):
            return False
        path, _, name = target.rpartition(".")
        delattr(self.get_submodule(path), name)
        return True

    def delete_all_unused_submodules(self) -> None:
        """Keep those that the graph names, with all above and beneath them."""
        used = {f"{x.target}." for x in self.graph.nodes if x.op in ("get_attr", "call_module")}
        for path, _ in reversed(list(self.named_modules(remove_duplicate=False))[1:]):
            if not any(x.startswith(f"{path}.") or f"{path}.".startswith(x) for x in used):
                owner, _, name = path.rpartition(".")
                delattr(self.get_submodule(owner), name)

    def print_readable(self, print_output: bool = True) -> str:
        body = textwrap.indent(self.code.strip(), "    ")
        text = f"class {type(self).__name__}(torch.nn.Module):\n{body}\n"
        if print_output:
            print(text)
        return text

    def __str__(self) -> str:
        return f"{self!r}\n{self.code}"

    def __reduce__(self) -> Any:
        return _blank, (vars(type(self))["_shared_class"], type(self).__name__), self.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.graph = self._graph


def _blank(kind: type[GraphModule], name: str) -> GraphModule:
    made = kind.__new__(kind)
    type(made).__name__ = name
    return made
