"""Reading and writing elements at positions given by index tensors.

Every kind of indexing comes down to one `Selection`, which `take` reads and `put` writes.
Each is the other's derivative.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from workbench.core.base import Operand, Tensor, allocate
from workbench.core.execution import (
    Signature,
    copy_values,
    filled,
    launch,
    prepared,
    signatures,
    stored_dtype,
)
from workbench.core.op import routine
from workbench.core.primitive import Mutation, Primitive
from workbench.core.views import recording_edges, repeats_elements
from workbench.kernels import rows, scalar
from workbench.kernels.backend import Launch
from workbench.kernels.cuda.late_faults import raise_late_fault
from workbench.kernels.expression import Expr, cast, constant, operand, where
from workbench.kernels.faults import Fault
from workbench.kernels.prepare import NOTHING
from workbench.kernels.program import Output, Program
from workbench.modes import on_ops
from workbench.spec import dtypes, names as name_rules
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.devices import CPU, device
from workbench.spec.dtypes import Number, dtype
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, contiguous_spec

Carried = tuple[int | None, ...]


class Check(NamedTuple):
    """What makes an index valid along a dimension of `size`, and what any other raises."""

    size: int
    wraps: bool
    error: type[Exception]


class Selection(NamedTuple):
    """For each position of `shape`, one element of a tensor.

    `indices[k]`, which broadcasts to `shape`, gives the position along `dims[k]`. They must be in
    range, and nobody else may write to them: a user's go through `checked_index`. `carried` has,
    for each dimension of `shape`, the tensor's dimension that moves along with it, or None.

    With a `check`, the one index is the user's own, and the kernel checks it as it goes. Such a
    selection is not for keeping, nor for a write that anyone sees if it fails: see `can_lend`.
    """

    indices: tuple[Tensor, ...]
    dims: tuple[int, ...]
    shape: Shape
    carried: Carried
    check: Check | None = None

    def start(self, kernel: Launch, tensor: Tensor, other: Operand) -> None:
        """Launch on `tensor`, then each index and its dimension's stride, then `other`."""
        strides = tensor._spec.strides or (0,)
        indices, dims, _, _, check = self
        if len(dims) == 1 and not on_ops and isinstance(other, Tensor):  # The usual, sooner.
            table, stride = indices[0]._address, strides[dims[0]]
            if check is None:
                status = kernel.run(tensor._address, table, stride, other._address)
            else:
                status = kernel.run(tensor._address, table, stride, check.size, other._address)
        else:
            operands: list[Operand] = []
            for count, index in enumerate(indices):
                operands += index, strides[dims[count]]
            operands += (other,) if check is None else (check.size, other)
            status = launch(kernel, tensor, *operands)
        if status and check:
            raise _out_of_bounds(indices[0], tensor._spec, dims[0], check.error)


def can_lend(*operands: Operand | None) -> bool:
    """Whether an op that makes a new tensor of these is done with its index when it returns."""
    return not on_ops and recording_edges(operands) is None


def _checked(index: Expr, size: Expr, wraps: bool) -> Expr:
    index = cast(index, dtypes.int64)
    position = where(index < 0, index + size, index) if wraps else index
    # Without its sign, a negative number is a huge one.
    is_inside = cast(position, dtypes.uint64) < cast(size, dtypes.uint64)
    return scalar.require(is_inside, Fault.INDEX, position)


def _out_of_bounds(index: Tensor, spec: Spec, dim: int, error: type[Exception]) -> Exception:
    low, high, size = index.min().item(), index.max().item(), (spec.shape or (1,))[dim]
    return error(
        f"index {high if high >= size else low} is out of bounds for dimension {dim} "
        f"with size {size}, in {spec}"
    )


@plan_cache
def _check_program(type: dtype, stored: dtype, wraps: bool) -> Program:
    checked = _checked(operand(0, type), operand(1, dtypes.int64), wraps)
    return Program("index", (type, dtypes.int64), (Output(checked, stored),))


def check_in_kernel(
    index: Spec, spec: Spec, dim: int, wraps: bool, error: type[Exception]
) -> Check | None:
    """None where `checked_index` is better.

    That checks what an expanded index repeats only once, and a GPU's fault would come too late.
    """
    is_usual = index.dtype in (dtypes.int64, dtypes.int32) and index.device is spec.device is CPU
    size = (spec.shape or (1,))[dim]
    return Check(size, wraps, error) if is_usual and size and not repeats_elements(index) else None


# A copy of more indices than this is worth a kernel for a narrower dtype.
_MOST_WIDE_INDICES = 1 << 18


