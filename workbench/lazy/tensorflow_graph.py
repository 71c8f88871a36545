"""From a trace to a graph in which nothing is overwritten and every view is a node."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from workbench.compiler.access_patterns import access_pattern
from workbench.compiler.tape import Region, Step, written_operands
from workbench.ir.functionalization import Base, View
from workbench.ir.graph import Node, Value
from workbench.kernels.geometry import count
from workbench.kernels.work import LoopWork, ProductWork
from workbench.lazy import tensorflow_ops
from workbench.lazy.attributes import Literal, Shape
from workbench.lazy.history import Entry
from workbench.lazy.tensor_blocks import Block, Trace, identity, pointers
from workbench.spec import dtypes
from workbench.spec.devices import CPU
from workbench.spec.dtypes import Kind, dtype
from workbench.spec.spec import Spec, contiguous_spec


class Builder:
    """Has a value for each result of a trace. Only `in_order` tells which nodes they need."""

    def __init__(self, trace: Trace) -> None:
        self.placeholders: dict[Value, int] = {}  # The block of each.
        self.steps: dict[Node, Step] = {}
        # The values that a step uses as offsets into memory, and those that each value is made of.
        self.trusted: dict[Node, list[Value]] = {}
        self.made_of: dict[Value, list[Value]] = {}
        self._views: dict[object, _Strided] = {}
        # Copies into a new tensor, which may turn out to join their sources end to end.
        self.pieces: dict[Value, list[tuple[Node, dict[str, Any]]]] = {}
        self.hidden: dict[Node | None, list[Node]] = {}  # The steps that such a join stands for.
        self.bases = [Base(self._first_value(*each)) for each in enumerate(trace.blocks)]
        for entry in trace.entries:
            self._add(entry)
        self.results = [self.view(region).read() for region in trace.results]

    def node(self, kind: str, inputs: list[Value], type: Spec, attributes: dict[str, Any]) -> Value:
        value = Node(kind, inputs, [Value(type)], attributes).outputs[0]
        self.made_of[value] = inputs
        return value

    def _first_value(self, number: int, block: Block) -> Value:
        if block.has_values:
            self.placeholders[value := Value(block.spec)] = number
        else:
            attributes = {"dtype": block.spec.dtype, "shape": Shape(block.spec.shape)}
            self.pieces[value := self.node("Empty", [], block.spec, attributes)] = []
        return value

    def view(self, region: Region) -> _Strided:
        if (key := identity(region)) not in self._views:
            self._views[key] = _Strided(self, region)
        return self._views[key]

    def _add(self, entry: Entry) -> None:
        step = entry.step
        written, whole = written_operands(step.launch), pointers(step) | _partly_written(step)
        given = {index: step.operands[index] for index in _inputs(step, whole)}
        specs = [x.spec if type(x) is Region else None for x in given.values()]
        aliases: dict[int, Base[Value] | View[Value]] = {
            index: self.bases[x.buffer] if index in whole else self.view(x)
            for index, x in enumerate(step.operands)
            if type(x) is Region
        }
        types = [aliases[i].read().type if i in whole else step.operands[i].spec for i in written]
        kind, attributes = tensorflow_ops.describe_step(entry, specs, types[0])
        # Offsets and keys are not of the type that the op works in.
        is_elementwise = not access_pattern(step.launch).trusted and attributes.keys() == {"T"}
        like = attributes["T"] if is_elementwise or kind == "Fill" else None
        inputs = {
            index: aliases[index].read() if index in aliases else constant(_as_array(x, like))
            for index, x in given.items()
        }
        listed = list(inputs.values())[:: -1 if step.name == "rsub" else 1]
        if kind == "Identity" and listed[0].type.shape != types[0].shape:
            kind, attributes["shape"] = "BroadcastTo", Shape(types[0].shape)
        node = Node(kind, listed, [Value(x) for x in types], attributes, location=step.location)
        self.steps[node], known = step, access_pattern(step.launch)
        self.trusted[node] = [inputs[index] for index in known.trusted]
        for index, value in zip(written, node.outputs, strict=True):
            self.made_of[value] = [inputs[each] for each in known.passed_on | known.scattered]
            aliases[index].write(value)


class _Strided(View[Value]):
    """A region of a block, as the simplest of TensorFlow's ops that gives it."""

    def __init__(self, builder: Builder, region: Region) -> None:
        super().__init__(builder.bases[region.buffer])
        self.builder, self.region = builder, region

    def follow(self, parent: Value) -> Value:
        region, spec = self.region, self.region.spec
        if not region.offset and tensorflow_ops.is_same_layout(parent.type, spec):
            return parent
        kind, attributes = tensorflow_ops.describe_view(parent.type, region)
        squeezed = region._replace(spec=tensorflow_ops.squeezed(spec))
        if kind == "AsStrided" and tensorflow_ops.describe_view(parent.type, squeezed)[0] != kind:
            parent = self.builder.view(squeezed).read()
            kind, attributes = tensorflow_ops.describe_view(parent.type, region._replace(offset=0))
        return self.builder.node(kind, [parent], spec, attributes)

    def undo(self, parent: Value, view: Value) -> Value:
        spec, block = self.region.spec, self.base.history[0].type
        is_dense = spec.is_dense and block.is_dense and spec.nbytes == block.nbytes
        if not self.region.offset and (is_dense or tensorflow_ops.is_same_layout(spec, block)):
            return view
        assert view.node is not None
        copies = [view.node] if view.node.kind == "Identity" else []
        builder, source = self.builder, copies[0].inputs[0] if copies else view
        if self.is_current and source is self.value:
            return parent  # `x[0] += 1` ends by copying the view onto itself.
        kind, attributes = tensorflow_ops.describe_view(parent.type, self.region)
        kind = "TensorStridedSliceUpdate" if kind == "StridedSlice" else f"{kind}Update"
        after = builder.node(kind, [parent, source], parent.type, attributes)
        if copies and parent in builder.pieces and "begin" in attributes:
            pieces = builder.pieces[after] = [*builder.pieces[parent], (view.node, attributes)]
            if joined := _joined(parent.type, [bounds for _, bounds in pieces]):
                copies = [copy for copy, _ in pieces]
                sources = [copy.inputs[0] for copy in copies]
                settings = {"N": len(pieces), "T": spec.dtype, "axis": joined[1]}
                after = builder.node(joined[0], sources, parent.type, settings)
        builder.hidden[after.node] = copies
        return after


