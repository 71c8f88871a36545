"""Tools that find out why a model is wrong or slow."""

from workbench.core.pitfalls import BroadcastWarning
from workbench.debug.compare_tensors import compare
from workbench.debug.graph_picture import graph
from workbench.debug.nans import NonFiniteError, find_nan
from workbench.debug.profiling import profile
from workbench.debug.storage_picture import storage
from workbench.debug.summary_table import summary
from workbench.optim.staleness import StaleOptimizerWarning

__all__ = [
    "BroadcastWarning",
    "NonFiniteError",
    "StaleOptimizerWarning",
    "compare",
    "find_nan",
    "graph",
    "profile",
    "storage",
    "summary",
]