def _plan_check(
    key: tuple[Spec, Spec, int, bool, type[Exception], int, bool],
) -> tuple[Spec, Launch, int]:
    index, spec, dim, wraps, error, trailing, narrows = key
    if index.dtype not in (dtypes.int64, dtypes.int32) and index.numel:
        raise error(f"expected an index of dtype int64 or int32, got {index}")
    if index.device is not spec.device:
        raise RuntimeError(f"the index {index} is not on the device of {spec}")
    size, stored = (spec.shape or (1,))[dim], dtypes.int64
    # What an expanded index repeats is checked and copied once.
    pairs = zip(index.shape, index.strides, strict=True)
    shape = tuple(length if stride else min(length, 1) for length, stride in pairs)
    if narrows and math.prod(shape) > _MOST_WIDE_INDICES and size <= 2**31:
        stored = dtypes.int16 if size <= 2**15 else dtypes.int32
    copy, ones = contiguous_spec(shape, stored, spec.device), (1,) * trailing
    steps = copy.strides if shape == index.shape else copy.strides_over(index.shape)
    result = copy.with_layout(index.shape + ones, steps + ones)
    if not index.numel:
        return result, NOTHING, size
    if not size:
        raise error(f"cannot index dimension {dim} of {spec}, which is empty")
    program, distinct = (
        _check_program(index.dtype, stored, wraps),
        index.with_layout(shape, index.strides),
    )
    return result, prepared(program, shape, distinct, int, copy), size


_checks: PlanTable[tuple[Spec, Launch, int]] = PlanTable(_plan_check)


def checked_index(
    index: Tensor,
    spec: Spec,
    dim: int,
    *,
    wraps: bool = False,
    error: type[Exception] = IndexError,
    trailing: int = 0,
    narrows: bool = False,
) -> Tensor:
    """A private int64 copy of `index`, for dimension `dim` of `spec`. `wraps` allows negatives.

    It gets `trailing` more dimensions of size 1, to broadcast along what is not indexed. With
    `narrows`, a large one may have a smaller dtype, which only a `Selection` can take.
    """
    return (_CHECK if on_ops else _check)(index, spec, dim, wraps, error, trailing, narrows)


def _check(
    index: Tensor,
    spec: Spec,
    dim: int,
    wraps: bool,
    error: type[Exception],
    trailing: int,
    narrows: bool,
) -> Tensor:
    if not isinstance(index, Tensor):
        raise TypeError(f"an index must be a Tensor, not {type(index).__name__}")
    if index._spec.device is CPU and spec.device is not CPU:
        index = index.to(spec.device)
    copy, kernel, size = _checks[index._spec, spec, dim, wraps, error, trailing, narrows]
    result = allocate(copy)
    if launch(kernel, index, size, result):
        raise _out_of_bounds(index, spec, dim, error)
    return result


_CHECK = routine("check_index")(_check)


@plan_cache
def _table_plan(
    program: Program, shape: Shape, place: device, numbers: tuple[Signature, ...]
) -> tuple[list[Spec], Launch]:
    specs = [contiguous_spec(shape, out.dtype, place) for out in program.outputs]
    return specs, prepared(program, shape, *numbers, *specs)


@routine("tabulate")
def tabulate(program: Program, shape: Shape, place: device, *numbers: Number) -> list[Tensor]:
    """The outputs of a program of `element_index()` and some numbers, such as positions to take."""
    specs, kernel = _table_plan(program, shape, place, tuple(map(type, numbers)))
    tables = list(map(allocate, specs))
    launch(kernel, *numbers, *tables)
    return tables


def offset_of(indices: tuple[dtype, ...]) -> Expr:
    """For operands 1 and on, which are each index and then its dimension's stride."""
    offset = constant(0, dtypes.int64)
    for k, type in enumerate(indices):
        position = cast(operand(1 + 2 * k, type), dtypes.int64)
        offset = offset + position * operand(2 + 2 * k, dtypes.int64)
    return offset


def _addressing(indices: tuple[dtype, ...], wraps: bool | None) -> tuple[Expr, list[dtype]]:
    """An element's offset, and the dtypes of the operands that `Selection.start` gives for it.

    `wraps` is None for indices that have been checked.
    """
    types = [each for type in indices for each in (type, dtypes.int64)]
    if wraps is None:
        return offset_of(indices), types
    position = _checked(operand(1, indices[0]), operand(3, dtypes.int64), wraps)
    return position * operand(2, dtypes.int64), [*types, dtypes.int64]


@plan_cache
def _take_program(type: dtype, indices: tuple[dtype, ...], wraps: bool | None) -> Program:
    offset, types = _addressing(indices, wraps)
    return Program("take", (type, *types), (Output(scalar.gather(operand(0, type), offset), type),))


