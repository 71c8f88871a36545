"""A formula bound to its operands' specs: result specs, allocators, a launch and a node."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from workbench.core.base import Operand, Tensor, TensorData, allocators, new
from workbench.core.execution import Signature, launch, signatures
from workbench.core.grad_mode import state
from workbench.core.graph import Edges, Gradients, Node, next_order, restore, save
from workbench.core.mutation import resolved, save_before_write
from workbench.core.op import Routine
from workbench.core.typed_formula import Backward, Mask, TypedFormula
from workbench.core.views import recording_edges
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.faults import fault_error
from workbench.kernels.prepare import prepare_loop
from workbench.modes import listener, on_ops
from workbench.spec import names as name_rules, strides as stride_rules
from workbench.spec.caching import PlanTable
from workbench.spec.devices import device
from workbench.spec.names import Names
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, any_flipped, describe, elementwise_strides, make_spec
from workbench.spec.strides import Strides

# From this many elements on, a gradient that is only going to be summed is worth its own kernel.
_WORTH_SUMMING_APART = 1 << 20


class Space(NamedTuple):
    """The indices that a formula runs over.

    Per-row operands and results have size 1 in the `reduced` dimensions if `keepdim` is set,
    and otherwise lack them.
    """

    device: device
    shape: Shape
    reduced: tuple[int, ...] = ()
    keepdim: bool = True

    def row_dims(self) -> list[int]:
        return [dim for dim in range(len(self.shape)) if self.keepdim or dim not in self.reduced]

    def row_shape(self) -> Shape:
        return tuple(1 if dim in self.reduced else self.shape[dim] for dim in self.row_dims())

    def strides_of(self, spec: Spec, per_row: bool) -> Strides:
        if not per_row:
            return spec.strides_over(self.shape)
        along = dict(zip(self.row_dims(), spec.strides_over(self.row_shape()), strict=True))
        return tuple(0 if dim in self.reduced else along[dim] for dim in range(len(self.shape)))


class Plan:
    def __init__(
        self,
        formula: TypedFormula,
        space: Space,
        operands: Sequence[Signature],
        names: Names = None,
        contiguous: bool = False,
    ) -> None:
        self.formula, self.space, self.operands = formula, space, operands
        self.input_strides = [
            space.strides_of(each, not leaf.varies) if isinstance(each, Spec) else None
            for each, leaf in zip(operands, formula.leaves, strict=True)
        ]
        pairs = zip(operands, formula.leaves, strict=True)
        guides = [each for each, leaf in pairs if isinstance(each, Spec) and leaf.varies]
        self.specs, output_strides = [], []
        for out in formula.program.outputs:
            shape = space.row_shape() if out.per_row else space.shape
            if out.per_row or contiguous or not guides:
                strides = stride_rules.contiguous(shape)
            else:
                strides = elementwise_strides(shape, guides, len(guides) < len(operands))
            kept_names = name_rules.follow(names, space.row_dims()) if out.per_row else names
            self.specs.append(make_spec(shape, strides, out.dtype, space.device, kept_names))
            output_strides.append(space.strides_of(self.specs[-1], out.per_row))
        self.outputs = [(spec, allocators[spec]) for spec in self.specs]
        self.spec, self.allocate = self.outputs[0]
        self.node_spec = self.spec if len(self.specs) == 1 else None
        self.is_differentiable = any(formula.differentiable)
        self.is_large = math.prod(space.shape) >= _WORTH_SUMMING_APART
        self.launch = self._prepare(formula.program, output_strides)

    def _prepare(self, program: Any, output_strides: list[Strides]) -> Launch:
        space, strides = self.space, [*self.input_strides, *output_strides]
        return prepare_loop(space.device, program, space.shape, strides, space.reduced)

    @cached_property
    def in_place_launch(self) -> Launch:
        return self._prepare(self.formula.in_place_program, [])

    @cached_property
    def kept_row_shape(self) -> Shape:
        return self.space._replace(keepdim=True).row_shape()

    def failure(self, status: int) -> Exception:
        return fault_error(status, f"{self.formula.program.name} of {describe(self.operands)}")

    def apply(self, operands: Sequence[Operand]) -> list[Tensor]:
        """Run, and record if need be. The one- and two-operand calls have quicker copies."""
        results, words = [], []
        for each in operands:
            words.append(each._address if isinstance(each, Tensor) else each)
        for spec, allocate in self.outputs:
            result = new(TensorData.public_class)
            result._storage = storage = allocate()
            result._address, result._spec = storage.address, spec
            result._node = result._base = result._grad = result._leaf = None
            results.append(result)
            words.append(storage.address)
            if on_ops:
                recording.allocated(storage)
        status = launch(self.launch, *operands, *results) if on_ops else self.launch.run(*words)
        if status:
            raise self.failure(status)
        if self.is_differentiable and (edges := recording_edges(operands)):
            node = FormulaNode(self, edges, present(edges), [*operands, *results])
            for index, result in enumerate(results):
                if self.formula.differentiable[index]:
                    result._node = node.output_node(index, result._spec)
        return results


def present(edges: Edges) -> Mask:
    return tuple(map(bool, edges))


_backward_plans: PlanTable[Plan] = PlanTable(lambda key: Plan(*key))


class Derived(Routine):
    """The op that runs a formula which was worked out from another, such as its gradient."""

    def __init__(self, of: str, formula: TypedFormula, space: Space) -> None:
        super().__init__(f"{of}_backward", partial(apply_derived, of, formula, space))
        self.formula, self.space = formula, space


def apply_derived(of: str, formula: TypedFormula, space: Space, *operands: Operand) -> list[Tensor]:
    if on_ops and (entry := listener("op")):
        return entry.send("op", Derived(of, formula, space), operands)
    if any_flipped:
        operands = tuple(map(resolved, operands))
    return _backward_plans[formula, space, signatures(operands)].apply(operands)


class FormulaNode(Node):
    """The node of any formula. Its backward pass is one more formula, over the same space."""

    def __init__(self, plan: Plan, edges: Edges, needed: Mask, values: Sequence[Operand]) -> None:
        """`needed` marks the edges that are there; `values` are the operands, then the results."""
        self.name = plan.formula.node_name
        self.edges = edges
        self.spec = plan.node_spec
        self.order = next_order()
        self.plan = plan
        if numbers := plan.formula.to_save[needed]:
            self.saved = saved = {}
            for number in numbers:
                value = values[number]
                saved[number] = save(value) if isinstance(value, Tensor) else value

    @classmethod
    def before_write(cls, plan: Plan, edges: Edges, operands: Sequence[Any]) -> FormulaNode:
        """The node of an op that is about to write its result over its first operand."""
        target = operands[0]
        node = cls(plan, edges, present(edges), [*operands, target])
        for number in node.saved:
            if number == len(operands):  # The write will take the result's version one further.
                node.saved[number] = (*save(target)[:3], target._storage.version + 1)
            elif isinstance(operands[number], Tensor):
                node.saved[number] = save_before_write(operands[number], target)
        return node

    def holds_tensors(self) -> bool:
        return bool(self.saved) and tuple in map(type, self.saved.values())

    def release(self) -> None:
        if self.saved and tuple in map(type, self.saved.values()):  # Plain numbers can stay.
            self.saved = None

    def backward(self, grad: Any, wanted: Edges) -> Gradients:
        plan = self.plan
        grads: dict[int, Tensor] = {0: grad}
        arrived: Mask = (True,)
        if self.spec is None:
            grads, arrived = grad, tuple([index in grad for index in range(len(plan.specs))])
        results: list[Tensor | None] = [None] * len(wanted)
        if plan.is_large:
            wanted = list(wanted)
            for input in (index for index, edge in enumerate(wanted) if edge):
                if (total := self.summed(input, grads, arrived)) is not None:
                    results[input], wanted[input] = total, None
        how = plan.formula.backward[arrived, present(wanted)]
        for input, output in how.forwards:
            results[input] = self.spread(grads[output], input, output)
        if how.formula is not None:
            operands = self.operands_for(how, grads)
            computed = apply_derived(plan.formula.program.name, how.formula, plan.space, *operands)
            for input, result in zip(how.computes, computed, strict=True):
                results[input] = result
        return results

    def summed(self, input: int, grads: dict[int, Tensor], arrived: Mask) -> Tensor | None:
        """A broadcast input's gradient, such as a gain's, with no tensor of its terms."""
        plan, shape = self.plan, self.plan.space.shape
        spec = plan.operands[input]
        assert isinstance(spec, Spec)
        own = (1,) * (len(shape) - spec.ndim) + spec.shape
        dims = tuple([dim for dim, size in enumerate(shape) if own[dim] != size])
        how = plan.formula.backward[arrived, tuple([i == input for i in range(len(self.edges))])]
        is_broadcast = dims and plan.formula.leaves[input].varies
        if not is_broadcast or how.formula is None or how.formula.summed is None:
            return None
        operands = self.operands_for(how, grads)
        for index, (each, leaf) in enumerate(zip(operands, how.formula.leaves, strict=True)):
            if isinstance(each, Tensor) and not leaf.varies:
                operands[index] = each.expand(plan.space.row_shape()).reshape(plan.kept_row_shape)
        space = Space(plan.space.device, shape, dims)
        (total,) = apply_derived(plan.formula.program.name, how.formula.summed, space, *operands)
        return total.view(spec.shape)

    def spread(self, grad: Tensor, input: int, output: int) -> Tensor:
        """A row's gradient applies to each of its elements, as a view."""
        formula, space = self.plan.formula, self.plan.space
        if not (formula.program.outputs[output].per_row and formula.leaves[input].varies):
            return grad
        if not space.keepdim and grad._spec.ndim:
            grad = grad.reshape(self.plan.kept_row_shape)
        return grad.expand(space.shape)

    def operands_for(self, how: Backward, grads: dict[int, Tensor]) -> list[Operand]:
        inputs, specs, is_recorded = len(self.edges), self.plan.specs, state.enabled
        operands: list[Operand] = []
        for number in how.reads:
            output = number - inputs
            if output >= len(specs):
                operands.append(grads[output - len(specs)])
            elif type(saved := self.saved_values()[number]) is not tuple:
                operands.append(saved)
            else:
                origin = None
                if is_recorded and output < 0:
                    origin = self.edges[number]
                elif is_recorded and self.plan.formula.differentiable[output]:
                    origin = self.output_node(output, specs[output])
                operands.append(restore(saved, origin, self))
        return operands
