"""How nbval runs the notebooks. The one that needs MPI is skipped without it."""

import os

from support.mpi import need_mpi

# A slow compile shows a progress bar, and outputs must not depend on the speed of the machine.
os.environ["TQDM_DISABLE"] = "1"


def pytest_runtest_setup(item):
    if item.path.name == "18_several_processes.ipynb":
        need_mpi()
