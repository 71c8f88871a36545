"""The processor that kernels are compiled for."""

import os
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from workbench import system


@cache
def processor() -> tuple[str, str]:
    """Its name and features. Numba's variables for choosing another one apply here too."""
    chosen = os.environ.get("NUMBA_CPU_NAME")
    # LLVM calls a processor that is newer than itself generic too, but does find its features.
    features = "" if chosen == "generic" else llvm.get_host_cpu_features().flatten()
    return chosen or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


@cache
def cache_sizes() -> tuple[int, int]:
    """The bytes in a core's first-level data cache, and in its share of the second level."""
    caches = {each.level: each for each in system.data_caches()}
    if not {1, 2} <= caches.keys():
        return 32 << 10, 512 << 10
    cores = max(caches[2].threads // caches[1].threads, 1)
    return caches[1].nbytes, caches[2].nbytes // cores


@cache
def vector_registers() -> tuple[int, int]:
    """How many vector registers there are, and the bytes in each."""
    if _has("avx512f"):
        return 32, 64
    if _has("avx"):
        return 16, 32
    return (16 if llvm.get_process_triple().startswith("x86") else 32), 16


def square_side(lanes: int, *sizes: int) -> int:
    """The side of the squares to transpose a matrix in. Those of 16 use whole cache lines."""
    return 16 if lanes >= 16 and min(sizes) > 8 else 8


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


def _is_amd() -> bool:
    return _has("sse4a")


def _is_arm() -> bool:
    """LLVM lists no features for Apple's chips, but all 64-bit Arm has the two below."""
    return bool(llvm.get_process_triple().startswith(("aarch64", "arm64")))


@cache
def converts_float16() -> bool:
    return _has("f16c") or _is_arm()


@cache
def fuses_multiply_add() -> bool:
    return _has("fma") or _is_arm()


@cache
def multiplies_pairs() -> bool:
    """Whether to use AVX-512's dot product of bfloat16 pairs.

    On AMD it does twice the work of a float32 multiply-add in the same time. Intel has it too, but
    there it has not been shown to gain anything.
    """
    return _has("avx512bf16") and _is_amd()


def target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    if _is_amd() and _has("avx512f"):  # LLVM takes these for quick, but single loads beat them.
        features += ",+prefer-no-gather,+prefer-no-scatter"
    target = llvm.Target.from_triple(llvm.get_process_triple())
    # The settings that Numba's own JIT uses, so that its loader can link the result.
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        name, features, opt=3, reloc=relocation, codemodel="jitdefault", jit=True
    )
