"""Putting loops' formulas together, and turning a loop back into something that can be launched."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from workbench.compiler.kernel_graph import Access, Counter, Kernel, Number, Operand, Role, Write
from workbench.kernels import program
from workbench.kernels.expression import Expr, cast, node, steps
from workbench.kernels.work import LoopWork
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype


class Combination:
    """The formulas of some loops with the same axes, over one list of distinct operands.

    Give `along_row`, the reduced axes, if the loops did not all have those rows before.
    """

    def __init__(self, along_row: Sequence[int] = ()) -> None:
        self.along_row = along_row
        self.reads: dict[Operand, int] = {}

    def adopt(
        self, kernel: Kernel, writes: Sequence[Write], known: Callable[[Operand], Expr | None]
    ) -> list[Write]:
        """Rewrite some of a loop's writes. `known` gives the value of a read that needs no load."""
        new: dict[Expr | None, Expr] = {}
        for step in steps(formula for write in writes for formula in write.formulas()):
            args = [new[arg] for arg in step.args]
            if step.op in ("operand", "gather"):
                read = kernel.reads[step.detail]
                value = known(read)
                new[step] = self._load(step, read, args) if value is None else value
            else:
                varies = step.varies if step.op in ("fold", "running") else None
                new[step] = node(step.op, step.dtype, *args, detail=step.detail, varies=varies)
        return [
            dataclasses.replace(write, value=new[write.value], offset=new.get(write.offset))
            for write in writes
        ]

    def _load(self, step: Expr, read: Operand, args: list[Expr]) -> Expr:
        if isinstance(read, Number) or not self.along_row:
            varies = step.varies and not isinstance(read, Number)
        else:
            varies = any(read.strides[x] for x in self.along_row) or any(x.varies for x in args)
        index = self.reads.setdefault(read, len(self.reads))
        return node(step.op, step.dtype, *args, detail=index, varies=varies)


def as_stored(write: Write) -> Expr:
    """What a later kernel would load: the value, rounded as storing it rounds it."""
    assert write.value is not None
    value, type = write.value, write.target.dtype
    if value.op == "decode" and value.detail is type:
        return value
    return cast(cast(value, dtypes.in_registers(type)), type)


def with_writes(kernel: Kernel, writes: Sequence[Write]) -> Kernel:
    """A loop that makes only some of its writes, and reads only what they need."""
    combination = Combination()
    kept = combination.adopt(kernel, writes, lambda read: None)
    return kernel.but(reads=tuple(combination.reads), writes=tuple(kept))


def is_same_place(read: Access, write: Access) -> bool:
    return read.state.memory is write.state.memory and read[1:] == write[1:]


def launchable(kernel: Kernel) -> tuple[LoopWork, tuple[int, ...], list[Operand]]:
    """A loop as `bind_loop` takes it: the work, the inputs that count, and the operands."""
    operands, outputs = list(kernel.reads), []
    for write in kernel.writes:
        # One pointer for reading and writing, so that the loop can be seen to be safe to vectorise.
        same = (
            index
            for index, read in enumerate(kernel.reads)
            if isinstance(read, Access) and is_same_place(read, write.target)
        )
        into = next(same, None)
        operands += [write.target] if into is None else []
        output = (write.value, write.target.dtype, write.per_row, into, write.offset, write.combine)
        outputs.append(Identical(output))
    inputs = tuple(dtypes.int64 if isinstance(x, Counter) else x.dtype for x in kernel.reads)
    strides = tuple(None if isinstance(each, Number) else each.strides for each in operands)
    reduced = tuple(axis for axis, role in enumerate(kernel.roles) if role is Role.REDUCED)
    formulas = _program(kernel.name, inputs, tuple(outputs))
    counters = tuple(i for i, read in enumerate(kernel.reads) if isinstance(read, Counter))
    return LoopWork(kernel.device, formulas, kernel.shape, strides, reduced), counters, operands


class Identical:
    """A cache key for expressions, whose own `==` builds a comparison."""

    def __init__(self, parts: tuple[Any, ...]) -> None:
        self.parts, self.ids = parts, tuple(map(id, parts))

    def __hash__(self) -> int:
        return hash(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identical) and self.ids == other.ids


@plan_cache
def _program(
    name: str, inputs: tuple[dtype, ...], outputs: tuple[Identical, ...]
) -> program.Program:
    """The same formulas give the same program, which is then lowered and printed only once."""
    return program.Program(name, inputs, tuple(program.Output(*x.parts) for x in outputs))
