"""Bind the sort kernel to a size."""

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool
from workbench.spec.devices import device


def sort(place: device, rows: int, length: int) -> Launch:
    from workbench.kernels.cpu import loader

    kernel = loader.handwritten("radix_sort", "make_sort")
    work = 32 * rows * length
    return Launch(pool.bind(kernel, [length], [False, False], rows, work))
