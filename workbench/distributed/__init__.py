"""Data-parallel training over MPI: start the ranks with `mpiexec`, or with ipyparallel."""

from workbench.distributed import failures as _failures
from workbench.distributed.collectives import (
    ReduceOp,
    all_gather,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    broadcast_object_list,
    reduce,
)
from workbench.distributed.library import is_available
from workbench.distributed.process_group import (
    destroy_process_group,
    get_backend,
    get_node_local_rank,
    get_rank,
    get_world_size,
    group,
    init_process_group,
    is_initialized,
)

__all__ = [
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "destroy_process_group",
    "get_backend",
    "get_node_local_rank",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "reduce",
]

# Already now, since a rank that fails while loading its data leaves the others waiting to start.
_failures.end_job_on_exception()
