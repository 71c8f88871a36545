"""workbench: PyTorch's API in readable Python, on Numba kernels.

Use it as `import workbench as wb`. A name that PyTorch has means here what it means there.
"""

import importlib as _importlib
from math import e, inf, nan, pi
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from workbench import autograd
from workbench.core.generator import (
    Generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)
from workbench.core.grad_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from workbench.core.not_dense import for_every_kind as _for_every_kind
from workbench.display.options import set_printoptions
from workbench.kernels.cpu.pool import get_num_threads, set_num_threads
from workbench.spec.devices import device
from workbench.spec.dtypes import (
    bfloat16,
    bool,
    can_cast,
    complex64,
    complex128,
    dtype,
    float16,
    float32,
    float64,
    get_default_dtype,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    set_default_dtype,
    uint8,
)
from workbench.spec.kinds import (
    layout,
    per_tensor_affine,
    qint8,
    qint32,
    qscheme,
    quint8,
    sparse_coo,
    strided,
)
from workbench.spec.limits import finfo, iinfo
from workbench.spec.shapes import Size
from workbench.spec.strides import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    memory_format,
    preserve_format,
)
from workbench.tensor import Tensor

# After the module `workbench.tensor`, so that the function of that name wins.
# isort: off
# fmt: off
# >>> imports written by tools/bind_ops.py
from workbench.ops.arithmetic import (
    abs, abs_, absolute, absolute_, add, addcdiv, addcmul, copysign, div, divide, lerp, mul,
    multiply, neg, neg_, negative, negative_, pow, reciprocal, reciprocal_, rsub, sgn, sgn_, sign,
    sign_, square, square_, sub, subtract, true_divide,
)
from workbench.ops.attributes import (
    is_complex, is_floating_point, is_tensor, nelement, numel, result_type,
)
from workbench.ops.choosing import (
    clamp, clamp_, clamp_max, clamp_max_, clamp_min, clamp_min_, clip, clip_, masked_fill, maximum,
    minimum, relu, relu_, where,
)
from workbench.ops.comparison import (
    allclose, eq, equal, ge, greater, greater_equal, gt, isclose, isfinite, isinf, isnan, le, less,
    less_equal, lt, ne, not_equal,
)
from workbench.ops.complex_numbers import (
    angle, complex, conj, conj_physical, imag, polar, real, resolve_conj, view_as_complex,
    view_as_real,
)
from workbench.ops.conversion import (
    as_tensor, from_numpy, tensor,
)
from workbench.ops.copying import (
    clone, detach, fill_, zero_,
)
from workbench.ops.creation import (
    arange, empty, empty_like, empty_strided, eye, full, full_like, linspace, ones, ones_like,
    zeros, zeros_like,
)
from workbench.ops.elementary import (
    acos, acos_, acosh, acosh_, arccos, arccos_, arccosh, arccosh_, arcsin, arcsin_, arcsinh,
    arcsinh_, arctan, arctan2, arctan_, arctanh, arctanh_, asin, asin_, asinh, asinh_, atan, atan2,
    atan_, atanh, atanh_, cos, cos_, cosh, cosh_, erf, erf_, erfc, erfc_, exp, exp2, exp2_, exp_,
    expm1, expm1_, hypot, log, log10, log10_, log1p, log1p_, log2, log2_, log_, rsqrt, rsqrt_,
    sigmoid, sigmoid_, sin, sin_, sinh, sinh_, sqrt, sqrt_, tan, tan_, tanh, tanh_,
)
from workbench.ops.extremes import (
    amax, amin, argmax, argmin, max, min,
)
from workbench.ops.gathering import (
    flip, gather, index_select, nonzero, scatter, scatter_add,
)
from workbench.ops.joining import (
    cat, concat, concatenate, stack, tile,
)
from workbench.ops.logic import (
    bitwise_and, bitwise_left_shift, bitwise_not, bitwise_not_, bitwise_or, bitwise_right_shift,
    bitwise_xor, logical_and, logical_not, logical_not_, logical_or, logical_xor,
)
from workbench.ops.products import (
    addmm, baddbmm, bmm, dot, matmul, mm, mv, outer,
)
from workbench.ops.random import (
    bernoulli, rand, rand_like, randint, randint_like, randn, randn_like, randperm,
)
from workbench.ops.reductions import (
    all, any, count_nonzero, mean, prod, sum,
)
from workbench.ops.reshaping import (
    broadcast_shapes, broadcast_tensors, broadcast_to, flatten, moveaxis, movedim, permute, ravel,
    reshape, squeeze, swapaxes, swapdims, t, transpose, unflatten, unsqueeze,
)
from workbench.ops.rounding import (
    ceil, ceil_, fix, fix_, floor, floor_, floor_divide, fmod, frac, frac_, remainder, round,
    round_, trunc, trunc_,
)
from workbench.ops.scans import (
    cumprod, cumsum,
)
from workbench.ops.slicing import (
    as_strided, chunk, diagonal, narrow, narrow_copy, select, split, split_with_sizes, unbind,
)
from workbench.ops.softmax import (
    log_softmax, logsumexp, softmax,
)
from workbench.ops.sorting import (
    argsort, median, sort, topk,
)
from workbench.ops.statistics import (
    norm, std, std_mean, var, var_mean,
)
from workbench.ops.subscripts import (
    index_put, index_put_,
)
from workbench.ops.triangles import (
    tril, triu,
)
# <<<
# fmt: on
# isort: on

