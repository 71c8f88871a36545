"""Views and writes as a graph without either.

Each block of memory has one current value. A view is a recipe that makes its value from its
parent's. A write gives the view a new value and undoes each recipe in turn, up to the block; the
other views follow their recipes again when they are next read.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from workbench.core.pytree import map_all_leaves
from workbench.ir.graph import Value
from workbench.jit.tracing.building import Builder
from workbench.jit.tracing.reports import refusal

# Operators that keep every element, in order.
_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "unflatten", "ravel", "squeeze"),
    *("unsqueeze", "contiguous", "alias", "to", "type_as", "cpu", "dropout", "feature_dropout"),
}
_OWN_INVERSES = {"t", "transpose", "swapaxes", "swapdims", "mT", "numpy_T"}
_SCATTERED = {"select", "slice", "diagonal"}
_DETACHING = {"detach", "data"}
# A value that replaces a write may have other strides, which `view` would mind.
LENIENT = {"aten::view": "aten::reshape", "aten::view_as": "aten::reshape_as"}


@dataclass(eq=False)
class Recipe:
    """The call that made a view. `source` marks the parent's place among the arguments."""

    name: str
    args: Any
    kwargs: dict[str, Any]
    source: Value
    # Which of how many results it is, if the call has several.
    part: tuple[int, int] | None = None
    # Whether each element of the view is one of its parent, unchanged.
    is_plain: bool = True

    def follow(self, builder: Builder, parent: Value) -> Value:
        if self.name == "aten::as_strided":
            raise refusal("as_strided() together with a write to the same memory")
        args, kwargs = map_all_leaves(
            lambda each: parent if each is self.source else each, (self.args, self.kwargs)
        )
        result = builder.op(LENIENT.get(self.name, self.name), *args, **kwargs)
        return result if self.part is None else builder.unpack(result, self.part[1])[self.part[0]]

    def undo(self, builder: Builder, parent: Value, view: Value) -> Value:
        """What the parent holds once the view holds `view`."""
        name = self.name.partition("::")[2]
        if name in _RESHAPES:
            return builder.op("reshape_as", view, parent)
        if name in _OWN_INVERSES:
            return self.follow(builder, view)
        if name in _SCATTERED:
            return builder.op(f"{name}_scatter", parent, view, *self.args[1:], **self.kwargs)
        if self.is_plain and name not in _DETACHING:
            # Taking the same view of the elements' numbers shows where each one belongs.
            numbers = builder.op(
                "arange", builder.op("numel", parent), device=builder.op("prim::device", parent)
            )
            places = self.follow(builder, builder.op("reshape_as", numbers, parent))
            return builder.op("put", parent, places, view)
        # No pure operator does this, so write to a copy that nothing else can see.
        copy = builder.op("clone", parent)
        source = builder.op("detach", view) if name in _DETACHING else view
        builder.op("copy_", self.follow(builder, copy), source)
        return copy


@dataclass(eq=False)
class Block:
    """A block of memory. One from outside the trace has an `origin`, to which writes go back."""

    origin: Value | None
    # Whether gradients cannot pass through it, as for a buffer that no tracked write has reached.
    is_constant: bool = False
    writes: int = 0
    has_tracked_write: bool = False


@dataclass(eq=False)
class Alias:
    """A tensor's place in the graph. `value` is current if no write has followed `writes`."""

    block: Block
    value: Value
    parent: Alias | None = None
    recipe: Recipe | None = None
    writes: int = 0
    # A detached view that is written to has a gradient again, apart from its parent's.
    has_own_gradient: bool = False

    def view(self, value: Value, recipe: Recipe) -> Alias:
        return Alias(self.block, value, self, recipe, self.block.writes)

    def chain(self) -> list[Alias]:
        """This alias, its parent, and so on up to the whole block."""
        found = [self]
        while found[-1].parent:
            found.append(found[-1].parent)
        return found

    def read(self, builder: Builder) -> Value:
        if self.writes != self.block.writes:
            for each in reversed(self.chain()):
                if each.parent and each.recipe and each.writes != self.block.writes:
                    if each.has_own_gradient:
                        each.value = detaching(each.value).undo(
                            builder, each.value, each.parent.value
                        )
                    else:
                        each.value = each.recipe.follow(builder, each.parent.value)
                each.writes = self.block.writes
        return self.value

    def write(self, builder: Builder, value: Value, is_tracked: bool) -> None:
        """Give it a new value. Gradients take no notice of a write that is not tracked."""
        *views, whole = self.chain()
        for each in reversed(views):
            each.read(builder)
        block = self.block
        for each in views:
            assert each.parent and each.recipe
            if each.recipe.name.partition("::")[2] in _DETACHING:
                if is_tracked:
                    each.value, each.writes, each.has_own_gradient = value, block.writes + 1, True
                is_tracked = False
            else:
                value = each.recipe.undo(builder, each.parent.value, value)
        if is_tracked:
            block.has_tracked_write, block.is_constant = True, False
        elif block.is_constant:
            value = builder.op("detach", value)
        else:
            value = detaching(whole.value).undo(builder, whole.value, value)
        whole.value = value
        whole.writes = block.writes = block.writes + 1

    def write_back(self, builder: Builder) -> None:
        """Copy a whole block's last value to the tensor outside."""
        origin = self.block.origin
        if origin is None or not self.block.writes:
            return
        _read_from_copy(builder, origin)
        pair = [origin, self.value]
        builder.op(
            "copy_",
            *(
                pair
                if self.block.has_tracked_write
                else [builder.op("detach", each) for each in pair]
            ),
        )
        self.value = origin
        self.writes = self.block.writes = self.block.writes + 1


def detaching(source: Value) -> Recipe:
    return Recipe("aten::detach", (source,), {}, source)


def _read_from_copy(builder: Builder, origin: Value) -> None:
    """The backward pass may need the old elements, which the write-back is about to replace."""
    nodes = builder.graph.nodes
    readers = [node for node in nodes if origin in node.inputs and node.kind != "aten::clone"]
    if readers:
        copy = builder.op("clone", origin)
        nodes.insert(nodes.index(readers[0]), nodes.pop())
        for node in readers:
            node.inputs = [copy if each is origin else each for each in node.inputs]
