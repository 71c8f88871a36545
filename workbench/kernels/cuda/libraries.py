"""The few C functions of the CUDA driver and of cuBLAS that we call, through ctypes.

Each returns a status, and raises `CudaError` unless that is zero.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from workbench import system
from workbench.spec import dtypes

Pointer, DeviceAddress = c_void_p, c_uint64

DRIVER: dict[str, list[Any]] = {
    "cuInit": [c_uint],
    "cuDriverGetVersion": [Pointer],
    "cuDeviceGetCount": [Pointer],
    "cuDeviceGet": [Pointer, c_int],
    "cuDeviceGetName": [Pointer, c_int, c_int],
    "cuDeviceGetAttribute": [Pointer, c_int, c_int],
    "cuDevicePrimaryCtxRetain": [Pointer, c_int],
    "cuCtxGetCurrent": [Pointer],
    "cuCtxSetCurrent": [Pointer],
    "cuCtxSynchronize": [],
    "cuMemAlloc_v2": [Pointer, c_size_t],
    "cuMemFree_v2": [DeviceAddress],
    "cuMemHostAlloc": [Pointer, c_size_t, c_uint],
    "cuMemFreeHost": [Pointer],
    "cuMemGetInfo_v2": [Pointer, Pointer],
    "cuMemcpyHtoD_v2": [DeviceAddress, Pointer, c_size_t],
    "cuMemcpyHtoDAsync_v2": [DeviceAddress, Pointer, c_size_t, Pointer],
    "cuMemcpyDtoH_v2": [Pointer, DeviceAddress, c_size_t],
    "cuPointerGetAttribute": [Pointer, c_int, DeviceAddress],
    "cuModuleLoadData": [Pointer, Pointer],
    "cuModuleGetFunction": [Pointer, Pointer, Pointer],
    "cuLaunchKernel": [Pointer, *[c_uint] * 7, Pointer, Pointer, Pointer],
    "cuEventCreate": [Pointer, c_uint],
    "cuEventRecord": [Pointer, Pointer],
    "cuEventQuery": [Pointer],
    "cuEventSynchronize": [Pointer],
    "cuEventElapsedTime_v2": [Pointer, Pointer, Pointer],
    "cuEventDestroy_v2": [Pointer],
    "cuStreamWaitEvent": [Pointer, Pointer, c_uint],
    "cuStreamCreate": [Pointer, c_uint],
    "cuStreamGetFlags": [Pointer, Pointer],
    "cuStreamBeginCapture_v2": [Pointer, c_int],
    "cuStreamEndCapture": [Pointer, Pointer],
    "cuGraphCreate": [Pointer, c_uint],
    "cuGraphAddKernelNode_v2": [Pointer, Pointer, Pointer, c_size_t, Pointer],
    "cuGraphAddChildGraphNode": [Pointer, Pointer, Pointer, c_size_t, Pointer],
    "cuGraphInstantiateWithFlags": [Pointer, Pointer, c_uint64],
    "cuGraphExecKernelNodeSetParams_v2": [Pointer, Pointer, Pointer],
    "cuGraphExecChildGraphNodeSetParams": [Pointer, Pointer, Pointer],
    "cuGraphLaunch": [Pointer, Pointer],
    "cuGraphExecDestroy": [Pointer],
    "cuGraphDestroy": [Pointer],
}

_MATRIX = [Pointer, c_int, c_int64, c_int64]  # Address, dtype, leading dimension, batch stride.
CUBLAS: dict[str, list[Any]] = {
    "cublasCreate_v2": [Pointer],
    "cublasSetMathMode": [Pointer, c_int],
    "cublasSetStream_v2": [Pointer, Pointer],
    "cublasSetWorkspace_v2": [Pointer, Pointer, c_size_t],
    "cublasGemmStridedBatchedEx_64": [
        *(Pointer, c_int, c_int, c_int64, c_int64, c_int64),  # Handle, transposes, m, n, k.
        *(Pointer, *_MATRIX, *_MATRIX, Pointer, *_MATRIX),  # Alpha, a, b, beta, c.
        *(c_int64, c_int, c_int),  # Batch count, compute type, algorithm.
    ],
}
CUBLAS_LT: dict[str, list[Any]] = {
    "cublasLtCreate": [Pointer],
    "cublasLtMatmulDescCreate": [Pointer, c_int, c_int],
    "cublasLtMatmulDescSetAttribute": [Pointer, c_int, Pointer, c_size_t],
    "cublasLtMatmulDescDestroy": [Pointer],
    "cublasLtMatrixLayoutCreate": [Pointer, c_int, c_uint64, c_uint64, c_int64],
    "cublasLtMatrixLayoutDestroy": [Pointer],
    "cublasLtMatmulPreferenceCreate": [Pointer],
    "cublasLtMatmulPreferenceSetAttribute": [Pointer, c_int, Pointer, c_size_t],
    "cublasLtMatmulPreferenceDestroy": [Pointer],
    "cublasLtMatmulAlgoGetHeuristic": [*[Pointer] * 7, c_int, Pointer, Pointer],
    "cublasLtMatmul": [*[Pointer] * 14, c_size_t, Pointer],
}

# From cublas_api.h and library_types.h.
COMPUTE_32F, COMPUTE_64F = 68, 70
DATA_TYPES = {
    dtypes.float16: 2,
    dtypes.bfloat16: 14,
    dtypes.float32: 0,
    dtypes.float64: 1,
    dtypes.complex64: 4,
    dtypes.complex128: 5,
}

_OLDEST_DRIVER = 13000


class KernelNode(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v2`: what `cuLaunchKernel` takes, for a node of a graph."""

    _fields_ = (
        ("func", Pointer),
        *((f"{size}Dim{axis}", c_uint) for size in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        *((name, Pointer) for name in ("kernelParams", "extra", "kern", "ctx")),
    )


class CudaError(RuntimeError):
    """A call into the driver or cuBLAS returned this `status`."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def load_driver() -> Any:
    try:
        return ctypes.CDLL(system.CUDA_DRIVER)
    except OSError:
        raise RuntimeError("no NVIDIA driver is installed") from None


def toolkit_file(name: str) -> Path:
    """A library of NVIDIA's, from a wheel, a conda environment or the system's toolkit."""
    from cuda import pathfinder

    try:
        return Path(pathfinder.load_nvidia_dynamic_lib(name).abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise RuntimeError(
            f'NVIDIA\'s {name} library is not installed: pip install ".[cuda]" in a clone'
        ) from None


def load_library(name: str) -> Any:
    return ctypes.CDLL(str(toolkit_file(name)))


def _declare(
    library: Any, signatures: dict[str, list[Any]], explain: Callable[[int], bytes]
) -> Any:
    def check(status: int, function: Any, arguments: Any) -> int:
        if status:
            raise CudaError(
                f"CUDA error in {function.__name__}: {explain(status).decode()}", status
            )
        return 0

    functions = SimpleNamespace()
    for name, parameters in signatures.items():
        function = getattr(library, name)
        function.argtypes, function.restype, function.errcheck = parameters, c_int, check
        setattr(functions, name, function)
    return functions


@cache
def driver() -> Any:
    library = load_driver()

    def explain(status: int) -> bytes:
        text = c_char_p()
        library.cuGetErrorString(status, byref(text))
        return text.value or b"status %d" % status

    version = c_int()
    library.cuDriverGetVersion(byref(version))
    if version.value < _OLDEST_DRIVER:
        found = f"{version.value // 1000}.{version.value % 1000 // 10}"
        raise RuntimeError(f"the NVIDIA driver supports CUDA {found}, and 13.0 or later is needed")
    functions = _declare(library, DRIVER, explain)
    functions.cuInit(0)
    return functions


@cache
def cublas() -> Any:
    library = load_library("cublas")
    library.cublasGetStatusString.restype = c_char_p
    return _declare(library, CUBLAS, library.cublasGetStatusString)


@cache
def cublas_lt() -> Any:
    library = load_library("cublasLt")
    library.cublasLtGetStatusString.restype = c_char_p
    return _declare(library, CUBLAS_LT, library.cublasLtGetStatusString)
