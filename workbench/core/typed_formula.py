"""A formula once its operands' dtypes are known, and the formulas of its derivatives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from workbench.kernels import derivatives, rows, scalar
from workbench.kernels.expression import Expr, cast, node, operand, steps, substitute
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes
from workbench.spec.caching import PlanTable
from workbench.spec.dtypes import Kind

Mask = tuple[bool, ...]
# The gradient of each input, given that of the first output. None stands for zero.
ExplicitGradient = Callable[[Expr], Sequence[Expr | None]]


class Backward(NamedTuple):
    """How to get some inputs' gradients, in at most one kernel.

    Values are numbered: the forward op's inputs, then its outputs, then the outputs' gradients.
    """

    formula: TypedFormula | None
    reads: list[int]  # The values that `formula` takes.
    computes: list[int]  # The inputs whose gradients it returns.
    forwards: list[tuple[int, int]]  # (input, output) where the output's gradient is the input's.


class TypedFormula:
    def __init__(
        self,
        program: Program,
        leaves: Sequence[Expr],
        node_name: str,
        explicit: ExplicitGradient | None = None,
    ) -> None:
        self.program, self.leaves, self.node_name = program, list(leaves), node_name
        self.explicit = explicit
        self.differentiable = tuple(out.dtype.kind >= Kind.FLOAT for out in program.outputs)
        # By the outputs that have a gradient, and the inputs that need one.
        self.backward: PlanTable[Backward] = PlanTable(lambda key: self._differentiate(*key))
        # By the inputs that need a gradient: the inputs and outputs that it may mention.
        self.to_save: PlanTable[list[int]] = PlanTable(self._mentioned)

    @cached_property
    def in_place_program(self) -> Program:
        (out,) = self.program.outputs
        return dataclasses.replace(self.program, outputs=(dataclasses.replace(out, into=0),))

    @cached_property
    def summed(self) -> TypedFormula | None:
        """The sum of its one output along other rows, or None if that is about the old ones."""
        (out,) = self.program.outputs
        if not out.value.ops.isdisjoint(("fold", "running", "position", "row_length")):
            return None
        leaves = [operand(index, type) for index, type in enumerate(self.program.inputs)]
        # Every step is made anew, so that what was the same along the old rows now varies.
        terms = dict(zip(self.leaves, leaves, strict=True))
        for step in steps([out.value]):
            args = [terms[arg] for arg in step.args]
            made = node(step.op, step.dtype, *args, detail=step.detail) if args else step
            terms.setdefault(step, made)
        total = Output(rows.sum(terms[out.value]), out.dtype, per_row=True)
        program = dataclasses.replace(self.program, outputs=(total,))
        return TypedFormula(program, leaves, self.node_name)

    def explicit_gradients(self, grad: Expr, inputs: Sequence[Expr]) -> list[Expr | None]:
        """What `explicit` gives where this op is a step of a larger formula, on these inputs."""
        assert self.explicit is not None
        placeholder = operand(len(inputs), self.program.outputs[0].value.dtype)
        actual = {**dict(zip(self.leaves, inputs, strict=True)), placeholder: grad}
        gradients: list[Expr | None] = []
        for input, found in zip(inputs, self.explicit(placeholder), strict=False):
            if found is not None:
                found = found if input.dtype.is_complex else scalar.real(found)
                found = cast(substitute([found], actual)[0], input.dtype)
            gradients.append(found)
        return gradients

    def _mentioned(self, needed: Mask) -> list[int]:
        only_first = (self.differentiable[0], *(False for _ in self.differentiable[1:]))
        cases = [self.backward[arrived, needed] for arrived in (only_first, self.differentiable)]
        limit = len(self.leaves) + len(self.differentiable)
        return sorted({value for case in cases for value in case.reads if value < limit})

    def _differentiate(self, arrived: Mask, needed: Mask) -> Backward:
        outputs = self.program.outputs
        stored = [*self.program.inputs, *(out.dtype for out in outputs * 2)]
        values = self.leaves + [
            operand(index, out.dtype, per_row=out.per_row)
            for index, out in enumerate(outputs * 2, len(self.leaves))
        ]
        results, grads = values[len(self.leaves) : -len(outputs)], values[-len(outputs) :]
        wanted = [index for index, is_needed in enumerate(needed) if is_needed]
        if self.explicit is not None and arrived[0] and not any(arrived[1:]):
            every = self.explicit(cast(grads[0], outputs[0].value.dtype))
            found = [every[index] for index in wanted]
        else:
            seeds = [(outputs[i].value, grads[i]) for i, is_here in enumerate(arrived) if is_here]
            found = derivatives.gradients(seeds, [self.leaves[index] for index in wanted])

        forwards, computes, formulas = [], [], []
        for index, gradient in zip(wanted, found, strict=True):
            leaf = self.leaves[index]
            if gradient is None:
                gradient = cast(0, leaf.dtype)
            source = next((i for i, grad in enumerate(grads) if grad is gradient), None)
            if source is not None and (leaf.varies or not gradient.varies):
                forwards.append((index, source))
            else:
                computes.append(index)
                formulas.append(gradient if leaf.dtype.is_complex else scalar.real(gradient))
        if not computes:
            return Backward(None, [], [], forwards)

        # Read an output back in place of computing it again.
        saved_outputs = {
            out.value: cast(result, out.value.dtype)
            for out, result in zip(outputs, results, strict=True)
            if out.value.args
        }
        formulas = substitute(formulas, saved_outputs)
        reads = sorted({step.detail for step in steps(formulas) if step.op == "operand"})
        leaves = [
            operand(position, stored[value], per_row=not values[value].varies)
            for position, value in enumerate(reads)
        ]
        formulas = substitute(formulas, {values[v]: leaves[i] for i, v in enumerate(reads)})
        program = Program(
            f"the gradient of {self.program.name}",
            tuple(stored[value] for value in reads),
            tuple(
                Output(
                    cast(formula, dtypes.in_registers(stored[index])),
                    stored[index],
                    per_row=not self.leaves[index].varies,
                )
                for index, formula in zip(computes, formulas, strict=True)
            ),
        )
        name = self.node_name.rstrip("0123456789") + "Backward0"
        return Backward(TypedFormula(program, leaves, name), reads, computes, forwards)
