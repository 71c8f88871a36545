"""A stable merge sort in which every element finds its own place, so threads never cooperate.

An element's place in a sorted run is the number of elements that come before it. The first kernel
counts them within short runs. The second merges pairs of runs, counting by binary search.
"""

from __future__ import annotations

from workbench.kernels.backend import Launch
from workbench.kernels.cuda.commands import scratch
from workbench.kernels.cuda.gpu import Gpu, Kernel, Parameter

_FIRST_RUN = 32

_EACH_ELEMENT = """\
def kernel(keys, order, new_keys, new_order, run, length, count):
    element = index64(cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x)
    while element < count:
        row = quotient(element, length) * length
        column, key = element - row, keys[element]
{}
        new_keys[row + place] = key
        element += cuda.gridDim.x * cuda.blockDim.x
"""

_COUNT = """\
        start = column & -run
        place = start
        for other in range(start, where(start + run < length, start + run, length)):
            rival = keys[row + other]
            if rival < key or (rival == key and other < column):
                place += 1
        new_order[row + place] = column"""

_MERGE = """\
        start = (column & -run) ^ run
        is_second = start < column
        low, high = start, where(start + run < length, start + run, length)
        while low < high:
            middle = (low + high) >> 1
            rival = keys[row + middle]
            if rival < key or (rival == key and is_second):
                low = middle + 1
            else:
                high = middle
        place = column - where(is_second, run, 0) + low - start
        new_order[row + place] = order[element]"""

_PARAMETERS = (
    *(Parameter(name, "int64", True) for name in ("keys", "order", "new_keys", "new_order")),
    *(Parameter(name, "int64") for name in ("run", "length", "count")),
)
COUNT, MERGE = (Kernel(_EACH_ELEMENT.format(body), _PARAMETERS) for body in (_COUNT, _MERGE))


def sort(gpu: Gpu, rows: int, length: int) -> Launch:
    count, threads = rows * length, gpu.limits.threads
    grid, block = (min(-(-count // threads), gpu.limits.max_blocks), 1), (threads, 1)
    launches = [gpu.bind(COUNT, grid, block, [_FIRST_RUN, length, count])]
    width = _FIRST_RUN
    while width < length:
        launches.append(gpu.bind(MERGE, grid, block, [width, length, count]))
        width *= 2
    allocate = scratch(gpu.pool, [8 * count] * 2)

    def run(keys: int, order: int) -> int:
        buffers = allocate(keys)
        new_keys, new_order = (buffer.address for buffer in buffers)
        # The buffers change roles each time, and the last write must be to `order`.
        if len(launches) % 2:
            order, new_order = new_order, order
        for launch in launches:
            launch(keys, order, new_keys, new_order)
            keys, order, new_keys, new_order = new_keys, new_order, keys, order
        return 0

    return Launch(run)
