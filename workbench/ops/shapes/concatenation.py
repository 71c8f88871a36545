"""New tensors put together from whole tensors or repeats of them, and grids of combinations."""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from workbench.core import mutation
from workbench.core.base import Tensor, aligned, allocate, expect_tensor, make_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device, copy_launches, launch
from workbench.core.graph import Derivative
from workbench.core.op import Routine
from workbench.core.views import recording_edges
from workbench.kernels.prepare import NOTHING
from workbench.modes import listener, on_ops
from workbench.ops.composites import laid_along, named, unnamed
from workbench.ops.tensors.factories import arange
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import PlanTable
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import Dim, Spec, describe, make_spec


def tensor_specs(
    tensors: Sequence[Tensor], function: str, error: type[Exception] = RuntimeError
) -> tuple[Spec, ...]:
    """The specs of an argument that has to be a list of at least one tensor."""
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(
            f"{function}(): expected a list or tuple of Tensors, not {type(tensors).__name__}"
        )
    if not tensors:
        raise error(f"{function}(): expected a non-empty list of Tensors")
    specs = []
    for each in tensors:  # For a few tensors, a loop is quicker than a comprehension.
        is_tensor = isinstance(each, Tensor)
        specs.append(each._spec if is_tensor else expect_tensor(each, function, "tensors"))
    return tuple(specs)


def _lined_up(
    tensors: Sequence[Tensor], function: str, error: type[Exception]
) -> tuple[Sequence[Tensor], tuple[Spec, ...]]:
    """The tensors, with the first one's order of names, and their specs."""
    specs = tensor_specs(tensors, function, error)
    if specs[0].names is None:
        return tensors, specs
    ordered = [aligned(tensor, specs[0].names) for tensor in tensors]
    return ordered, tensor_specs(ordered, function)


def _joined_spec(
    specs: Sequence[Spec], shape: shapes.Shape, names: name_rules.Names, function: str
) -> Spec:
    specs = list(dict.fromkeys(specs))
    type = dtypes.promote_ranked([[spec.dtype for spec in specs]])
    layout = strides.contiguous_format
    if len(shape) == 4 and all(
        spec.ndim == 4
        and not spec.is_contiguous
        and strides.is_packed(spec.shape, spec.strides, (1, 3, 2, 0))
        for spec in specs
    ):
        layout = strides.channels_last
    steps = strides.packed(shape, strides.format_order(len(shape), layout))
    return make_spec(shape, steps, type, common_device(specs, function), names)


class _Joining:
    """The result's spec, the dimension that is joined, and where each tensor goes."""

    def __init__(
        self,
        spec: Spec,
        dim: int,
        sources: Sequence[Spec],
        parts: list[Spec],
        starts: Iterable[int],
    ) -> None:
        self.spec, self.dim, self.sources, self.parts = spec, dim, sources, parts
        self.offsets = [start * spec.strides[dim] * spec.dtype.itemsize for start in starts]
        self.launches = [
            copy_launches[source, part] if part.numel else NOTHING
            for source, part in zip(sources, parts, strict=True)
        ]

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        result = allocate(self.spec)
        start, offsets = result._address, self.offsets
        for index, kernel in enumerate(self.launches):
            if on_ops:
                part = make_tensor(result._storage, start + offsets[index], self.parts[index])
                launch(kernel, tensors[index], part)
            else:
                kernel.run(tensors[index]._address, start + offsets[index])
        return result


def _plan_cat(specs: tuple[Spec, ...], dim: Dim) -> _Joining:
    if any(not spec.ndim for spec in specs):
        raise RuntimeError("cat: a zero-dimensional tensor cannot be concatenated; use stack")
    # An empty vector, the usual start of a loop that appends, fits anything.
    counted = [spec for spec in specs if spec.shape != (0,)]
    first = (counted or specs)[0]
    at = first.dim(dim) if counted else 0
    for spec in dict.fromkeys(counted):
        if spec.ndim != first.ndim or any(
            spec.shape[d] != first.shape[d] for d in range(first.ndim) if d != at
        ):
            raise RuntimeError(
                f"cat: Sizes of tensors must match except in dimension {at}, got {first} and {spec}"
            )
    lengths = [each.shape[at] if each.ndim == first.ndim else 0 for each in specs]
    before, after = first.shape[:at], first.shape[at + 1 :]
    names = name_rules.pair_from_right((spec.names for spec in counted), first.ndim)
    result = _joined_spec(specs, (*before, sum(lengths), *after), names, "cat")
    parts = [result.with_layout((*before, length, *after), result.strides) for length in lengths]
    return _Joining(result, at, specs, parts, itertools.accumulate(lengths, initial=0))


