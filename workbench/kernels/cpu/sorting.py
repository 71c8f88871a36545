"""Bind the sort kernel to a size."""

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import pool
from workbench.spec.devices import device


def sort(place: device, rows: int, length: int) -> Launch:
    from workbench.kernels.cpu import loader

    kernel = loader.handwritten("merge_sort", "make_sort")
    work = 8 * rows * length * length.bit_length()
    return Launch(pool.bind(kernel, [length], [False, False], rows, work))
