"""A matrix product that adds its bias as it stores each result, through cuBLASLt."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import byref, c_float, c_int, c_uint32, c_uint64, c_void_p
from typing import Any

from workbench.kernels.cuda.gpu import Gemm
from workbench.kernels.cuda.libraries import COMPUTE_32F, DATA_TYPES, CudaError
from workbench.spec import dtypes

# From cublasLt.h: attributes of a product, then of a search for its algorithm, then their values.
TRANSA, TRANSB, EPILOGUE, BIAS_POINTER = 3, 4, 7, 8
MAX_WORKSPACE_BYTES, REDUCTION_SCHEME_MASK, MIN_ALIGNMENTS = 1, 3, (5, 6, 7, 8)
EPILOGUE_BIAS, REDUCE_IN_COMPUTE_TYPE, NOT_SUPPORTED = 4, 2, 15

TYPES = (dtypes.float16, dtypes.bfloat16, dtypes.float32)
_FULL_ALIGNMENT = 256
_ONE, _ZERO = c_float(1), c_float(0)


class Choice(ctypes.Structure):
    """`cublasLtMatmulHeuristicResult_t`. It starts with the algorithm, so it can stand for that."""

    _fields_ = (
        *(("algo", c_uint64 * 8), ("workspaceSize", ctypes.c_size_t), ("state", c_int)),
        *(("wavesCount", c_float), ("reserved", c_int * 4)),
    )


class BiasedProduct:
    """`c = a @ b + bias[:, None]`. Raises `CudaError` if there is no algorithm for it.

    Calls share one description, so the caller holds a lock.
    """

    def __init__(self, library: Any, handle: c_void_p, workspace: tuple[int, int], gemm: Gemm):
        self._library, self._handle, self._workspace = library, handle, workspace
        self._product, self._layouts = c_void_p(), [c_void_p() for _ in range(3)]
        weakref.finalize(self, _destroy, library, self._product, self._layouts).atexit = False
        library.cublasLtMatmulDescCreate(
            byref(self._product), COMPUTE_32F, DATA_TYPES[dtypes.float32]
        )
        self._set(TRANSA, c_int(gemm.a.is_transposed))
        self._set(TRANSB, c_int(gemm.b.is_transposed))
        self._set(EPILOGUE, c_uint32(EPILOGUE_BIAS))
        matrices = gemm.a, gemm.b, gemm.c
        shapes = (gemm.m, gemm.k), (gemm.k, gemm.n), (gemm.m, gemm.n)
        for layout, matrix, shape in zip(self._layouts, matrices, shapes, strict=True):
            stored = shape[::-1] if matrix.is_transposed else shape
            library.cublasLtMatrixLayoutCreate(
                byref(layout), DATA_TYPES[gemm.dtype], *stored, matrix.leading
            )
        self._choices: dict[int, Choice | None] = {}
        # One that suits any addresses, so that no call is left without.
        if (choice := self._choose(gemm.dtype.itemsize)) is None:
            raise CudaError("cuBLASLt has no algorithm for this product", NOT_SUPPORTED)
        self._fallback = choice

    def _set(self, attribute: int, value: Any) -> None:
        self._library.cublasLtMatmulDescSetAttribute(
            self._product, attribute, byref(value), ctypes.sizeof(value)
        )

    def _choose(self, alignment: int) -> Choice | None:
        library, wishes, choice, count = self._library, c_void_p(), Choice(), c_int()
        settings = {
            MAX_WORKSPACE_BYTES: c_uint64(self._workspace[1]),
            REDUCTION_SCHEME_MASK: c_uint32(REDUCE_IN_COMPUTE_TYPE),
            **dict.fromkeys(MIN_ALIGNMENTS, c_uint32(alignment)),
        }
        self._set(BIAS_POINTER, c_void_p(alignment))  # The search looks only at its alignment.
        library.cublasLtMatmulPreferenceCreate(byref(wishes))
        try:
            for attribute, value in settings.items():
                library.cublasLtMatmulPreferenceSetAttribute(
                    wishes, attribute, byref(value), ctypes.sizeof(value)
                )
            problem = (self._product, *self._layouts, self._layouts[2])
            library.cublasLtMatmulAlgoGetHeuristic(
                self._handle, *problem, wishes, 1, byref(choice), byref(count)
            )
        except CudaError as error:
            if error.status != NOT_SUPPORTED:
                raise
        finally:
            library.cublasLtMatmulPreferenceDestroy(wishes)
        return choice if count.value and not choice.state else None

    def arguments(self, stream: Any, a: int, b: int, bias: int, c: int) -> tuple[Any, ...]:
        """Those of `cublasLtMatmul`, which hold until the next call."""
        bits = a | b | bias | c | _FULL_ALIGNMENT
        if (alignment := bits & -bits) not in self._choices:
            self._choices[alignment] = self._choose(alignment)
        self._set(BIAS_POINTER, c_void_p(bias))
        choice, (of_a, of_b, of_c) = self._choices[alignment] or self._fallback, self._layouts
        operands = (byref(_ONE), a, of_a, b, of_b, byref(_ZERO), c, of_c, c, of_c)
        return (self._handle, self._product, *operands, byref(choice), *self._workspace, stream)


def _destroy(library: Any, product: c_void_p, layouts: list[c_void_p]) -> None:
    if product:
        library.cublasLtMatmulDescDestroy(product)
    for layout in filter(None, layouts):
        library.cublasLtMatrixLayoutDestroy(layout)
