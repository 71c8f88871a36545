"""Give each intermediate result a place that is free for as long as it is needed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from workbench.compiler.kernel_graph import Family, Kernel, Memory, covers
from workbench.kernels.geometry import round_up
from workbench.spec.devices import device

# Enough for any vector load, and for cuBLAS.
_ALIGNMENT = {"cpu": 64, "cuda": 256}
# The allocator keeps blocks of this size for reuse; a larger one would be paged in on every call.
_LARGEST_ARENA = 48 << 20


@dataclass(eq=False)
class Arena:
    """One allocation, which many intermediate results share."""

    device: device
    nbytes: int = 0
    # (offset, end, first kernel, last kernel)
    tenants: list[tuple[int, int, int, int]] = field(default_factory=list)

    def lowest_gap(self, nbytes: int, first: int, last: int) -> int:
        offset = 0
        for start, end, _, _ in sorted(x for x in self.tenants if x[2] <= last and first <= x[3]):
            if start - offset >= nbytes:
                break
            offset = max(offset, end)
        return offset


def plan_memory(kernels: Sequence[Kernel]) -> tuple[list[Arena], dict[Memory, tuple[Arena, int]]]:
    """Place the largest results first, each as low as it will go."""
    lifetimes: dict[Memory, tuple[int, int]] = {}
    for index, kernel in enumerate(kernels):
        for memory in _memories(kernel):
            if memory.buffer is None:
                lifetimes[memory] = lifetimes.get(memory, (index,))[0], index
    # A loop's result takes the place of an input that it is the last to read.
    hosts: dict[Memory, Memory] = {}
    for index, kernel in enumerate(kernels):
        spent = {
            memory for memory in _memories(kernel) if lifetimes.get(memory, (0, -1))[1] == index
        }
        for old, new in _overwritable(kernel):
            if old in spent and new not in hosts and lifetimes.get(new, (-1,))[0] == index:
                spent.remove(old)
                hosts[new] = hosts.get(old, old)
    for memory, host in hosts.items():
        lifetimes[host] = lifetimes[host][0], max(lifetimes[host][1], lifetimes.pop(memory)[1])
    arenas: list[Arena] = []
    places = {}
    for memory in sorted(lifetimes, key=lambda memory: -memory.nbytes):
        nbytes = round_up(memory.nbytes, _ALIGNMENT.get(memory.device.type, 1))
        for arena in (each for each in arenas if each.device is memory.device):
            offset = arena.lowest_gap(nbytes, *lifetimes[memory])
            if offset + nbytes <= max(arena.nbytes, _LARGEST_ARENA):
                break
        else:
            arena, offset = Arena(memory.device), 0
            arenas.append(arena)
        arena.nbytes = max(arena.nbytes, offset + nbytes)
        arena.tenants.append((offset, offset + nbytes, *lifetimes[memory]))
        places[memory] = arena, offset
    return arenas, places | {memory: places[host] for memory, host in hosts.items()}


def _memories(kernel: Kernel) -> list[Memory]:
    return [state.memory for state in (*kernel.inputs(), *kernel.outputs())]


def _overwritable(kernel: Kernel) -> Iterator[tuple[Memory, Memory]]:
    """Each input and output of a pointwise loop that correspond element for element."""
    loop = kernel.epilogue or kernel
    if loop.family is not Family.LOOP or loop.has_rows or loop.is_ordered:
        return
    # A product reads its factors again for the next block, after the epilogue of this one.
    busy = [x.state.memory for x in kernel.accesses()] if kernel.epilogue else []
    busy += [write.target.state.memory for write in loop.writes]
    for write in loop.writes:
        new = write.target
        if write.before is not None or 0 in new.strides or not covers(new, loop.shape):
            continue
        for old in dict.fromkeys(x.state.memory for x in loop.accesses()):
            reads = (x for x in loop.accesses() if x.state.memory is old)
            is_alike = all(x[1:] == new[1:] for x in reads)
            if is_alike and old.nbytes == new.state.memory.nbytes and old not in busy:
                yield old, new.state.memory
