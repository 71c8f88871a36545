"""Helpers for tests of code that uses tensors, as in `torch.testing`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workbench.ops.pointwise.complex_numbers import view_as_real
from workbench.ops.pointwise.conditionals import where
from workbench.ops.tensors.factories import empty
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes, kinds, strides
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike, Kind
from workbench.spec.limits import finfo, iinfo
from workbench.tensor import Tensor

__all__ = ["assert_close", "make_tensor"]

# The default rtol and atol. Integers have to be equal.
TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
}
_COMPARED_AS = {
    **{each: dtypes.in_registers(each) for each in dtypes.RARE},
    **dict.fromkeys(dtypes.WIDE_UNSIGNED, dtypes.int64),
}
_NUMBERS = (int, float, complex, np.number, np.bool_)


def _pairs(actual: Any, expected: Any, path: str = "") -> Iterator[tuple[Any, Any, str]]:
    """The matching leaves of two nests of sequences and mappings, and the way to each."""
    both = (actual, expected)
    keys: Sequence[Any]
    if all(isinstance(each, Sequence) and not isinstance(each, str) for each in both):
        if len(actual) != len(expected):
            lengths = f"{len(actual)} != {len(expected)}"
            raise AssertionError(f"The length of the sequences mismatch: {lengths}{_at(path)}")
        keys = range(len(actual))
    elif all(isinstance(each, Mapping) for each in both):
        if odd := actual.keys() ^ expected.keys():
            listed = ", ".join(sorted(map(repr, odd)))
            raise AssertionError(f"The keys of the mappings do not match: {listed}{_at(path)}")
        keys = list(expected)
    else:
        yield actual, expected, path
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{path}[{key!r}]")


def _at(path: str) -> str:
    return f"\n\nThe failure occurred for item {path}" if path else ""


def _as_tensors(actual: Any, expected: Any, allow_subclasses: bool) -> tuple[Tensor, Tensor]:
    both = (actual, expected)
    are_flags = [isinstance(each, bool | np.bool_) for each in both]
    if all(isinstance(each, _NUMBERS) for each in both) and are_flags[0] == are_flags[1]:
        first, second = (each.item() if isinstance(each, np.generic) else each for each in both)
        return tensor(first, dtype=type(first)), tensor(second, dtype=type(second))
    if allow_subclasses or type(actual) is type(expected):
        if all(isinstance(each, Tensor) for each in both):
            return actual, expected
        if all(isinstance(each, np.ndarray) for each in both):
            return tensor(actual), tensor(expected)
    raise TypeError(f"cannot compare a {type(actual).__name__} with a {type(expected).__name__}")


def _plain(values: Tensor) -> Tensor:
    dense = values.dequantize() if values.is_quantized else values.to_dense()
    return dense.detach().rename(None)


def _difference(
    actual: Tensor, expected: Tensor, tolerances: tuple[float, float] | None, equal_nan: bool
) -> str | None:
    """A report on the elements that are not close, if there are any."""
    actual, expected = _plain(actual), _plain(expected)
    if actual.is_meta or expected.is_meta:
        return None
    if tolerances is None:
        each = [TOLERANCES.get(x.dtype.to_real(), (0.0, 0.0)) for x in (actual, expected)]
        tolerances = max(each[0][0], each[1][0]), max(each[0][1], each[1][1])
    actual, expected = (x.to(_COMPARED_AS.get(x.dtype, x.dtype)) for x in (actual, expected))
    (rtol, atol), common = tolerances, dtypes.promote_types(actual.dtype, expected.dtype)
    actual, expected = actual.to(expected.device, common), expected.to(common)
    differs = ~actual.isclose(expected, rtol, atol, equal_nan)
    if not differs.any():
        return None

    # Integers are subtracted as integers, or large neighbours would seem equal.
    wide = dtypes.int64 if common.kind < Kind.FLOAT else dtypes.promote_types(common, "double")
    distance = (actual.to(wide) - expected.to(wide)).abs()
    count, total = int(differs.sum()), differs.numel()
    lines = ["Tensor-likes are not close!" if rtol or atol else "Tensor-likes are not equal!", ""]
    lines.append(f"Mismatched elements: {count} / {total} ({count / total:.1%})")
    relative = distance / expected.to(wide).abs()
    for kind, errors, allowed in (("absolute", distance, atol), ("relative", relative, rtol)):
        worst = int(where(differs, errors, -1).argmax())
        index = tuple(map(int, np.unravel_index(worst, differs.shape)))
        size = errors[index].item()
        lines.append(
            f"Greatest {kind} difference: {size} at index {index} (up to {allowed} allowed)"
        )
    return "\n".join(lines)


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise `AssertionError` unless `abs(actual - expected) <= atol + rtol * abs(expected)`.

    Both are tensors, arrays or numbers, or sequences or mappings of those. The default
    tolerances suit the dtype. If both tensors have names, those must be the same.
    """
    __tracebackhide__ = True  # pytest then shows the caller's line.
    if (rtol is None) != (atol is None):
        raise ValueError("Both 'rtol' and 'atol' must be either specified or omitted")
    tolerances = None if rtol is None or atol is None else (rtol, atol)

    def compare(left: Any, right: Any) -> str | None:
        if left is None or right is None:
            return None if left is right else f"None mismatch: {left} is not {right}"
        a, b = _as_tensors(left, right, allow_subclasses)
        attributes = [
            ("shape", True, a.shape, b.shape),
            ("names", any(a.names) and any(b.names), a.names, b.names),
            ("is_quantized", True, a.is_quantized, b.is_quantized),
            ("layout", check_layout, a.layout, b.layout),
            ("device", check_device, a.device, b.device),
            ("dtype", check_dtype and not isinstance(left, _NUMBERS), a.dtype, b.dtype),
        ]
        if check_stride and a.layout is b.layout is kinds.strided:
            attributes.append(("stride()", True, a.stride(), b.stride()))
        for name, matters, first, second in attributes:
            if matters and first != second:
                return f"The values for attribute '{name}' do not match: {first} != {second}."
        return _difference(a, b, tolerances, equal_nan)

    for left, right, path in _pairs(actual, expected):
        if problem := compare(left, right):
            problem += _at(path)
            raise AssertionError(msg(problem) if callable(msg) else msg or problem)


