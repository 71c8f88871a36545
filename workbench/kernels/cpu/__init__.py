"""The CPU back end: kernels compiled by Numba, cached as object code, run on one thread pool."""

from workbench.kernels.cpu.chains import can_chain, chain
from workbench.kernels.cpu.contraction import contraction, multiplies, suits
from workbench.kernels.cpu.host_memory import allocator, read, write
from workbench.kernels.cpu.loops import loop
from workbench.kernels.cpu.sorting import sort

__all__ = [
    "allocator",
    "can_chain",
    "chain",
    "contraction",
    "loop",
    "multiplies",
    "read",
    "sort",
    "suits",
    "write",
]
