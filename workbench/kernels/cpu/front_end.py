"""Python functions to LLVM's language, by Numba's type inference and nothing after it.

Numba would go on to optimise and assemble each function, and each one that it calls, for its own
use. That takes as long as the rest together, and `compiler.py` does it once for the whole kernel.

This alone of the CPU's files goes beyond Numba's extension API. It uses four of its internals:
`compile_extra`, `Flags`, `CodeLibrary` and `cpu_target`.
"""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.core import cgutils, codegen, compiler, registry
from numba.extending import intrinsic

from workbench.kernels.cpu.intrinsics import larger, smaller

NEWEST_TESTED = 0, 68

# Numba's own versions of these are Python functions, which it would have to compile first.
_BUILT_INS = {"min": smaller, "max": larger, "int": types.int64}


class _Modules(codegen.CodeLibrary):  # type: ignore[misc]
    """Stands where Numba expects its optimiser, and only collects the text of modules."""

    def __init__(self, generator: Any) -> None:
        super().__init__(generator, "kernel")
        self.texts: dict[str, None] = {}

    def add_ir_module(self, module: Any) -> None:
        self.texts[str(module)] = None

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, _Modules):
            self.texts |= library.texts
        elif library.name != "nrt":  # That one manages arrays, and kernels have none.
            self.texts[library.get_llvm_str()] = None

    def finalize(self) -> None:
        pass

    def _unavailable(self, *arguments: Any) -> Any:
        raise NotImplementedError

    get_function = get_llvm_str = get_asm_str = _unavailable


def translate(function: Any, signature: Any) -> tuple[str, list[str]]:
    """The name of a C function that does what `function` does, and the modules that define it."""
    try:
        compiled = _compile(function, signature.args, signature.return_type, exported=True)
        return compiled.fndesc.llvm_cfunc_wrapper_name, list(compiled.library.texts)
    except Exception as error:
        if numba.version_info.short > NEWEST_TESTED:
            newest = ".".join(map(str, NEWEST_TESTED))
            error.add_note(
                f"Numba {numba.__version__} is newer than any that workbench was tested with. "
                f"Try `pip install 'numba=={newest}.*'`."
            )
        raise


def _compile(
    function: Any, arguments: tuple[Any, ...], result: Any = None, *, exported: bool = False
) -> Any:
    """Numba's record of `function` for these types. An `exported` one can be called from C."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_rewrites = True
    # Kernels never raise, allocate arrays or check bounds.
    flags.no_cfunc_wrapper, flags.error_model, flags.nrt = not exported, "numpy", False
    names = _BUILT_INS | function.__globals__
    function = FunctionType(function.__code__, names, closure=function.__closure__)
    context = registry.cpu_target.target_context
    library = _Modules(context.codegen())
    return compiler.compile_extra(
        context.typing_context, context, function, arguments, result, flags, {}, library
    )


def routine(function: Callable[..., Any]) -> Any:
    """Make a function callable from kernels."""

    @cache
    def translated(*arguments: Any) -> Any:
        return _compile(function, arguments)

    def call(typing: Any, *args: Any) -> Any:
        callee = translated(*map(types.unliteral, args))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            context.add_linking_libs([callee.library])
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return context.call_internal(builder, callee.fndesc, callee.signature, unpacked)

        return callee.signature.return_type(types.StarArgTuple(callee.signature.args)), generate

    return intrinsic(call)
