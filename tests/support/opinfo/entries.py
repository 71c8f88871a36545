"""PyTorch's OpInfo entries, and the function that each one names in either library."""

import operator

import torch
from torch.testing._internal.common_methods_invocations import op_db

import workbench as wb
from support.opinfo.conversion import lookup, rebind

ENTRIES = {entry.full_name: entry for entry in op_db}

# These run in every dtype; the rest run in one.
CORE = frozenset(
    """
    __getitem__ __rdiv__ __rpow__ __rsub__ abs add addmm all amax amin any arange argmax argmin
    argsort bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp clone conj cos
    count_nonzero cumprod cumsum diag div dot einsum eq exp eye flip float floor floor_divide fmod
    full gather ge gt half index_add index_put index_select isclose isfinite isnan le lerp linspace
    log log1p log_softmax logical_and logical_not logical_or logsumexp long lt masked_fill
    masked_select matmul max maximum mean min minimum mm mul ne neg nonzero ones_like outer pow prod
    reciprocal remainder repeat reshape roll round rsqrt scatter scatter_add sigmoid sign sin
    softmax sort sqrt square stack std sub sum tanh to topk tril true_divide trunc unique var where
    zeros
    """.split()  # noqa: SIM905
)


def main_dtype(entry):
    """float32, or for an op such as `bitwise_and` or `imag` the first dtype that it takes."""
    choices = (torch.float32, torch.int64, torch.complex64, torch.bool)
    return next((dtype for dtype in choices if entry.supports_dtype(dtype, "cpu")), None)


def _is_lambda(function):
    return getattr(function, "__name__", None) == "<lambda>"


def _is_method(entry):
    return entry.op is getattr(torch.Tensor, entry.name, None)


def exists(entry):
    if _is_method(entry):
        return hasattr(wb.Tensor, entry.name)
    try:
        lookup(wb, entry.name)
    except AttributeError:
        spellings = (entry.name, entry.name + "_")
        return _is_lambda(entry.op) and any(hasattr(wb.Tensor, each) for each in spellings)
    return True


def function(entry, library):
    """What the entry calls. A lambda only reorders arguments or calls a method, so it is reused."""
    if entry.name == "rand_like":  # PyTorch's entry calls `randn_like`.
        return library.rand_like
    if _is_lambda(entry.op):
        return rebind(entry.op, library)
    if library is torch:
        return entry.op
    return lookup(wb.Tensor if _is_method(entry) else wb, entry.name)


def in_place_function(entry, library):
    """The entry's form that writes into its first argument, or None if it has none."""
    if entry.name.startswith("nn.functional."):
        if entry.inplace_variant is None:
            return None
        return lambda *args, **kwargs: function(entry, library)(*args, **kwargs, inplace=True)
    name = entry.name + "_"
    if entry.inplace_variant is None or not hasattr(torch.Tensor, name):
        return None
    return lambda input, *args, **kwargs: operator.methodcaller(name, *args, **kwargs)(input)
