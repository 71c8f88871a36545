"""Pairing the elements of a second tensor with those of a first, by name."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar, cast

from workbench.core.base import Tensor, aligned
from workbench.spec.spec import Spec

Value = TypeVar("Value")


def paired(
    other: Value, spec: Spec, function: str, dims: Iterable[int | None] | None = None
) -> Value:
    """`other`, laid out so that pairing from the right with `spec` puts equal names together.

    `dims` are the dimensions of `spec` that `other` runs along, if not all: for the targets of
    `scores[batch, class, time]` they are `(0, 2)`. None among them suits any name. A fully named
    `other` is reordered, with size 1 where it lacks a name. Names that still disagree raise.
    Sizes are the caller's to check. Numbers, None and unnamed tensors come back as they are.
    """
    if spec.names is None or not isinstance(other, Tensor) or other._spec.names is None:
        return other
    have = other._spec.names
    want = spec.names if dims is None else tuple(d if d is None else spec.names[d] for d in dims)
    if have == want[-len(have) :]:
        return other
    if None not in have + want and set(have) <= set(want):
        return cast(Value, other.align_to(*want))
    beside = ((None,) * len(have) + want)[-len(have) :]
    for name, partner in zip(have, beside, strict=True):
        if name not in (None, partner) and (partner is not None or name in want):
            what = "an unnamed dimension" if partner is None else repr(partner)
            raise RuntimeError(
                f"{function}: dimension {name!r} of {other._spec} would be paired with {what} "
                f"of {spec}. Use rename or align_to to say which dimensions belong together."
            )
    return other


def paired_except(other: Value, spec: Spec, function: str, free: int) -> Value:
    """`paired`, where the dimension at `free` is the other's own, such as the k of a top k."""
    if spec.names is None or not isinstance(other, Tensor):
        return other
    dims = [None if dim == free else dim for dim in range(spec.ndim)]
    return cast(Value, paired(aligned(other, spec.names), spec, function, dims))
