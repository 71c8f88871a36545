"""Kernels for flipped memory: the views that `conj()` gives, and their imaginary parts."""

from __future__ import annotations

import dataclasses

from workbench.kernels import scalar
from workbench.kernels.expression import Expr, cast, rewrite
from workbench.kernels.program import Program
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import in_registers


def flip(value: Expr) -> Expr:
    return scalar.conj(value) if value.dtype.is_complex else -value


@plan_cache
def with_flips(program: Program, flipped: frozenset[int]) -> Program:
    """`program`, flipping what it loads from and stores to the operands with these numbers."""

    def load(step: Expr) -> Expr | None:
        return flip(step) if step.op in ("operand", "gather") and step.detail in flipped else None

    outputs, own = [], iter(range(len(program.inputs), len(program.inputs) + len(program.outputs)))
    for out in program.outputs:
        (value,) = rewrite([out.value], load)
        if (next(own) if out.into is None else out.into) in flipped:
            assert out.combine is None, "a scatter into flipped memory goes through a copy"
            value = flip(cast(value, in_registers(out.dtype)))
        outputs.append(dataclasses.replace(out, value=value))
    return dataclasses.replace(program, outputs=tuple(outputs))
