"""Copies and conversions: to another tensor, dtype, device or memory format."""

from __future__ import annotations

import builtins
import math
import warnings
from functools import cache
from typing import Any

import numpy as np

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, alias, allocate, expect_tensor, make_tensor
from workbench.core.dispatch import public
from workbench.core.execution import copy_values
from workbench.core.graph import Derivative
from workbench.core.host import expect_operand
from workbench.core.op import Routine, routine
from workbench.core.primitive import Mutation
from workbench.core.views import recording_edges
from workbench.kernels.cuda import pinned
from workbench.modes import listener, on_ops
from workbench.ops.composites import paired
from workbench.spec import dtypes, shapes
from workbench.spec.devices import CPU, DeviceLike, as_device, device as Device
from workbench.spec.dtypes import DTypeLike, Kind, dtype as DType
from workbench.spec.limits import finfo
from workbench.spec.spec import Spec, spec_like
from workbench.spec.strides import (
    contiguous_format,
    format_order,
    is_packed,
    memory_format as MemoryFormat,
    preserve_format,
)

__all__ = ["is_contiguous"]


@cache
def _limits(type: DType) -> tuple[float, float]:
    limits = np.iinfo(type.numpy) if type.kind is Kind.INTEGER else finfo(type)
    return limits.min, limits.max


def check_fill_value(value: object, type: DType, wraps_negative: bool = True) -> Operand:
    """A number that `type` can hold, or a 0-d tensor."""
    number = expect_operand(value, "fill")
    if isinstance(number, Tensor):
        if number._spec.ndim:
            raise RuntimeError(f"only a 0-dimension value tensor can fill, got {number._spec}")
        return number
    fits = type is dtypes.bool or type.is_complex or number.imag == 0
    if type.kind is Kind.INTEGER:
        lowest, highest = _limits(type)
        lowest = -highest if type is dtypes.uint8 and wraps_negative else lowest
        fits = fits and lowest <= number.real <= highest
    elif type.is_floating_point and math.isfinite(number.real):
        fits = fits and abs(number.real) <= _limits(type)[1]
    if not fits:
        raise RuntimeError(
            f"value {number} cannot be converted to type {type.name} without overflow"
        )
    # As in arithmetic, floats take an int that is too large for int64.
    return float(number) if type.kind >= Kind.FLOAT and isinstance(number, int) else number


def _warn_if_imaginary_is_lost(source: DType, target: DType) -> None:
    if source.is_complex and not target.is_complex and target is not dtypes.bool:
        warnings.warn("Casting complex values to real discards the imaginary part", stacklevel=4)


def _copy(target: Tensor, source: Tensor) -> None:
    if not shapes.can_expand(source._spec.shape, target._spec.shape):
        raise RuntimeError(f"copy_: {source._spec} does not broadcast to {target._spec}")
    _warn_if_imaginary_is_lost(source._spec.dtype, target._spec.dtype)
    copy_values(target, source)


def zero_gradient(grad: Tensor) -> Tensor:
    """What was overwritten no longer matters."""
    return grad.new_zeros(()).expand(grad._spec.shape)


COPY = Mutation(
    "copy",
    _copy,
    node="CopyBackwards",
    is_elementwise=True,
    target=zero_gradient,
    source=lambda grad: grad,
)
FILL = Mutation("fill", copy_values, is_fill=True, target=zero_gradient, source=lambda grad: grad)


@public
def copy_(self: Tensor, src: Operand, non_blocking: bool = False) -> Tensor:
    """Overwrite this tensor with `src`, which may have another dtype or device, and broadcasts."""
    if not isinstance(src, Tensor):
        return fill_(self, src)
    if non_blocking and pinned.is_pinned(src._storage):
        with pinned.non_blocking(src._storage):
            return copy_(self, src)
    return COPY.in_place(self, paired(src, self._spec, "copy_"))


@public
def fill_(input: Tensor, value: Operand) -> Tensor:
    """Set every element to `value`."""
    number = check_fill_value(value, input._spec.dtype)
    # A copy, because the value may be one of the elements that are being filled.
    return FILL.in_place(input, clone(number) if isinstance(number, Tensor) else number)


@public
def zero_(input: Tensor) -> Tensor:
    """Set every element to zero."""
    if not on_ops and input._node is None and input._base is None:  # Nothing to record, so sooner.
        mutation.check_writable(input, "fill_", is_fill=True)
        copy_values(input, 0)
        mutation.finish_write(input, None)
        return input
    return FILL.in_place(input, 0)


def _recorded_copy(input: Tensor, spec: Spec, node_name: str) -> Tensor:
    if on_ops and (entry := listener("op")):
        return entry.send("op", Routine("clone", _recorded_copy), (input, spec, node_name))
    result = allocate(spec)
    copy_values(result, input)
    may_need_grad = input._node is not None or input._base is not None
    if may_need_grad and (edges := recording_edges([input])) and spec.dtype.kind >= Kind.FLOAT:
        # The backward pass itself converts a gradient to its input's dtype and device.
        result._node = Derivative(node_name, edges, spec, lambda grad: (grad,))
    return result


