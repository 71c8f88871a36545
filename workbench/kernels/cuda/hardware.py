"""A real GPU, through the CUDA driver and cuBLAS.

We share the device's primary context and legacy default stream with Numba, CuPy and PyTorch, so
their kernels and ours see the same memory and run in order. CUDA also orders that stream with every
other one, unless it was made *non-blocking*. Where such a stream shares our memory, we order it.
"""

from __future__ import annotations

import contextlib
import ctypes
import struct
import threading
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cached_property, partial, update_wrapper
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench.kernels.cuda import biased, libraries, loader
from workbench.kernels.cuda.commands import Word
from workbench.kernels.cuda.gpu import (
    MAX_THREADS,
    STREAM,
    WARP,
    Gemm,
    Gpu,
    Kernel,
    Limits,
    Marker,
    Size2D,
)
from workbench.kernels.cuda.libraries import (
    COMPUTE_32F,
    COMPUTE_64F,
    DATA_TYPES,
    CudaError,
    KernelNode,
)
from workbench.kernels.cuda.memory import DeviceStorage
from workbench.spec import dtypes

# From cuda.h, cublas_api.h and library_types.h.
MULTIPROCESSORS, THREADS_PER_MULTIPROCESSOR, MAJOR, MINOR = 16, 39, 75, 76
OUT_OF_MEMORY, NOT_READY, CUBLAS_OUT_OF_MEMORY = 2, 600, 3
DEFAULT_ALGORITHM = -1
DISALLOW_REDUCED_PRECISION_REDUCTION = 16
STREAM_NON_BLOCKING, STREAM_PER_THREAD = 1, 2
HOST_PORTABLE = 1

_OLDEST_CAPABILITY = (7, 5)
_LARGEST_QUEUED_UPLOAD = 64 << 10
# Every argument gets eight bytes, whatever its size.
_CELLS = {"int32": "i4x", "uint32": "I4x", "int64": "q", "float32": "f4x", "float64": "d"}


class BoundKernel(NamedTuple):
    """For a graph. `fill(arguments)` writes the arguments to where `node` points."""

    node: KernelNode
    fill: Callable[[Sequence[Any]], None]
    can_fail: bool
    kept_alive: Any


class BoundProduct(NamedTuple):
    """A function of cuBLAS, and its arguments given a stream, its handle and the addresses."""

    function: Callable[..., int]
    arguments: Callable[..., tuple[Any, ...]]


