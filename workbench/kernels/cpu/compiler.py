"""Numba functions to object code that runs without Numba. Imported only on a cache miss."""

import __future__

import ctypes
import linecache
import math
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types

from workbench.kernels.cpu.host import target_machine
from workbench.kernels.cpu.intrinsics import FUNCTIONS

Words = types.CPointer(types.int64)
# kernel(layout, operands, start, stop) -> Fault bits
KERNEL = types.int64(Words, Words, types.int64, types.int64)

# Kernels never raise, allocate arrays or check bounds, so they need nothing from Numba's runtime.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "boundscheck": False}


def routine(function: Callable[..., Any]) -> Any:
    """Make a function callable from kernels."""
    return numba.extending.register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def _positive(step: int) -> int:
    """A step for `range`, which raises unless the compiler can see that its step is not 0."""
    return max(step, 1)


positive = routine(_positive)

_TYPE_NAMES = "boolean uint8 int8 int16 int32 int64 uint64 float32 float64"
_GLOBALS = {
    **FUNCTIONS,
    **{name: getattr(types, name) for name in _TYPE_NAMES.split()},
    "math": math,
    "inf": math.inf,
    "nan": math.nan,
    "routine": routine,
}


def from_source(source: str, symbol: str) -> Any:
    """The function `kernel` that a loop template printed."""
    filename = f"<{symbol}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {**_GLOBALS, "__name__": __name__}
    exec(compile(source, filename, "exec", __future__.annotations.compiler_flag), namespace)
    return namespace["kernel"]


def object_code(function: Any, symbol: str, signature: Any = KERNEL) -> bytes:
    """Compile `function` and export it under the name `symbol`."""
    compiled = numba.cfunc(signature, **_OPTIONS)(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for value in (*module.functions, *module.global_variables):
        if value.name == compiled.native_name:
            value.name = symbol
        elif not value.is_declaration:
            value.linkage = "internal"
    machine = target_machine()
    cleanup = llvm.create_new_module_pass_manager()
    # Now that the callees are private, LLVM can see that none raises, and drop Numba's handlers.
    cleanup.add_ipsccp_pass()
    cleanup.add_simplify_cfg_pass()
    cleanup.add_global_dead_code_eliminate_pass()
    cleanup.run(module, llvm.create_pass_builder(machine, llvm.PipelineTuningOptions()))
    # LLVM aborts the process on a symbol that it cannot find, so look for each one first.
    for value in module.functions:
        is_external = value.is_declaration and not value.name.startswith("llvm.")
        if is_external and not hasattr(ctypes.pythonapi, value.name):
            raise RuntimeError(f"the kernel calls {value.name}, which exists only inside Numba")
    return bytes(machine.emit_object(module))
