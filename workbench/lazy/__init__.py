"""Tensors whose ops are recorded, and run only when a value is needed.

pending     the one tape, which defers kernels as `wb.compile` does
history     what `function` needs beyond the tape
blocks      pending work in terms of whole tensors
building    that as a graph, in the words of `vocabulary` and `attributes`, for `text` to print
functions   a slice of the graph that can be called
raw         nodes built by hand
"""

from workbench.lazy.attributes import FunctionRef, Shape
from workbench.lazy.functions import function
from workbench.lazy.pending import barrier, is_pending, mode, stats
from workbench.lazy.raw import Operation, add_n, identity

__all__ = [
    "FunctionRef",
    "Operation",
    "Shape",
    "add_n",
    "barrier",
    "function",
    "identity",
    "is_pending",
    "mode",
    "stats",
]
