"""Quantized tensors: small integers that stand for `(integer - zero_point) * scale`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, Self

from workbench.core.base import expect_tensor
from workbench.display.snapshot import Snapshot
from workbench.kinds import printing
from workbench.kinds.base import CompoundTensor
from workbench.ops.tensors.copies import parse_destination
from workbench.spec import dtypes, kinds
from workbench.spec.limits import finfo, iinfo
from workbench.spec.spec import make_spec
from workbench.tensor import Tensor


def _on_integers(method: Callable[..., Tensor]) -> Any:
    """An op that only moves elements about can move the integers."""

    @functools.wraps(method)
    def moved(self: QuantizedTensor, *args: Any, **kwargs: Any) -> QuantizedTensor:
        if not isinstance(self, QuantizedTensor):
            raise NotImplementedError(f"{method.__name__}: an argument must not be quantized")
        integers = method(self._integers, *args, **kwargs)
        if integers.dtype is not self._integers.dtype:
            self._refuse()
        if integers is self._integers:
            return self
        return QuantizedTensor(integers, self._scale, self._zero_point)

    return moved


class QuantizedTensor(CompoundTensor):
    """Real numbers rounded to a grid of even steps. Make one with `wb.quantize_per_tensor`."""

    _kind, _way_out = "quantized", "dequantize()"
    is_quantized = True
    _node = None

    def __init__(self, integers: Tensor, scale: float, zero_point: int) -> None:
        """Over the memory of `integers`, which are uint8, int8 or int32."""
        spec = integers._spec
        if spec.dtype not in kinds.QUANTIZED:
            raise RuntimeError(f"a quantized tensor holds uint8, int8 or int32, not {spec}")
        self._scale, self._zero_point = _checked_grid(scale, zero_point, spec.dtype)
        self._integers, type = integers, kinds.QUANTIZED[spec.dtype]
        self._spec = make_spec(spec.shape, spec.strides, type, spec.device, spec.names)

    def q_scale(self) -> float:
        """The distance between neighbouring values."""
        return self._scale

    def q_zero_point(self) -> int:
        """The integer that stands for 0."""
        return self._zero_point

    def qscheme(self) -> kinds.qscheme:
        """`wb.per_tensor_affine`: one scale and one zero point for all elements."""
        return kinds.per_tensor_affine

    def int_repr(self) -> Tensor:
        """A copy of the stored integers."""
        return self._integers.clone()

    def dequantize(self) -> Tensor:
        """The float32 values that the integers stand for."""
        return (self._integers.float() - self._zero_point) * self._scale

    def item(self) -> Any:
        """The value of a one-element tensor as a Python number."""
        return self.dequantize().item()

    def equal(self, other: Tensor) -> bool:
        """Whether both have the same integers, dtype, scale and zero point."""
        if not isinstance(other, QuantizedTensor):
            return False
        grids = [(x.dtype, x._scale, x._zero_point) for x in (self, other)]
        return grids[0] == grids[1] and self._integers.equal(other._integers)

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Take the integers and the grid of a quantized tensor, or round a float32 one."""
        if not isinstance(src, QuantizedTensor):
            src = quantize_per_tensor(src, self._scale, self._zero_point, self.dtype)
        if src.dtype is not self.dtype:
            raise RuntimeError(f"copy_: {src._spec} does not have the dtype of {self._spec}")
        self._integers.copy_(src._integers)
        self._scale, self._zero_point = src._scale, src._zero_point
        return self

    def to(self, *args: Any, **kwargs: Any) -> QuantizedTensor:
        """This tensor on another device."""
        given = [*args, kwargs.pop("dtype", None), kwargs.pop("other", None)]
        others = [
            each.device if isinstance(each, Tensor) and each.dtype is self.dtype else each
            for each in given
            if each is not self.dtype
        ]
        place, type, _ = parse_destination(*others, device=kwargs.pop("device", None))
        if type not in (None, self.dtype):
            self._refuse()
        return _on_integers(Tensor.to)(self, place, **kwargs)  # type: ignore[no-any-return]

    def rename_(self, /, *names: Any, **changes: str | None) -> Self:
        """In-place `rename`."""
        self._integers = self._integers.rename(*names, **changes)
        self._spec = self._spec.with_names(self._integers._spec.names)
        return self

    __getitem__ = _on_integers(Tensor.__getitem__)
    clone = _on_integers(Tensor.clone)
    contiguous = _on_integers(Tensor.contiguous)
    cpu = _on_integers(Tensor.cpu)
    cuda = _on_integers(Tensor.cuda)
    detach = _on_integers(Tensor.detach)
    flatten = _on_integers(Tensor.flatten)
    permute = _on_integers(Tensor.permute)
    rename = _on_integers(Tensor.rename)
    reshape = _on_integers(Tensor.reshape)
    squeeze = _on_integers(Tensor.squeeze)
    t = _on_integers(Tensor.t)
    transpose = _on_integers(Tensor.transpose)
    unsqueeze = _on_integers(Tensor.unsqueeze)
    view = _on_integers(Tensor.view)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return QuantizedTensor, (self._integers, self._scale, self._zero_point)

    def _real_snapshot(self) -> Snapshot:
        return printing.quantized_snapshot(self)

    def __repr__(self) -> str:
        return printing.quantized_repr(self, scale=self._scale, zero_point=self._zero_point)

    def _repr_html_(self) -> str:
        grid = f"scale {self._scale:.6g} · zero point {self._zero_point}"
        return printing.quantized_card(self, grid)


def _checked_grid(scale: Any, zero_point: Any, stored: dtypes.dtype) -> tuple[float, int]:
    step, zero, limits = float(scale), operator.index(zero_point), iinfo(stored)
    if not finfo(dtypes.float32).tiny <= step <= finfo(dtypes.float32).max:
        raise RuntimeError(f"the scale must be a positive float32 number, got {step}")
    if not limits.min <= zero <= limits.max:
        raise RuntimeError(f"zero_point {zero} is outside the range of {stored.name}")
    return step, zero


def quantize_per_tensor(
    input: Tensor, scale: float | Tensor, zero_point: int | Tensor, dtype: dtypes.dtype
) -> QuantizedTensor:
    """Store each float32 element as `round(x / scale + zero_point)`, clamped to the dtype's range.

    `dtype` is `wb.quint8`, `wb.qint8` or `wb.qint32`. NaN has no integer, and raises.
    """
    spec = expect_tensor(input, "quantize_per_tensor")
    if not isinstance(dtype, kinds.QuantizedDType):
        raise NotImplementedError(f"the dtype must be quint8, qint8 or qint32, got {dtype!r}")
    if spec.dtype is not dtypes.float32:
        raise RuntimeError(f"quantize_per_tensor only works on float32 tensors, got {spec}")
    step, zero = _checked_grid(scale, zero_point, dtype.stored)
    values, limits = input.detach(), iinfo(dtype.stored)
    if not input.is_meta and values.isnan().any():
        raise RuntimeError(f"quantize_per_tensor: {spec} holds NaN, which no integer stands for")
    # PyTorch's order of roundings, which decides the values halfway between two steps.
    steps = (values.double() * values.new_full((), step).reciprocal() + zero).float().round()
    integers = steps.double().clamp(limits.min, limits.max).to(dtype.stored)
    return QuantizedTensor(integers.contiguous(), step, zero)


def dequantize(tensor: Tensor) -> Tensor:
    """The float32 values of a quantized tensor."""
    expect_tensor(tensor, "dequantize", "tensor")
    return tensor.dequantize()
