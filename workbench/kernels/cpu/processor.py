"""The processor that kernels are compiled for."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm


@cache
def processor() -> tuple[str, str]:
    """Its name and features. Numba's variables for choosing another one apply here too."""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = "" if name == "generic" else llvm.get_host_cpu_features().flatten()
    return name, os.environ.get("NUMBA_CPU_FEATURES", features)


@cache
def vector_registers() -> tuple[int, int]:
    """How many vector registers there are, and the bytes in each."""
    if _has("avx512f"):
        return 32, 64
    if _has("avx"):
        return 16, 32
    return (16 if llvm.get_process_triple().startswith("x86") else 32), 16


def _has(feature: str) -> bool:
    return f"+{feature}" in processor()[1].split(",")


@cache
def masks_lanes() -> bool:
    """Whether one instruction can load or store the first few lanes of a vector."""
    return _has("avx")


@cache
def has_mask_registers() -> bool:
    """Whether that costs no more than using all the lanes."""
    return _has("avx512f")


@cache
def converts_float16() -> bool:
    return _has("f16c") or llvm.get_process_triple().startswith(("aarch64", "arm64"))


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The settings that Numba's own JIT uses, so that its loader can link the result.
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        name, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
