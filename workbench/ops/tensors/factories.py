"""Factories: new tensors of a given size, filled with a constant or a range."""

from __future__ import annotations

import cmath
import math
import operator
from typing import Any

from workbench.core import mutation
from workbench.core.base import Operand, Tensor, allocate, expect_tensor, restride
from workbench.core.dispatch import public, public_partial
from workbench.core.execution import copy_values, execute, launch, prepared
from workbench.core.host import NUMBER_TYPES, expect_operand
from workbench.core.op import routine
from workbench.kernels import scalar
from workbench.kernels.backend import Launch
from workbench.kernels.expression import cast, operand, where
from workbench.kernels.program import Output, Program
from workbench.ops.tensors.copies import check_fill_value
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import META, DeviceLike, as_device, device as Device
from workbench.spec.dtypes import DTypeLike, Kind, Number
from workbench.spec.kinds import layout as Layout, strided
from workbench.spec.names import NamesLike
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import contiguous_spec, make_spec, spec_like
from workbench.spec.strides import memory_format as MemoryFormat, preserve_format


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
    checked_names = None if names is None else name_rules.parse(names, len(shape))
    return allocate(contiguous_spec(shape, type, as_device(device), checked_names))


def blank_like(
    tensor: Tensor, dtype: DTypeLike | None, device: DeviceLike | None, layout: MemoryFormat
) -> Tensor:
    spec = expect_tensor(tensor, "a *_like factory")
    type = spec.dtype if dtype is None else dtypes.as_dtype(dtype)
    return allocate(
        spec_like(
            spec,
            type,
            spec.device if device is None else as_device(device),
            layout or preserve_format,
        )
    )


def finish(
    result: Tensor, requires_grad: bool, out: Tensor | None = None, layout: Layout | None = None
) -> Tensor:
    """Honour the rest of a factory's common arguments."""
    if layout is not None and layout is not strided:
        raise NotImplementedError(f"a factory makes strided tensors, not {layout}; see to_sparse()")
    result = result if out is None else mutation.deliver(result, out)
    return result.requires_grad_() if requires_grad else result


def _fill(blank: Tensor, value: Operand) -> Tensor:
    """`fill_` for a new tensor, which needs none of the checks before a write."""
    copy_values(blank, value)
    return blank


def plain_number(value: object, function: str) -> Any:
    """A plain Python number, from one, or from a NumPy scalar or a one-element tensor."""
    if type(value) in NUMBER_TYPES:
        return value
    number = expect_operand(value, function)
    return number.item() if isinstance(number, Tensor) else number


@public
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


@public
def empty_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`empty` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(result, requires_grad, layout=layout)


