"""Printed kernels to PTX, and PTX to machine code. Neither step needs a GPU.

With `intrinsics`, this is all that depends on numba-cuda. It is imported only on a cache miss.
"""

import math
import re
from types import SimpleNamespace
from unittest.mock import patch

from cuda.bindings import nvjitlink
from numba import cuda, types

from workbench.kernels.cuda.gpu import Kernel, Size2D
from workbench.kernels.cuda.intrinsics import FUNCTIONS
from workbench.kernels.cuda.vocabulary import TYPE_NAMES
from workbench.kernels.printer import define

_GLOBALS = {
    **FUNCTIONS,
    **{name: getattr(types, name) for name in TYPE_NAMES},
    "cuda": cuda,
    "math": math,
    "routine": cuda.jit(device=True),
    "index32": types.int32,
    "index64": types.int64,
}


def to_ptx(kernel: Kernel, entry: str, capability: Size2D) -> str:
    """Compile a kernel, and export it under the name `entry`."""
    signature = tuple(
        types.CPointer(getattr(types, each.type)) if each.is_pointer else getattr(types, each.type)
        for each in kernel.parameters
    )
    # For a function that the kernel calls, numba-cuda ignores `cc` and asks the current device.
    target = SimpleNamespace(compute_capability=capability)
    with patch("numba.cuda.dispatcher.get_current_device", lambda: target):
        ptx, _ = cuda.compile_ptx(define(kernel.source, _GLOBALS), signature, cc=capability)
    (mangled,) = re.findall(r"\.entry (\w+)", ptx)
    return str(ptx).replace(mangled, entry)


def assemble(ptx: str, capability: Size2D) -> bytes:
    try:
        return _link(ptx, capability)
    except RuntimeError as error:
        # NVVM stamps its own version on PTX, though our kernels need nothing new. An older
        # assembler says which version it knows, and would refuse any instruction that it does not.
        known = re.search(r"Unsupported .version .* current version is '([\d.]+)'", str(error))
        if known is None:
            raise
    return _link(re.sub(r"\.version [\d.]+", f".version {known[1]}", ptx, count=1), capability)


def _link(ptx: str, capability: Size2D) -> bytes:
    linker = nvjitlink.create(1, ["-arch=sm_{}{}".format(*capability)])
    try:
        text = ptx.encode() + b"\0"
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
    except nvjitlink.nvJitLinkError as error:
        log = bytearray(nvjitlink.get_error_log_size(linker))
        nvjitlink.get_error_log(linker, log)
        raise RuntimeError(f"a kernel could not be assembled: {log.decode()}") from error
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin)
