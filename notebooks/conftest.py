"""The notebook that needs MPI is skipped without it, as the tests are."""

from support.mpi import need_mpi


def pytest_runtest_setup(item):
    if item.path.name == "18_several_processes.ipynb":
        need_mpi()
