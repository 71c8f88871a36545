"""Views that show a part of a tensor, and ways to cut one into parts."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Sequence

from workbench.core import mutation
from workbench.core.base import Tensor, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import copy_values, execute, filled
from workbench.core.graph import Derivative
from workbench.core.primitive import Primitive
from workbench.core.views import View
from workbench.kernels import rows
from workbench.kernels.expression import constant, operand
from workbench.kernels.program import Output, Program
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.shapes import Shape, ShapeLike
from workbench.spec.spec import Dim, Spec, contiguous_spec
from workbench.spec.strides import Strides


def _position(spec: Spec, dim: Dim, function: str, error: type[Exception] = RuntimeError) -> int:
    if not spec.ndim:
        raise error(f"{function}() cannot be applied to a 0-dim tensor")
    return spec.dim(dim)


# Specs are cached apart from offsets, so that a loop over a large tensor needs only one.
def _drop(key: tuple[Spec, int]) -> Spec:
    spec, dim = key
    kept = [each for each in range(spec.ndim) if each != dim]
    shape, steps = (tuple(sizes[each] for each in kept) for sizes in (spec.shape, spec.strides))
    return spec.with_layout(shape, steps, name_rules.follow(spec.names, kept))


_without: PlanTable[Spec] = PlanTable(_drop)


def _selected(spec: Spec, dim: int, index: int) -> tuple[Spec, int]:
    size = spec.shape[dim]
    if not -size <= index < size:
        raise IndexError(
            f"index {index} is out of bounds for dimension {dim} with size {size}, in {spec}"
        )
    return _without[spec, dim], index % size * spec.strides[dim] * spec.dtype.itemsize


@plan_cache
def _shortened(spec: Spec, dim: int, length: int, step: int) -> Spec:
    shape, steps = list(spec.shape), list(spec.strides)
    shape[dim], steps[dim] = length, steps[dim] * step
    return spec.with_layout(tuple(shape), tuple(steps), spec.names)


def _sliced(spec: Spec, dim: int, start: int, length: int, step: int) -> tuple[Spec, int]:
    return _shortened(spec, dim, length, step), start * spec.strides[dim] * spec.dtype.itemsize


SELECT = View("select", _selected)
SLICE = View("slice", _sliced)


@public
def select(input: Tensor, dim: Dim, index: int) -> Tensor:
    """The view at one `index` of a dimension, which disappears."""
    return SELECT(input, _position(input._spec, dim, "select", IndexError), operator.index(index))


@public
def narrow(input: Tensor, dim: Dim, start: int | Tensor, length: int) -> Tensor:
    """The view of `length` positions of a dimension, from `start`."""
    at = _position(input._spec, dim, "narrow")
    if isinstance(start, Tensor) and (start.ndim or start.dtype.kind is not dtypes.Kind.INTEGER):
        raise RuntimeError(f"narrow: start must be a 0-dim integer tensor, got {start._spec}")
    size, first, length = input._spec.shape[at], operator.index(start), operator.index(length)
    if not -size <= first <= size:
        raise IndexError(
            f"narrow: start {first} is out of range for dimension {at} of {input._spec}"
        )
    first += size if first < 0 else 0
    if length < 0 or first + length > size:
        raise RuntimeError(
            f"narrow: start ({first}) + length ({length}) is not within dimension {at} "
            f"of {input._spec}"
        )
    return SLICE(input, at, first, length, 1)


@public
def narrow_copy(
    input: Tensor, dim: Dim, start: int, length: int, *, out: Tensor | None = None
) -> Tensor:
    """A contiguous copy of `narrow`."""
    view = narrow(input, dim, start, length)
    return mutation.deliver(view.clone(memory_format=strides.contiguous_format), out)


def _share_one_node(pieces: list[Tensor], name: str, dim: int, stacks: bool) -> tuple[Tensor, ...]:
    """Join the pieces' gradients in one step, and not by padding each with zeros and adding."""
    if not pieces or pieces[0]._node is None:
        return tuple(pieces)
    specs = [piece._spec for piece in pieces]

    def join(grads: dict[int, Tensor]) -> list[Tensor]:
        from workbench.ops.shapes.concatenation import (  # Their gradients are made of slices.
            cat,
            stack,
        )

        parts = [
            grads[index] if index in grads else filled(spec.with_shape(spec.shape), 0)
            for index, spec in enumerate(specs)
        ]
        return [stack(parts, dim) if stacks else cat(parts, dim)]

    node = Derivative(name, pieces[0]._node.edges, None, join)
    for index, piece in enumerate(pieces):
        piece._node = node.output_node(index, piece._spec)
    return tuple(pieces)