def _plan_stack(specs: tuple[Spec, ...], dim: int) -> _Joining:
    first = specs[0]
    at = shapes.wrap_dim(dim, first.ndim + 1)
    for each in dict.fromkeys(specs):
        if each.shape != first.shape:
            raise RuntimeError(
                f"stack expects each tensor to be equal size, but got {first} at entry 0 and "
                f"{each} at entry {specs.index(each)}"
            )
    names = name_rules.pair_from_right((each.names for each in dict.fromkeys(specs)), first.ndim)
    shape = (*first.shape[:at], len(specs), *first.shape[at:])
    result = _joined_spec(specs, shape, names and (*names[:at], None, *names[at:]), "stack")
    part = result.with_layout(first.shape, result.strides[:at] + result.strides[at + 1 :])
    return _Joining(result, at, specs, [part] * len(specs), range(len(specs)))


_plans: PlanTable[_Joining] = PlanTable(lambda key: key[0](*key[1:3]))
# A batch is worth keeping a plan for. A longer list seldom comes twice, and its plan is large.
_LONGEST_KEPT = 512


def _planned(planner: Callable[..., _Joining], specs: tuple[Spec, ...], dim: Dim) -> _Joining:
    if len(specs) > _LONGEST_KEPT:
        return planner(specs, dim)
    return _plans[planner, specs, dim, type(dim)]


@public
def cat(
    tensors: Sequence[Tensor], dim: Dim = 0, *, axis: Dim | None = None, out: Tensor | None = None
) -> Tensor:
    """Join tensors end to end along an existing dimension."""
    tensors, specs = _lined_up(tensors, "cat", ValueError)
    result = _cat(_planned(_plan_cat, specs, dim if axis is None else axis), tensors)
    return result if out is None else mutation.deliver(result, out)


def _cat(plan: _Joining, tensors: Sequence[Tensor]) -> Tensor:
    if on_ops and (entry := listener("op")):
        return entry.send("op", Routine("cat", _cat), (plan, tensors))
    result = plan.join(tensors)
    if edges := recording_edges(tensors):

        def split(grad: Tensor) -> list[Tensor]:
            pieces = grad.split_with_sizes([x.shape[plan.dim] for x in plan.parts], plan.dim)
            return [
                piece if each.ndim == plan.spec.ndim else grad.new_zeros(0)
                for each, piece in zip(plan.sources, pieces, strict=True)
            ]

        result._node = Derivative("CatBackward0", edges, plan.spec, split)
    return result


