"""Constants, and tensors that depend only on another's shape."""

from __future__ import annotations

from workbench.ops.tensors import factories
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike
from workbench.sym.operators.common import require
from workbench.sym.registry import operator
from workbench.sym.settings import Integers
from workbench.tensor import Tensor


@operator("_full", ignored=["ctx"])
def full(
    *, shape: Integers, value: float, dtype: dtypes.dtype = dtypes.float32, device: DeviceLike
) -> Tensor:
    """A constant with one value everywhere."""
    require(shape and all(shape), f"every size in shape={shape} must be given")
    return factories.full(shape, value, dtype=dtype, device=device)


@operator("_zeros", ignored=["ctx"])
def zeros(*, shape: Integers, dtype: dtypes.dtype = dtypes.float32, device: DeviceLike) -> Tensor:
    """A constant of zeros."""
    return full(shape=shape, value=0, dtype=dtype, device=device)


@operator("_ones", ignored=["ctx"])
def ones(*, shape: Integers, dtype: dtypes.dtype = dtypes.float32, device: DeviceLike) -> Tensor:
    """A constant of ones."""
    return full(shape=shape, value=1, dtype=dtype, device=device)


@operator("_arange", ignored=["ctx"])
def arange(
    *,
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool = False,
    dtype: dtypes.dtype = dtypes.float32,
    device: DeviceLike,
) -> Tensor:
    """Evenly spaced numbers, each `repeat` times. Without `stop`, they go from 0 to `start`."""
    require(not infer_range, "infer_range is not supported")
    start, stop = (0, start) if stop is None else (start, stop)
    return factories.arange(
        start, stop, step, dtype=dtypes.float64, device=device
    ).repeat_interleave(repeat)


@operator("shape_array", result_dtype=lambda: [dtypes.int64])
def shape_array(data: Tensor) -> Tensor:
    """The shape of the data, in int64."""
    return tensor(data.shape, device=data.device)


@operator("size_array", result_dtype=lambda: [dtypes.int64])
def size_array(data: Tensor) -> Tensor:
    """The number of elements in the data, in int64."""
    return factories.full((1,), data.numel(), device=data.device)
