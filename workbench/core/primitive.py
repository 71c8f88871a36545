"""The family of ops that arrange their own kernels, such as matmul and indexing."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from workbench.core import mutation
from workbench.core.base import Tensor
from workbench.core.execution import copy_values, duplicate
from workbench.core.grad_mode import state
from workbench.core.graph import Edges, Gradients, Node, next_order, node_name, restore, save
from workbench.core.op import Op, Routine
from workbench.core.views import recording_edges
from workbench.modes import listener, on_ops
from workbench.spec.caching import PlanTable
from workbench.spec.dtypes import Kind
from workbench.spec.spec import any_flipped

Result = TypeVar("Result")
_FLOAT = Kind.FLOAT  # An enum's member is slow to look up.

# What a derivative's parameter stands for: the position of one of the op's arguments, or these.
Need: TypeAlias = int
_GRAD, _OUT, _EXTRAS = -1, -2, -3
_SPEC_OF = 100  # Plus the argument's position.


class Primitive(Op, Generic[Result]):
    """`forward` returns a new tensor, or a tuple of them; whatever it calls is not recorded.

    `gradients` holds a derivative for each differentiable argument, written with ops. Their
    parameter names say what they need, and only that is saved: `grad`, `out`, an argument of
    `forward`, or `<argument>_spec` for its shape and dtype without its values.

        Primitive("mm", product, a=lambda grad, b: grad @ b.mH, b=lambda grad, a: a.mH @ grad)

    With several outputs, `grad` and `out` are tuples, and a gradient that did not arrive is None.
    `extras` is then all but the first, which the program may thus overwrite.
    """

    def __init__(
        self,
        name: str,
        forward: Callable[..., Result],
        /,
        *,
        node: str | None = None,
        **gradients: Callable[..., Tensor | None],
    ) -> None:
        self.name = name
        self.forward = forward
        self.node_name = node or node_name(name)
        parameters = list(inspect.signature(forward).parameters)
        self.positions = [parameters.index(argument) for argument in gradients]
        self.gradients = list(gradients.values())
        self.needs = [
            [_meaning(wish, parameters) for wish in inspect.signature(gradient).parameters]
            for gradient in self.gradients
        ]
        # By the arguments that need a gradient: all that their derivatives mention.
        self.to_keep: PlanTable[list[Need]] = PlanTable(self._mentioned)

    def _mentioned(self, needed: tuple[bool, ...]) -> list[Need]:
        pairs = zip(needed, self.needs, strict=True)
        return sorted({need for is_needed, needs in pairs if is_needed for need in needs} - {_GRAD})

    def __call__(self, *args: Any) -> Result:
        return self.apply(args)

    def apply(self, args: tuple[Any, ...]) -> Result:
        """The same as a call, for hot paths: Python calls a method sooner than an object."""
        if on_ops and (entry := listener("op")):
            return entry.send("op", self, args)
        forward = self.forward_resolved if any_flipped else self.forward
        if not state.enabled:
            return forward(*args)
        edges = recording_edges(map(args.__getitem__, self.positions))
        state.enabled = False
        try:
            result = forward(*args)
        finally:
            state.enabled = True
        if edges is not None:
            _PrimitiveNode(self, edges, args, None).attach(result)
        return result

    def record(self, args: tuple[Any, ...], result: Any) -> None:
        """Record a result that something other than `forward` has computed."""
        if edges := recording_edges(map(args.__getitem__, self.positions)):
            _PrimitiveNode(self, edges, args, None).attach(result)

    def run_unrecorded(self, args: Sequence[Any]) -> Result:
        outer_mode, state.enabled = state.enabled, False
        try:
            return (self.forward_resolved if any_flipped else self.forward)(*args)
        finally:
            state.enabled = outer_mode

    def forward_resolved(self, *args: Any) -> Result:
        """A primitive's kernels take values as they are stored, so flipped ones are copied."""
        return self.forward(*map(mutation.resolved, args))


