"""A GPU made of host memory, which runs the printed kernels as plain Python.

Numba's simulator gives every CUDA thread a Python thread, at up to half a millisecond each. Our
kernels loop over whatever their grid leaves undone, so by default the grid is a single thread.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.kernels.cpu import host_memory as host_memory
from workbench.kernels.cuda.gpu import STREAM, Gemm, Gpu, Kernel, Limits, Marker, Matrix, Size2D
from workbench.kernels.cuda.interpreted import VOCABULARY, pointer
from workbench.kernels.printer import define
from workbench.spec import dtypes

_ORIGIN, _ONE = SimpleNamespace(x=0, y=0), SimpleNamespace(x=1, y=1)
_ONLY_THREAD = SimpleNamespace(threadIdx=_ORIGIN, blockIdx=_ORIGIN, blockDim=_ONE, gridDim=_ONE)
_ONE_THREAD = Limits(threads=1, resident_blocks=1, max_blocks=1)
_host_blocks: dict[int, NDArray[np.uint8]] = {}


class Simulator(Gpu):
    def __init__(
        self,
        limits: Limits = _ONE_THREAD,
        largest_loop: float = 1024,
        total_memory: int = 4 << 30,
    ) -> None:
        self.largest_loop = largest_loop
        self._total_memory = self._free_memory = total_memory
        self._blocks: dict[int, NDArray[np.uint8]] = {}
        super().__init__(0, "Simulator", (9, 0), limits)

    def malloc(self, nbytes: int) -> int | None:
        if nbytes > self._free_memory:
            return None
        block = np.empty(nbytes, np.uint8)
        self._blocks[block.ctypes.data] = block
        self._free_memory -= nbytes
        return int(block.ctypes.data)

    def free(self, address: int) -> None:
        self._free_memory += self._blocks.pop(address).nbytes

    def malloc_host(self, nbytes: int) -> int:
        block = np.empty(nbytes, np.uint8)
        _host_blocks[block.ctypes.data] = block
        return int(block.ctypes.data)

    def free_host(self, address: int) -> None:
        del _host_blocks[address]

    def upload_pinned(self, address: int, source: int, nbytes: int) -> None:
        self.upload(address, host_memory.read(None, source, nbytes))

    def memory_info(self) -> tuple[int, int]:
        return self._free_memory, self._total_memory

    def upload(self, address: int, data: NDArray[Any]) -> None:
        host_memory.read(None, address, data.nbytes)[:] = data.reshape(-1).view(np.uint8)

    def download(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        return host_memory.read(None, address, nbytes).copy()

    def synchronize(self) -> None:
        """Each kernel has finished by the time its launch returns."""

    def bind(
        self, kernel: Kernel, grid: Size2D, block: Size2D, constants: Sequence[int]
    ) -> Callable[..., int]:
        function = _function(kernel.source)
        if math.prod(grid + block) > 1:
            function = _on_threads(function, grid, block)
        parameters = kernel.parameters[: len(kernel.parameters) - len(constants)]

        @np.errstate(all="ignore")
        def run(*arguments: Any) -> int:
            values = [
                pointer(argument, VOCABULARY[each.type])
                if each.is_pointer
                else np.dtype(each.type).type(argument)
                for argument, each in zip(arguments, parameters, strict=True)
            ]
            function(*values, *constants)
            return 0

        return run

    def bind_gemm(self, gemm: Gemm) -> Callable[[int, int, int], None]:
        wide = dtypes.in_registers(gemm.dtype).numpy

        def view(
            address: int, matrix: Matrix, type: dtypes.dtype, rows: int, columns: int
        ) -> NDArray[Any]:
            shape, size = (gemm.batch, rows, columns), type.itemsize
            steps = (matrix.leading, 1) if matrix.is_transposed else (1, matrix.leading)
            strides = [size * step for step in (matrix.batch_stride, *steps)]
            reach = sum((count - 1) * stride for count, stride in zip(shape, strides, strict=True))
            memory = host_memory.read(None, address, reach + size)
            return np.ndarray(shape, type.numpy, memory, 0, strides)

        @np.errstate(all="ignore")
        def run(a: int, b: int, c: int) -> None:
            left = view(a, gemm.a, gemm.dtype, gemm.m, gemm.k)
            right = view(b, gemm.b, gemm.dtype, gemm.k, gemm.n)
            product = left.astype(wide, copy=False) @ right.astype(wide, copy=False)
            out = view(c, gemm.c, gemm.result_dtype, gemm.m, gemm.n)
            out[...] = product + out.astype(wide) if gemm.accumulates else product

        return run

    def record_event(self, stream: int = STREAM) -> Marker:
        return _Moment()


@cache
def _function(source: str) -> Any:
    return define(source, {**VOCABULARY, "cuda": _ONLY_THREAD})


def _on_threads(function: Any, grid: Size2D, block: Size2D) -> Any:
    from numba import cuda
    from numba.cuda.simulator.kernel import FakeCUDAKernel

    # Numba looks for `cuda` among a kernel's globals, and puts the running thread's view there.
    threaded = FunctionType(function.__code__, {**function.__globals__, "cuda": cuda})
    called = FakeCUDAKernel(threaded, device=True)

    @np.errstate(all="ignore")  # Each thread has a setting of its own.
    def entry(*arguments: Any) -> None:
        called(*arguments)

    return FakeCUDAKernel(entry, device=False)[grid, block]


class _Moment(Marker):
    def __init__(self) -> None:
        self.seconds = time.perf_counter()

    def is_reached(self) -> bool:
        return True

    def wait(self) -> None:
        """The simulator is never behind the host."""

    def hold_back(self, stream: int) -> None:
        """The simulator has only one stream."""

    def milliseconds_since(self, start: _Moment) -> float:
        return 1000 * (self.seconds - start.seconds)