class Hardware(Gpu):
    def __init__(self, index: int) -> None:
        self._driver = driver = libraries.driver()
        device, self._context, name = c_int(), c_void_p(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)

        def attribute(number: int) -> int:
            value = c_int()
            driver.cuDeviceGetAttribute(byref(value), number, device)
            return value.value

        capability = attribute(MAJOR), attribute(MINOR)
        if capability < _OLDEST_CAPABILITY:
            raise RuntimeError(
                f"{name.value.decode()} has compute capability {capability[0]}.{capability[1]}, "
                "and 7.5 or later is needed"
            )
        driver.cuDevicePrimaryCtxRetain(byref(self._context), device)
        self.driver = self._bound(driver)
        self._functions: dict[Kernel, c_void_p] = {}
        # ctypes lets other threads run during a call, while the driver reads the arguments.
        self.launching = threading.RLock()
        # To wait for the whole context is an error while one of its streams is being captured.
        self.capturing = threading.RLock()
        self.chains: weakref.WeakSet[Any] = weakref.WeakSet()
        # Arrays that we have borrowed, with the non-blocking streams that their owners work on.
        self._lenders: dict[object, tuple[object, int]] = {}
        self._ended_loans: list[int] = []
        resident = attribute(MULTIPROCESSORS) * attribute(THREADS_PER_MULTIPROCESSOR) // MAX_THREADS
        limits = Limits(MAX_THREADS, resident, max_blocks=1 << 16, warp=WARP)
        super().__init__(index, name.value.decode(), capability, limits)

    def _bound(self, library: Any) -> Any:
        """A library's functions, each of which makes this device current while it runs."""
        functions = {
            name: update_wrapper(partial(self._in_context, function), function, updated=())
            for name, function in vars(library).items()
        }
        return SimpleNamespace(**functions)

    def _in_context(self, function: Callable[..., int], *arguments: Any) -> int:
        callers = c_void_p()
        self._driver.cuCtxGetCurrent(byref(callers))
        if callers.value == self._context.value:
            return function(*arguments)
        try:
            self._driver.cuCtxSetCurrent(self._context)
            return function(*arguments)
        finally:
            # To other libraries, a thread that has no context is on the first device already.
            if callers or self.index:
                self._driver.cuCtxSetCurrent(callers)

    @cached_property
    def cublas(self) -> Any:
        return self._bound(libraries.cublas())

    def malloc(self, nbytes: int) -> int | None:
        if nbytes >= 1 << 63:  # ctypes would wrap it round.
            return None
        address = c_uint64()
        try:
            self.driver.cuMemAlloc_v2(byref(address), nbytes)
        except CudaError as error:
            if error.status == OUT_OF_MEMORY:
                return None
            raise
        return address.value

    def free(self, address: int) -> None:
        with self.capturing:
            self.driver.cuMemFree_v2(address)

    def malloc_host(self, nbytes: int) -> int:
        address = c_uint64()
        self.driver.cuMemHostAlloc(byref(address), nbytes, HOST_PORTABLE)
        return address.value

    def free_host(self, address: int) -> None:
        with self.capturing:
            self.driver.cuMemFreeHost(address)

    def upload_pinned(self, address: int, source: int, nbytes: int) -> None:
        self.queue("copy", self.driver.cuMemcpyHtoDAsync_v2, address, source, nbytes, STREAM)

    def release_graphs(self) -> None:
        with self.launching:
            for chain in self.chains:
                chain.graphs.clear()

    def memory_info(self) -> tuple[int, int]:
        free, total = c_size_t(), c_size_t()
        self.driver.cuMemGetInfo_v2(byref(free), byref(total))
        return free.value, total.value

    def upload(self, address: int, data: NDArray[Any]) -> None:
        if data.nbytes <= _LARGEST_QUEUED_UPLOAD:
            # The driver has read pageable memory by the time it returns. The array itself might
            # be pinned, but a fresh `bytes` is not.
            copy = self.driver.cuMemcpyHtoDAsync_v2
            self.queue("copy", copy, address, data.tobytes(), data.nbytes, STREAM)
        else:
            self.queue("copy", self.driver.cuMemcpyHtoD_v2, address, data.ctypes.data, data.nbytes)

    def download(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        data = np.empty(nbytes, np.uint8)
        self.queue("copy", self.driver.cuMemcpyDtoH_v2, data.ctypes.data, address, nbytes)
        return data

    def synchronize(self) -> None:
        with self.capturing:
            self.driver.cuCtxSynchronize()

    def wait_for(self, marker: Marker) -> None:
        assert isinstance(marker, _Event)
        self.driver.cuStreamWaitEvent(STREAM, marker.handle, 0)

    def _is_non_blocking(self, stream: int | None) -> bool:
        flags = c_uint()
        if stream not in (None, STREAM, STREAM_PER_THREAD):
            self.driver.cuStreamGetFlags(stream, byref(flags))
        return bool(flags.value & STREAM_NON_BLOCKING)

    def borrow(self, storage: DeviceStorage, stream: int | None) -> None:
        key = object()
        # Made first, so that an interrupt leaves no lender for ever.
        weakref.finalize(storage, self._give_back, key, storage.owner).atexit = False
        if stream not in (None, STREAM):
            self.record_event(stream).hold_back(STREAM)
            if self._is_non_blocking(stream):
                self._lenders[key] = storage.owner, stream  # The owner keeps its stream alive.

    def _give_back(self, key: object, owner: object) -> None:
        """The owner may reuse the memory on any stream, so it lives until our work is done."""
        self._lenders.pop(key, None)
        with contextlib.suppress(CudaError):  # In a forked child, or if the context is lost.
            self.record_event().wait()

    def lend(self, loan: object, stream: int) -> None:
        if stream != STREAM:
            self.record_event().hold_back(stream)
        # By the time that the loan ends its stream may have gone, so we wait for the whole device.
        if self._is_non_blocking(stream):
            weakref.finalize(loan, self._ended_loans.append, stream)

    def queue(self, attempt: str, function: Callable[..., int], *arguments: Any) -> None:
        """Call a function that queues work, in order with the streams that share our memory."""
        if self._ended_loans:
            with self.capturing:
                ended = len(self._ended_loans)  # More may end while we wait.
                self.synchronize()
                del self._ended_loans[:ended]
        if not self._lenders:
            return self.with_room(attempt, function, *arguments)
        lenders = list(self._lenders.values())
        streams = {stream for _, stream in lenders}
        for stream in streams:
            self.record_event(stream).hold_back(STREAM)
        try:
            return self.with_room(attempt, function, *arguments)
        finally:
            done = self.record_event()
            for stream in streams:
                done.hold_back(stream)

    def with_room(self, attempt: str, function: Callable[..., int], *arguments: Any) -> None:
        """Call a function that takes device memory for itself, which our pool may be holding."""
        try:
            function(*arguments)
            return
        except CudaError as error:
            is_cublas = function.__name__.startswith("cublas")
            shortage = CUBLAS_OUT_OF_MEMORY if is_cublas else OUT_OF_MEMORY
            if error.status != shortage:
                raise
        self.pool.make_room()
        try:
            function(*arguments)
        except CudaError as again:
            if again.status == shortage:
                raise self.pool.out_of_memory(f"Tried to {attempt}") from None
            raise

    def _function(self, kernel: Kernel) -> c_void_p:
        if kernel not in self._functions:
            image, entry = loader.machine_code(kernel, self.capability), loader.ENTRY.encode()
            driver, module, function = self.driver, c_void_p(), c_void_p()
            attempt = "load a kernel"
            self.with_room(attempt, driver.cuModuleLoadData, byref(module), image)
            self.with_room(attempt, driver.cuModuleGetFunction, byref(function), module, entry)
            self._functions[kernel] = function
        return self._functions[kernel]

    def bind(
        self, kernel: Kernel, grid: Size2D, block: Size2D, constants: Sequence[int]
    ) -> Callable[..., int]:
        cells = ["Q" if each.is_pointer else _CELLS[each.type] for each in kernel.parameters]
        given = len(cells) - len(constants)
        values = (c_uint64 * len(cells))()
        struct.pack_into("=" + "".join(cells[given:]), values, 8 * given, *constants)
        places = (c_void_p * len(cells))(
            *(ctypes.addressof(values) + 8 * n for n in range(len(cells)))
        )
        pack = struct.Struct("=" + "".join(cells[:given])).pack_into
        # Converted once, because ctypes passes its own types more quickly than Python's.
        sizes = map(c_uint, (*grid, 1, *block, 1, 0))
        function = self._function(kernel)
        call = (function, *sizes, c_void_p(STREAM), places, None)
        queue, launch, launching = self.queue, self.driver.cuLaunchKernel, self.launching

        def fill(arguments: Sequence[Any]) -> None:
            try:
                pack(values, 0, *arguments)
            except (OverflowError, struct.error):
                pack(values, 0, *map(_in_range, arguments, cells))

        def note(arguments: Sequence[Any]) -> None:
            node = KernelNode(function, *grid, 1, *block, 1, 0, ctypes.addressof(places))
            can_fail = any(each.name == "fault_word" for each in kernel.parameters)
            are_addresses = [each.is_pointer for each in kernel.parameters[:given]]
            bound = BoundKernel(node, fill, can_fail, places)
            arguments[-1].commands.note(bound, arguments, are_addresses)

        def run(*arguments: Any) -> int:
            if type(arguments[-1]) is Word:
                note(arguments)
                return 0
            with launching:
                fill(arguments)
                queue("launch a kernel", launch, *call)
            return 0

        return run

    @cached_property
    def _cublas_handle(self) -> c_void_p:
        handle = c_void_p()
        self.with_room("start cuBLAS", self.cublas.cublasCreate_v2, byref(handle))
        self.cublas.cublasSetMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION)
        return handle

    @cached_property
    def _workspace(self) -> tuple[int, int]:
        """Its address and size. Every product shares it, since they all run on the same stream."""
        nbytes = (32 if self.capability >= (9, 0) else 4) << 20  # As NVIDIA recommends.
        if (address := self.malloc(nbytes)) is None:
            raise CudaError("there is no room for a cuBLAS workspace", OUT_OF_MEMORY)
        return address, nbytes

    @cached_property
    def capture_tools(self) -> tuple[c_void_p, c_void_p]:
        """A stream to capture products from, as the default one cannot be, and its cuBLAS handle.

        Without a workspace, cuBLAS would allocate within the graph, which a child graph may not.
        """
        stream, handle, cublas, workspace = c_void_p(), c_void_p(), self.cublas, self._workspace
        cublas.cublasCreate_v2(byref(handle))
        cublas.cublasSetMathMode(handle, DISALLOW_REDUCED_PRECISION_REDUCTION)
        # While any other kind of stream is being captured, nobody may use the default one.
        self.driver.cuStreamCreate(byref(stream), STREAM_NON_BLOCKING)
        cublas.cublasSetStream_v2(handle, stream)  # First, because it resets the workspace.
        cublas.cublasSetWorkspace_v2(handle, *workspace)
        return stream, handle

    @cached_property
    def _cublas_lt(self) -> tuple[Any, c_void_p]:
        library, handle = self._bound(libraries.cublas_lt()), c_void_p()
        library.cublasLtCreate(byref(handle))
        return library, handle

    def _bind_product(self, product: BoundProduct) -> Callable[..., None]:
        handle = self._cublas_handle

        def run(*addresses: Any) -> None:
            if type(addresses[-1]) is Word:
                addresses[-1].commands.note(product, addresses, [True] * len(addresses))
                return
            with self.launching:
                arguments = product.arguments(STREAM, handle, *addresses)
                self.queue("multiply with cuBLAS", product.function, *arguments)

        return run

    def bind_biased_gemm(self, gemm: Gemm) -> Callable[[int, int, int, int], None] | None:
        if gemm.dtype not in biased.TYPES or gemm.result_dtype is not gemm.dtype or gemm.batch > 1:
            return None
        try:
            library, handle = self._cublas_lt
            product = biased.BiasedProduct(library, handle, self._workspace, gemm)
        except CudaError:
            return None

        def arguments(stream: Any, _: c_void_p, *addresses: int) -> tuple[Any, ...]:
            return product.arguments(stream, *addresses)

        return self._bind_product(BoundProduct(library.cublasLtMatmul, arguments))

    def bind_gemm(self, gemm: Gemm) -> Callable[[int, int, int], None]:
        # Half types are summed in float32, on tensor cores. float32 itself is not cut to TF32.
        is_double = gemm.dtype.to_real() is dtypes.float64
        factor = (ctypes.c_double if is_double else c_float) * 2  # Real, then imaginary.
        alpha, beta = factor(1, 0), factor(gemm.accumulates, 0)
        head = (gemm.a.is_transposed, gemm.b.is_transposed, gemm.m, gemm.n, gemm.k, alpha)
        tail = (gemm.batch, COMPUTE_64F if is_double else COMPUTE_32F, DEFAULT_ALGORITHM)
        of_a, of_b, of_c = (
            (DATA_TYPES[type], each.leading, each.batch_stride)
            for each, type in (
                (gemm.a, gemm.dtype),
                (gemm.b, gemm.dtype),
                (gemm.c, gemm.result_dtype),
            )
        )

        def arguments(_: Any, handle: c_void_p, a: int, b: int, c: int) -> tuple[Any, ...]:
            return (handle, *head, a, *of_a, b, *of_b, beta, c, *of_c, *tail)

        return self._bind_product(
            BoundProduct(self.cublas.cublasGemmStridedBatchedEx_64, arguments)
        )

    def record_event(self, stream: int = STREAM) -> Marker:
        return _Event(self, stream)


