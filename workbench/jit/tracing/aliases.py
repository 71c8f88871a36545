"""Functionalization in aten's operators, with gradients that flow as they did in the program."""

from __future__ import annotations

from typing import Any, TypeAlias

from workbench.core.pytree import map_all_leaves
from workbench.ir.functionalization import Base, View
from workbench.ir.graph import Value
from workbench.jit.tracing.operator_graph import Builder
from workbench.jit.tracing.reports import refusal

# Operators that keep every element, in order.
_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze"),
    *("unsqueeze", "contiguous", "alias", "to", "type_as", "cpu", "dropout", "feature_dropout"),
}
_OWN_INVERSES = {"t", "transpose", "swapaxes", "swapdims", "mT", "numpy_T", "conj", "mH"}
_SCATTERED = {"select", "slice", "diagonal"}
_DETACHING = {"detach", "data"}
# A value that replaces a write may have other strides, which `view` would mind.
LENIENT = {"aten::view": "aten::reshape", "aten::view_as": "aten::reshape_as"}


class Memory(Base[Value]):
    """A block of memory. If it is from outside the trace, writes go back to its first value."""

    def __init__(self, builder: Builder, value: Value, is_constant: bool = False) -> None:
        super().__init__(value)
        self.builder, self.base = builder, self
        # Whether gradients cannot pass through it, as for a buffer before any tracked write.
        self.is_constant = is_constant
        # Whether gradients take notice of the write that is under way, and of any so far.
        self.is_tracked = self.has_tracked_write = False

    def write(self, value: Value) -> None:
        if self.is_tracked:
            self.has_tracked_write, self.is_constant = True, False
        elif self.is_constant:
            value = self.builder.op("detach", value)
        else:
            value = _with_elements(self.builder, self.read(), value)
        super().write(value)

    def write_back(self) -> None:
        """Copy the last value to the tensor outside."""
        origin, op, nodes = self.history[0], self.builder.op, self.builder.graph.nodes
        # The backward pass may need the old elements, which are about to be replaced.
        if readers := [x for x in nodes if origin in x.inputs and x.kind != "aten::clone"]:
            copy = op("clone", origin)
            nodes.insert(nodes.index(readers[0]), nodes.pop())
            for node in readers:
                node.inputs = [copy if each is origin else each for each in node.inputs]
        pair = [origin, self.read()]
        op("copy_", *(pair if self.has_tracked_write else [op("detach", each) for each in pair]))
        super().write(origin)


class Recipe(View[Value]):
    """A view, as the operator that made it and its arguments."""

    base: Memory
    # Which of how many results it is, if the call has several.
    part: tuple[int, int] | None = None
    # Whether each element of the view is one of its parent, unchanged.
    is_plain = True
    # A detached view that is written to has a gradient again, apart from its parent's.
    has_own_gradient = False

    def __init__(self, parent: Alias, value: Value, name: str, args: Any, kwargs: Any) -> None:
        super().__init__(parent)
        self.name, self.args, self.kwargs = name, args, kwargs
        self.source = parent.read()  # It marks the parent's place among the arguments.
        self.value, self.version = value, self.base.version

    def follow(self, parent: Value) -> Value:
        builder, part = self.base.builder, self.part
        if self.name == "aten::as_strided":
            raise refusal("as_strided() together with a write to the same memory")
        if self.has_own_gradient:
            return _with_elements(builder, self.value, parent)
        args, kwargs = map_all_leaves(
            lambda each: parent if each is self.source else each, (self.args, self.kwargs)
        )
        result = builder.op(LENIENT.get(self.name, self.name), *args, **kwargs)
        return result if part is None else builder.unpack(result, part[1])[part[0]]

    def undo(self, parent: Value, view: Value) -> Value:
        name, op = self.name.partition("::")[2], self.base.builder.op
        if name in _DETACHING:
            if self.base.is_tracked:
                self.value, self.version, self.has_own_gradient = view, self.base.version + 1, True
            self.base.is_tracked = False
            return view
        if name in _RESHAPES:
            return op("reshape_as", view, parent)
        if name in _OWN_INVERSES:
            return self.follow(view)
        if name in _SCATTERED:
            return op(f"{name}_scatter", parent, view, *self.args[1:], **self.kwargs)
        if self.is_plain:
            # Taking the same view of the elements' numbers shows where each one belongs.
            numbers = op("arange", op("numel", parent), device=op("prim::device", parent))
            return op("put", parent, self.follow(op("reshape_as", numbers, parent)), view)
        # No pure operator does this, so write to a copy that nothing else can see.
        copy = op("clone", parent)
        op("copy_", self.follow(copy), view)
        return copy


# A tensor's place in the graph.
Alias: TypeAlias = Memory | Recipe


def _with_elements(builder: Builder, old: Value, new: Value) -> Value:
    """The elements of `new`, whose gradient goes to `old`."""
    copy, source = builder.op("clone", old), builder.op("detach", new)
    builder.op("copy_", builder.op("detach", copy), source)
    return copy
