"""A kernel's code for one kind of GPU: from the disk cache, else from the compiler.

A process whose kernels are all cached never imports Numba.
"""

import importlib.metadata
from functools import cache
from pathlib import Path

import numpy as np

from workbench.kernels import cache as disk
from workbench.kernels.cuda.gpu import Kernel, Size2D
from workbench.kernels.cuda.libraries import toolkit_file

# numba-cuda 0.30 refers to this alias when it first compiles, and NumPy 2.5 has removed it. It is
# restored here and not in `compiler`, because a user's own kernels need it even if ours are cached.
vars(np).setdefault("row_stack", np.vstack)

# The name of every kernel within its own module.
ENTRY = "workbench_kernel"

_FOLDER = Path(__file__).parent
_SUPPORT = (
    _FOLDER / "compiler.py",
    _FOLDER / "intrinsics.py",
    _FOLDER.parent / "cpu/intrinsics.py",
)


@cache
def _toolchain() -> str:
    versions = [
        importlib.metadata.version(name) for name in ("numba", "numba-cuda", "cuda-bindings")
    ]
    # A toolkit that the system provides has no package to ask, but each release has its own size.
    sizes = [toolkit_file(name).stat().st_size for name in ("nvvm", "nvJitLink")]
    return repr((versions, sizes, disk.fingerprint(*_SUPPORT)))


def ptx(kernel: Kernel, capability: Size2D) -> str:
    """The kernel in PTX, NVIDIA's portable assembly language."""

    def build() -> bytes:
        from workbench.kernels.cuda import compiler

        return compiler.to_ptx(kernel, ENTRY, capability).encode()

    with disk.compiling():
        return disk.cached(repr(("ptx", _toolchain(), capability, kernel)), build).decode()


def machine_code(kernel: Kernel, capability: Size2D) -> bytes:
    """The kernel as a cubin. A driver could assemble PTX itself, but not PTX newer than it is."""
    assembly = ptx(kernel, capability)

    def build() -> bytes:
        from workbench.kernels.cuda import compiler

        return compiler.assemble(assembly, capability)

    with disk.compiling():
        return disk.cached(repr(("cubin", _toolchain(), capability, assembly)), build)