@plan_cache
def _put_program(
    type: dtype,
    values: dtype,
    indices: tuple[dtype, ...],
    wraps: bool | None,
    combine: rows.Fold | None,
) -> Program:
    offset, types = _addressing(indices, wraps)
    output = Output(operand(1 + len(types), values), type, into=0, offset=offset, combine=combine)
    return Program("put", (type, *types, values), (output,))


def _prepare(
    program: Program,
    spec: Spec,
    shape: Shape,
    carried: Carried,
    check: Check | None,
    *operands: Signature,
) -> Launch:
    """`operands` are the indices, then the result or the values."""
    # The kernel sees the tensor at index 0 of each indexed dimension, and adds the offsets.
    origin = spec.with_layout(shape, tuple(0 if d is None else spec.strides[d] for d in carried))
    numbers = (int,) if check is None else (int, int)
    addressing = [each for index in operands[:-1] for each in (index, *numbers)]
    return prepared(program, shape, origin, *addressing, operands[-1])


def _plan_take(
    key: tuple[Spec, Shape, Carried, Check | None, tuple[Signature, ...]],
) -> tuple[Spec, Launch]:
    spec, shape, carried, check, indices = key
    result = spec.with_shape(shape, name_rules.follow(spec.names, carried))
    types = tuple(map(stored_dtype, indices))
    program = _take_program(spec.dtype, types, check.wraps if check else None)
    return result, _prepare(program, spec, shape, carried, check, *indices, result)


def _plan_put(
    key: tuple[Spec, Shape, Carried, Check | None, tuple[Signature, ...], rows.Fold | None],
) -> Launch:
    spec, shape, carried, check, operands, combine = key
    *indices, values = map(stored_dtype, operands)
    wraps = check.wraps if check else None
    program = _put_program(spec.dtype, values, tuple(indices), wraps, combine)
    return _prepare(program, spec, shape, carried, check, *operands)


_takes: PlanTable[tuple[Spec, Launch]] = PlanTable(_plan_take)
_puts: PlanTable[Launch] = PlanTable(_plan_put)


def _take(source: Tensor, selection: Selection) -> Tensor:
    indices, _, shape, carried, check = selection
    spec, kernel = _takes[source._spec, shape, carried, check, signatures(indices)]
    result = allocate(spec)
    selection.start(kernel, source, result)
    return result


def _put(target: Tensor, selection: Selection, values: Operand, combine: rows.Fold | None) -> None:
    indices, _, shape, carried, check = selection
    kernel = _puts[target._spec, shape, carried, check, signatures((*indices, values)), combine]
    selection.start(kernel, target, values)


def put_values(
    target: Tensor, selection: Selection, values: Operand, combine: rows.Fold | None
) -> None:
    """Write `values`, which broadcast to the selection, or combine them with what is there."""
    raise_late_fault()
    spec = target._spec
    working = dtypes.in_registers(spec.dtype)
    if working is spec.dtype or combine not in (rows.SUM, rows.PRODUCT):
        _put(target, selection, values, combine)
        return
    # In bfloat16, 256 + 1 is 256. So half types add up in float32, and are rounded once.
    totals = allocate(contiguous_spec(spec.shape, working, spec.device))
    if math.prod(selection.shape) >= spec.numel:
        copy_values(totals, target)
        _put(totals, selection, values, combine)
        copy_values(target, totals)
    else:  # A few rows of a large table: the rest of `totals` is never touched.
        _put(totals, selection, _take(target, selection), None)
        _put(totals, selection, values, combine)
        _put(target, selection, _take(totals, selection), None)


def spread_gradient(grad: Tensor, source_spec: Spec, selection: Selection) -> Tensor:
    """The derivative of `take`: an element that was taken twice gets both gradients."""
    return PUT_ADDING.in_place(
        filled(source_spec.with_shape(source_spec.shape), 0), selection, grad
    )


def taker(name: str) -> Primitive[Tensor]:
    """`take`, under the name that autograd shows for one kind of indexing."""
    return Primitive(name, _take, source=spread_gradient)


TAKE = taker("index")
PUT: Mutation = Mutation(
    "index_put",
    lambda target, selection, values: put_values(target, selection, values, None),
    target=lambda grad, selection: PUT.on_copy(grad, selection, 0),
    values=lambda grad, selection: TAKE(grad, selection),
)
PUT_ADDING = Mutation(
    "index_put",
    lambda target, selection, values: put_values(target, selection, values, rows.SUM),
    target=lambda grad: grad,
    values=lambda grad, selection: TAKE(grad, selection),
)