def _in_range(argument: Any, cell: str) -> Any:
    """`struct` refuses a float that is too large for float32, where a tensor holds infinity."""
    if cell == "q" and not -(1 << 63) <= argument < 1 << 63:
        raise OverflowError(f"{argument} is too large for int64")
    return c_float(argument).value if cell == _CELLS["float32"] else argument


def _destroy_event(driver: Any, handle: c_void_p) -> None:
    """This fails only in a forked child, or if the context is lost."""
    if handle:
        with contextlib.suppress(CudaError):
            driver.cuEventDestroy_v2(handle)


class _Event(Marker):
    def __init__(self, gpu: Hardware, stream: int) -> None:
        self.gpu, self.handle = gpu, c_void_p()
        weakref.finalize(self, _destroy_event, gpu.driver, self.handle).atexit = False
        gpu.driver.cuEventCreate(byref(self.handle), 0)
        gpu.driver.cuEventRecord(self.handle, stream)

    def is_reached(self) -> bool:
        try:
            self.gpu.driver.cuEventQuery(self.handle)
        except CudaError as error:
            if error.status == NOT_READY:
                return False
            raise
        return True

    def wait(self) -> None:
        self.gpu.driver.cuEventSynchronize(self.handle)

    def hold_back(self, stream: int) -> None:
        self.gpu.driver.cuStreamWaitEvent(stream, self.handle, 0)

    def milliseconds_since(self, start: _Event) -> float:
        elapsed = c_float()
        self.gpu.driver.cuEventElapsedTime_v2(byref(elapsed), start.handle, self.handle)
        return elapsed.value
