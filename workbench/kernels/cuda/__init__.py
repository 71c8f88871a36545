"""The CUDA back end: kernels compiled by numba-cuda, cached on disk, queued on one stream.

`loops`, `products` and `sorting` plan launches, with kernels that `elements` and `teams` print.
A `Gpu` runs them: `hardware` through the driver, or `simulator` as plain Python.
`chains` runs a compiled step's launches as one CUDA graph.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.kernels import cpu
from workbench.kernels.backend import Call, Launch
from workbench.kernels.cuda import chains, loops, pinned, products, sorting
from workbench.kernels.cuda.chains import can_chain as can_chain
from workbench.kernels.cuda.devices import open_gpu
from workbench.kernels.cuda.memory import DeviceStorage
from workbench.kernels.geometry import Contraction, Loop, count
from workbench.kernels.storage import Storage
from workbench.kernels.work import OpaqueWork
from workbench.spec import dtypes
from workbench.spec.devices import CPU, device
from workbench.spec.dtypes import dtype


def allocator(place: device, nbytes: int) -> Callable[[], Storage]:
    return open_gpu(place.index).pool.allocator(nbytes)


def loop(place: device, loop: Loop) -> Launch:
    gpu = open_gpu(place.index)
    if count(loop.kept) * max(count(loop.reduced), 1) > gpu.largest_loop:
        return gpu.with_deferred_faults(cpu.loop(CPU, loop), loop.body.name)
    return loops.loop(gpu, loop)


def suits(work: Contraction) -> bool:
    """A matrix kernel gains by reusing each value; a matrix times a vector has nothing to reuse."""
    return min(count(work.rows), count(work.columns)) > 1


def multiplies(type: dtype) -> bool:
    if type is dtypes.bfloat16:
        return open_gpu(None).capability >= (8, 0)
    return type.kind >= dtypes.Kind.FLOAT and type not in dtypes.RARE


def contraction(place: device, contraction: Contraction) -> Launch:
    return products.contraction(open_gpu(place.index), contraction, contraction.dtype)


def widening_contraction(place: device, contraction: Contraction) -> Launch:
    """`run(a, b, out)` multiplies half types on tensor cores, into float32."""
    launch = products.contraction(open_gpu(place.index), contraction, dtypes.float32)
    return Launch(lambda a, b, out: launch.run(a, b, 0, out), OpaqueWork("widening product", (2,)))


def sort(place: device, rows: int, length: int) -> Launch:
    gpu = open_gpu(place.index)
    if rows * length > gpu.largest_loop:
        return cpu.sort(CPU, rows, length)
    return sorting.sort(gpu, rows, length)


def read(storage: Storage, address: int, nbytes: int) -> NDArray[Any]:
    assert isinstance(storage, DeviceStorage)
    storage.gpu.raise_faults()
    return storage.gpu.download(address, nbytes) if nbytes else np.empty(0, np.uint8)


def write(storage: Storage, address: int, data: NDArray[Any]) -> None:
    assert isinstance(storage, DeviceStorage)
    if not pinned.queue_upload(storage.gpu, address, data.ctypes.data, data.nbytes):
        storage.gpu.upload(address, data)


def chain(place: device, calls: Sequence[Call]) -> Callable[..., int]:
    return chains.chain(open_gpu(place.index), calls)
