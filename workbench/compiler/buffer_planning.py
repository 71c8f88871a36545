"""Give each intermediate result a place that is free for as long as it is needed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from workbench.compiler.kernel_graph import Kernel, Memory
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
        for state in (*kernel.inputs(), *kernel.outputs()):
            if state.memory.buffer is None:
                lifetimes[state.memory] = lifetimes.get(state.memory, (index,))[0], index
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
    return arenas, places
