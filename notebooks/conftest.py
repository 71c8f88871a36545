"""How nbval runs the notebooks. Those that need MPI or transformers are skipped without it."""

import importlib.util
from pathlib import Path

import pytest

from support.mpi import need_mpi


def pytest_configure(config):
    # nbval would look for the file from the working folder, and pyproject.toml means the root.
    if config.option.nbval_sanitize_with == "notebooks/sanitize.cfg":
        config.option.nbval_sanitize_with = str(Path(__file__).with_name("sanitize.cfg"))


def pytest_runtest_setup(item):
    if item.path.name == "28_several_processes.ipynb":
        need_mpi()
    if item.path.name == "29_borrowed_models.ipynb" and not importlib.util.find_spec(
        "transformers"
    ):
        pytest.skip("`make libraries` runs this lesson")
