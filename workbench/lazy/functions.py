"""The pending work behind some tensors, as a function to read, draw and call."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from workbench.compiler.tape import Region, step_failure, written_operands
from workbench.core.base import Tensor, alias, allocate, expect_tensor
from workbench.core.execution import copy_values, launch
from workbench.core.graph import Edges, Gradients, Node as GradientNode
from workbench.core.views import recording_edges
from workbench.ir.graph import Node, Value
from workbench.kernels import recording
from workbench.lazy.graph_text import for_picture, function_text, numbered_graph
from workbench.lazy.pending import mode, pending
from workbench.lazy.raw import Operation
from workbench.lazy.tensor_blocks import trace_of, view_of
from workbench.lazy.tensorflow_graph import Builder, constant, in_order
from workbench.lazy.tensorflow_ops import is_same_layout
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec


class Function:
    """What `wb.lazy.function` returns. `graph` is its IR, and `inputs` are its placeholders."""

    def __init__(self, results: Sequence[Tensor], op: Operation | None, name: str) -> None:
        self._op = op
        with pending.lock:
            for tensor in results:
                pending.refuse_if_spoiled(tensor._storage)
            trace = trace_of(pending, results)
            built = Builder(trace)
            roots: list[Any] = built.results if op is None else [_raw_node(op, built.results)]
            self.graph = numbered_graph(name, in_order(roots), [] if op else built.results)
            self._input_blocks = [built.placeholders[value] for value in self.graph.inputs]
            self.inputs = tuple(trace.blocks[number].tensor() for number in self._input_blocks)
            self._fixed = {
                position: _snapshot(self.inputs[position])
                for position in _used_as_offsets(built, self.graph.nodes, self.graph.inputs)
            }
        needed = {x for node in self.graph.nodes for x in (node, *built.hidden.get(node, ()))}
        self._steps = [step for node, step in built.steps.items() if node in needed]
        self._specs, self._results = [block.spec for block in trace.blocks], trace.results
        self._written = {
            step.operands[index].buffer
            for step in self._steps
            for index in written_operands(step.launch)
        }
        # Each block is let go of after its last use, so that the compiler need not fill it.
        self._last_use = {
            operand.buffer: position
            for position, step in enumerate(self._steps)
            for operand in step.operands
            if type(operand) is Region
        } | {region.buffer: -1 for region in trace.results}

    def __repr__(self) -> str:
        return function_text(self.graph)

    def _repr_html_(self) -> str:
        return for_picture(self.graph)._repr_html_()

    def __call__(self, *inputs: Tensor) -> Any:
        """Run on one tensor for each placeholder. Gives one result, or a tuple of several.

        The inputs are never written to. Inside `mode()`, the results are pending.
        """
        self._check(inputs)
        with mode():
            results = self._record(inputs)
        if self._op is not None:
            tensors = iter(results)
            self._op._run_on(
                [x if type(x) is str else next(tensors) for x in self._op._flat_inputs()]
            )
            return ()
        if recording.current() is None:
            pending.cut(f"the function {self.graph.name} was called")
        if edges := recording_edges(inputs):
            for result in results:
                if result._spec.dtype.kind >= Kind.FLOAT:
                    result._node = _NoDerivative("LazyFunctionBackward", edges, result._spec)
        return results[0] if len(results) == 1 else tuple(results)

    def _check(self, inputs: Sequence[Tensor]) -> None:
        name, values = self.graph.name, self.graph.inputs
        if len(inputs) != len(values):
            specs = ", ".join(str(value.type) for value in values)
            raise TypeError(f"{name} takes {len(values)} tensors ({specs}), but got {len(inputs)}")
        for value, tensor in zip(values, inputs, strict=True):
            spec, wanted = expect_tensor(tensor, name, value.name), value.type
            is_renamed = None not in (spec.names, wanted.names) and spec.names != wanted.names
            if _kind_of(spec) != _kind_of(wanted) or is_renamed:
                raise RuntimeError(f"{name}: {value.name} must be {wanted}, but got {spec}")
        for position, recorded in self._fixed.items():
            if not recorded.equal(inputs[position]):
                raise RuntimeError(
                    f"{name}: {values[position].name} holds positions that were checked before "
                    "this trace began, so it must have the values that it had then"
                )

    def _record(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        blocks: dict[int, Tensor] = {}
        returned = {region.buffer for region in self._results}
        for number, tensor in zip(self._input_blocks, inputs, strict=True):
            spec = self._specs[number]
            is_alike = (
                is_same_layout(tensor._spec, spec) and tensor._spec.is_flipped == spec.is_flipped
            )
            if is_alike and number not in self._written | returned:
                blocks[number] = tensor
            else:  # The steps read its bytes as they read the traced tensor's.
                blocks[number] = alias(allocate(spec), spec)
                copy_values(blocks[number], tensor)

        def argument(operand: Any) -> Any:
            if type(operand) is not Region:
                return operand
            if operand.buffer not in blocks:
                blocks[operand.buffer] = allocate(self._specs[operand.buffer])
            return view_of(blocks[operand.buffer], operand.offset, operand.spec)

        for position, step in enumerate(self._steps):
            if status := launch(step.launch, *map(argument, step.operands)):
                raise step_failure(status, step.name, step.location)
            for operand in step.operands:
                if type(operand) is Region and self._last_use[operand.buffer] == position:
                    blocks.pop(operand.buffer, None)
        return list(map(argument, self._results))


class _NoDerivative(GradientNode):
    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        raise RuntimeError(
            "a wb.lazy.function has no derivative: call backward() inside wb.lazy.mode(), and "
            "make the gradients results of the function"
        )


def _kind_of(spec: Spec) -> object:
    return spec.shape, spec.dtype, spec.device


def _snapshot(tensor: Tensor) -> Tensor:
    with recording.recording_with(None):
        return alias(tensor).clone()


def _raw_node(op: Operation, tensors: list[Value]) -> Node:
    values = iter(tensors)
    inputs = [constant(x) if isinstance(x, str) else next(values) for x in op._flat_inputs()]
    return Node(op.name, inputs, [], op._all_attributes())


def _used_as_offsets(built: Builder, nodes: list[Node], inputs: list[Value]) -> list[int]:
    """The placeholders that lead a kernel through memory, with no check inside the graph."""
    waiting = [value for node in nodes for value in built.trusted.get(node, ())]
    found = set()
    while waiting:
        if (value := waiting.pop()) not in found:
            found.add(value)
            waiting += built.made_of.get(value, ())
    return [position for position, value in enumerate(inputs) if value in found]


def function(
    *results: Tensor | Sequence[Tensor] | Operation | str, name: str | None = None
) -> Function:
    """The pending work that gives `results`, which may be followed by a name. Nothing runs.

    Tensors that already have values become placeholders. The function prints as text, draws
    itself in a notebook, and can be called on other tensors. An `Operation` gives no results.
    """
    if name is None and results and isinstance(last := results[-1], str):
        results, name = results[:-1], last
    name = "lazy_trace" if name is None else name
    if len(results) == 1 and isinstance(op := results[0], Operation):
        op = copy.copy(op)
        op._attributes, op._inputs = dict(op._attributes), list(op._inputs)
        return Function([x for x in op._flat_inputs() if isinstance(x, Tensor)], op, name)
    tensors: list[Any] = [
        x for each in results for x in (each if isinstance(each, list | tuple) else [each])
    ]
    if not tensors:
        raise TypeError("function() needs at least one tensor, or an Operation")
    for tensor in tensors:
        expect_tensor(tensor, "function", "results")
    return Function(tensors, None, name)
