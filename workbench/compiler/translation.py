"""From a tape to a pure graph: each write to a buffer becomes a new state."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection
from typing import Any

from workbench.compiler.axes import merged_axes
from workbench.compiler.kernel_graph import (
    Access,
    Counter,
    Family,
    Kernel,
    Memory,
    Number,
    Operand,
    Program,
    Role,
    State,
    Write,
    covers,
)
from workbench.compiler.tape import Region, Step, Tape, Variable
from workbench.ir.functionalization import Base
from workbench.kernels import program as formulas
from workbench.kernels.expression import Expr, node, operand, rewrite, steps
from workbench.kernels.prepare import counter_strides
from workbench.kernels.work import LoopWork, OpaqueWork, ProductWork
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape
from workbench.spec.strides import Strides

_IMPLICIT = ("element_index", "position", "row_length")


def build(tape: Tape, living: Collection[int]) -> Program:
    """`living` holds the numbers of the buffers that someone can still look at."""
    builder = _Builder(tape)
    kernels = [builder.kernel(step, position) for position, step in enumerate(tape.steps)]
    return Program(kernels, builder.settle(living))


class _Builder:
    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.bases: dict[int, Base[State]] = {}  # By the number of the buffer.

    def base(self, region: Region) -> Base[State]:
        if region.buffer not in self.bases:
            buffer = self.tape.buffers[region.buffer]
            home = None if buffer.is_fresh else buffer.number
            memory = Memory(buffer.nbytes, buffer.device, home)
            self.bases[region.buffer] = Base(State(region.spec, memory=memory))
        return self.bases[region.buffer]

    def read(self, given: Any, strides: Strides | None, type: Any, is_indexed: bool) -> Operand:
        if isinstance(given, Region):
            return Access(self.base(given).read(), given.offset, strides or (), type, is_indexed)
        if isinstance(given, Variable):
            return Number(given.index, 0, type)
        return Number(None, given, type, repr(given))

    def write(
        self, region: Region, shape: Shape, strides: Strides, type: dtype, is_indexed: bool
    ) -> Write:
        buffer = self.tape.buffers[region.buffer]
        state = State(region.spec, memory=Memory(buffer.nbytes, buffer.device))
        target = Access(state, region.offset, strides, type, is_indexed)
        is_blank = buffer.is_fresh and region.buffer not in self.bases
        before = None if is_blank or covers(target, shape) else self.base(region).read()
        if before is not None:  # It changes only a part, so the two states share their memory.
            state.memory, state.type = before.memory, before.type
        self.base(region).write(state)
        return Write(target, before)

    def settle(self, living: Collection[int]) -> set[State]:
        """Put the last state of each living buffer in that buffer, and return those states."""
        results = set()
        for number, base in self.bases.items():
            buffer, last = self.tape.buffers[number], base.read().memory
            home = last
            if number in living and buffer.is_written:
                results.add(base.read())
                home = last if buffer.is_fresh else base.history[0].memory
                home.buffer, home.is_overwritten = number, not buffer.is_fresh
            for state in base.history:
                state.memory = home if state.memory is last else state.memory
                state.memory.states.append(state)
        return results

    def kernel(self, step: Step, position: int) -> Kernel:
        work, origin = step.launch.work, ((step.name,), (step.location,), position)
        if isinstance(work, LoopWork):
            return merged_axes(Kernel(Family.LOOP, *origin, *self.loop(work, step.operands)))
        if isinstance(work, ProductWork):
            return Kernel(Family.PRODUCT, *origin, *self.product(work, step.operands))
        assert isinstance(work, OpaqueWork)
        reads = tuple(self.read(each, (), dtypes.uint8, True) for each in step.operands)
        written = [step.operands[index] for index in work.written]
        writes = tuple(self.write(region, (), (), dtypes.uint8, True) for region in written)
        place = written[0].spec.device
        return Kernel(Family.OPAQUE, *origin, place, (), (), reads, writes, step.launch)

    def loop(self, work: LoopWork, given: tuple[Any, ...]) -> tuple[Any, ...]:
        place, program, shape, strides, reduced = work
        outputs, used, gathered = _spelled_out(program)
        count = len(program.inputs)
        implicit = counter_strides(shape, reduced)
        roles = tuple(Role.REDUCED if dim in reduced else Role.KEPT for dim in range(len(shape)))
        reads: list[Operand] = []
        for index in used:
            if index < count:
                type = program.inputs[index]
                reads.append(self.read(given[index], strides[index], type, index in gathered))
            elif (name := _IMPLICIT[index - count]) in implicit:
                reads.append(Counter(implicit[name]))
            else:
                length = math.prod(shape[dim] for dim in reduced)
                reads.append(self.read(length, None, dtypes.int64, False))
        own, writes = iter(range(count, len(given))), []
        for out in outputs:
            index = next(own) if out.into is None else out.into
            is_scatter = out.offset is not None
            write = self.write(given[index], shape, strides[index] or (), out.dtype, is_scatter)
            writes.append(
                Write(write.target, write.before, out.value, out.per_row, out.offset, out.combine)
            )
        return place, shape, roles, tuple(reads), tuple(writes)

    def product(self, work: ProductWork, given: tuple[Any, ...]) -> tuple[Any, ...]:
        type, batch, rows, columns, depth, has_bias = work.contraction[:6]
        groups = {Role.BATCH: batch, Role.ROW: rows, Role.COLUMN: columns, Role.DEPTH: depth}
        axes = [(role, axis) for role, group in groups.items() for axis in group if axis.size != 1]
        shape, roles = tuple(axis.size for _, axis in axes), tuple(role for role, _ in axes)
        strides = [tuple(axis.strides[index] for _, axis in axes) for index in range(4)]
        reads = tuple(self.read(given[i], strides[i], type, False) for i in range(2 + has_bias))
        write = self.write(given[3], shape, strides[3], type, False)
        return work.device, shape, roles, reads, (write,)


@plan_cache
def _spelled_out(program: formulas.Program) -> tuple[list[formulas.Output], list[int], set[int]]:
    """A program's outputs in terms of just the inputs that they use, and the gathered inputs.

    Positions and row lengths become inputs too, so that they survive a change of axes.
    """
    count = len(program.inputs)

    def source(step: Expr) -> int | None:
        if step.op in _IMPLICIT:
            return count + _IMPLICIT.index(step.op)
        return step.detail if step.op in ("operand", "gather") else None

    roots = [x for out in program.outputs for x in (out.value, out.offset) if x is not None]
    used = sorted({index for step in steps(roots) if (index := source(step)) is not None})
    gathered = {step.detail for step in steps(roots) if step.op == "gather"}

    def renumber(step: Expr) -> Expr | None:
        if (index := source(step)) is None:
            return None
        if step.op == "gather":
            return node("gather", step.dtype, *step.args, detail=used.index(index), varies=True)
        return operand(used.index(index), step.dtype, per_row=not step.varies)

    new = dict(zip(roots, rewrite(roots, renumber), strict=True))
    outputs = [
        dataclasses.replace(out, value=new[out.value], offset=new.get(out.offset))  # type: ignore[arg-type]
        for out in program.outputs
    ]
    return outputs, used, gathered
