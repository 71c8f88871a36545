"""Addresses of native functions: from this process, else from disk, else from the compiler.

Object code is loaded with llvmlite alone. Importing Numba takes about a second, and a process
whose kernels are all cached never does it.
"""

import ctypes
import hashlib
import importlib
import importlib.metadata
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm

from workbench import system
from workbench.kernels import cache as disk, listing
from workbench.kernels.cpu.processor import processor, target_machine
from workbench.kernels.printer import define

_FOLDER = Path(__file__).parent
_addresses: dict[str, int] = {}


@cache
def _engine() -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine())
    # Never freed: the pool's threads run this code until the process ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


@cache
def _toolchain() -> str:
    versions = [importlib.metadata.version(name) for name in ("numba", "llvmlite")]
    support = disk.fingerprint(*(_FOLDER / f"{name}.py" for name in _SUPPORT))
    return repr((versions, llvm.get_process_triple(), processor(), support))


_SHARED = ("abi", "runtime", "simd")  # What handwritten kernels import.
_SUPPORT = ("compiler", "front_end", "intrinsics", "loader", "processor")


@cache
def _sources(module: str) -> str:
    return disk.fingerprint(*(_FOLDER / f"{name}.py" for name in (module, *_SHARED)))


def _link(name: str) -> None:
    """Tell LLVM where a C function is. It aborts the process on one that it cannot find, and on
    Windows its own search could end in any of several C libraries."""
    address = system.c_function(name)
    if address is None:
        raise RuntimeError(f"the kernel calls {name}, which is not in Python or the C library")
    llvm.add_symbol(name, address)


def _packed(code: bytes, called: list[str]) -> bytes:
    return code + b"\0" + " ".join(called).encode()


def _load(description: str, build: Callable[[str], bytes]) -> int:
    if description in _addresses:
        return _addresses[description]
    with disk.compiling():
        if description not in _addresses:  # Another thread may have been first.
            key = _toolchain() + description
            symbol = "workbench_" + hashlib.sha256(key.encode()).hexdigest()[:32]
            code, _, called = disk.cached(key, lambda: build(symbol)).rpartition(b"\0")
            engine = _engine()
            for name in called.decode().split():
                _link(name)
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[description] = engine.get_function_address(symbol)
        return _addresses[description]


def generated(source: str) -> int:
    """The address of the function `kernel` in printed source."""

    def build(symbol: str) -> bytes:
        from workbench.kernels.cpu import compiler

        return _packed(*compiler.object_code(define(source, compiler.VOCABULARY), symbol))

    listing.note(source)
    return _load(source, build)


def handwritten(module: str, maker: str, *arguments: object) -> int:
    """The address of the function that `maker(*arguments)`, in a sibling module, returns.

    A maker returns the function alone if it is a kernel, and otherwise with its signature.
    """

    def build(symbol: str) -> bytes:
        from workbench.kernels.cpu import compiler

        made = getattr(importlib.import_module(f"{__package__}.{module}"), maker)(*arguments)
        function, *signature = made if isinstance(made, tuple) else (made,)
        return _packed(*compiler.object_code(function, symbol, *signature))

    return _load(repr((_sources(module), maker, arguments)), build)
