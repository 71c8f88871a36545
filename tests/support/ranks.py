"""Tests that run on every rank of an MPI job, with one job for all those of a file.

job = Job(__file__)

@job.case
def sums(): ...

test_on_ranks = job.test(sizes=[2])
"""

import functools
import json
import runpy
import sys
import tempfile
import traceback
from datetime import timedelta
from pathlib import Path

import pytest

import workbench as wb
from support.mpi import need_mpi, run_python


class Job:
    def __init__(self, path):
        self.path, self.cases = path, {}
        self.outcomes = functools.cache(self._run)

    def case(self, function):
        self.cases[function.__name__] = function
        return function

    def test(self, sizes):
        @pytest.mark.parametrize("name", self.cases)
        @pytest.mark.parametrize("size", sizes)
        def test(size, name):
            need_mpi()
            output, outcomes = self.outcomes(size)
            assert len(outcomes) == size, output
            for rank, (status, text) in enumerate(outcome[name] for outcome in outcomes):
                if status == "skipped":
                    pytest.skip(text)
                assert status == "passed", f"on rank {rank}:\n{text}"

        return test

    def _run(self, size):
        with tempfile.TemporaryDirectory() as folder:
            done = run_python("-m", "support.ranks", self.path, folder, ranks=size)
            files = [] if done.returncode else sorted(Path(folder).iterdir())
            return done.stdout, [json.loads(file.read_text()) for file in files]


def run_cases(path, folder):
    """A group for each case, so that one which fails on a single rank spoils no other."""
    outcomes = {}
    for name, case in runpy.run_path(path)["job"].cases.items():
        wb.distributed.init_process_group(timeout=timedelta(seconds=120))
        rank = wb.distributed.get_rank()
        wb.manual_seed(0)
        try:
            case()
            outcomes[name] = "passed", ""
        except pytest.skip.Exception as reason:
            outcomes[name] = "skipped", str(reason)
        except (Exception, pytest.fail.Exception):
            outcomes[name] = "failed", traceback.format_exc()
        wb.distributed.destroy_process_group()
    Path(folder, f"{rank}.json").write_text(json.dumps(outcomes))


if __name__ == "__main__":
    run_cases(*sys.argv[1:])
