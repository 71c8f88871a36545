"""From a symbol to the shared IR, which the `jit` runtime runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from workbench.ir.graph import Graph, Value
from workbench.spec.devices import CPU, device
from workbench.sym.nodes import REFUSALS, Entry, Node, listed, walk
from workbench.tensor import Tensor


class Step:
    """Calls a node's operator, under the rules that all of MXNet's operators share.

    Our ops broadcast, promote dtypes and give 0-d results. MXNet's do none of that unasked.
    """

    def __init__(self, node: Node, training: bool, place: device) -> None:
        assert node.operator is not None
        self.node, self.operator = node, node.operator
        context = {"training": training, "device": place}
        wanted = {key: value for key, value in context.items() if key in self.operator.parameters}
        self.keywords = node.settings | wanted
        self.dtypes = self.operator.output_dtypes(node.settings, len(node.output_names))

    def __call__(self, *inputs: Tensor) -> Any:
        results = self.results(inputs)
        return results if results[1:] else results[0]

    def results(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        # A label that nobody gave is missing from the end.
        roles = dict(zip(self.node.input_names, inputs, strict=False))
        try:
            self._check_shapes(roles)
            shared = {x.dtype for role, x in roles.items() if role not in self.operator.any_dtype}
            if len(shared) > 1:
                raise TypeError("the inputs must have one dtype")
            found = self.operator.function(*inputs, **self.keywords)
        except REFUSALS as error:
            given = ", ".join(f"{role}={x._spec}" for role, x in list(roles.items())[:8])
            raise RuntimeError(f"{self.node}: {error}. Its inputs: {given or 'none'}") from error
        results = []
        outputs = [found] if isinstance(found, Tensor) else found
        for result, own in zip(outputs, self.dtypes, strict=True):
            dtype = own or next(iter(shared))
            result = result if result.dtype is dtype else result.to(dtype)
            results.append(result if result.ndim else result.unsqueeze(0))
        return results

    def _check_shapes(self, roles: Mapping[str, Tensor]) -> None:
        operator, shapes = self.operator, [tuple(x.shape) for x in roles.values()]
        if operator.is_elementwise and len(set(shapes)) > 1:
            raise ValueError("the shapes must be equal; only the broadcast_ operators broadcast")
        if operator.weights is not None:
            expected = operator.weights(shapes[0], **self.node.settings)
            for role, shape, wanted in zip(list(roles)[1:], shapes[1:], expected, strict=False):
                if shape != wanted and role not in operator.any_shape:
                    raise ValueError(f"the {role} must have the shape {wanted}, not {shape}")


def lower(
    heads: Sequence[Entry],
    inputs: Sequence[Node],
    *,
    training: bool = False,
    place: device = CPU,
) -> Graph:
    """A graph that takes a tensor for each of `inputs`. Only labels may be left out of those."""
    graph, nodes = Graph(name="symbol"), walk(heads)
    values: dict[Entry, Value] = {Entry(v): graph.add_input(name=v.name) for v in inputs}
    for node, needed in _needs(heads, nodes, set(inputs)).items():
        assert node.operator is not None
        step = graph.add(
            f"mxnet::{node.operator.name}",
            [values[entry] for entry in needed],
            [None] * len(node.outputs),
            attributes={key: node.settings[key] for key in node.texts if key in node.settings},
            function=Step(node, training, place),
        )
        for entry, value in zip(node.outputs, step.outputs, strict=True):
            values[entry], value.name = value, entry.name
    graph.outputs = [values[entry] for entry in heads]
    return graph


def _needs(
    heads: Sequence[Entry], nodes: Sequence[Node], given: Collection[Node]
) -> dict[Node, Sequence[Entry]]:
    """The operators to run and their inputs, once labels that cannot be computed are dropped."""
    lost = {node for node in nodes if node.operator is None and node not in given}
    needs: dict[Node, Sequence[Entry]] = {}
    for node in nodes:
        if node.operator is not None:
            drops_label = node.operator.is_loss and node.inputs[-1].node in lost
            needs[node] = node.inputs[:-1] if drops_label else node.inputs
            if any(entry.node in lost for entry in needs[node]):
                lost.add(node)
    used = {entry.node for entry in heads}
    for node in reversed(nodes):
        if node in used:
            used.update(entry.node for entry in needs.get(node, ()))
    if missing := [v.name for v in nodes if v in used and v in lost and v.operator is None]:
        raise ValueError(f"there is no value for {listed(missing)}")
    return {node: needed for node, needed in needs.items() if node in used}