__version__ = "0.1.0"

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None

# These take sparse and quantized tensors too. Methods and operators need no such step.
if not _TYPE_CHECKING:
    add, sub, mul, div, neg, sum = map(_for_every_kind, (add, sub, mul, div, neg, sum))
    matmul, mm, mv, addmm = map(_for_every_kind, (matmul, mm, mv, addmm))
    t, transpose, clone, detach = map(_for_every_kind, (t, transpose, clone, detach))

# These load at first use, so that `import workbench` stays quick.
_SUBMODULES = (
    *("cuda", "distributions", "fft", "linalg", "nn", "optim"),
    *("sparse", "special", "testing", "utils"),
)
_FUNCTIONS = {
    "dequantize": "kinds.quantized",
    "quantize_per_tensor": "kinds.quantized",
    "sparse_coo_tensor": "kinds.sparse_creation",
    "from_dlpack": "interchange",
    "load": "serialization",
    "save": "serialization",
}

if _TYPE_CHECKING:
    from workbench import nn, optim  # noqa: F401


def __getattr__(name: str) -> _Any:
    if name in _SUBMODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _FUNCTIONS:
        return getattr(_importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}: it is not implemented")


def __dir__() -> list[str]:
    return sorted({*__all__, *_SUBMODULES, *_FUNCTIONS})


