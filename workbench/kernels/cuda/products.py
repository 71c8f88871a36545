"""A contraction as one batched matrix product for cuBLAS.

An operand whose axes do not line up as a strided batch of matrices is copied into one. For the
input of a convolution that copy is the classic "im2col".
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

from workbench.kernels.backend import Launch
from workbench.kernels.cuda.commands import held_scratch, scratch
from workbench.kernels.cuda.gpu import Gemm, Gpu, Matrix
from workbench.kernels.expression import cast, operand
from workbench.kernels.geometry import Axes, Axis, Contraction, count
from workbench.kernels.prepare import NOTHING, prepare_loop
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes, strides as stride_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype

_A, _B, _BIAS, _OUT = range(4)
# For each operand: its batch axes, then those down and those across each matrix.
_GROUPS = {
    _A: ("batch", "rows", "depth"),
    _B: ("batch", "depth", "columns"),
    _OUT: ("batch", "rows", "columns"),
}
# An im2col copy is many times the size of its source, so beyond this the work is done in slices.
_LARGEST_COPY = 64 << 20


class _Layout(NamedTuple):
    """A batch of matrices that cuBLAS can use, and the strides of its axes."""

    matrix: Matrix
    strides: tuple[int, ...]
    is_packed: bool


def _single_stride(axes: Axes, which: int) -> int | None:
    """The stride with which an operand walks a group as if it were one axis, if there is one."""
    is_even = all(
        outer.strides[which] == inner.size * inner.strides[which] for inner, outer in pairwise(axes)
    )
    return (axes[0].strides[which] if axes else 0) if is_even else None


def _strides(groups: Sequence[Axes], which: int) -> tuple[int, ...]:
    return tuple(axis.strides[which] for axes in groups for axis in axes)


def _in_place(groups: Sequence[Axes], which: int) -> Matrix | None:
    batch, down, across = (_single_stride(axes, which) for axes in groups)
    if batch is None or down is None or across is None or batch < 0:
        return None
    height, width = count(groups[1]), count(groups[2])
    if (down == 1 or height == 1) and (across >= height or width == 1):
        return Matrix(False, across if width > 1 else height, batch)
    if (across == 1 or width == 1) and (down >= width or height == 1):
        return Matrix(True, down if height > 1 else width, batch)
    return None


def _layout(groups: Sequence[Axes], which: int) -> _Layout:
    if matrix := _in_place(groups, which):
        return _Layout(matrix, _strides(groups, which), False)

    def nearness(axes: Axes) -> tuple[float, int]:
        return (abs(axes[0].strides[which]) or float("inf"), -axes[0].size) if axes else (2, 0)

    # Keep the direction that is contiguous already, so that the copy reads along memory too.
    is_transposed = nearness(groups[2]) < nearness(groups[1])
    height, width = count(groups[1]), count(groups[2])
    is_shared = not any(_strides(groups[:1], which))
    batch = 0 if is_shared else height * width
    firsts = (batch, width, 1) if is_transposed else (batch, 1, height)
    strides = [
        first * count(axes[:number])
        for first, axes in zip(firsts, groups, strict=True)
        for number in range(len(axes))
    ]
    return _Layout(Matrix(is_transposed, max(firsts[1:]), batch), tuple(strides), True)


@plan_cache
def _copy_program(source: dtype, target: dtype) -> Program:
    value = cast(operand(0, source), dtypes.in_registers(target))
    return Program("pack", (source,), (Output(value, target),))


def _types(work: Contraction, result: dtype) -> list[dtype]:
    return [work.dtype, work.dtype, result, result]


def _flipped(matrix: Matrix) -> Matrix:
    return matrix._replace(is_transposed=not matrix.is_transposed)


def contraction(gpu: Gpu, work: Contraction, result: dtype) -> Launch:
    """The bias and the output are of the dtype `result`, which may be float32 for half types."""
    types = _types(work, result)
    groups = {which: [getattr(work, name) for name in names] for which, names in _GROUPS.items()}
    layouts = {which: _layout(axes, which) for which, axes in groups.items()}
    sizes = {which: [axis.size for axes in each for axis in axes] for which, each in groups.items()}

    def copier(which: int, source: Sequence[int], target: Sequence[int]) -> Launch:
        # Where the target does not move, as for a batch that shares one matrix, copy only once.
        shape = tuple(size if step else 1 for size, step in zip(sizes[which], target, strict=True))
        place, program = device("cuda", gpu.index), _copy_program(types[which], types[which])
        return prepare_loop(place, program, shape, [tuple(source), tuple(target)])

    needed = {
        which: stride_rules.span(tuple(sizes[which]), layout.strides) * types[which].itemsize
        for which, layout in layouts.items()
        if layout.is_packed
    }
    for which, nbytes in needed.items():
        if nbytes > _LARGEST_COPY:
            return _in_slices(gpu, work, result, which, -(-nbytes // _LARGEST_COPY))
    allocate, copies = scratch(gpu.pool, list(needed.values())), {}
    for which in needed:
        ends = (_strides(groups[which], which), layouts[which].strides)
        copies[which] = copier(which, *(reversed(ends) if which == _OUT else ends))

    m, n, k, batch = map(count, (work.rows, work.columns, work.depth, work.batch))
    a, b, c = (layouts[which].matrix for which in (_A, _B, _OUT))
    # cuBLAS cannot write a transposed result, but (a @ b).T is b.T @ a.T.
    is_swapped = c.is_transposed
    if is_swapped:
        m, n, a, b, c = n, m, _flipped(b), _flipped(a), _flipped(c)
    gemm = Gemm(work.dtype, m, n, k, batch, a, b, c, work.has_bias, result)
    bias_steps = [_single_stride(axes, _BIAS) for axes in (work.rows, work.columns)]
    is_by_rows = work.has_bias and bias_steps == ([0, 1] if is_swapped else [1, 0])
    multiply, with_bias = gpu.bind_gemm(gemm), gpu.bind_biased_gemm(gemm) if is_by_rows else None
    if work.has_bias and not with_bias:  # cuBLAS adds to it, so a half type is rounded only once.
        copies[_BIAS] = copier(_OUT, _strides(groups[_OUT], _BIAS), layouts[_OUT].strides)
    first, second = (_B, _A) if is_swapped else (_A, _B)

    def run(*addresses: int) -> int:
        used, buffers = list(addresses), allocate(addresses[_OUT]) if needed else ()
        for number, which in enumerate(needed):
            used[which] = buffers[number].address
            if which != _OUT:
                copies[which].run(addresses[which], used[which])
        if _BIAS in copies:
            copies[_BIAS].run(used[_BIAS], used[_OUT])
        if with_bias:
            with_bias(used[first], used[second], used[_BIAS], used[_OUT])
        else:
            multiply(used[first], used[second], used[_OUT])
        if _OUT in copies:
            copies[_OUT].run(used[_OUT], addresses[_OUT])
        return 0

    return Launch(run)


def _in_slices(gpu: Gpu, work: Contraction, result: dtype, which: int, parts: int) -> Launch:
    """Cut an operand's outermost axis, which for a convolution is the batch of images."""
    _, _, name, number = max(
        (abs(axis.strides[which]), axis.size, name, number)
        for name in _GROUPS[which]
        for number, axis in enumerate(getattr(work, name))
    )
    if name == "depth" and result in dtypes.HALVES:
        return _through_float32(gpu, work)
    axes = getattr(work, name)
    size, strides = axes[number]

    @cache
    def plan(length: int, adds_to_out: bool) -> Launch:
        cut = (Axis(length, strides),) if length > 1 else ()
        changed: dict[str, Any] = {name: (*axes[:number], *cut, *axes[number + 1 :])}
        part = work._replace(**changed)
        return contraction(gpu, _with_out_as_bias(part) if adds_to_out else part, result)

    step = -(-size // parts)
    slices = []
    for start in range(0, size, step):
        adds_to_out = name == "depth" and start > 0
        offsets = [
            start * stride * type.itemsize
            for stride, type in zip(strides, _types(work, result), strict=True)
        ]
        slices.append((plan(min(step, size - start), adds_to_out), offsets, adds_to_out))

    def run(*addresses: int) -> int:
        for launch, offsets, adds_to_out in slices:
            a, b, bias, out = map(operator.add, addresses, offsets)
            launch.run(a, b, out if adds_to_out else bias, out)
        return 0

    return Launch(run)


def _through_float32(gpu: Gpu, work: Contraction) -> Launch:
    """Add up slices of the depth in float32, so that a half type is rounded only once."""
    axes = (*work.batch, *work.rows, *work.columns)
    shape, bias, out = tuple(x.size for x in axes), _strides([axes], _BIAS), _strides([axes], _OUT)
    packed = stride_rules.contiguous(shape)
    steps = iter(packed)
    batch, rows, columns = (
        tuple(Axis(size, (a, b, *[next(steps)] * 2)) for size, (a, b, _, _) in group)
        for group in (work.batch, work.rows, work.columns)
    )
    wide, place = dtypes.float32, device("cuda", gpu.index)
    multiply = contraction(gpu, work._replace(batch=batch, rows=rows, columns=columns), wide)
    widen = NOTHING
    if work.has_bias:
        widen = prepare_loop(place, _copy_program(work.dtype, wide), shape, [bias, packed])
    narrow = prepare_loop(place, _copy_program(wide, work.dtype), shape, [packed, out])

    def run(a: int, b: int, bias: int, out: int) -> int:
        with held_scratch(gpu.pool, count(axes) * wide.itemsize, out) as totals:
            widen.run(bias, totals)
            multiply.run(a, b, totals, totals)
            narrow.run(totals, out)
        return 0

    return Launch(run)


def _with_out_as_bias(work: Contraction) -> Contraction:
    batch, rows, columns = (
        tuple(Axis(size, (a, b, out, out)) for size, (a, b, _, out) in axes)
        for axes in (work.batch, work.rows, work.columns)
    )
    return work._replace(batch=batch, rows=rows, columns=columns, has_bias=True)