@public
def unbind(input: Tensor, dim: Dim = 0) -> tuple[Tensor, ...]:
    """The views at each index of a dimension."""
    at = _position(input._spec, dim, "unbind", IndexError)
    pieces = [SELECT(input, at, index) for index in range(input._spec.shape[at])]
    return _share_one_node(pieces, "UnbindBackward0", at, stacks=True)


@public
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: Dim = 0) -> tuple[Tensor, ...]:
    """Consecutive views of these lengths along a dimension."""
    at, lengths = _position(input._spec, dim, "split"), shapes.integers(split_sizes)
    if sum(lengths) != input._spec.shape[at] or min(lengths, default=0) < 0:
        raise RuntimeError(
            f"split: {list(lengths)} do not add up to dimension {at} of {input._spec}"
        )
    return _split(input, at, lengths)


def _split(input: Tensor, at: int, lengths: Sequence[int]) -> tuple[Tensor, ...]:
    pieces, start = [], 0
    for length in lengths:
        pieces.append(SLICE(input, at, start, length, 1))
        start += length
    return _share_one_node(pieces, "SplitBackward0", at, stacks=False)


@public
def split(
    input: Tensor,
    split_size_or_sections: ShapeLike | None = None,
    dim: Dim = 0,
    *,
    split_size: ShapeLike | None = None,
) -> tuple[Tensor, ...]:
    """Consecutive views along `dim`: of one length, the last perhaps shorter, or of several."""
    sizes = split_size_or_sections if split_size is None else split_size  # The method's keyword.
    if isinstance(sizes, (list, tuple)):
        return split_with_sizes(input, sizes, dim)
    (length,) = shapes.integers(sizes)
    at = _position(input._spec, dim, "split")
    size = input._spec.shape[at]
    if length < 0 or (length == 0 and size):
        raise RuntimeError(f"split: cannot split {input._spec} into pieces of length {length}")
    return _split(input, at, _even_lengths(size, length) if size else [0])


def _even_lengths(size: int, length: int) -> list[int]:
    whole, rest = divmod(size, length)
    return [length] * whole + ([rest] if rest else [])