class Mutation(Primitive[None]):
    """A primitive whose `forward` checks its arguments and then writes into the first one."""

    def __init__(
        self,
        name: str,
        forward: Callable[..., None],
        /,
        *,
        node: str | None = None,
        is_fill: bool = False,
        is_elementwise: bool = False,
        **gradients: Callable[..., Tensor | None],
    ) -> None:
        super().__init__(name, forward, node=node, **gradients)
        assert self.positions[0] == 0, "the written tensor's derivative comes first"
        self.is_fill, self.is_elementwise = is_fill, is_elementwise

    def in_place(self, target: Tensor, *others: Any) -> Tensor:
        name, elementwise = self.name + "_", self.is_elementwise
        if on_ops and (entry := listener("op")):
            return entry.send("op", Routine(name, self.in_place, self), (target, *others))
        mutation.check_writable(target, name, is_fill=self.is_fill)
        args = [target, *others]
        if mutation.any_shares_memory(others, target):
            args[1:] = [
                mutation.safe_to_read(each, target, name, elementwise=elementwise)
                for each in others
            ]
        edges = recording_edges(map(args.__getitem__, self.positions))
        node = None
        if edges is not None and target._spec.dtype.kind >= _FLOAT:
            mutation.check_recordable(target, name)
            node = _PrimitiveNode(self, edges, args, target)
            node.spec = target._spec
        self.run_unrecorded(args)
        mutation.finish_write(target, node)
        if node is not None and node.needs_out:
            node.saved[_OUT] = [save(target)]
        return target

    def forward_resolved(self, *args: Any) -> None:
        written, *others = map(mutation.resolved, args)
        self.forward(written, *others)
        if written is not args[0]:
            copy_values(args[0], written)

    def on_copy(self, input: Tensor, *others: Any) -> Tensor:
        """The op's out-of-place form."""
        if on_ops and (entry := listener("op")):
            return entry.send("op", Routine(self.name, self.on_copy, self), (input, *others))
        args = [input, *others]
        edges = recording_edges(map(args.__getitem__, self.positions))
        copy = duplicate(input)
        self.run_unrecorded([copy, *others])
        if edges is not None:
            _PrimitiveNode(self, edges, args, None).attach(copy)
        return copy


def _meaning(wish: str, parameters: list[str]) -> Need:
    if wish in ("grad", "out", "extras"):
        return {"grad": _GRAD, "out": _OUT, "extras": _EXTRAS}[wish]
    if wish in parameters:
        return parameters.index(wish)
    return _SPEC_OF + parameters.index(wish.removesuffix("_spec"))


class _PrimitiveNode(Node):
    needs_out = needs_extras = False
    outputs = 1

    def __init__(
        self, op: Primitive[Any], edges: Edges, args: Sequence[Any], target: Tensor | None
    ) -> None:
        self.name, self.edges, self.spec, self.order = op.node_name, edges, None, next_order()
        self.op = op
        # Tensors go in `saved`, which the backward pass releases; anything else stays here.
        self.constants: dict[Need, Any] = {}
        self.saved: Any = {}
        for need in op.to_keep[tuple(map(bool, edges))]:
            if need == _OUT:
                self.needs_out = True
            elif need == _EXTRAS:
                self.needs_extras = True
            elif need >= _SPEC_OF:
                self.constants[need] = args[need - _SPEC_OF]._spec
            elif not isinstance(value := args[need], Tensor):
                self.constants[need] = value
            elif target is None:
                self.saved[need] = save(value)
            else:
                self.saved[need] = mutation.save_before_write(value, target)

    def attach(self, result: Any) -> None:
        if isinstance(result, Tensor):
            self.spec, result = result._spec, (result,)
        else:
            self.outputs = len(result)
        if self.needs_out:
            self.saved[_OUT] = [save(output) for output in result]
        if self.needs_extras:
            self.saved[_EXTRAS] = [save(output) for output in result[1:]]
        for index, output in enumerate(result):
            if output._spec.dtype.kind >= _FLOAT:
                output._node = self if self.spec else self.output_node(index, output._spec)
                output._base = None

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        if self.spec is None:
            grad = tuple(grad.get(index) for index in range(self.outputs))
        op = self.op
        results: list[Tensor | None] = []
        known = {_GRAD: grad, **self.constants}
        for need in op.to_keep[tuple(map(bool, wanted))]:
            if need not in known:
                known[need] = self.recall(need)
        for index, edge in enumerate(wanted):
            given = map(known.__getitem__, op.needs[index])
            results.append(None if edge is None else op.gradients[index](*given))
        return results

    def recall(self, need: Need) -> Any:
        if need >= 0:
            is_linked = state.enabled and need in self.op.positions
            origin = self.edges[self.op.positions.index(need)] if is_linked else None
            return restore(self.saved_values()[need], origin, self)
        outputs = []
        for index, saved in enumerate(self.saved_values()[need], need == _EXTRAS):
            is_linked = state.enabled and saved[2].dtype.kind >= _FLOAT
            outputs.append(
                restore(saved, self.output_node(index, saved[2]) if is_linked else None, self)
            )
        return outputs[0] if self.spec is not None else tuple(outputs)
