"""What a bug report should say about the machine."""

from __future__ import annotations

import importlib.metadata
import os
import platform
from collections.abc import Callable, Iterator
from ctypes import byref, c_int
from functools import partial
from pathlib import Path

from workbench import cuda
from workbench.kernels import cache
from workbench.kernels.cpu import pool, processor
from workbench.kernels.cuda import devices, libraries

_PACKAGES = ("tensor-workbench", "numpy", "numba", "llvmlite")
_CUDA_PACKAGES = ("numba-cuda", "cuda-bindings", "nvidia-nvvm", "nvidia-nvjitlink", "nvidia-cublas")
_VARIABLES = ("WORKBENCH_", "NUMBA_", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES", "CUDA_HOME")


def facts() -> Iterator[tuple[str, str]]:
    """Labels and texts. Where finding one out fails, the text is the error."""
    finders: dict[str, Callable[[], object]] = {
        "System": platform.platform,
        "Python": platform.python_version,
        "Packages": partial(_versions, _PACKAGES),
        "Processor": _processor,
        "Threads": lambda: f"{pool.get_num_threads()}, on {os.cpu_count()} cores",
        "Kernel cache": _cache,
        "Variables": _variables,
        "CUDA packages": partial(_versions, _CUDA_PACKAGES),
        **{name: partial(libraries.toolkit_file, name) for name in ("nvvm", "nvJitLink", "cublas")},
        "Driver": _driver,
        "GPUs": _gpus,
    }
    for label, find in finders.items():
        try:
            text = str(find())
        except Exception as error:
            text = f"not available: {error}"
        yield label, text.replace(os.path.expanduser("~/"), "~/")  # noqa: PTH111 (it never raises)


def _versions(packages: tuple[str, ...]) -> str:
    def version(name: str) -> str:
        return next(
            (each.version for each in importlib.metadata.distributions(name=name)), "absent"
        )

    return ", ".join(f"{name} {version(name)}" for name in packages)


def _processor() -> str:
    count, nbytes = processor.vector_registers()
    return f"{platform.machine()} {processor.processor()[0]}, {count} vectors of {8 * nbytes} bits"


def _cache() -> str:
    folder = cache.cache_folder().absolute()
    sizes = [path.stat().st_size for path in folder.glob("*") if path.is_file()]
    nearest = next(filter(Path.exists, (folder, *folder.parents)))
    is_writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    warning = "" if is_writable else "; NOT WRITABLE, so every process compiles again"
    return f"{folder}, {len(sizes)} files, {sum(sizes) / 2**20:.0f} MiB{warning}"


def _variables() -> str:
    names = sorted(name for name in os.environ if name.startswith(_VARIABLES))
    return " ".join(f"{name}={os.environ[name]}" for name in names) or "none"


def _driver() -> str:
    version = c_int()
    libraries.driver().cuDriverGetVersion(byref(version))
    return f"for CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def _gpus() -> str:
    devices.open_gpu(0)  # Its error says what is missing.
    found = map(cuda.get_device_properties, range(cuda.device_count()))
    return "; ".join(
        f"{gpu.name}, capability {gpu.major}.{gpu.minor}, {gpu.total_memory / 2**30:.0f} GiB"
        for gpu in found
    )