@public
def chunk(input: Tensor, chunks: int, dim: Dim = 0) -> tuple[Tensor, ...]:
    """At most `chunks` views of equal length along a dimension, the last perhaps shorter."""
    at = _position(input._spec, dim, "chunk")
    size = input._spec.shape[at]
    if operator.index(chunks) <= 0:
        raise RuntimeError(f"chunk expects `chunks` to be greater than 0, got: {chunks}")
    length = -(-size // operator.index(chunks))
    return _split(input, at, _even_lengths(size, length) if size else [0] * chunks)


@plan_cache
def _diagonal(spec: Spec, offset: int, first: int, second: int) -> tuple[Spec, int]:
    if first == second:
        raise RuntimeError(f"diagonal dimensions cannot be identical, got {first} twice for {spec}")
    row, column = max(-offset, 0), max(offset, 0)
    length = max(min(spec.shape[first] - row, spec.shape[second] - column), 0)
    kept = [dim for dim in range(spec.ndim) if dim not in (first, second)]
    shape = (*(spec.shape[dim] for dim in kept), length)
    steps = (*(spec.strides[dim] for dim in kept), spec.strides[first] + spec.strides[second])
    start = row * spec.strides[first] + column * spec.strides[second] if length else 0
    names = name_rules.follow(spec.names, [*kept, None])
    return spec.with_layout(shape, steps, names), start * spec.dtype.itemsize


DIAGONAL = View("diagonal", _diagonal)


@public
def diagonal(input: Tensor, offset: int = 0, dim1: Dim = 0, dim2: Dim = 1) -> Tensor:
    """A view of a diagonal of two dimensions, which becomes the last dimension."""
    return DIAGONAL(input, operator.index(offset), input._spec.dim(dim1), input._spec.dim(dim2))


@plan_cache
def _add_into_program(type: dtypes.dtype) -> Program:
    here, working = constant(0, dtypes.int64), dtypes.in_registers(type)
    output = Output(operand(0, type), working, into=1, offset=here, combine=rows.SUM)
    return Program("add_overlapping", (type, working), (output,))


_MOST_TURNS, _LEAST_PER_TURN = 128, 1024


@plan_cache
def _turns(shape: Shape, steps: Strides) -> tuple[Shape, list[tuple[int, ...]]]:
    """The shape of a piece in which no elements meet, and where each such piece starts.

    For sliding windows, a piece is one position of every window. Its loop can use vectors and
    threads. If the pieces would be many or small, the whole is the only one.
    """
    piece = [1] * len(shape)
    for dim in sorted(range(len(shape)), key=lambda dim: -shape[dim]):
        piece[dim] = shape[dim]
        if strides.may_overlap(tuple(piece), steps):
            piece[dim] = 1
    if not _LEAST_PER_TURN <= math.prod(piece) >= math.prod(shape) / _MOST_TURNS:
        piece = list(shape)
    starts = (range(0, size, step) for size, step in zip(shape, piece, strict=True))
    return tuple(piece), list(itertools.product(*starts))


def _add_overlapping(values: Tensor, length: int, steps: Strides, offset: int) -> Tensor:
    spec = values._spec
    overlaps = strides.may_overlap(spec.shape, steps)
    working = dtypes.in_registers(spec.dtype) if overlaps else spec.dtype
    flat = filled(contiguous_spec((length,), working, spec.device), 0)
    if not overlaps:
        copy_values(restride(flat, spec.shape, steps, offset), values)
        return flat
    piece, starts = _turns(spec.shape, steps)
    for start in starts:
        source, target = (sum(map(operator.mul, start, each)) for each in (spec.strides, steps))
        part = restride(values, piece, spec.strides, source)
        execute(
            _add_into_program(spec.dtype),
            piece,
            part,
            restride(flat, piece, steps, offset + target),
        )
    return flat.to(spec.dtype)


# The reverse of `as_strided` on a flat tensor: each value is added to the slot it stands for.
ADD_OVERLAPPING = Primitive(
    "add_overlapping",
    _add_overlapping,
    values=lambda grad, values_spec, steps, offset: AS_STRIDED(
        grad.contiguous(), values_spec.shape, steps, offset
    ),
)


def _strided_gradient(
    grad: Tensor, spec: Spec, shape: Shape, steps: Strides, offset: int
) -> Tensor:
    # The view may start before the input does, so measure from whichever comes first.
    start, own_start = max(offset, 0), max(-offset, 0)
    length = max(
        start + strides.span(shape, steps), own_start + strides.span(spec.shape, spec.strides)
    )
    flat = ADD_OVERLAPPING(grad, length, steps, start)
    if strides.may_overlap(spec.shape, spec.strides):
        # Indices that share a slot split its gradient.
        ones = grad.new_ones((), dtype=dtypes.in_registers(spec.dtype)).expand(spec.shape)
        counts = ADD_OVERLAPPING(ones, length, spec.strides, own_start).real.clamp(min=1)
        flat = (flat / counts).to(grad.dtype)
    return AS_STRIDED(flat, spec.shape, spec.strides, own_start)


AS_STRIDED: View = View(
    "as_strided",
    lambda spec, shape, steps, offset: (
        spec.with_layout(shape, steps),
        offset * spec.dtype.itemsize,
    ),
    _strided_gradient,
)


@public
def as_strided(
    input: Tensor, size: ShapeLike, stride: ShapeLike, storage_offset: int | None = None
) -> Tensor:
    """Any view of the storage under `input`, given by its shape, strides and offset."""
    spec = expect_tensor(input, "as_strided")
    shape, steps = shapes.integers(size), shapes.integers(stride)
    start = input.storage_offset() if storage_offset is None else operator.index(storage_offset)
    if len(shape) != len(steps) or not all(
        0 <= each <= shapes.MAX_ELEMENTS for each in (*shape, *steps, start)
    ):
        raise RuntimeError(
            f"as_strided: invalid sizes {list(shape)}, strides {list(steps)} or offset {start}"
        )
    if (
        0 not in shape
        and (start + strides.span(shape, steps)) * spec.dtype.itemsize > input._storage.nbytes
    ):
        raise RuntimeError(
            f"as_strided: sizes {list(shape)}, strides {list(steps)} and offset {start} are out of "
            f"bounds for a storage of {input._storage.nbytes} bytes"
        )
    return AS_STRIDED(input, shape, steps, start - input.storage_offset())


@public
def as_strided_(
    input: Tensor, size: ShapeLike, stride: ShapeLike, storage_offset: int | None = None
) -> Tensor:
    """In-place `as_strided`."""
    view = as_strided(input, size, stride, storage_offset)
    return mutation.become_view(input, view, "as_strided_")


@plan_cache
def _windows(spec: Spec, dim: int, size: int, step: int) -> tuple[Spec, int]:
    shape, steps = list(spec.shape or (1,)), list(spec.strides or (1,))
    if not 0 <= size <= shape[dim] or step <= 0:
        raise RuntimeError(
            f"unfold: no windows of size {size} and step {step} in dimension {dim} of {spec}"
        )
    step = min(step, shape[dim] + 1)
    shape, steps = [*shape, size], [*steps, steps[dim]]
    shape[dim], steps[dim] = (shape[dim] - size) // step + 1, steps[dim] * step
    names, skipped = spec.names and (*spec.names, None), int(not spec.ndim)
    return spec.with_layout(tuple(shape[skipped:]), tuple(steps[skipped:]), names), 0


def _fold_gradient(grad: Tensor, spec: Spec, dim: int, size: int, step: int) -> Tensor:
    windows, _ = _windows(spec.with_shape(spec.shape), dim, size, step)
    return ADD_OVERLAPPING(grad, spec.numel, windows.strides, 0).view(spec.shape)


UNFOLD = View("unfold", _windows, _fold_gradient)


@public
def unfold(self: Tensor, dimension: Dim, size: int, step: int) -> Tensor:
    """A view of sliding windows along a dimension; each window is a new last dimension."""
    return UNFOLD(self, self._spec.dim(dimension), operator.index(size), operator.index(step))


@public
def tensor_split(
    input: Tensor, indices_or_sections: int | Sequence[int] | Tensor, dim: Dim = 0
) -> tuple[Tensor, ...]:
    """Views along `dim`: a number of them, as even as can be, or cut at the given positions."""
    spec, cuts = expect_tensor(input, "tensor_split"), indices_or_sections
    if not spec.ndim:
        raise RuntimeError(f"tensor_split needs at least one dimension, got {spec}")
    if isinstance(cuts, Tensor):
        if cuts.ndim > 1 or cuts.dtype is not dtypes.int64:
            raise RuntimeError(
                f"tensor_split: expected an int64 number or vector, got {cuts._spec}"
            )
        return tensor_split(input, cuts.tolist(), dim)
    at = spec.dim(dim)
    if isinstance(cuts, Sequence):
        ends = itertools.pairwise((0, *shapes.integers(cuts), spec.shape[at]))
        return tuple(input[(slice(None),) * at + (slice(*pair),)] for pair in ends)
    if operator.index(cuts) <= 0:
        raise RuntimeError(f"tensor_split: number of sections must be larger than 0, got {cuts}")
    length, longer = divmod(spec.shape[at], cuts)
    return split_with_sizes(input, [length + (index < longer) for index in range(cuts)], at)


def _split_evenly(
    input: Tensor, cuts: int | Sequence[int], dim: int, ndim: int, function: str
) -> tuple[Tensor, ...]:
    spec = expect_tensor(input, function)
    if spec.ndim < ndim:
        raise RuntimeError(f"{function} requires at least {ndim} dimensions, got {spec}")
    at = min(dim, spec.ndim - 1)
    if not isinstance(cuts, Sequence) and (operator.index(cuts) <= 0 or spec.shape[at] % cuts):
        raise RuntimeError(f"{function}: dimension {at} of {spec} is not divisible by {cuts}")
    return tensor_split(input, cuts, at)


@public
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` along dimension 0. A number of sections must divide it evenly."""
    return _split_evenly(input, indices_or_sections, 0, 2, "vsplit")


@public
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`vsplit` along dimension 1, or along a vector."""
    return _split_evenly(input, indices_or_sections, 1, 1, "hsplit")


@public
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`vsplit` along dimension 2."""
    return _split_evenly(input, indices_or_sections, 2, 3, "dsplit")
