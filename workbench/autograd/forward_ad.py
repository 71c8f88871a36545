"""Forward-mode differentiation with dual tensors, which carry a tangent beside their value.

    with forward_ad.dual_level():
        y = f(forward_ad.make_dual(x, v))
        value, tangent = forward_ad.unpack_dual(y)

`wb.func.jvp` does the same in one call.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from workbench.autograd.tangents import Tangents, ThreadGuard
from workbench.core.base import Tensor, aligned_gradient, expect_tensor
from workbench.core.op import routine
from workbench.modes import hiding, listener
from workbench.spec.dtypes import Kind
from workbench.spec.strides import may_overlap

__all__ = ["UnpackedDualTensor", "dual_level", "make_dual", "unpack_dual"]


class UnpackedDualTensor(NamedTuple):
    """What `unpack_dual` returns."""

    primal: Tensor
    tangent: Tensor | None


@contextmanager
def dual_level() -> Iterator[Tangents]:
    """The block in which dual tensors exist. Their tangents are dropped at its end."""
    with Tangents() as level, ThreadGuard(level.has, "forward mode"):
        yield level


def _innermost() -> Tangents | None:
    entry = listener("op", Tangents)
    return entry and entry.mode  # type: ignore[return-value]


@routine("make_dual")
def _announce(tensor: Tensor, tangent: Tensor) -> None:
    """Pairing launches nothing, but a mode such as `jit.trace` must hear of it, to refuse."""


def make_dual(tensor: Tensor, tangent: Tensor) -> Tensor:
    """A view of `tensor` that carries `tangent`, as will all that is computed from it."""
    spec, given = expect_tensor(tensor, "make_dual"), expect_tensor(tangent, "make_dual", "tangent")
    if (level := _innermost()) is None:
        raise RuntimeError(
            "make_dual needs a level: call it inside `with forward_ad.dual_level():`"
        )
    if min(spec.dtype.kind, given.dtype.kind) < Kind.FLOAT or tensor._is_compound:
        raise ValueError(
            f"a dual tensor needs dense floats or complex numbers, got {spec} and {given}"
        )
    tangent = aligned_gradient(tangent, spec.names)
    if tangent._spec.shape != spec.shape:
        raise RuntimeError(f"the tangent {given} does not have the shape of its primal {spec}")
    with hiding(level):
        _announce(tensor, tangent)
        # Elements that share memory would have to share a tangent.
        is_shared = not spec.is_dense and may_overlap(spec.shape, spec.strides)
        dual = tensor.clone() if is_shared else level.without(tensor)
        level.assign(dual, tangent)
        level.note_given(dual, tangent)
    return dual


def unpack_dual(tensor: Tensor) -> UnpackedDualTensor:
    """A view of the value that carries no tangent, and the tangent, or None if there is none."""
    expect_tensor(tensor, "unpack_dual", "tensor")
    if (level := _innermost()) is None or not level.has(tensor):
        return UnpackedDualTensor(tensor, None)
    with hiding(level):
        return UnpackedDualTensor(level.without(tensor), level.for_user(tensor))
