"""A stand-in for the CUDA driver and cuBLAS, behind real C function pointers.

Device memory is host memory, kernels are PTX that `ptx_machine` runs, and products are NumPy's.
Work is queued and runs only when something waits for it, so a missing wait gives stale values.
Each function checks its arguments as NVIDIA's documentation describes.
"""

import bisect
import ctypes
import functools
import threading
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint64, c_void_p
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from support.mock_cublas_lt import MockCublasLt
from support.mock_graphs import LEGACY, MockGraphs
from support.ptx_machine import Program
from workbench.kernels.cuda import libraries

OUT_OF_MEMORY, NO_DEVICE, NOT_READY, UNKNOWN = 2, 100, 600, 999
# For each cudaDataType: its elements, the type of alpha and beta, and its cublasComputeType_t.
GEMM_TYPES = {
    2: (np.float16, np.float32, 68),
    14: (ml_dtypes.bfloat16, np.float32, 68),
    0: (np.float32, np.float32, 68),
    1: (np.float64, np.float64, 70),
    4: (np.complex64, np.complex64, 68),
    5: (np.complex128, np.complex128, 70),
}
CUBLAS_EXECUTION_FAILED = 13
_NEEDS_NO_CONTEXT = (
    *("cuInit", "cuDriver", "cuDevice", "cuCtxSet", "cuCtxGet", "cuGetError", "cuPointer"),
    *("cuEventDestroy", "cuGraphDestroy", "cuGraphExecDestroy"),
)
_program = functools.cache(Program)


def host_array(address, dtype, count):
    memory = (ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memory, dtype)


