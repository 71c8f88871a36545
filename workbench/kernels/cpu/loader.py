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


_SUPPORT = ("compiler", "front_end", "intrinsics", "processor")


@cache
def _sources(module: str) -> str:
    return disk.fingerprint(*(_FOLDER / f"{name}.py" for name in (module, "abi", "simd")))


def _load(description: str, build: Callable[[str], bytes]) -> int:
    if description in _addresses:
        return _addresses[description]
    with disk.compiling():
        if description not in _addresses:  # Another thread may have been first.
            key = _toolchain() + description
            symbol = "workbench_" + hashlib.sha256(key.encode()).hexdigest()[:32]
            code = disk.cached(key, lambda: build(symbol))
            engine = _engine()
            engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses[description] = engine.get_function_address(symbol)
        return _addresses[description]


def generated(source: str) -> int:
    """The address of the function `kernel` in printed source."""

    def build(symbol: str) -> bytes:
        from workbench.kernels.cpu import compiler

        return compiler.object_code(define(source, compiler.VOCABULARY), symbol)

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
        return compiler.object_code(function, symbol, *signature)

    return _load(repr((_sources(module), maker, arguments)), build)
