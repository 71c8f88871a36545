"""Lay intermediate results out as the matrix kernel likes them: with its columns innermost.

For a convolution the columns are the channels, so this is the channels-last format. It spreads
from each product through the loops around it, so that norms and pooling vectorise over channels
too. A tensor that the program can see keeps its strides.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

from workbench.compiler.axes import merged_axes, translated
from workbench.compiler.kernel_graph import Access, Family, Kernel, Memory, Program, Role, covers

# With fewer columns than this, most of each vector would be empty.
_FEWEST_COLUMNS = 8


class Move(NamedTuple):
    """Memory that was a contiguous `[outer, size, stride]` becomes `[outer, stride, size]`."""

    size: int
    stride: int
    itemsize: int


class _Unsuitable(Exception):
    """Some kernel cannot follow the move, or would be slower for it."""


def choose_layouts(program: Program) -> Program:
    kernels = list(program.kernels)
    users: dict[Memory, dict[int, None]] = {}
    for index, kernel in enumerate(kernels):
        for state in (*kernel.inputs(), *kernel.outputs()):
            users.setdefault(state.memory, {})[index] = None
    tried: set[Memory] = set()
    for index in range(len(kernels)):
        kernel = kernels[index]
        target = kernel.writes[0].target
        if kernel.family is not Family.PRODUCT or kernel.device.type != "cpu":
            continue
        columns = [axis for axis, role in enumerate(kernel.roles) if role is Role.COLUMN]
        if len(columns) != 1 or target.state.memory in tried:
            continue
        move = Move(kernel.shape[columns[0]], target.strides[columns[0]], target.dtype.itemsize)
        if move.stride > 1 and move.size >= _FEWEST_COLUMNS and _can_move(target, move):
            moves = {target.state.memory: move}
            try:
                changed = _spread(kernels, users, moves, tried)
            except _Unsuitable:
                changed = {}
            tried.update(moves)
            kernels = [changed.get(position, each) for position, each in enumerate(kernels)]
    return Program(kernels, program.results)


def _can_move(access: Access, move: Move) -> bool:
    memory = access.state.memory
    return memory.buffer is None and memory.nbytes % math.prod(move) == 0


def _spread(
    kernels: list[Kernel],
    users: dict[Memory, dict[int, None]],
    moves: dict[Memory, Move],
    settled: set[Memory],
) -> dict[int, Kernel]:
    """Make the move in `moves`, adding all those that it calls for. Returns the changed kernels."""
    changed: dict[int, Kernel] = {}
    queue = list(moves)
    for memory in queue:
        for index in users[memory]:
            kernel = changed.get(index, kernels[index])
            for slot, access in enumerate(kernel.strided()):
                if isinstance(access, Access) and access.state.memory is memory:
                    kernel = _moved(kernel, slot, moves[memory])
                    for other, move in _neighbours(kernel, slot, moves[memory]):
                        if other.state.memory in moves:
                            continue
                        if _can_move(other, move) and other.state.memory not in settled:
                            moves[other.state.memory] = move
                            queue.append(other.state.memory)
                        elif len(kernel.strided()) > 2:  # Only a copy may have to transpose.
                            raise _Unsuitable
            changed[index] = kernel
    return {i: merged_axes(x) if x.family is Family.LOOP else x for i, x in changed.items()}


def _neighbours(kernel: Kernel, slot: int, move: Move) -> list[tuple[Access, Move]]:
    """The operands of a loop that now leap along the axis that has become innermost."""
    strides = kernel.strided()[slot].strides
    if kernel.family is not Family.LOOP or 1 not in strides or len(kernel.strided()) == 1:
        return []
    axis = strides.index(1)
    return [
        (other, Move(kernel.shape[axis], other.strides[axis], other.dtype.itemsize))
        for other in kernel.strided()
        if isinstance(other, Access) and other.strides[axis] > 1 and kernel.shape[axis] == move.size
    ]


def _moved(kernel: Kernel, slot: int, move: Move) -> Kernel:
    access, (size, stride, itemsize) = kernel.strided()[slot], move
    assert isinstance(access, Access)
    if kernel.family is Family.OPAQUE or access.dtype.itemsize != itemsize or 0 in kernel.shape:
        raise _Unsuitable
    if len(kernel.strided()) == 1 and covers(access, kernel.shape) and not kernel.has_rows:
        return kernel  # A fill is the same in any layout.
    outer, block = access.state.memory.nbytes // math.prod(move), size * stride
    found = translated(kernel, slot, (outer, size, stride), (block, stride, 1), (block, 1, size))
    if found is None or access.offset % itemsize:
        raise _Unsuitable
    if kernel.uses("running") and found[0].roles.count(Role.REDUCED) > kernel.roles.count(
        Role.REDUCED
    ):
        raise _Unsuitable  # A scan over several axes would follow memory, and not the index.
    kernel, offset, strides = found
    new = access._replace(offset=offset * itemsize, strides=strides)
    position = slot - len(kernel.strided()) + len(kernel.writes)
    if position < 0:
        if access.is_indexed:
            raise _Unsuitable
        old = kernel.strided()[slot]
        return kernel.but(reads=tuple(new if each is old else each for each in kernel.reads))
    write = dataclasses.replace(kernel.writes[position], target=new)
    if write.offset is not None:
        # If the strides choose the outer two indices, the offset can only be the third.
        reached = math.prod(n for n, step in zip(kernel.shape, strides, strict=True) if step)
        if access.offset or reached != outer * size or any(x % stride for x in access.strides):
            raise _Unsuitable
        write = dataclasses.replace(write, offset=write.offset * size)
    return kernel.but(writes=(*kernel.writes[:position], write, *kernel.writes[position + 1 :]))
