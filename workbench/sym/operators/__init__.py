"""MXNet's operators in terms of ours. Importing a module declares its operators.

They call only public ops and read no values, so they run on every device, give shapes on `meta`,
and can be traced and compiled.
"""

from workbench.sym.operators import (
    activations,
    creation,
    detection,
    elementwise,
    images,
    indexing,
    layers,
    losses,
    normalization,
    pooling,
    reductions,
    shaping,
)

__all__ = [
    "activations",
    "creation",
    "detection",
    "elementwise",
    "images",
    "indexing",
    "layers",
    "losses",
    "normalization",
    "pooling",
    "reductions",
    "shaping",
]
