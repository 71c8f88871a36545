"""How nbval runs the notebooks. Those that need MPI or transformers are skipped without it."""

import importlib.util
import os

import pytest

from support.mpi import need_mpi

# A slow compile shows a progress bar, and outputs must not depend on the speed of the machine.
os.environ["TQDM_DISABLE"] = "1"


def pytest_runtest_setup(item):
    if item.path.name == "28_several_processes.ipynb":
        need_mpi()
    if item.path.name == "29_borrowed_models.ipynb" and not importlib.util.find_spec("transformers"):
        pytest.skip("`make libraries` runs this lesson")
