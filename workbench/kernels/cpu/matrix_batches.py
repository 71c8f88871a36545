"""Bind the kernels of `small_matrices.py` to their operands' shapes and strides.

Every operand is a batch of matrices: a status is 1 x 1. The layout is the size of the batch and its
number of axes; for each operand, the rows, the columns and their strides; and for each axis of the
batch, its size and each operand's stride. Strides are in bytes.
"""

import math
from collections.abc import Sequence

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool
from workbench.kernels.geometry import Axis, simplify
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.work import OpaqueWork
from workbench.spec import shapes
from workbench.spec.spec import Spec

LANES = 8  # The matrices in a group.
LARGEST = 32  # With more rows or columns, a group outgrows the first cache and LAPACK is quicker.
OPERANDS = 4


@uninterrupted()  # It may be the first to import the compiler.
def bind(
    name: str, settings: Sequence[bool], inputs: Sequence[Spec], results: Sequence[Spec]
) -> Launch:
    """The kernel of this name, for matrices whose batches broadcast."""
    from workbench.kernels.cpu import loader

    specs = [*inputs, *results]
    batch = shapes.broadcast(spec.shape[:-2] for spec in specs)
    padded = specs + [specs[0]] * (OPERANDS - len(specs))
    strides = [
        [step * spec.dtype.itemsize for step in spec.strides_over(batch + spec.shape[-2:])]
        for spec in padded
    ]
    axes = [Axis(size, tuple(each[dim] for each in strides)) for dim, size in enumerate(batch)]
    merged, count = simplify(axes, [len(inputs)]), math.prod(batch)
    layout = [count, len(merged)]
    for spec, steps in zip(padded, strides, strict=True):
        layout += [*spec.shape[-2:], *steps[-2:]]
    for size, between in merged:
        layout += [size, *between]
    dtype, sizes = specs[0].dtype.name, (LANES, LARGEST, OPERANDS)
    kernel = loader.handwritten("small_matrices", "make", sizes, name, dtype, *settings)
    rows = specs[0].shape[-2]
    work = count * (rows + 8) * sum(math.prod(spec.shape[-2:]) for spec in inputs)
    run = pool.bind(kernel, layout, [False] * len(specs), -(-count // LANES), work)
    return Launch(run, OpaqueWork(name, tuple(range(len(inputs), len(specs)))))
