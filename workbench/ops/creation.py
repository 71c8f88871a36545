"""Factories: new tensors of a given size, filled with a constant or a range."""

from __future__ import annotations

import math
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, allocate, expect_tensor
from workbench.core.execution import execute
from workbench.core.host import expect_operand
from workbench.kernels import scalar
from workbench.kernels.expression import cast, operand, where
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes, shapes, strides
from workbench.spec import names as name_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import DeviceLike, as_device
from workbench.spec.dtypes import DTypeLike, Kind, Number
from workbench.spec.kinds import layout as Layout
from workbench.spec.kinds import strided
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import contiguous_spec, make_spec, spec_like
from workbench.spec.strides import memory_format as MemoryFormat
from workbench.spec.strides import preserve_format

__all__ = [
    "arange",
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "eye",
    "full",
    "full_like",
    "ones",
    "ones_like",
    "scalar_tensor",
    "zeros",
    "zeros_like",
]


def blank(
    sizes: tuple[Any, ...],
    dtype: DTypeLike | None,
    device: DeviceLike | None,
    names: NamesLike = None,
    out: Tensor | None = None,
) -> Tensor:
    """The uninitialised tensor that a factory's common arguments describe."""
    if not sizes:
        raise TypeError("a size is required; the size of a 0-d tensor is ()")
    shape = parse_sizes(sizes)
    if out is not None:
        dtype, device = dtype or out._spec.dtype, device or out._spec.device
    type = dtypes.get_default_dtype() if dtype is None else dtypes.as_dtype(dtype)
    return allocate(
        contiguous_spec(shape, type, as_device(device), name_rules.parse(names, len(shape)))
    )


def blank_like(
    tensor: Tensor, dtype: DTypeLike | None, device: DeviceLike | None, layout: MemoryFormat
) -> Tensor:
    spec = expect_tensor(tensor, "a *_like factory")
    type = spec.dtype if dtype is None else dtypes.as_dtype(dtype)
    return allocate(
        spec_like(spec, type, spec.device if device is None else as_device(device), layout)
    )


def finish(
    result: Tensor, requires_grad: bool, out: Tensor | None = None, layout: Layout | None = None
) -> Tensor:
    """Honour the rest of a factory's common arguments."""
    if layout is not None and layout is not strided:
        raise NotImplementedError(f"a factory makes strided tensors, not {layout}; see to_sparse()")
    result = mutation.deliver(result, out)
    return result.requires_grad_() if requires_grad else result


def plain_number(value: object, function: str) -> Any:
    """A plain Python number, from one, or from a NumPy scalar or a one-element tensor."""
    number = expect_operand(value, function)
    return number.item() if isinstance(number, Tensor) else number