def _random_values(result: Tensor, low: float | None, high: float | None) -> None:
    type = result.dtype.to_real()
    bounds: tuple[float, float, float, float]  # The defaults, then the limits.
    if type.is_floating_point:
        bounds = -9, 9, finfo(type).min, finfo(type).max
    elif type is dtypes.bool:
        bounds = 0, 2, 0, 2
    else:
        bounds = -9, 10, iinfo(type).min, iinfo(type).max + (type is not dtypes.int64)
    usual_low, usual_high, lowest, highest = bounds
    low, high = usual_low if low is None else low, usual_high if high is None else high
    if not low < high or high < lowest or low >= highest:
        raise ValueError(f"make_tensor: no {type.name} value lies in [{low}, {high})")
    low, high = max(low, lowest), min(high, highest)
    if type.is_floating_point:
        (view_as_real(result) if result.is_complex() else result).uniform_(low, high)
    else:
        result.random_(math.ceil(low), math.ceil(high))


def make_tensor(
    *shape: int | Sequence[int],
    dtype: DTypeLike,
    device: DeviceLike,
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: strides.memory_format | None = None,
) -> Tensor:
    """A tensor of values drawn uniformly from `[low, high)`, by default between about -9 and 9."""
    type = dtypes.as_dtype(dtype)
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: `noncontiguous` and `memory_format` exclude each other")
    if requires_grad and type.kind < Kind.FLOAT:
        raise ValueError(f"make_tensor: a tensor of {type.name} cannot require grad")
    result = empty(*shape, dtype=type, device=device)
    if noncontiguous and result.numel() > 1:
        result = empty(*result.shape, 2, dtype=type, device=device)[..., 0].detach()
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    _random_values(result, low, high)
    if exclude_zero:
        result.masked_fill_(
            result == 0, finfo(type.to_real()).tiny if type.kind >= Kind.FLOAT else 1
        )
    return result.requires_grad_(requires_grad)