class MockCuda(MockGraphs, MockCublasLt):
    def __init__(self, devices=1, total_memory=8 << 20, version=13000, capability=(9, 0)):
        super().__init__()
        self.devices, self.version, self.capability = devices, version, capability
        self.total_memory = self.free_memory = total_memory
        self.calls, self.errors, self.queue, self.gemms, self.waits = [], [], [], [], []
        self.blocks, self.starts, self.modules, self.events = {}, [], [], {}
        self.pinned, self.descriptions = {}, {}
        self.finished, self.thread, self.cublas = 0, threading.local(), {}
        signatures = {**libraries.DRIVER, **libraries.CUBLAS, "cuGetErrorString": [c_int, c_void_p]}
        signatures |= libraries.CUBLAS_LT
        self.library = SimpleNamespace(cublasGetStatusString=lambda status: b"cuBLAS failed")
        self.library.cublasLtGetStatusString = self.library.cublasGetStatusString
        for name, parameters in signatures.items():
            function = ctypes.CFUNCTYPE(c_int, *parameters)(functools.partial(self._call, name))
            function.__name__ = name
            setattr(self.library, name, function)

    def _call(self, name, *arguments):
        self.calls.append(name)
        try:
            assert name.startswith(_NEEDS_NO_CONTEXT) or self.thread.device >= 0
            return self._refusal(name) or getattr(self, name)(*arguments) or 0
        except Exception as error:  # It cannot pass through C.
            self.errors.append(error)
            return UNKNOWN

    def _drain(self):
        while self.queue:
            self.queue.pop(0)()
            self.finished += 1

    def _block_at(self, address, size):
        start = self.starts[bisect.bisect(self.starts, address) - 1]
        block = self.blocks[start]
        assert start <= address <= start + block.size - size, "outside allocated device memory"
        return block

    def cuGetErrorString(self, status, text):
        self.message = (
            b"no CUDA-capable device" if status == NO_DEVICE else repr(self.errors).encode()
        )
        c_char_p.from_address(text).value = self.message

    def cuInit(self, flags):
        assert flags == 0
        return 0 if self.devices else NO_DEVICE

    def cuDriverGetVersion(self, version):
        c_int.from_address(version).value = self.version

    def cuDeviceGetCount(self, count):
        c_int.from_address(count).value = self.devices

    def cuDeviceGet(self, device, ordinal):
        assert 0 <= ordinal < self.devices
        c_int.from_address(device).value = ordinal

    def cuDeviceGetName(self, name, length, device):
        (ctypes.c_char * length).from_address(name).value = b"Mock %d" % device

    def cuDeviceGetAttribute(self, value, attribute, device):
        known = {16: 2, 39: 512, 75: self.capability[0], 76: self.capability[1]}
        c_int.from_address(value).value = known[attribute]

    def cuDevicePrimaryCtxRetain(self, context, device):
        c_void_p.from_address(context).value = (1 << 40) + device

    def cuCtxSetCurrent(self, context):
        self.thread.device = context - (1 << 40) if context else -1

    def cuCtxGetCurrent(self, context):
        device = getattr(self.thread, "device", -1)
        c_void_p.from_address(context).value = (1 << 40) + device if device >= 0 else None

    def cuStreamGetFlags(self, stream, flags):
        c_int.from_address(flags).value = self.streams[stream].flags

    def cuCtxSynchronize(self):
        self._drain()

    def cuMemAlloc_v2(self, address, size):
        assert size > 0
        if size > self.free_memory:
            return OUT_OF_MEMORY
        memory = np.full(size + 256, 0xFF, np.uint8)
        start = c_uint64.from_address(address).value = -(-memory.ctypes.data // 256) * 256
        self.blocks[start] = SimpleNamespace(size=size, memory=memory, device=self.thread.device)
        bisect.insort(self.starts, start)
        self.free_memory -= size
        return 0

    def cuMemFree_v2(self, address):
        self.free_memory += self.blocks.pop(address).size
        self.starts.remove(address)

    def cuMemGetInfo_v2(self, free, total):
        c_size_t.from_address(free).value = self.free_memory
        c_size_t.from_address(total).value = self.total_memory

    def cuPointerGetAttribute(self, value, attribute, address):
        assert attribute == 9
        c_int.from_address(value).value = self._block_at(address, 1).device

    def cuMemcpyHtoDAsync_v2(self, target, source, size, stream):
        assert stream == 1
        self._block_at(target, size)
        is_pinned = any(0 <= source - at < block.size for at, block in self.pinned.items())
        data = source if is_pinned else ctypes.string_at(source, size)
        self.queue.append(functools.partial(ctypes.memmove, target, data, size))

    def cuMemHostAlloc(self, address, size, flags):
        assert flags == 1 and size > 0
        block = np.full(size, 0xFF, np.uint8)
        self.pinned[block.ctypes.data] = block
        c_void_p.from_address(address).value = block.ctypes.data

    def cuMemFreeHost(self, address):
        del self.pinned[address]

    def cuMemcpyHtoD_v2(self, target, source, size):
        self.cuMemcpyHtoDAsync_v2(target, source, size, 1)
        self._drain()

    def cuMemcpyDtoH_v2(self, target, source, size):
        self._block_at(source, size)
        self._drain()
        ctypes.memmove(target, source, size)

    def cuModuleLoadData(self, module, image):
        self.modules.append((_program(ctypes.string_at(image).decode()), self.thread.device))
        c_void_p.from_address(module).value = len(self.modules)

    def cuModuleGetFunction(self, function, module, name):
        assert ctypes.string_at(name).decode() == self.modules[module - 1][0].name
        c_void_p.from_address(function).value = module

    def cuLaunchKernel(self, function, *rest):
        shared_bytes, stream, places, extra = rest[6:]
        assert stream == LEGACY
        self.queue.append(self._kernel(function, rest[:6], shared_bytes, places, extra))

    def _kernel(self, function, sizes, shared_bytes, places, extra):
        grid, block, (program, device) = sizes[:3], sizes[3:], self.modules[function - 1]
        assert (device, shared_bytes, extra) == (self.thread.device, 0, None)
        assert min(grid + block) > 0 and np.prod(block) <= 1024 and max(grid[1:]) < 1 << 16
        arguments = [
            int.from_bytes(
                ctypes.string_at(c_void_p.from_address(places + 8 * n).value, size), "little"
            )
            for n, size in enumerate(program.parameters)
        ]

        def check_access(address, size):
            assert self._block_at(address, size).device == device

        return lambda: program.launch(grid, block, arguments, check_access)

    def cuEventCreate(self, event, flags):
        assert flags == 0
        handle = c_void_p.from_address(event).value = len(self.calls)
        self.events[handle] = None

    def cuEventRecord(self, event, stream):
        self.events[event] = SimpleNamespace(stream=stream, after=self.finished + len(self.queue))

    def cuEventQuery(self, event):
        return 0 if self.finished >= self.events[event].after else NOT_READY

    def cuEventSynchronize(self, event):
        self._drain()

    def cuEventElapsedTime_v2(self, milliseconds, start, end):
        """Each piece of work takes one millisecond."""
        c_float.from_address(milliseconds).value = self.events[end].after - self.events[start].after
        return self.cuEventQuery(start) or self.cuEventQuery(end)

    def cuEventDestroy_v2(self, event):
        del self.events[event]

    def cuStreamWaitEvent(self, stream, event, flags):
        assert flags == 0
        self.waits.append((stream, self.events[event].stream))

    def cublasCreate_v2(self, handle):
        made = SimpleNamespace(device=self.thread.device, stream=LEGACY, workspace=None, mode=0)
        self._new(handle, self.cublas, made)

    def cublasSetMathMode(self, handle, mode):
        self.cublas[handle].mode = mode

    def cublasSetStream_v2(self, handle, stream):
        assert self.streams[stream].device == self.cublas[handle].device
        self.cublas[handle].stream, self.cublas[handle].workspace = stream, None

    def cublasSetWorkspace_v2(self, handle, workspace, size):
        assert workspace % 256 == 0 and size >= 16 << 10
        self.cublas[handle].workspace = workspace, size

    def cublasGemmStridedBatchedEx_64(self, handle, flips_a, flips_b, m, n, k, *rest):
        (alpha, a, b), (beta, c) = (rest[0], rest[1:5], rest[5:9]), (rest[9], rest[10:14])
        batch, compute_type, algorithm = rest[14:]
        handle = self.cublas[handle]
        assert handle.device == self.thread.device and a[1] == b[1]
        assert a[1] == c[1] or (a[1] in (2, 14) and c[1] == 0)
        assert (compute_type, algorithm) == (GEMM_TYPES[a[1]][2], -1) and min(m, n, k, batch) > 0
        assert handle.mode == 16, "partial sums may be rounded to the result's type"
        assert batch == 1 or c[3] != 0, "the results must not overlap"
        return self._gemm(handle, flips_a, flips_b, m, n, k, alpha, a, b, beta, c, batch)

    def _gemm(self, handle, flips_a, flips_b, m, n, k, alpha, a, b, beta, c, batch, bias=None):
        element, factor, _ = GEMM_TYPES[a[1]]
        alpha, beta = (host_array(each, factor, 1)[0] for each in (alpha, beta))

        def matrices(address, type, leading, batch_stride, rows, columns):
            element = GEMM_TYPES[type][0]
            assert (
                leading >= rows and batch_stride >= 0 and address % np.dtype(element).itemsize == 0
            )
            number, row, column = np.indices((batch, rows, columns))
            index = number * batch_stride + row + column * leading
            memory = host_array(address, element, index.max() + 1)
            self._block_at(address, memory.nbytes)
            return memory, index

        def operand(description, is_flipped, rows, columns):
            assert is_flipped in (0, 1)
            memory, index = matrices(
                *description, *((columns, rows) if is_flipped else (rows, columns))
            )
            return memory[index.swapaxes(1, 2) if is_flipped else index].astype(factor)

        def multiply():
            if handle.workspace:
                assert self._block_at(*handle.workspace).device == handle.device
            result = alpha * operand(a, flips_a, m, k) @ operand(b, flips_b, k, n)
            if bias:
                result += operand((bias, c[1], m, 0), False, m, 1)
            memory, index = matrices(*c, m, n)
            memory[index] = result + beta * memory[index].astype(factor) if beta else result

        self.gemms.append(SimpleNamespace(a=a[0], b=b[0], c=c[0], batch=batch, element=element))
        if handle.stream == LEGACY:
            return self.queue.append(multiply)
        nodes = [] if handle.workspace else [("allocation", [])]
        nodes += [("kernel", [])] * bool((a[0] | b[0] | c[0]) % 16) + [("kernel", [multiply])]
        return 0 if self._capture(handle.stream, *nodes) else CUBLAS_EXECUTION_FAILED
