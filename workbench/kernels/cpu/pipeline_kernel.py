"""The native side of a pipeline.

Its table starts with the bytes of scratch memory and the numbers of operands, tasks and grid axes.
Then come each axis's size and strides, and where each task starts. A task is its number of
stretches, and for each the numbers of turns and of calls, and the base and offset of any flag that
skips it. A call is where its launch starts, and for each argument a base, an offset, and what a
turn adds.
"""

from typing import Any

from numba import types

from workbench.kernels.cpu import abi
from workbench.kernels.cpu.abi import MAX_ARGUMENTS, NOWHERE, SCRATCH
from workbench.kernels.cpu.intrinsics import advance, pointer, stack
from workbench.kernels.cpu.runtime import OUT_OF_MEMORY, _run, allocate, release

int32, int64, uint64 = types.int32, types.int64, types.uint64
_BASES = MAX_ARGUMENTS - NOWHERE


def make_pipeline() -> Any:
    def pipeline(table: Any, given: Any, start: int, stop: int) -> int:
        memory, count, tasks = allocate(table[0] + 64), table[1], uint64(table[2])
        if memory == 0:
            return OUT_OF_MEMORY
        bases, operands = advance(stack(int64, _BASES), -NOWHERE), stack(int64, MAX_ARGUMENTS)
        bases[NOWHERE], bases[SCRATCH], status = 0, (memory + 63) & -64, 0
        for item in range(start, stop):
            for index in range(count):
                bases[index] = given[index]
            rest, axis = uint64(item) // tasks, advance(table, 4)
            for _ in range(table[3]):
                digit, rest = int64(rest % uint64(axis[0])), rest // uint64(axis[0])
                for index in range(count):
                    bases[index] += digit * axis[1 + index]
                axis = advance(axis, 1 + count)
            task = advance(table, axis[uint64(item) % tasks])
            stretch = call = advance(task, 1)
            for _ in range(task[0]):
                is_skipped = (
                    stretch[2] != NOWHERE and pointer(bases[stretch[2]] + stretch[3], int32)[0] != 0
                )
                for turn in range(1 if is_skipped else stretch[0]):
                    call = advance(stretch, 4)
                    for _ in range(stretch[1]):
                        launch = advance(table, call[0])
                        for index in range(launch[abi.ARGUMENTS]):
                            words = advance(call, 1 + 3 * index)
                            operands[index] = bases[words[0]] + words[1] + turn * words[2]
                        if not is_skipped:  # If the pool is idle, as with one task, this gets it.
                            status |= _run(launch, operands)
                        call = advance(call, 1 + 3 * launch[abi.ARGUMENTS])
                stretch = call
        release(memory)
        return status

    return pipeline