def empty(
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """A tensor whose values are whatever its memory held."""
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    if memory_format is not None:
        spec = result._spec
        steps = strides.packed(spec.shape, strides.format_order(spec.ndim, memory_format))
        result._spec = spec.with_layout(spec.shape, steps, spec.names)
    return finish(result, requires_grad, out, layout)


def empty_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`empty` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(result, requires_grad, layout=layout)


def zeros(
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of zeros."""
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(result.zero_(), requires_grad, out, layout)


def zeros_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`zeros` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(result.zero_(), requires_grad, layout=layout)


def ones(
    *sizes: ShapeLike,
    size: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of ones."""
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(result.fill_(1), requires_grad, out, layout)


def ones_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`ones` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(result.fill_(1), requires_grad, layout=layout)


def full(
    size: ShapeLike,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor with `fill_value` everywhere, whose type chooses the dtype unless one is given."""
    value = plain_number(fill_value, "full")
    if dtype is None and out is None:
        dtype = dtypes.of_number_type(type(value))
    return finish(
        blank((size,), dtype, device, names, out).fill_(value), requires_grad, out, layout
    )


def full_like(
    tensor: Tensor,
    /,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`full` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(result.fill_(plain_number(fill_value, "full_like")), requires_grad, layout=layout)


def empty_strided(
    size: ShapeLike,
    stride: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
) -> Tensor:
    """`empty` with chosen strides."""
    shape, steps = shapes.integers(size), shapes.integers(stride)
    if len(shape) != len(steps) or not all(0 <= step <= shapes.MAX_ELEMENTS for step in steps):
        raise RuntimeError(
            f"empty_strided: {list(steps)} are no strides for the size {list(shape)}"
        )
    type = dtypes.as_dtype(dtype or dtypes.get_default_dtype())
    spec = make_spec(shape, steps, type, as_device(device), name_rules.parse(names, len(shape)))
    return finish(allocate(spec), requires_grad, layout=layout)


def empty_permuted(
    size: ShapeLike,
    physical_layout: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
) -> Tensor:
    """`empty` whose dimensions lie in memory in the given order, outermost first."""
    shape, order = shapes.integers(size), shapes.integers(physical_layout)
    shapes.check_shape(shape)
    if sorted(order) != list(range(len(shape))):
        raise RuntimeError(f"empty_permuted: {list(order)} is no order for the size {list(shape)}")
    steps = strides.packed(shape, reversed(order))
    result = empty_strided(shape, steps, dtype=dtype, device=device, names=names)
    return finish(result, requires_grad, layout=layout)


def scalar_tensor(
    s: Number,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A 0-d tensor. Its dtype is the default one, whatever the type of the number."""
    return finish(blank(((),), dtype, device).fill_(s), requires_grad, layout=layout)


def eye(
    n: int,
    m: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """An `n` by `m` matrix with ones on its diagonal and zeros elsewhere."""
    result = blank((n, n if m is None else m), dtype, device, names, out).zero_()
    result.diagonal().fill_(1)
    return finish(result, requires_grad, out, layout)


@plan_cache
def _range_program(working: dtypes.dtype, result: dtypes.dtype) -> Program:
    """`start + step * i`, measured back from `last` in the second half so that it ends exactly."""
    start, step, last = (operand(index, working) for index in range(3))
    count, index = operand(3, dtypes.int64), scalar.element_index()
    value = where(
        index * 2 < count,
        start + step * cast(index, working),
        last - step * cast(count - 1 - index, working),
    )
    return Program("range", (working, working, working, dtypes.int64), (Output(value, result),))


def fill_range(result: Tensor, start: Number, step: Number, last: Number, count: int) -> Tensor:
    working = dtypes.promote_ranked([[dtypes.as_dtype(type(x)) for x in (start, step, last, 0)]])
    program = _range_program(working, result._spec.dtype)
    execute(program, result._spec.shape, start, step, last, count, result)
    return result


def arange(
    start: Operand = 0,
    end: Operand | None = None,
    step: Operand = 1,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """The numbers from `start` up to but excluding `end`, `step` apart. `arange(n)` starts at 0."""
    given = (0, start, step) if end is None else (start, end, step)
    first, stop, stride = [plain_number(value, "arange") for value in given]
    if (
        stride == 0
        or not (math.isfinite(first) and math.isfinite(stop))
        or not (stop - first) * stride >= 0
    ):
        raise RuntimeError(f"arange: cannot go from {first} to {stop} in steps of {stride}")
    is_integral = not isinstance(first + stop + stride, float)
    type = dtypes.int64 if is_integral else dtypes.get_default_dtype()
    type = dtypes.as_dtype(dtype or (type if out is None else out._spec.dtype))
    count = -((first - stop) // stride) if is_integral else math.ceil((stop - first) / stride)
    if type.kind is Kind.INTEGER and not is_integral:
        # As in PyTorch, the numbers lose their fractions first, and for int64 the count follows.
        first, stop, stride = int(first), int(stop), int(stride)
        if not stride:
            raise ValueError(f"arange: the step must be nonzero as {type.name}, got {step}")
        count = -((first - stop) // stride) if type is dtypes.int64 else count
    result = blank((count,), type, device, names, out)
    if type is dtypes.bool or type.is_complex:
        raise NotImplementedError(f"arange is not implemented for {type.name}")
    # Twice the count keeps every element in the first half, measured from the start.
    return finish(fill_range(result, first, stride, first, 2 * count), requires_grad, out, layout)
