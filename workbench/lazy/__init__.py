"""Tensors whose ops are recorded, and run only when a value is needed.

pending            the one tape, which defers kernels as `wb.compile` does
history            what `function` needs beyond the tape
tensor_blocks      pending work in terms of whole tensors
tensorflow_graph   that as a graph of `tensorflow_ops` and `attributes`, for `graph_text` to print
functions          a slice of the graph that can be called
raw                nodes built by hand
"""

from workbench.core import namespaces as _namespaces
from workbench.lazy.attributes import FunctionRef as FunctionRef, Shape as Shape
from workbench.lazy.functions import function as function
from workbench.lazy.pending import (
    barrier as barrier,
    is_pending as is_pending,
    mode as mode,
    stats as stats,
)
from workbench.lazy.raw import Operation as Operation, add_n as add_n, identity as identity

__all__ = _namespaces.exports(globals())
