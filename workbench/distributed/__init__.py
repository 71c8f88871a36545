"""Data-parallel training over MPI: start the ranks with `mpiexec`, or with ipyparallel."""

from workbench.core import namespaces as _namespaces
from workbench.distributed import failures as _failures
from workbench.distributed.collectives import (
    ReduceOp as ReduceOp,
    all_gather as all_gather,
    all_gather_object as all_gather_object,
    all_reduce as all_reduce,
    barrier as barrier,
    broadcast as broadcast,
    broadcast_object_list as broadcast_object_list,
    reduce as reduce,
)
from workbench.distributed.library import is_available as is_available
from workbench.distributed.process_group import (
    destroy_process_group as destroy_process_group,
    get_backend as get_backend,
    get_node_local_rank as get_node_local_rank,
    get_rank as get_rank,
    get_world_size as get_world_size,
    group as group,
    init_process_group as init_process_group,
    is_initialized as is_initialized,
)

__all__ = _namespaces.exports(globals())

# Already now, since a rank that fails while loading its data leaves the others waiting to start.
_failures.end_job_on_exception()
