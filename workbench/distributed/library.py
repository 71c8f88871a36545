"""Finding MPI, and making sure that it belongs to the launcher that started this process."""

import importlib
import os
import sys
from typing import Any

# How MPICH and Open MPI tell a process the size of its job.
_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_HOW_TO_INSTALL = (
    "Install mpi4py and ipyparallel with `pip install 'tensor-workbench[mpi]'`, and MPICH with "
    "`conda install -c conda-forge mpich`. docs/distributed.md has other ways to get MPICH."
)


def launched_size() -> int:
    """How many processes `mpiexec` started, or 1 without it. This does not start MPI."""
    sizes = [os.environ.get(name, "") for name in _SIZE_VARIABLES]
    return max(int(size) if size.isdecimal() else 1 for size in sizes)


def running_mpi() -> Any:
    """The module `mpi4py.MPI` if MPI is running already, and otherwise None."""
    mpi: Any = sys.modules.get("mpi4py.MPI")
    return mpi if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized() else None


def load_mpi() -> Any:
    """The module `mpi4py.MPI`. Importing it starts MPI."""
    try:
        mpi = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        missing = "mpi4py" if isinstance(error, ModuleNotFoundError) else "an MPI library"
        raise RuntimeError(
            f"wb.distributed needs {missing}, which could not be loaded. {_HOW_TO_INSTALL}"
        ) from error
    if running_mpi() is None:
        raise RuntimeError("MPI is not running: it was finalized, or mpi4py.rc.initialize is off")
    return mpi


def check_one_world(mpi: Any) -> None:
    """Under another MPI's launcher each process believes that it is alone, and trains alone."""
    if mpi.COMM_WORLD.size > 1:
        return
    if launched_size() > 1:
        raise RuntimeError(
            f"mpiexec started {launched_size()} processes, but MPI sees this one alone: the "
            f"launcher does not belong to the library that mpi4py loaded ({mpi.get_vendor()[0]}). "
            "Take both from one installation."
        )
    if os.environ.get("WORLD_SIZE", "1") != "1":
        raise RuntimeError(
            f"WORLD_SIZE is {os.environ['WORLD_SIZE']}, but MPI sees this process alone. Start "
            "the ranks with `mpiexec -n`, not with torchrun."
        )


def is_available() -> bool:
    """Whether mpi4py and an MPI library are installed. Asking starts MPI."""
    try:
        load_mpi()
    except RuntimeError:
        return False
    return True