@public
def stack(
    tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    tensors, specs = _lined_up(tensors, "stack", RuntimeError)
    result = _stack(_planned(_plan_stack, specs, dim if axis is None else axis), tensors)
    return result if out is None else mutation.deliver(result, out)


def _stack(plan: _Joining, tensors: Sequence[Tensor]) -> Tensor:
    if on_ops and (entry := listener("op")):
        return entry.send("op", Routine("stack", _stack), (plan, tensors))
    result = plan.join(tensors)
    if edges := recording_edges(tensors):
        result._node = Derivative("StackBackward0", edges, plan.spec, lambda x: x.unbind(plan.dim))
    return result


@public
def repeat(self: Tensor, *sizes: ShapeLike, repeats: ShapeLike | None = None) -> Tensor:
    """The whole tensor repeated a number of times along each dimension, as a copy."""
    counts, spec = parse_sizes(sizes if repeats is None else (repeats,)), self._spec
    if len(counts) < spec.ndim or any(count < 0 for count in counts):
        raise RuntimeError(f"repeat: {list(counts)} is not one count for each dimension of {spec}")
    added = len(counts) - spec.ndim
    pairs = list(zip(counts, (1,) * added + spec.shape, strict=True))
    spread = self.rename(None).reshape([each for _, size in pairs for each in (1, size)])
    copies = spread.expand([each for pair in pairs for each in pair]).clone(
        memory_format=strides.contiguous_format
    )
    result = copies.view([count * size for count, size in pairs])
    return result.rename(*[None] * added, *spec.names) if spec.names else result


@public
def tile(input: Tensor, *sizes: ShapeLike, dims: ShapeLike | None = None) -> Tensor:
    """`repeat`, where missing leading counts are 1."""
    counts = parse_sizes(sizes if dims is None else (dims,))
    return repeat(input, (1,) * (input._spec.ndim - len(counts)) + counts)


concat, concatenate = cat, cat


def _as_vector(tensor: Tensor) -> Tensor:
    return tensor if expect_tensor(tensor, "atleast_1d").ndim else tensor.unsqueeze(0)


def _as_matrix(tensor: Tensor) -> Tensor:
    tensor = _as_vector(tensor)
    return tensor if tensor._spec.ndim > 1 else tensor.unsqueeze(0)


def _as_volume(tensor: Tensor) -> Tensor:
    tensor = _as_matrix(tensor)
    return tensor if tensor._spec.ndim > 2 else tensor.unsqueeze(2)


def _as_column(tensor: Tensor) -> Tensor:
    tensor = _as_vector(tensor)
    return tensor if tensor._spec.ndim > 1 else tensor.unsqueeze(1)


def _for_one_or_each(function: Callable[[Tensor], Tensor], tensors: tuple[Any, ...]) -> Any:
    if len(tensors) == 1 and isinstance(tensors[0], Tensor):
        return function(tensors[0])
    return tuple(map(function, tensors[0] if len(tensors) == 1 else tensors))


@public
def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dimension."""
    return _for_one_or_each(_as_vector, tensors)


@public
def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return _for_one_or_each(_as_matrix, tensors)


@public
def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dimensions: `[n]` is `[1, n, 1]`, `[m, n]` is `[m, n, 1]`."""
    return _for_one_or_each(_as_volume, tensors)


@public
def hstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join side by side: along dimension 1, or end to end for vectors."""
    first = tensor_specs(tensors, "hstack")[0]
    return cat([_as_vector(each) for each in tensors], int(first.ndim > 1), out=out)


@public
def vstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join one below the other, along dimension 0. A vector counts as a row."""
    tensor_specs(tensors, "vstack")
    return cat([_as_matrix(each) for each in tensors], 0, out=out)


@public
def dstack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join one behind the other, along dimension 2, after `atleast_3d`."""
    tensor_specs(tensors, "dstack")
    return cat([_as_volume(each) for each in tensors], 2, out=out)


@public
def column_stack(tensors: Sequence[Tensor], *, out: Tensor | None = None) -> Tensor:
    """Join side by side, along dimension 1. A vector counts as a column."""
    tensor_specs(tensors, "column_stack")
    return cat([_as_column(each) for each in tensors], 1, out=out)


@public
def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these blocks down its diagonal, and zeros elsewhere."""
    if not tensors:
        return arange(0.0).unsqueeze(0)
    blocks = [_as_matrix(each) for each in tensors]
    specs = [block._spec for block in blocks]
    if any(spec.ndim > 2 for spec in specs):
        raise RuntimeError(f"block_diag: a block has at most 2 dimensions, got {describe(specs)}")
    common_device(specs, "block_diag")
    tops, lefts = (
        list(itertools.accumulate((spec.shape[dim] for spec in specs), initial=0)) for dim in (0, 1)
    )
    type = dtypes.promote_ranked([[spec.dtype for spec in specs]])
    result = blocks[0].new_zeros(tops[-1], lefts[-1], dtype=type)
    for index, block in enumerate(blocks):
        result[tops[index] : tops[index + 1], lefts[index] : lefts[index + 1]] = unnamed(block)
    return named(result, name_rules.pair_from_right((spec.names for spec in specs), 2))


@public
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """For each vector, a view that holds its coordinate at every point of their grid.

    With `indexing="ij"` dimension k follows vector k; `"xy"` swaps the first two, as plots do.
    """
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], list | tuple) else tensors
    specs = tensor_specs(vectors, "meshgrid")
    common_device(specs, "meshgrid")
    if any(spec.ndim > 1 or spec.dtype is not specs[0].dtype for spec in specs):
        raise RuntimeError(f"meshgrid expects vectors of one dtype, got {describe(specs)}")
    if indexing is None:
        warnings.warn("meshgrid: pass indexing='ij' or indexing='xy'; using 'ij'", stacklevel=2)
    elif indexing not in ("ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', got {indexing!r}")
    order = list(range(len(specs)))
    if indexing == "xy":
        order[:2] = reversed(order[:2])
    shape = [specs[each].numel for each in order]
    names = name_rules.tidy((specs[each].names or (None,))[0] for each in order)
    return tuple(
        named(laid_along(vector, dim, len(shape)).expand(shape), names)
        for vector, dim in zip(vectors, order, strict=True)
    )


@public
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """Every way to take one element from each vector, a row each, as `itertools.product` does."""
    specs = tensor_specs(tensors, "cartesian_prod")
    if any(spec.ndim != 1 for spec in specs):
        raise RuntimeError(f"cartesian_prod expects vectors, got {describe(specs)}")
    if len(tensors) == 1:
        return tensors[0]
    return stack(meshgrid(*tensors, indexing="ij"), -1).flatten(0, -2)


@public
def combinations(vector: Tensor, /, r: int = 2, with_replacement: bool = False) -> Tensor:
    """Every choice of `r` elements of a vector, a row each, as `itertools.combinations` does."""
    spec = expect_tensor(vector, "combinations")
    if spec.ndim != 1 or operator.index(r) < 0:
        raise RuntimeError(f"combinations expects a vector and r >= 0, got {spec} and r={r}")
    if not r:
        return unnamed(vector)[:0].clone()
    # Extend each choice so far by every position that may follow its last one.
    positions = arange(spec.numel)
    chosen = positions.unsqueeze(1)
    for _ in range(r - 1):
        rows, added = (chosen[:, -1:] < positions + bool(with_replacement)).nonzero(as_tuple=True)
        chosen = column_stack([chosen[rows], added])
    return vector.take(chosen)


@public
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """A matrix whose columns are the powers of the vector `x`, from `N - 1` down to 0."""
    spec = expect_tensor(x, "vander", "x")
    count = spec.numel if N is None else operator.index(N)
    if spec.ndim != 1 or count < 0:
        raise RuntimeError(f"vander expects a vector and N >= 0, got {spec} and N={N}")
    factors = x.unsqueeze(1).where(arange(count, device=spec.device) > 0, x.new_ones(()))
    return factors.cumprod(1) if increasing else factors.cumprod(1).flip(1)


row_stack = vstack
