"""The CPU back end: kernels compiled by Numba, cached as object code, run on one thread pool."""

from workbench.kernels.cpu.chains import can_chain as can_chain, chain as chain
from workbench.kernels.cpu.contraction import (
    contraction as contraction,
    multiplies as multiplies,
    suits as suits,
)
from workbench.kernels.cpu.host_memory import allocator as allocator, read as read, write as write
from workbench.kernels.cpu.loops import loop as loop
from workbench.kernels.cpu.sorting import sort as sort