def constant(value: Any) -> Value:
    """The value of a new `Const` node, from an array or a string."""
    literal = Literal(value)
    type = (
        contiguous_spec(value.shape, literal.dtype, CPU)
        if isinstance(literal.dtype, dtype)
        else "string"
    )
    return Node("Const", [], [Value(type)], {"dtype": literal.dtype, "value": literal}).outputs[0]


def _as_array(number: dtypes.Number, like: dtype | None) -> Any:
    """A number in the type of the op that takes it, unless that would change it."""
    own = dtypes.as_dtype(type(number))
    if like is None or like.kind < own.kind:
        return np.array(number, own.numpy)
    with np.errstate(all="ignore"):
        rounded = np.array(number).astype(like.numpy)
    is_close = like.kind >= Kind.FLOAT and like.itemsize > 2 and (rounded or not number)
    is_kept = rounded == number or (is_close and np.isfinite(rounded) == np.isfinite(number))
    return rounded if is_kept else np.array(number, own.numpy)


def _partly_written(step: Step) -> set[int]:
    """A matrix product may fill only some of the tensor that it is handed."""
    work = step.launch.work
    if not isinstance(work, ProductWork):
        return set()
    filled = math.prod(map(count, work.contraction[1:4]))
    return {3} if filled != step.operands[3].spec.numel else set()


def _inputs(step: Step, whole: set[int]) -> list[int]:
    """The positions of the operands that a step's results depend on."""
    work, written = step.launch.work, written_operands(step.launch)
    if isinstance(work, LoopWork):
        # `x ** 2` has its exponent in its formula, but should still show it.
        exponent = {1} if step.name == "pow" else set()
        return sorted(
            access_pattern(step.launch).read | access_pattern(step.launch).scattered | exponent
        )
    kept = {0} if step.name == "sort" else whole
    regions = [index for index, each in enumerate(step.operands) if type(each) is Region]
    return [index for index in regions if index not in written or index in kept]


def _joined(spec: Spec, pieces: list[dict[str, Any]]) -> tuple[str, int] | None:
    """The op and the axis, if these slices fill a tensor from one end to the other."""
    if pieces[-1]["end"] != list(spec.shape) or len(pieces) < 2:
        return None
    axis = next((dim for dim, start in enumerate(pieces[1]["begin"]) if start), 0)
    mask, begin = pieces[0].get("shrink_axis_mask", 0), [0] * spec.ndim
    for each in pieces:
        end = [*spec.shape[:axis], each["end"][axis], *spec.shape[axis + 1 :]]
        found = each["begin"], each["end"], max(each["strides"]), each.get("shrink_axis_mask", 0)
        if found != (begin, end, 1, mask) or mask not in (0, 1 << axis):
            return None
        begin[axis] = end[axis]
    return "Pack" if mask else "ConcatV2", axis


def in_order(roots: Iterable[Node | Value]) -> Iterator[Node | Value]:
    """The nodes and placeholders that `roots` need: depth first, with inputs left to right."""
    seen: set[Node | Value] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        item, is_expanded = stack.pop()
        item = item.node or item if isinstance(item, Value) else item
        if is_expanded:
            yield item
        elif item not in seen:
            seen.add(item)
            stack.append((item, True))
            if isinstance(item, Node):
                stack.extend((value, False) for value in reversed(item.inputs))
