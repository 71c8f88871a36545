"""Starting MPI jobs on this host. MPI never starts in pytest's own process."""

import functools
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# Reached only by a job that hangs.
SECONDS_FOR_A_JOB = 300


@functools.cache
def missing_part():
    """What is needed to run MPI jobs and is not there, or None."""
    for package in ("mpi4py", "ipyparallel"):
        if importlib.util.find_spec(package) is None:
            return f'{package} is not installed: pip install ".[mpi]"'
    if shutil.which("mpiexec") is None:
        return "mpiexec is not on PATH: docs/distributed.md says how to get MPICH"
    if run_python("-c", "from mpi4py import MPI").returncode:
        return "mpi4py cannot load an MPI library: docs/distributed.md says how to get MPICH"
    return None


def need_mpi():
    """Without MPI the test is skipped, or in CI fails."""
    if reason := missing_part():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def job_environment(**changes):
    """This process's environment, with the checkout importable. None removes a variable."""
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    environment = {**os.environ, "PYTHONPATH": paths, **changes}
    return {name: value for name, value in environment.items() if value is not None}


def run_python(*arguments, ranks=None, **environment):
    """Run Python alone, or under `mpiexec`. The result's `stdout` has both streams."""
    launcher = [] if ranks is None else ["mpiexec", "-n", str(ranks)]
    command = [*launcher, sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command,
        env=job_environment(**environment),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as job:
        try:
            output, _ = job.communicate(timeout=SECONDS_FOR_A_JOB)
        except subprocess.TimeoutExpired:
            job.terminate()  # Unlike a kill, this lets the launcher end its ranks.
            pytest.fail(f"the job hung:\n{job.communicate()[0]}")
    return subprocess.CompletedProcess(command, job.returncode, output)
