"""MXNet's operators in terms of ours. Importing a module declares its operators.

They call only public ops and read no values, so they run on every device, give shapes on `meta`,
and can be traced and compiled.
"""

from workbench.sym.operators import (
    activations as activations,
    creation as creation,
    detection as detection,
    elementwise as elementwise,
    images as images,
    indexing as indexing,
    layers as layers,
    losses as losses,
    normalization as normalization,
    pooling as pooling,
    reductions as reductions,
    shaping as shaping,
)
