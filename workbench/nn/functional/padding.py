"""Growing a tensor at its edges."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.core.base import Operand, allocate, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import copy_values
from workbench.core.primitive import Primitive
from workbench.kernels import scalar
from workbench.kernels.expression import operand, where
from workbench.kernels.program import Output, Program
from workbench.nn.arguments import check_choice
from workbench.ops.indexing.gathers import with_names_of
from workbench.ops.indexing.selection import Selection, tabulate, taker
from workbench.ops.tensors.copies import check_fill_value
from workbench.spec import dtypes, shapes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec
from workbench.tensor import Tensor

# A dimension, and how much to add before and after it.
Margins = tuple[tuple[int, int, int], ...]
# A view, as its shape, its strides and its offset.
Part = tuple[shapes.Shape, tuple[int, ...], int]


def _trimmed(spec: Spec, margins: Margins) -> Part:
    """What is left once the negative margins are cut off."""
    shape, offset = list(spec.shape), 0
    for dim, before, after in margins:
        start, end = max(-before, 0), max(-after, 0)
        if start + end > shape[dim]:
            raise RuntimeError(f"pad: cannot cut {start} and {end} off dimension {dim} of {spec}")
        shape[dim] -= start + end
        offset += start * spec.strides[dim]
    return tuple(shape), spec.strides, offset if all(shape) else 0


def _opposite(margins: Margins) -> Margins:
    return tuple((dim, -before, -after) for dim, before, after in margins)


@plan_cache
def _constant_plan(spec: Spec, margins: Margins) -> tuple[Spec, Part, Part]:
    """The result, the part of it that the input fills, and the part of the input that does."""
    kept, shape = _trimmed(spec, margins), list(spec.shape)
    for dim, before, after in margins:
        shape[dim] += before + after
    result = spec.with_shape(tuple(shape), spec.names)
    return result, _trimmed(result, _opposite(margins)), kept


def _pad_with_constant(input: Tensor, margins: Margins, value: Operand) -> Tensor:
    spec, inside, kept = _constant_plan(input._spec, tuple(margins))
    result = allocate(spec)
    copy_values(result, check_fill_value(value, spec.dtype))
    copy_values(restride(result, *inside), restride(input, *kept))
    return result


CONSTANT_PAD: Primitive[Tensor] = Primitive(
    "constant_pad_nd",
    _pad_with_constant,
    input=lambda grad, margins: CONSTANT_PAD(grad, _opposite(margins), 0),
)


_PAD_BY_COPYING = taker("pad")


@plan_cache
def _sources_program(mode: str) -> Program:
    before, size, kept = (operand(index, dtypes.int64) for index in range(3))
    position, last = scalar.element_index() - before, size - 1
    if mode == "reflect":
        position = last - abs(last - abs(position))
    elif mode == "circular":
        first = scalar.maximum(-before, 0)
        position += where(position < first, kept, where(position >= first + kept, -kept, 0))
    inside = scalar.maximum(scalar.minimum(position, last), 0)
    return Program("pad", (dtypes.int64,) * 3, (Output(inside, dtypes.int64),))


def _sources(input: Tensor, dim: int, before: int, after: int, mode: str) -> Tensor:
    """For each position of the padded dimension, the position that it copies."""
    spec = input._spec
    size = spec.shape[dim]
    kept = size + min(before, 0) + min(after, 0)
    widest = {"reflect": size - 1, "circular": kept}.get(mode)
    if size == 0 or (widest is not None and max(before, after) > widest):
        raise RuntimeError(
            f"pad: padding ({before}, {after}) is too wide for {mode} mode "
            f"in dimension {dim} of {input._spec}"
        )
    if size + before + after < (mode != "circular"):
        raise RuntimeError(
            f"pad: ({before}, {after}) leaves nothing of dimension {dim} of {input._spec}"
        )
    shape = (size + before + after,) + (1,) * (spec.ndim - dim - 1)
    return tabulate(_sources_program(mode), shape, spec.device, before, size, kept)[0]


@public
def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Add `(before, after)` elements to each dimension, **last first**. Negative amounts cut.

    Padding `[1, 2, 3]` by `(2, 0)` gives, in each mode:

        constant  0 0 1 2 3        reflect   3 2 1 2 3
        replicate 1 1 1 2 3        circular  2 3 1 2 3
    """
    spec, amounts = expect_tensor(input, "pad"), shapes.integers(pad)
    check_choice(
        mode, ("constant", "reflect", "replicate", "circular"), "mode", NotImplementedError
    )
    if len(amounts) % 2 or len(amounts) > 2 * spec.ndim:
        raise RuntimeError(
            f"pad: {amounts} must be pairs, at most one for each dimension of {spec}"
        )
    margins = tuple(zip(range(spec.ndim)[::-1], amounts[::2], amounts[1::2], strict=False))
    if mode == "constant":
        return CONSTANT_PAD.apply((input, margins, 0 if value is None else value))
    if value:
        raise RuntimeError(f"pad: mode {mode!r} doesn't take a value, got {value}")
    if not margins or spec.ndim - len(margins) not in (1, 2):
        raise NotImplementedError(
            f"pad: mode {mode!r} pads all dimensions after the channel and the optional batch, "
            f"but got {amounts} for {spec}"
        )
    dims, indices, shape = [], [], list(spec.shape)
    for dim, before, after in margins:
        dims.append(dim)
        indices.append(_sources(input, dim, before, after, mode))
        shape[dim] += before + after
    carried = (*range(spec.ndim - len(dims)), *[None] * len(dims))
    selection = Selection(tuple(indices), tuple(dims), tuple(shape), carried)
    return with_names_of(_PAD_BY_COPYING(input, selection), input)
