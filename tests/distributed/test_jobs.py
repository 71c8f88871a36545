"""Whole jobs: how they start, share the cores and fail, under mpiexec and from a notebook."""

import sys
import textwrap

import pytest

import workbench as wb
from support.mpi import ROOT, SECONDS_FOR_A_JOB, job_environment, need_mpi, run_python
from workbench.distributed.cores import fair_share
from workbench.testing import assert_close

EXAMPLE = ROOT / "examples/data_parallel.py"
IMPORTS = "import os, sys\nimport workbench as wb, workbench.distributed as dist\n"


def run_script(source, ranks=None, **environment):
    need_mpi()
    return run_python("-c", IMPORTS + textwrap.dedent(source), ranks=ranks, **environment)


@pytest.fixture(scope="module")
def engines(tmp_path_factory):
    need_mpi()
    import ipyparallel

    profile = str(tmp_path_factory.mktemp("profile"))
    environment = {"PYTHONPATH": job_environment()["PYTHONPATH"]}
    cluster = ipyparallel.Cluster(engines="mpi", n=2, profile_dir=profile, engine_timeout=180)
    cluster.config.EngineLauncher.environment = environment
    with cluster as client:
        view = client[:]
        run_cell(view, IMPORTS)
        yield view


def run_cell(view, source):
    """Each engine's exception, or None."""
    results = view.execute(textwrap.dedent(source), block=False)
    return [
        result if isinstance(result, Exception) else None
        for result in results.get(SECONDS_FOR_A_JOB, return_exceptions=True)
    ]


@pytest.fixture
def group(engines):
    assert run_cell(engines, "dist.init_process_group()") == [None, None]
    yield engines
    check = "x = wb.ones(1); dist.all_reduce(x); assert x.item() == 2"
    assert run_cell(engines, check) == [None, None]
    assert run_cell(engines, "dist.destroy_process_group()") == [None, None]


def test_one_script_gives_the_same_weights_in_all_three_ways(engines, tmp_path):
    paths = [tmp_path / f"{way}.pt" for way in ("alone", "mpiexec", "notebook")]
    for path, ranks in zip(paths, (None, 2), strict=False):
        done = run_python(EXAMPLE, "--epochs=1", "--save", path, ranks=ranks)
        assert done.returncode == 0 and done.stdout.count("\n") == 1, done.stdout
    assert run_cell(engines, f'%run "{EXAMPLE}" --epochs=1 --save "{paths[2]}"') == [None, None]
    alone, launched, notebook = map(wb.load, paths)
    assert_close(launched, alone)
    assert_close(notebook, launched, rtol=0, atol=0)


FAILING = """
    def load_my_data():
        raise KeyError("no such column")
"""


@pytest.mark.parametrize(
    "source",
    [
        """
    if os.environ.get("PMI_RANK", os.environ.get("OMPI_COMM_WORLD_RANK")) == "1":
        load_my_data()
    dist.init_process_group()
        """,
        """
    dist.init_process_group()
    load_my_data() if dist.get_rank() else dist.all_reduce(wb.ones(1))
        """,
        """
    import time
    dist.init_process_group()
    load_my_data() if dist.get_rank() else time.sleep(1000)
        """,
        """
    import time
    dist.init_process_group()
    try:
        load_my_data() if dist.get_rank() else dist.barrier()
    finally:
        rank = dist.get_rank()
        dist.destroy_process_group()
        time.sleep(1000 * rank)
        """,
    ],
    ids=["before the group", "peer waits", "peer is busy", "slow clean-up"],
)
def test_an_exception_ends_the_job_with_its_traceback(source):
    done = run_script(FAILING + source, ranks=2)
    assert done.returncode != 0
    assert "in load_my_data" in done.stdout and "KeyError: 'no such column'" in done.stdout


def test_a_rank_that_exits_early_ends_the_job():
    source = "dist.init_process_group(); sys.exit(3) if dist.get_rank() else dist.barrier()"
    done = run_script(source, ranks=2)
    assert done.returncode != 0 and "barrier() cannot finish: rank 1 has exited" in done.stdout


