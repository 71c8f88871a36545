"""Find the GPUs, or say what is missing."""

from __future__ import annotations

import importlib.util
import os
import threading
from ctypes import byref, c_int

from workbench.kernels.cuda import libraries
from workbench.kernels.cuda.gpu import Gpu
from workbench.spec.devices import current_gpu

DEVICE_ORDINAL = 9
_PACKAGES = {"numba_cuda": "numba-cuda", "cuda.pathfinder": "cuda-pathfinder"}

opened: dict[int, Gpu] = {}
_opening = threading.Lock()


def is_simulated() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") not in ("", "0")


def _count_or_raise() -> int:
    if is_simulated():
        return 1
    count = c_int()
    libraries.driver().cuDeviceGetCount(byref(count))
    if not count.value:
        raise RuntimeError("the NVIDIA driver found no GPU")
    for module, package in _PACKAGES.items():
        if not (
            importlib.util.find_spec(module.split(".")[0]) and importlib.util.find_spec(module)
        ):
            raise RuntimeError(f'{package} is not installed: pip install ".[cuda]" in a clone')
    return count.value


def device_count() -> int:
    try:
        return _count_or_raise()
    except RuntimeError:
        return 0


def open_gpu(index: int | None) -> Gpu:
    """The device with this number, which is set up the first time that it is asked for."""
    index = current_gpu.index if index is None else index
    with _opening:
        if index not in opened:
            opened[index] = _open(index)
        return opened[index]


def _open(index: int) -> Gpu:
    try:
        count = _count_or_raise()
    except RuntimeError as error:
        raise RuntimeError(
            f"CUDA is not available: {error}. To use the simulator instead, "
            "set the environment variable NUMBA_ENABLE_CUDASIM=1."
        ) from None
    if index >= count:
        raise RuntimeError(
            f"CUDA error: invalid device ordinal: cuda:{index}, of {count} device(s)"
        )
    if is_simulated():
        from workbench.kernels.cuda.simulator import Simulator

        return Simulator()
    from workbench.kernels.cuda.hardware import Hardware

    return Hardware(index)


def gpu_holding(address: int) -> Gpu:
    """The device that another library's memory is on."""
    if not address or is_simulated() or device_count() < 2:
        return open_gpu(0)
    index = c_int()
    libraries.driver().cuPointerGetAttribute(byref(index), DEVICE_ORDINAL, address)
    return open_gpu(index.value)