@public
def clone(input: Tensor, *, memory_format: MemoryFormat | None = preserve_format) -> Tensor:
    """A copy in memory of its own. Gradients flow through it."""
    spec = expect_tensor(input, "clone")
    if not spec.is_dense or memory_format is not preserve_format:
        spec = spec_like(spec, spec.dtype, spec.device, memory_format or preserve_format)
    return _recorded_copy(input, spec, "CloneBackward0")


DETACH = routine("detach")(alias)


@public
def detach(input: Tensor) -> Tensor:
    """The same memory, cut off from the autograd graph."""
    return DETACH(input) if on_ops else make_tensor(input._storage, input._address, input._spec)


def is_contiguous(self: Tensor, memory_format: MemoryFormat = contiguous_format) -> bool:
    """Whether the elements lie in memory without gaps, in row-major or another given order."""
    spec = self._spec
    if memory_format in (contiguous_format, preserve_format):
        return spec.is_contiguous
    rank = 4 if memory_format is MemoryFormat.channels_last else 5
    return spec.ndim == rank and is_packed(
        spec.shape, spec.strides, format_order(rank, memory_format)
    )


@public
def contiguous(self: Tensor, memory_format: MemoryFormat = contiguous_format) -> Tensor:
    """This tensor if it is contiguous, and otherwise a copy that is."""
    return self if is_contiguous(self, memory_format) else clone(self, memory_format=memory_format)


def parse_destination(
    *args: Any, device: DeviceLike | None = None, dtype: DTypeLike | None = None
) -> tuple[Device | None, DType | None, list[bool]]:
    """The device, the dtype and the remaining flags among the arguments of a `.to(...)`."""
    flags = []
    for arg in args:
        if arg is None:
            continue
        if isinstance(arg, DType):
            dtype = arg
        elif isinstance(arg, Tensor):
            device, dtype = arg._spec.device, arg._spec.dtype
        elif isinstance(arg, builtins.bool):
            flags.append(arg)
        elif isinstance(arg, (Device, int)) or (
            isinstance(arg, str) and not dtypes.names_a_dtype(arg)
        ):
            device = arg
        else:
            dtype = arg
    return (
        None if device is None else as_device(device),
        None if dtype is None else dtypes.as_dtype(dtype),
        flags,
    )


@public
def to(
    self: Tensor,
    *args: Any,
    device: DeviceLike | None = None,
    dtype: DTypeLike | None = None,
    other: Tensor | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """This tensor with another dtype or device, or those of another tensor; itself if it has them.

    `x.to("cuda")`, `x.to(wb.float64)`, `x.to("cpu", wb.half)` and `x.to(y)` all work.
    """
    spec = self._spec
    is_plain = device is None and dtype is None and other is None and not copy and len(args) == 1
    is_own = is_plain and (args[0] is spec.dtype or args[0] is spec.device)
    if is_own and memory_format is preserve_format:
        return self
    if is_plain and isinstance(args[0], DType) and memory_format is preserve_format:
        _warn_if_imaginary_is_lost(spec.dtype, args[0])
        converted_spec = spec_like(spec, args[0], spec.device, memory_format)
        return _recorded_copy(self, converted_spec, "ToCopyBackward0")
    place, type, flags = parse_destination(*args, other, device=device, dtype=dtype)
    place, type = place or spec.device, type or spec.dtype
    memory_format = memory_format or preserve_format
    is_same = place is spec.device and type is spec.dtype and not copy and flags[1:] != [True]
    if is_same and (memory_format is preserve_format or is_contiguous(self, memory_format)):
        return self
    _warn_if_imaginary_is_lost(spec.dtype, type)
    spec = spec_like(spec, type, place, memory_format)
    if (non_blocking or flags[:1] == [True]) and pinned.is_pinned(self._storage):
        with pinned.non_blocking(self._storage):
            return _recorded_copy(self, spec, "ToCopyBackward0")
    return _recorded_copy(self, spec, "ToCopyBackward0")


@public
def type_as(self: Tensor, other: Tensor) -> Tensor:
    """This tensor with the dtype and device of `other`."""
    spec = expect_tensor(other, "type_as", "other")
    is_alike = spec.dtype is self._spec.dtype and spec.device is self._spec.device
    return self if is_alike else to(self, other)


@public
def cpu(self: Tensor, memory_format: MemoryFormat = preserve_format) -> Tensor:
    """This tensor in the host's memory."""
    return to(self, CPU, memory_format=memory_format)


@public
def cuda(
    self: Tensor,
    device: DeviceLike | None = None,
    non_blocking: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """This tensor on a GPU."""
    place = as_device("cuda" if device is None else device)
    if place.type != "cuda":
        raise RuntimeError(f"Invalid device, must be cuda device, got {place}")
    return to(self, place, non_blocking=non_blocking, memory_format=memory_format)