def _constant(
    value: int,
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
    result = blank(sizes if size is None else (size,), dtype, device, names, out)
    return finish(_fill(result, value), requires_grad, out, layout)


zeros = public_partial("zeros", _constant, 0, "A tensor of zeros.")
ones = public_partial("ones", _constant, 1, "A tensor of ones.")


@public
def zeros_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`zeros` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(_fill(result, 0), requires_grad, layout=layout)


@public
def ones_like(
    tensor: Tensor,
    /,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`ones` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    return finish(_fill(result, 1), requires_grad, layout=layout)


@public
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
    result = blank((size,), dtype, device, names, out)
    value = check_fill_value(value, result._spec.dtype)
    return finish(_fill(result, value), requires_grad, out, layout)


@public
def full_like(
    tensor: Tensor,
    /,
    fill_value: Operand,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    memory_format: MemoryFormat = preserve_format,
) -> Tensor:
    """`full` with the shape, names, dtype and device of `tensor`."""
    result = blank_like(tensor, dtype, device, memory_format)
    value = check_fill_value(plain_number(fill_value, "full_like"), result._spec.dtype)
    return finish(_fill(result, value), requires_grad, layout=layout)


@public
def empty_strided(
    size: ShapeLike,
    stride: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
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


@public
def empty_permuted(
    size: ShapeLike,
    physical_layout: ShapeLike,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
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


@public
def scalar_tensor(
    s: Number,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A 0-d tensor. Its dtype is the default one, whatever the type of the number."""
    return finish(blank(((),), dtype, device).fill_(s), requires_grad, layout=layout)


@public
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
    result = _fill(blank((n, n if m is None else m), dtype, device, names, out), 0)
    rows, columns = result._spec.shape
    _fill(restride(result, (min(rows, columns),), (columns + 1,)), 1)
    return finish(result, requires_grad, out, layout)


@plan_cache
def _range_program(result: dtypes.dtype, *given: type) -> Program:
    """`start + step * i`, measured back from `last` in the second half so that it ends exactly."""
    working = dtypes.promote_ranked([map(dtypes.as_dtype, (*given, int))])
    start, step, last = (operand(index, working) for index in range(3))
    count, index = operand(3, dtypes.int64), scalar.element_index()
    value = where(
        index * 2 < count,
        start + step * cast(index, working),
        last - step * cast(count - 1 - index, working),
    )
    return Program("range", (working, working, working, dtypes.int64), (Output(value, result),))


@routine("range")
def fill_range(result: Tensor, start: Number, step: Number, last: Number, count: int) -> Tensor:
    program = _range_program(result._spec.dtype, type(start), type(step), type(last))
    execute(program, result._spec.shape, start, step, last, count, result)
    return result


_COUNT = operand(0, dtypes.int64) + operand(1, dtypes.int64) * scalar.element_index()
_COUNTING = Program("range", (dtypes.int64, dtypes.int64), (Output(_COUNT, dtypes.int64),))
_counters: PlanTable[Launch] = PlanTable(
    lambda spec: prepared(_COUNTING, spec.shape, int, int, spec)
)


@routine("arange")
def counting(shape: shapes.Shape, place: Device, start: int = 0, step: int = 1) -> Tensor:
    """An int64 range in any shape, for ops that need positions and have checked their sizes."""
    spec = contiguous_spec(shape, dtypes.int64, place)
    result = allocate(spec)
    launch(_counters[spec], start, step, result)
    return result


@public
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
    start, end = (0, start) if end is None else (start, end)
    first, stop = plain_number(start, "arange"), plain_number(end, "arange")
    stride = plain_number(step, "arange")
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


def _end(value: Operand, device: DeviceLike | None, function: str) -> Any:
    if isinstance(value, Tensor) and value.ndim:
        raise RuntimeError(f"{function}: an end must be a number or 0-d, got {value._spec}")
    if isinstance(value, Tensor) and value.is_meta and as_device(device) is META:
        return 0j if value.is_complex() else 0
    return plain_number(value, function)


def _ends(
    start: Operand,
    end: Operand,
    dtype: DTypeLike | None,
    device: DeviceLike | None,
    out: Tensor | None,
    function: str,
) -> tuple[Number, Number, dtypes.dtype]:
    """The two ends as numbers, and the dtype of the points between them."""
    first, last = _end(start, device, function), _end(end, device, function)
    natural = dtypes.of_number_type(complex if isinstance(first + last, complex) else float)
    type = dtypes.as_dtype(dtype or (natural if out is None else out.dtype))
    if natural.is_complex and not type.is_complex:
        raise RuntimeError(f"{function}: complex ends do not fit the dtype {type.name}")
    if type is dtypes.bool:
        raise NotImplementedError(f"{function} is not implemented for bool")
    if type.kind is Kind.INTEGER:
        first, last = int(first), int(last)
    return first, last, type


def _fill_evenly(result: Tensor, first: Number, last: Number) -> Tensor:
    count = result._spec.numel
    step = (last - first) / (count - 1) if count > 2 else 0.0
    if cmath.isinf(step):  # The ends may be further apart than the largest float.
        step = last / (count - 1) - first / (count - 1)
    return fill_range(result, first, step, last, count)


@public
def linspace(
    start: Operand,
    end: Operand,
    steps: int,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    first, last, type = _ends(start, end, dtype, device, out, "linspace")
    result = blank((operator.index(steps),), type, device, names, out)
    return finish(_fill_evenly(result, first, last), requires_grad, out, layout)


@public
def logspace(
    start: Operand,
    end: Operand,
    steps: int,
    base: float = 10.0,
    *,
    dtype: DTypeLike | None = None,
    layout: Layout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    names: NamesLike = None,
    out: Tensor | None = None,
    pin_memory: bool = False,
) -> Tensor:
    """`base` to the power of each number of `linspace(start, end, steps)`."""
    first, last, type = _ends(start, end, dtype, device, out, "logspace")
    wide = dtypes.promote_types(type, dtypes.float64)
    exponents = _fill_evenly(blank((operator.index(steps),), wide, device, names, out), first, last)
    return finish((float(base) ** exponents).to(type), requires_grad, out, layout)
