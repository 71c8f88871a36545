"""workbench: PyTorch's API in readable Python, on Numba kernels.

Use it as `import workbench as wb`. A name that PyTorch has means here what it means there.
"""

# Sorting would put each of the generated exports on a line of its own.
# ruff: noqa: RUF022

import sys as _sys
import typing as _typing
from math import e, inf, nan, pi

from workbench import autograd, modes
from workbench.core import namespaces as _namespaces, return_types
from workbench.core.default_device import get_default_device, set_default_device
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
from workbench.core.inference import inference_mode, is_inference_mode_enabled
from workbench.display.options import set_printoptions
from workbench.display.streams import allow_symbols as _allow_symbols
from workbench.inspection.ipython import install as _install_in_ipython
from workbench.kernels.cpu.pool import get_num_threads, set_num_threads
from workbench.kernels.interrupts import import_whole as _import_whole
from workbench.old_pickles import Finder as _Finder
from workbench.spec.devices import device
from workbench.spec.dtypes import (
    bfloat16,
    bool,
    can_cast,
    complex32,
    complex64,
    complex128,
    dtype,
    float8_e4m3fn,
    float8_e4m3fnuz,
    float8_e5m2,
    float8_e5m2fnuz,
    float8_e8m0fnu,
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
    uint16,
    uint32,
    uint64,
)
from workbench.spec.kinds import (
    layout,
    per_channel_affine,
    per_tensor_affine,
    qint8,
    qint32,
    qscheme,
    quint8,
    sparse_bsc,
    sparse_bsr,
    sparse_coo,
    sparse_csc,
    sparse_csr,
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
from workbench.ops.indexing.binary_search import (
    bucketize, searchsorted,
)
from workbench.ops.indexing.gathers import (
    flip, fliplr, flipud, gather, index_select, repeat_interleave, roll, rot90, take,
    take_along_dim,
)
from workbench.ops.indexing.masks import (
    argwhere, masked_scatter, masked_select, nonzero, nonzero_static, unravel_index,
)
from workbench.ops.indexing.scatters import (
    index_add, index_copy, index_fill, index_reduce, put, scatter, scatter_add, scatter_reduce,
)
from workbench.ops.indexing.subscripts import (
    index_put, index_put_,
)
from workbench.ops.linear.contractions import (
    contract, einsum,
)
from workbench.ops.linear.factorizations import (
    cholesky, cholesky_inverse, cholesky_solve, det, geqrf, inverse, logdet, lu, lu_solve,
    lu_unpack, matrix_exp, matrix_power, orgqr, ormqr, pca_lowrank, pinverse, qr, slogdet, svd,
    svd_lowrank, triangular_solve,
)
from workbench.ops.linear.matrix_products import (
    addbmm, addmm, addmv, baddbmm, bmm, dot, ger, matmul, mm, mv, outer, vdot,
)
from workbench.ops.linear.tensor_products import (
    addr, cdist, chain_matmul, cross, inner, kron, tensordot,
)
from workbench.ops.ordering.histograms import (
    bincount, histc, histogram, histogramdd,
)
from workbench.ops.ordering.quantiles import (
    kthvalue, median, mode, nanmedian, nanquantile, quantile,
)
from workbench.ops.ordering.sorts import (
    argsort, isin, msort, sort, topk, unique, unique_consecutive,
)
from workbench.ops.pointwise.arithmetic import (
    abs, abs_, absolute, absolute_, add, addcdiv, addcmul, copysign, div, divide, float_power, lerp,
    mul, multiply, neg, neg_, negative, negative_, positive, pow, reciprocal, reciprocal_, rsub,
    sgn, sgn_, sign, sign_, square, square_, sub, subtract, true_divide,
)
from workbench.ops.pointwise.comparison import (
    allclose, bitwise_and, bitwise_left_shift, bitwise_not, bitwise_not_, bitwise_or,
    bitwise_right_shift, bitwise_xor, eq, equal, ge, greater, greater_equal, gt, isclose, isfinite,
    isinf, isnan, le, less, less_equal, logical_and, logical_not, logical_not_, logical_or,
    logical_xor, lt, ne, not_equal,
)
from workbench.ops.pointwise.complex_numbers import (
    angle, complex, conj, conj_physical, conj_physical_, imag, is_conj, is_neg, isreal, polar, real,
    resolve_conj, resolve_neg, view_as_complex, view_as_real,
)
from workbench.ops.pointwise.conditionals import (
    clamp, clamp_, clamp_max, clamp_max_, clamp_min, clamp_min_, clip, clip_, fmax, fmin, heaviside,
    masked_fill, maximum, minimum, relu, relu_, where,
)
from workbench.ops.pointwise.floating_point import (
    frexp, isneginf, isposinf, ldexp, ldexp_, nan_to_num, nan_to_num_, nextafter, signbit,
)
from workbench.ops.pointwise.gamma_functions import (
    digamma, digamma_, igamma, igammac, lgamma, lgamma_, mvlgamma,
)
from workbench.ops.pointwise.rounding import (
    ceil, ceil_, fix, fix_, floor, floor_, floor_divide, fmod, frac, frac_, gcd, gcd_, lcm, lcm_,
    remainder, round, round_, trunc, trunc_,
)
from workbench.ops.pointwise.special_functions import (
    erfinv, erfinv_, i0, i0_, logaddexp, logaddexp2, logit, logit_, polygamma, sinc, sinc_, xlogy,
    xlogy_,
)
from workbench.ops.pointwise.transcendental import (
    acos, acos_, acosh, acosh_, arccos, arccos_, arccosh, arccosh_, arcsin, arcsin_, arcsinh,
    arcsinh_, arctan, arctan2, arctan_, arctanh, arctanh_, asin, asin_, asinh, asinh_, atan, atan2,
    atan_, atanh, atanh_, cos, cos_, cosh, cosh_, deg2rad, deg2rad_, erf, erf_, erfc, erfc_, exp,
    exp2, exp2_, exp_, expm1, expm1_, hypot, log, log10, log10_, log1p, log1p_, log2, log2_, log_,
    rad2deg, rad2deg_, rsqrt, rsqrt_, sigmoid, sigmoid_, sin, sin_, sinh, sinh_, sqrt, sqrt_, tan,
    tan_, tanh, tanh_,
)
from workbench.ops.pointwise.user_defined import (
    pointwise,
)
from workbench.ops.randomness.random_tensors import (
    bernoulli, rand, rand_like, randint, randint_like, randn, randn_like, randperm,
)
from workbench.ops.randomness.samplers import (
    binomial, multinomial, normal, poisson,
)
from workbench.ops.reduction.extremes import (
    amax, amin, aminmax, argmax, argmin, max, min,
)
from workbench.ops.reduction.scans import (
    cummax, cummin, cumprod, cumsum, cumulative_trapezoid, diff, gradient, logcumsumexp, trapezoid,
    trapz,
)
from workbench.ops.reduction.statistics import (
    corrcoef, cov, dist, norm, renorm, std, std_mean, var, var_mean,
)
from workbench.ops.reduction.sums import (
    all, any, count_nonzero, log_softmax, logsumexp, mean, nanmean, nansum, prod, softmax, sum,
)
from workbench.ops.shapes.concatenation import (
    atleast_1d, atleast_2d, atleast_3d, block_diag, cartesian_prod, cat, column_stack, combinations,
    concat, concatenate, dstack, hstack, meshgrid, row_stack, stack, tile, vander, vstack,
)
from workbench.ops.shapes.diagonals import (
    diag, diag_embed, diagflat, trace, tril, tril_indices, triu, triu_indices,
)
from workbench.ops.shapes.dimension_names import (
    from_xarray,
)
from workbench.ops.shapes.slices import (
    as_strided, as_strided_, chunk, diagonal, dsplit, hsplit, narrow, narrow_copy, select, split,
    split_with_sizes, tensor_split, unbind, vsplit,
)
from workbench.ops.shapes.view_copies import (
    alias_copy, as_strided_copy, diagonal_copy, diagonal_scatter, expand_copy, fill, permute_copy,
    select_copy, select_scatter, slice_scatter, split_with_sizes_copy, squeeze_copy, t_copy,
    transpose_copy, unbind_copy, unfold_copy, unsqueeze_copy, view_copy,
)
from workbench.ops.shapes.views import (
    adjoint, broadcast_shapes, broadcast_tensors, broadcast_to, flatten, moveaxis, movedim, permute,
    ravel, reshape, squeeze, swapaxes, swapdims, t, transpose, unflatten, unsqueeze,
)
from workbench.ops.spectral.spectrograms import (
    bartlett_window, blackman_window, hamming_window, hann_window, istft, kaiser_window, stft,
)
from workbench.ops.tensors.attributes import (
    get_device, is_complex, is_floating_point, is_inference, is_nonzero, is_same_size, is_signed,
    is_tensor, nelement, numel, result_type,
)
from workbench.ops.tensors.buffers import (
    asarray, frombuffer, resize_as_,
)
from workbench.ops.tensors.copies import (
    clone, detach, fill_, zero_,
)
from workbench.ops.tensors.factories import (
    arange, empty, empty_like, empty_permuted, empty_strided, eye, full, full_like, linspace,
    logspace, ones, ones_like, scalar_tensor, zeros, zeros_like,
)
from workbench.ops.tensors.from_data import (
    as_tensor, from_numpy, tensor,
)
from workbench.ops.tensors.new_methods import (
    BFloat16Tensor, BoolTensor, ByteTensor, CharTensor, DoubleTensor, FloatTensor, HalfTensor,
    IntTensor, LongTensor, ShortTensor,
)
from workbench.ops.tensors.storages import (
    TypedStorage, UntypedStorage, is_storage,
)
# <<<
# fmt: on
# isort: on

__version__ = "0.1.0"

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
chalf, cfloat, cdouble = complex32, complex64, complex128
newaxis = None

_sys.meta_path.append(_Finder())

# These load at first use, so that `import workbench` stays quick.
_DEFERRED = _namespaces.deferred_imports(__file__)
# fmt: off
if _typing.TYPE_CHECKING:
    # isort: off
    from workbench import (
        cuda as cuda, debug as debug, distributed as distributed, distributions as distributions,
        fft as fft, jit as jit, lazy as lazy, linalg as linalg, nn as nn, optim as optim,
        signal as signal, sparse as sparse, special as special, sym as sym, testing as testing,
        utils as utils, widgets as widgets, accelerator as accelerator, amp as amp,
        backends as backends, mps as mps, random as random, xpu as xpu,
        hub as hub, multiprocessing as multiprocessing, profiler as profiler,
        overrides as overrides, _C as _C, compiler as compiler, serialization as serialization,
        func as func, quasirandom as quasirandom,
    )
    from workbench.amp import GradScaler as GradScaler
    from workbench.amp.autocast_mode import (
        autocast as autocast,
        clear_autocast_cache as clear_autocast_cache,
        get_autocast_cpu_dtype as get_autocast_cpu_dtype,
        get_autocast_dtype as get_autocast_dtype,
        get_autocast_gpu_dtype as get_autocast_gpu_dtype,
        is_autocast_cache_enabled as is_autocast_cache_enabled,
        is_autocast_cpu_enabled as is_autocast_cpu_enabled,
        is_autocast_enabled as is_autocast_enabled,
        set_autocast_dtype as set_autocast_dtype,
        set_autocast_enabled as set_autocast_enabled,
    )
    from workbench.backends.settings import (
        are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
        is_deterministic_algorithms_warn_only_enabled as is_deterministic_algorithms_warn_only_enabled,  # noqa: E501
        get_float32_matmul_precision as get_float32_matmul_precision,
        set_float32_matmul_precision as set_float32_matmul_precision,
        use_deterministic_algorithms as use_deterministic_algorithms,
    )
    from workbench.borrowed.finder import as_torch as as_torch
    from workbench.cuda import OutOfMemoryError as OutOfMemoryError
    from workbench.func import vmap as vmap
    from workbench.interchange import from_dlpack as from_dlpack
    from workbench.compiler.frontend import compile as compile
    from workbench.compiler.stretches import CompileWarning as CompileWarning
    from workbench.kinds.compressed import (
        sparse_compressed_tensor as sparse_compressed_tensor,
        sparse_bsc_tensor as sparse_bsc_tensor, sparse_bsr_tensor as sparse_bsr_tensor,
        sparse_csc_tensor as sparse_csc_tensor, sparse_csr_tensor as sparse_csr_tensor,
    )
    from workbench.kinds.per_channel import quantize_per_channel as quantize_per_channel
    from workbench.kinds.quantized import (
        dequantize as dequantize, quantize_per_tensor as quantize_per_tensor,
    )
    from workbench.kinds.sparse_creation import sparse_coo_tensor as sparse_coo_tensor
    from workbench.nn.functional import (
        adaptive_avg_pool1d as adaptive_avg_pool1d, avg_pool1d as avg_pool1d, bilinear as bilinear,
        celu as celu, celu_ as celu_, channel_shuffle as channel_shuffle, conv1d as conv1d,
        conv2d as conv2d, conv3d as conv3d, conv_transpose1d as conv_transpose1d,
        conv_transpose2d as conv_transpose2d, conv_transpose3d as conv_transpose3d,
        cosine_similarity as cosine_similarity, group_norm as group_norm,
        layer_norm as layer_norm, max_pool1d as max_pool1d, max_pool2d as max_pool2d,
        max_pool3d as max_pool3d, pairwise_distance as pairwise_distance, pdist as pdist,
        pixel_shuffle as pixel_shuffle, pixel_unshuffle as pixel_unshuffle, prelu as prelu,
        rms_norm as rms_norm, selu as selu, selu_ as selu_, threshold as threshold,
        threshold_ as threshold_,
    )
    from workbench.serialization import load as load, save as save
    # isort: on
# fmt: on


_install_in_ipython()
_allow_symbols(_sys.stdout)


def __getattr__(name: str) -> _typing.Any:
    if name not in _DEFERRED:
        raise _namespaces.not_implemented(__name__, name)
    if _DEFERRED[name] == __name__:
        return _import_whole(f"{__name__}.{name}")
    return globals().setdefault(name, getattr(_import_whole(_DEFERRED[name]), name))


def load_ipython_extension(shell: object) -> None:
    """`%load_ext workbench` is `workbench.as_torch()`."""
    __getattr__("as_torch")()


def __dir__() -> list[str]:
    return sorted({*__all__, *_DEFERRED})


# fmt: off
__all__ = [
    "Generator", "Size", "Tensor", "autograd", "bfloat16", "bool", "can_cast", "cdouble", "cfloat",
    "channels_last", "channels_last_3d", "complex64", "complex128", "contiguous_format",
    "default_generator", "device", "double", "dtype", "e", "enable_grad", "finfo", "float",
    "float16", "float32", "float64", "get_default_dtype", "get_num_threads", "get_rng_state",
    "half", "iinfo", "inf", "inference_mode", "initial_seed", "int", "int8", "int16", "int32",
    "int64", "is_grad_enabled", "is_inference_mode_enabled", "layout", "long", "manual_seed",
    "modes", "return_types", "get_default_device", "set_default_device",
    "memory_format", "nan", "newaxis", "no_grad", "per_tensor_affine", "pi", "preserve_format",
    "promote_types", "qint8", "qint32", "qscheme", "quint8", "seed", "set_default_dtype",
    "set_grad_enabled", "set_num_threads", "set_printoptions", "set_rng_state", "short",
    "per_channel_affine", "sparse_bsc", "sparse_bsr", "sparse_csc", "sparse_csr",
    "sparse_coo", "strided", "uint8", "uint16", "uint32", "uint64", "chalf", "complex32",
    "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
]
# >>> exports written by tools/bind_ops.py
__all__ += [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor", "TypedStorage", "UntypedStorage", "abs",
    "abs_", "absolute", "absolute_", "acos", "acos_", "acosh", "acosh_", "add", "addbmm", "addcdiv",
    "addcmul", "addmm", "addmv", "addr", "adjoint", "alias_copy", "all", "allclose", "amax", "amin",
    "aminmax", "angle", "any", "arange", "arccos", "arccos_", "arccosh", "arccosh_", "arcsin",
    "arcsin_", "arcsinh", "arcsinh_", "arctan", "arctan2", "arctan_", "arctanh", "arctanh_",
    "argmax", "argmin", "argsort", "argwhere", "as_strided", "as_strided_", "as_strided_copy",
    "as_tensor", "asarray", "asin", "asin_", "asinh", "asinh_", "atan", "atan2", "atan_", "atanh",
    "atanh_", "atleast_1d", "atleast_2d", "atleast_3d", "baddbmm", "bartlett_window", "bernoulli",
    "bincount", "binomial", "bitwise_and", "bitwise_left_shift", "bitwise_not", "bitwise_not_",
    "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman_window", "block_diag", "bmm",
    "broadcast_shapes", "broadcast_tensors", "broadcast_to", "bucketize", "cartesian_prod", "cat",
    "cdist", "ceil", "ceil_", "chain_matmul", "cholesky", "cholesky_inverse", "cholesky_solve",
    "chunk", "clamp", "clamp_", "clamp_max", "clamp_max_", "clamp_min", "clamp_min_", "clip",
    "clip_", "clone", "column_stack", "combinations", "complex", "concat", "concatenate", "conj",
    "conj_physical", "conj_physical_", "contract", "copysign", "corrcoef", "cos", "cos_", "cosh",
    "cosh_", "count_nonzero", "cov", "cross", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_trapezoid", "deg2rad", "deg2rad_", "det", "detach", "diag", "diag_embed",
    "diagflat", "diagonal", "diagonal_copy", "diagonal_scatter", "diff", "digamma", "digamma_",
    "dist", "div", "divide", "dot", "dsplit", "dstack", "einsum", "empty", "empty_like",
    "empty_permuted", "empty_strided", "eq", "equal", "erf", "erf_", "erfc", "erfc_", "erfinv",
    "erfinv_", "exp", "exp2", "exp2_", "exp_", "expand_copy", "expm1", "expm1_", "eye", "fill",
    "fill_", "fix", "fix_", "flatten", "flip", "fliplr", "flipud", "float_power", "floor", "floor_",
    "floor_divide", "fmax", "fmin", "fmod", "frac", "frac_", "frexp", "from_numpy", "from_xarray",
    "frombuffer", "full", "full_like", "gather", "gcd", "gcd_", "ge", "geqrf", "ger", "get_device",
    "gradient", "greater", "greater_equal", "gt", "hamming_window", "hann_window", "heaviside",
    "histc", "histogram", "histogramdd", "hsplit", "hstack", "hypot", "i0", "i0_", "igamma",
    "igammac", "imag", "index_add", "index_copy", "index_fill", "index_put", "index_put_",
    "index_reduce", "index_select", "inner", "inverse", "is_complex", "is_conj",
    "is_floating_point", "is_inference", "is_neg", "is_nonzero", "is_same_size", "is_signed",
    "is_storage", "is_tensor", "isclose", "isfinite", "isin", "isinf", "isnan", "isneginf",
    "isposinf", "isreal", "istft", "kaiser_window", "kron", "kthvalue", "lcm", "lcm_", "ldexp",
    "ldexp_", "le", "lerp", "less", "less_equal", "lgamma", "lgamma_", "linspace", "log", "log10",
    "log10_", "log1p", "log1p_", "log2", "log2_", "log_", "log_softmax", "logaddexp", "logaddexp2",
    "logcumsumexp", "logdet", "logical_and", "logical_not", "logical_not_", "logical_or",
    "logical_xor", "logit", "logit_", "logspace", "logsumexp", "lt", "lu", "lu_solve", "lu_unpack",
    "masked_fill", "masked_scatter", "masked_select", "matmul", "matrix_exp", "matrix_power", "max",
    "maximum", "mean", "median", "meshgrid", "min", "minimum", "mm", "mode", "moveaxis", "movedim",
    "msort", "mul", "multinomial", "multiply", "mv", "mvlgamma", "nan_to_num", "nan_to_num_",
    "nanmean", "nanmedian", "nanquantile", "nansum", "narrow", "narrow_copy", "ne", "neg", "neg_",
    "negative", "negative_", "nelement", "nextafter", "nonzero", "nonzero_static", "norm", "normal",
    "not_equal", "numel", "ones", "ones_like", "orgqr", "ormqr", "outer", "pca_lowrank", "permute",
    "permute_copy", "pinverse", "pointwise", "poisson", "polar", "polygamma", "positive", "pow",
    "prod", "put", "qr", "quantile", "rad2deg", "rad2deg_", "rand", "rand_like", "randint",
    "randint_like", "randn", "randn_like", "randperm", "ravel", "real", "reciprocal", "reciprocal_",
    "relu", "relu_", "remainder", "renorm", "repeat_interleave", "reshape", "resize_as_",
    "resolve_conj", "resolve_neg", "result_type", "roll", "rot90", "round", "round_", "row_stack",
    "rsqrt", "rsqrt_", "rsub", "scalar_tensor", "scatter", "scatter_add", "scatter_reduce",
    "searchsorted", "select", "select_copy", "select_scatter", "sgn", "sgn_", "sigmoid", "sigmoid_",
    "sign", "sign_", "signbit", "sin", "sin_", "sinc", "sinc_", "sinh", "sinh_", "slice_scatter",
    "slogdet", "softmax", "sort", "split", "split_with_sizes", "split_with_sizes_copy", "sqrt",
    "sqrt_", "square", "square_", "squeeze", "squeeze_copy", "stack", "std", "std_mean", "stft",
    "sub", "subtract", "sum", "svd", "svd_lowrank", "swapaxes", "swapdims", "t", "t_copy", "take",
    "take_along_dim", "tan", "tan_", "tanh", "tanh_", "tensor", "tensor_split", "tensordot", "tile",
    "topk", "trace", "transpose", "transpose_copy", "trapezoid", "trapz", "triangular_solve",
    "tril", "tril_indices", "triu", "triu_indices", "true_divide", "trunc", "trunc_", "unbind",
    "unbind_copy", "unflatten", "unfold_copy", "unique", "unique_consecutive", "unravel_index",
    "unsqueeze", "unsqueeze_copy", "vander", "var", "var_mean", "vdot", "view_as_complex",
    "view_as_real", "view_copy", "vsplit", "vstack", "where", "xlogy", "xlogy_", "zero_", "zeros",
    "zeros_like",
]
# <<<
# fmt: on
