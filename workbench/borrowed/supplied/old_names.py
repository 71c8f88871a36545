"""Spellings that PyTorch has deprecated or never documented, and that older books still use."""

from __future__ import annotations

import math
from typing import Any

from workbench import testing
from workbench.core.default_device import set_default_device
from workbench.kinds.sparse_creation import sparse_coo_tensor
from workbench.nn import functional
from workbench.nn.functional.reducing import chosen_reduction
from workbench.ops.tensors import new_methods
from workbench.ops.tensors.factories import arange
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes
from workbench.tensor import Tensor


def inclusive_range(start: float, end: float, step: float = 1, **options: Any) -> Tensor:
    """`torch.range`: unlike `arange` it includes the end, and gives floats."""
    count = math.floor((end - start) / step) + 1
    options["dtype"] = options.get("dtype") or dtypes.get_default_dtype()
    return arange(start, start + (count - 0.5) * step, step, **options)


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    return functional.dropout(input, p, train)


def embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1) -> Tensor:
    return functional.embedding(indices, weight, None if padding_idx < 0 else padding_idx)


def legacy_get_string(size_average: bool | None, reduce: bool | None) -> str:
    return chosen_reduction(size_average, reduce, "mean")


def _with_indices(pool: Any) -> Any:
    return lambda *args, return_indices=True, **kwargs: pool(
        *args[:6], return_indices=True, **kwargs
    )


max_pool1d_with_indices, max_pool2d_with_indices, max_pool3d_with_indices = map(
    _with_indices, (functional.max_pool1d, functional.max_pool2d, functional.max_pool3d)
)


def constant_pad_nd(input: Tensor, pad: list[int], value: float = 0) -> Tensor:
    return functional.pad(input, pad, value=value)


def assert_allclose(actual: Any, expected: Any, rtol: Any = 1e-4, atol: Any = 1e-5) -> None:
    actual = as_tensor(actual)
    expected = as_tensor(expected, dtype=actual.dtype)
    testing.assert_close(actual, expected, rtol=rtol, atol=atol, equal_nan=True)


class _CudaTensorType(new_methods.TensorType):
    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return new_methods.construct(args, cls.dtype, "cpu").cuda(device)


def __getattr__(name: str) -> Any:
    """`torch.cuda.FloatTensor` and its kin."""
    if not name.endswith("Tensor"):
        raise AttributeError(name)
    kind = _CudaTensorType(f"cuda.{name}", (), {"dtype": getattr(new_methods, name).dtype})
    return globals().setdefault(name, kind)


def set_default_tensor_type(t: Any) -> None:
    name = t if isinstance(t, str) else f"torch.{t.__name__}"
    place, dtype = new_methods._TYPE_NAMES[name]
    dtypes.set_default_dtype(dtype)
    set_default_device(None if place == "cpu" else place)


class _SparseTensorType(type):
    """`torch.sparse.FloatTensor` and its kin."""

    dtype: dtypes.dtype

    def __call__(cls, indices: Tensor, values: Tensor, size: Any = None) -> Tensor:
        return sparse_coo_tensor(indices, values, size, dtype=cls.dtype)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor) and instance.is_sparse and instance.dtype is cls.dtype


sparse_halves, sparse_floats, sparse_doubles, sparse_longs = (
    _SparseTensorType(f"sparse.{name}Tensor", (), {"dtype": dtypes.as_dtype(name.lower())})
    for name in ("Half", "Float", "Double", "Long")
)
