"""What composite ops share: most drop their input's names, or pair by them, and name the result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TypeVar, cast

from workbench.core.base import Tensor, aligned, expect_tensor
from workbench.core.formula import Pointwise
from workbench.core.graph import Derivative, Gradients, node_name
from workbench.core.op import routine
from workbench.core.views import recording_edges
from workbench.kernels import recording, scalar
from workbench.kernels.faults import Fault
from workbench.spec.devices import META
from workbench.spec.names import Names
from workbench.spec.spec import Spec


def expect_floats(input: Tensor, function: str) -> Spec:
    """The spec of a tensor that must hold real floating-point numbers."""
    spec = expect_tensor(input, function)
    if not spec.dtype.is_floating_point:
        raise NotImplementedError(f"{function} is not implemented for {spec}; use a float dtype")
    return spec


def unnamed(tensor: Tensor) -> Tensor:
    """`tensor` without names, so that its dimensions pair with another's by position."""
    return tensor if tensor._spec.names is None else tensor.rename(None)


def named(tensor: Tensor, names: Names) -> Tensor:
    """`tensor` with exactly these names."""
    if tensor._spec.names == names:
        return tensor
    return tensor.rename(None) if names is None else tensor.rename(*names)


_CHECK = Pointwise("check", lambda type: type, lambda x: scalar.require(x, Fault.VALUE, x, False))


@routine("every_example")
def every_example(tensor: Tensor) -> Tensor:
    """The values that a check must read: under `vmap`, those of the whole batch."""
    return tensor


def holds(condition: Tensor) -> bool:
    """Whether a check of some values passes. A replay makes it in a kernel."""
    condition = every_example(condition)
    recorder = recording.current()
    if recorder is not None and recorder.is_replayed:
        with recording.recording_with(None):
            if not holds(condition):
                return False
        _CHECK(condition)
        return True
    return condition._spec.device is META or bool(condition.all())


def length_along(spec: Spec, dim: int) -> int:
    """The size of a dimension. A 0-d tensor counts as one element along its dimension 0."""
    return spec.shape[dim] if spec.ndim else 1


def laid_along(vector: Tensor, dim: int, ndim: int) -> Tensor:
    """A vector as a view that runs along dimension `dim` of `ndim`, and broadcasts in the rest."""
    count = vector._spec.numel
    return unnamed(vector).reshape([count if each == dim else 1 for each in range(ndim)])


def expect_values(spec: Spec, function: str) -> None:
    """For an op whose result's shape depends on the values."""
    if spec.device is META:
        raise NotImplementedError(f"the shape of {function} depends on values, and {spec} has none")


@routine("without_derivative")
def without_derivative(result: Tensor, function: str, *inputs: Tensor) -> Tensor:
    """Make a backward pass through a new `result` raise, and not drop the inputs' gradients."""

    def refuse(grad: Tensor) -> Gradients:
        raise NotImplementedError(f"{function} has no derivative; detach() its input")

    if result._spec.dtype.is_floating_point and (edges := recording_edges(inputs)):
        result = result.detach()
        result._node = Derivative(node_name(function), edges, result._spec, refuse)
    return result


def with_zero_derivative(result: Tensor, function: str, inputs: Sequence[object]) -> Tensor:
    """Record a new `result` as one that does not change when its inputs change a little."""
    if result._spec.dtype.is_floating_point and (edges := recording_edges(inputs)):
        result._node = Derivative(
            node_name(function),
            edges,
            result._spec,
            lambda grad: [grad.new_zeros(grad._spec.shape) if edge else None for edge in edges],
        )
    return result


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
