"""Argument checks that layers and their functions share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

from workbench.core.base import Tensor, expect_tensor
from workbench.spec import dtypes
from workbench.spec.shapes import per_dimension
from workbench.spec.spec import Spec

# One size for every spatial dimension, or one each.
Sizes: TypeAlias = int | Sequence[int]


def one_each(value: Any, count: int, argument: str) -> tuple[int, ...]:
    """`3` or `(3,)` as `(3, 3)`, for two dimensions. A layer takes any iterable."""
    return per_dimension(tuple(value) if isinstance(value, Iterable) else value, count, argument)


def check_choice(
    value: object, choices: Collection[str], argument: str, error: type[Exception] = ValueError
) -> None:
    """Raise unless `value` is one of the `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(f"{choice!r}" for choice in choices)
        raise error(f"{value!r} is not a valid value for {argument}; choose from {listed}")


def expect_rank(
    input: Tensor, ranks: Collection[int], function: str, error: type[Exception] = RuntimeError
) -> Spec:
    """The spec of a tensor that must have one of these numbers of dimensions."""
    spec = expect_tensor(input, function)
    if spec.ndim not in ranks:
        wanted = " or ".join(f"{rank}D" for rank in ranks)
        raise error(f"{function}: expected {wanted} input, got {spec}")
    return spec


def with_names(tensor: Tensor, names: Sequence[str | None] | None) -> Tensor:
    """`tensor` with these names, if there are any."""
    return tensor.rename(*names) if names and any(names) else tensor


def widened(tensor: Tensor) -> Tensor:
    """A half tensor as float32, so that a chain of ops rounds only once, at its end."""
    wide = dtypes.in_registers(tensor._spec.dtype)
    return tensor if wide is tensor._spec.dtype else tensor.to(wide)


def narrowed(result: Tensor, *operands: object) -> Tensor:
    """What was computed from `widened` operands, in the dtype that they would have given."""
    specs = [each._spec for each in operands if isinstance(each, Tensor)]
    types = {spec.dtype for spec in [spec for spec in specs if spec.ndim] or specs}
    floats = [each for each in types if each.kind >= dtypes.Kind.FLOAT]
    return result.to(floats[0]) if len(floats) == 1 and floats[0] in dtypes.HALVES else result