def test_a_job_with_loader_workers_ends_quietly_without_destroying_its_group():
    source = """
        from workbench.utils.data import DataLoader, DistributedSampler
        dist.init_process_group()
        loader = DataLoader(range(8), 2, sampler=DistributedSampler(range(8)), num_workers=1)
        total = sum(batch.sum() for batch in loader)
        dist.all_reduce(total)
        assert total.item() == 28
    """
    done = run_script(source, ranks=2)
    assert (done.returncode, done.stdout) == (0, "")


def test_an_exception_on_one_engine_reaches_the_other(group):
    waiting, failed = run_cell(group, "1 / 0 if dist.get_rank() else dist.barrier()")
    assert failed.ename == "ZeroDivisionError"
    assert "rank 1 has failed" in waiting.evalue and "ZeroDivisionError" in waiting.evalue


def test_so_does_one_in_an_applied_function(group):
    call = group.apply_async(eval, "[][0] if dist.get_rank() else dist.barrier()")
    waiting, failed = call.get(SECONDS_FOR_A_JOB, return_exceptions=True)
    assert failed.ename == "IndexError" and "IndexError" in waiting.evalue


def test_an_earlier_cells_exception_is_forgotten(group):
    assert run_cell(group, "assert dist.get_rank() == 0")[1].ename == "AssertionError"
    slow = "import time; time.sleep(2.5 * dist.get_rank()); dist.barrier()"
    assert run_cell(group, slow) == [None, None]


def test_a_waiting_engine_can_be_interrupted(group):
    source = """
        import signal, threading
        if dist.get_rank() == 0:
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            dist.barrier()
    """
    assert run_cell(group, source)[0].ename == "KeyboardInterrupt"


@pytest.mark.parametrize("chosen", [None, "3"])
def test_ranks_share_the_cores_unless_told_otherwise(chosen):
    source = """
        before = wb.get_num_threads()
        dist.init_process_group()
        during = wb.get_num_threads()
        dist.destroy_process_group()
        assert during == (3 if "OMP_NUM_THREADS" in os.environ else max(1, before // 2)), during
        assert wb.get_num_threads() == before
    """
    done = run_script(source, ranks=2, OMP_NUM_THREADS=chosen)
    assert done.returncode == 0, done.stdout


def test_fair_share():
    eight, low, high = frozenset(range(8)), frozenset(range(4)), frozenset(range(4, 8))
    assert fair_share(eight, [eight] * 3, limit=8) == 2
    assert fair_share(eight, [eight] * 9, limit=8) == 1
    assert fair_share(low, [low, high], limit=4) == 4
    assert fair_share(low, [low, low, high, high], limit=4) == 2
    assert fair_share(eight, [eight] * 2, limit=4) == 2


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"MPI4PY_LIBMPI": "/nowhere/libmpi.so"}, "needs an MPI library"),
        ({"OMPI_COMM_WORLD_SIZE": "2"}, "launcher does not belong"),
        ({"WORLD_SIZE": "2"}, "not with torchrun"),
    ],
)
def test_a_broken_setup_is_named(environment, message):
    done = run_script("dist.init_process_group()", **environment)
    assert done.returncode != 0 and message in done.stdout


def test_arguments_are_checked_against_mpi():
    source = """
        import pytest
        with pytest.raises(ValueError, match="rank 0 of 1"):
            dist.init_process_group("gloo", world_size=2, rank=0)
        dist.init_process_group("gloo", "env://", world_size=1, rank=0)
    """
    done = run_script(source)
    assert done.returncode == 0, done.stdout


def test_without_mpi4py_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    assert not wb.distributed.is_available()
    with pytest.raises(RuntimeError, match=r"needs mpi4py.*tensor-workbench\[mpi\].*mpich"):
        wb.distributed.init_process_group()


def test_outside_a_group():
    dist = wb.distributed
    assert not dist.is_initialized() and dist.group.WORLD is None
    assert dist.get_node_local_rank(fallback_rank=0) == 0
    for call in (dist.get_rank, dist.barrier, dist.destroy_process_group):
        with pytest.raises(ValueError, match="init_process_group"):
            call()
    with pytest.raises(ValueError, match="init_process_group"):
        wb.nn.parallel.DistributedDataParallel(wb.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="backend"):
        dist.init_process_group("pigeon")
    with pytest.raises(ValueError, match="init_method"):
        dist.init_process_group(init_method="file:///nowhere")
    with pytest.raises(TypeError, match="timedelta"):
        dist.init_process_group(timeout=3)