# fmt: off
__all__ = [
    "Generator",
    "Size",
    "Tensor",
    "autograd",
    "bfloat16",
    "bool",
    "can_cast",
    "cdouble",
    "cfloat",
    "channels_last",
    "channels_last_3d",
    "complex64",
    "complex128",
    "contiguous_format",
    "default_generator",
    "device",
    "double",
    "dtype",
    "e",
    "enable_grad",
    "finfo",
    "float",
    "float16",
    "float32",
    "float64",
    "get_default_dtype",
    "get_num_threads",
    "get_rng_state",
    "half",
    "iinfo",
    "inf",
    "initial_seed",
    "int",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "layout",
    "long",
    "manual_seed",
    "memory_format",
    "nan",
    "newaxis",
    "no_grad",
    "per_tensor_affine",
    "pi",
    "preserve_format",
    "promote_types",
    "qint8",
    "qint32",
    "qscheme",
    "quint8",
    "seed",
    "set_default_dtype",
    "set_grad_enabled",
    "set_num_threads",
    "set_printoptions",
    "set_rng_state",
    "short",
    "sparse_coo",
    "strided",
    "uint8",
]
# >>> exports written by tools/bind_ops.py
__all__ += [
    "abs",
    "abs_",
    "absolute",
    "absolute_",
    "acos",
    "acos_",
    "acosh",
    "acosh_",
    "add",
    "addcdiv",
    "addcmul",
    "addmm",
    "all",
    "allclose",
    "amax",
    "amin",
    "angle",
    "any",
    "arange",
    "arccos",
    "arccos_",
    "arccosh",
    "arccosh_",
    "arcsin",
    "arcsin_",
    "arcsinh",
    "arcsinh_",
    "arctan",
    "arctan2",
    "arctan_",
    "arctanh",
    "arctanh_",
    "argmax",
    "argmin",
    "argsort",
    "as_strided",
    "as_tensor",
    "asin",
    "asin_",
    "asinh",
    "asinh_",
    "atan",
    "atan2",
    "atan_",
    "atanh",
    "atanh_",
    "baddbmm",
    "bernoulli",
    "bitwise_and",
    "bitwise_left_shift",
    "bitwise_not",
    "bitwise_not_",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "bmm",
    "broadcast_shapes",
    "broadcast_tensors",
    "broadcast_to",
    "cat",
    "ceil",
    "ceil_",
    "chunk",
    "clamp",
    "clamp_",
    "clamp_max",
    "clamp_max_",
    "clamp_min",
    "clamp_min_",
    "clip",
    "clip_",
    "clone",
    "complex",
    "concat",
    "concatenate",
    "conj",
    "conj_physical",
    "copysign",
    "cos",
    "cos_",
    "cosh",
    "cosh_",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "detach",
    "diagonal",
    "div",
    "divide",
    "dot",
    "empty",
    "empty_like",
    "empty_strided",
    "eq",
    "equal",
    "erf",
    "erf_",
    "erfc",
    "erfc_",
    "exp",
    "exp2",
    "exp2_",
    "exp_",
    "expm1",
    "expm1_",
    "eye",
    "fill_",
    "fix",
    "fix_",
    "flatten",
    "flip",
    "floor",
    "floor_",
    "floor_divide",
    "fmod",
    "frac",
    "frac_",
    "from_numpy",
    "full",
    "full_like",
    "gather",
    "ge",
    "greater",
    "greater_equal",
    "gt",
    "hypot",
    "imag",
    "index_put",
    "index_put_",
    "index_select",
    "is_complex",
    "is_floating_point",
    "is_tensor",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "le",
    "lerp",
    "less",
    "less_equal",
    "linspace",
    "log",
    "log1p",
    "log1p_",
    "log2",
    "log2_",
    "log10",
    "log10_",
    "log_",
    "log_softmax",
    "logical_and",
    "logical_not",
    "logical_not_",
    "logical_or",
    "logical_xor",
    "logsumexp",
    "lt",
    "masked_fill",
    "matmul",
    "max",
    "maximum",
    "mean",
    "median",
    "min",
    "minimum",
    "mm",
    "moveaxis",
    "movedim",
    "mul",
    "multiply",
    "mv",
    "narrow",
    "narrow_copy",
    "ne",
    "neg",
    "neg_",
    "negative",
    "negative_",
    "nelement",
    "nonzero",
    "norm",
    "not_equal",
    "numel",
    "ones",
    "ones_like",
    "outer",
    "permute",
    "polar",
    "pow",
    "prod",
    "rand",
    "rand_like",
    "randint",
    "randint_like",
    "randn",
    "randn_like",
    "randperm",
    "ravel",
    "real",
    "reciprocal",
    "reciprocal_",
    "relu",
    "relu_",
    "remainder",
    "reshape",
    "resolve_conj",
    "result_type",
    "round",
    "round_",
    "rsqrt",
    "rsqrt_",
    "rsub",
    "scatter",
    "scatter_add",
    "select",
    "sgn",
    "sgn_",
    "sigmoid",
    "sigmoid_",
    "sign",
    "sign_",
    "sin",
    "sin_",
    "sinh",
    "sinh_",
    "softmax",
    "sort",
    "split",
    "split_with_sizes",
    "sqrt",
    "sqrt_",
    "square",
    "square_",
    "squeeze",
    "stack",
    "std",
    "std_mean",
    "sub",
    "subtract",
    "sum",
    "swapaxes",
    "swapdims",
    "t",
    "tan",
    "tan_",
    "tanh",
    "tanh_",
    "tensor",
    "tile",
    "topk",
    "transpose",
    "tril",
    "triu",
    "true_divide",
    "trunc",
    "trunc_",
    "unbind",
    "unflatten",
    "unsqueeze",
    "var",
    "var_mean",
    "view_as_complex",
    "view_as_real",
    "where",
    "zero_",
    "zeros",
    "zeros_like",
]
# <<<
# fmt: on
