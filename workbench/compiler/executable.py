"""A tape, optimised and bound: one call runs it on any memory of the same layout."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from workbench.compiler import fusion, layouts, simplification
from workbench.compiler.binding import bind
from workbench.compiler.buffer_planning import plan_memory
from workbench.compiler.kernel_graph import (
    Access,
    Counter,
    Kernel,
    Operand,
    Program,
)
from workbench.compiler.progress import with_progress
from workbench.compiler.tape import Tape, step_failure
from workbench.compiler.translation import build
from workbench.kernels.backend import FAULT_BITS, Argument, Call, backend_for
from workbench.kernels.chain import chain
from workbench.kernels.cuda.late_faults import CHECK, take_late_fault
from workbench.kernels.recording import recording_with
from workbench.kernels.storage import Storage


def optimise(program: Program) -> Program:
    program = simplification.remove_dead(simplification.remove_repeats(program))
    program = simplification.remove_dead(fusion.inline_constants(program))
    program = fusion.merge_greedily(layouts.choose_layouts(program), fusion.merge_loops)
    return fusion.merge_greedily(program, fusion.merge_epilogue)


def _with_checks(calls: Sequence[Call], kernels: Sequence[Kernel]) -> Iterator[Call]:
    """A GPU goes on after a fault, so look for one before overwriting a tensor of the program's."""
    on_gpu = [call for call in calls if call.device.type == "cuda"]
    overwrites = [any(x.memory.is_overwritten for x in kernel.outputs()) for kernel in kernels]
    if on_gpu and any(overwrites):  # For work that was queued before this program.
        yield Call(0, on_gpu[0].device, CHECK, ())
    suspect = None
    for call in calls:
        if suspect and overwrites[call.position]:
            yield Call(suspect.position, suspect.device, CHECK, ())
            suspect = None
        yield call
        if kernels[call.position].can_fail and call.device.type == "cuda":
            suspect = call


def _traffic(program: Program) -> int:
    states = (x for kernel in program.kernels for x in (*kernel.inputs(), *kernel.outputs()))
    # A launch on a GPU takes about as long as moving a megabyte there.
    launches = sum(kernel.device.type == "cuda" for kernel in program.kernels)
    return sum(min(state.memory.nbytes, state.type.nbytes) for state in states) + (launches << 20)


class Executable:
    """`run(*words)` takes an address for each of `buffers`, one for each arena, then the numbers.

    The buffers in `fixed` are always at the given addresses, and take no word.
    """

    def __init__(
        self, tape: Tape, living: Collection[int], fixed: Mapping[int, int], name: str
    ) -> None:
        started = time.perf_counter()
        self.recorded = build(tape, living)
        self.program = optimise(self.recorded)
        kernels = self.program.kernels
        arenas, self._places = plan_memory(kernels)
        self.scratch_bytes = sum(arena.nbytes for arena in arenas)
        self.arenas = [backend_for(x.device).allocator(x.device, x.nbytes) for x in arenas]
        states = [state for kernel in kernels for state in (*kernel.inputs(), *kernel.outputs())]
        used = dict.fromkeys(state.memory.buffer for state in states)
        self.buffers = [number for number in used if number is not None and number not in fixed]
        self._fixed = fixed
        self._words: dict[object, int] = {x: i for i, x in enumerate([*self.buffers, *arenas])}
        with recording_with(None):
            calls = [
                Call(position, kernel.device, launch, tuple(map(self._argument, operands)))
                for position, kernel in enumerate(with_progress(kernels, name))
                for launch, operands in bind(kernel)
            ]
            self.run: Callable[..., int] = chain(list(_with_checks(calls, kernels)))
        self.seconds = time.perf_counter() - started

    @cached_property
    def buffers_at_risk(self) -> set[int]:
        """Those that may have been overwritten by the time of a fault, like a norm's averages."""
        kernels = self.program.kernels
        last = max((index for index, kernel in enumerate(kernels) if kernel.can_fail), default=-1)
        written = (state.memory for kernel in kernels[: last + 1] for state in kernel.outputs())
        return {x.buffer for x in written if x.is_overwritten and x.buffer is not None}

    @cached_property
    def bytes_saved(self) -> int:
        """How much less memory it reads and writes than its kernels did one by one."""
        return _traffic(self.recorded) - _traffic(self.program)

    def run_on(self, addresses: Sequence[int], numbers: Sequence[Any]) -> None:
        """`run`, given the address of every buffer of the tape."""
        arenas: list[Storage] = [allocate() for allocate in self.arenas]
        words = [*map(addresses.__getitem__, self.buffers), *(arena.address for arena in arenas)]
        if status := self.run(*words, *numbers):
            raise self.failure(status)

    def failure(self, status: int) -> Exception:
        kernel = self.program.kernels[status >> FAULT_BITS]
        return take_late_fault() or step_failure(
            status % (1 << FAULT_BITS), kernel.name, kernel.locations[-1]
        )

    def _argument(self, operand: Operand | None) -> Argument:
        if operand is None or isinstance(operand, Counter):
            return Argument(None)
        if not isinstance(operand, Access):
            if operand.variable is None:
                return Argument(None, operand.constant)
            return Argument(len(self._words) + operand.variable)
        memory = operand.state.memory
        if memory.buffer is None:
            arena, offset = self._places[memory]
            return Argument(self._words[arena], offset + operand.offset)
        if memory.buffer in self._fixed:
            return Argument(None, self._fixed[memory.buffer] + operand.offset)
        return Argument(self._words[memory.buffer], operand.offset)
