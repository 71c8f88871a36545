"""The rules for writing into a tensor. All checks come first, so a failed op changes nothing."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from workbench.core.base import Tensor, alias, aligned, allocate, expect_tensor
from workbench.core.call_sites import user_call_site
from workbench.core.execution import copy_values, duplicate
from workbench.core.grad_mode import state
from workbench.core.graph import Leaf, Node, Saved, save
from workbench.core.op import routine
from workbench.core.views import (
    UNRECORDED,
    WriteThroughView,
    node_of,
    recording_edges,
    repeats_elements,
    set_node,
)
from workbench.kernels.storage import ReadOnlyStorage
from workbench.spec import dtypes, names as name_rules, strides
from workbench.spec.devices import META
from workbench.spec.spec import Spec, spec_like

Value = TypeVar("Value")


def check_writable(target: Tensor, function: str, *, is_fill: bool = False) -> None:
    """A fill writes one value everywhere, so it does not mind elements that share memory."""
    spec = target._spec
    if not target._storage.writable:
        raise RuntimeError(f"{function}: {spec} is over read-only memory; write to a clone()")
    if not spec.is_dense and not is_fill and repeats_elements(spec):
        raise RuntimeError(
            f"{function}: unsupported operation: more than one element of the written-to tensor "
            f"{spec} refers to a single memory location. Please clone() the tensor first."
        )
    if not state.enabled:
        return
    base = target if target._base is None else target._base
    if isinstance(base._node, Leaf) and base._storage is target._storage:
        what = "a leaf Variable" if base is target else "a view of a leaf Variable"
        raise RuntimeError(
            f"{function}: {what} that requires grad is being used in an in-place operation "
            f"({spec}). To update weights, do it inside `with wb.no_grad():`."
        )
    if base is not target and target._base_node is UNRECORDED and base._node is not None:
        raise RuntimeError(
            f"{function}: a view ({spec}) was created in no_grad mode or by a custom Function, "
            "and is being modified inplace with grad mode enabled. Write to a clone() of it."
        )


def check_recordable(target: Tensor, function: str) -> None:
    base = target._base
    if base is None or base._storage is not target._storage or not target._spec.numel:
        return
    is_inside = 0 <= target._address - base._address <= base._spec.nbytes - target._spec.nbytes
    if not is_inside or strides.may_overlap(base._spec.shape, base._spec.strides):
        raise RuntimeError(
            f"{function}: autograd cannot follow a write to a view that reaches outside its base "
            f"{base._spec}, or whose base has elements that share memory. Please clone() it first."
        )


def shares_memory(a: Tensor, b: Tensor) -> bool:
    """Whether the spans meet. Addresses decide, since two storages may wrap one NumPy array."""
    if a._address >= b._address + b._spec.nbytes or b._address >= a._address + a._spec.nbytes:
        return False
    if a._spec.device is META:
        return a._storage is b._storage
    return a._spec.device is b._spec.device and a._spec.numel > 0 < b._spec.numel


def any_shares_memory(sources: Iterable[object], target: Tensor) -> bool:
    for each in sources:  # noqa: SIM110 - a generator would cost more than the tests do.
        if isinstance(each, Tensor) and shares_memory(each, target):
            return True
    return False


def safe_to_read(source: Value, target: Tensor, function: str, *, elementwise: bool) -> Value:
    """`source`, or a copy of it if writing to `target` could change it before it is read."""
    if not isinstance(source, Tensor) or not shares_memory(source, target):
        return source
    old, new = source._spec, target._spec
    is_same = (source._address, old.shape, old.strides) == (target._address, new.shape, new.strides)
    if is_same and elementwise and old.dtype.itemsize == new.dtype.itemsize:
        if not strides.may_overlap(new.shape, new.strides):
            return source
    elif (
        old.is_dense
        and new.is_dense
        and source._storage is target._storage
        and not (elementwise and _covers_same_elements(source, target))
    ):
        raise RuntimeError(
            f"{function}: unsupported operation: some elements of the input tensor {old} and "
            f"the written-to tensor {new} refer to a single memory location. "
            "Please clone() the tensor before performing the operation."
        )
    return safe_copy(source)  # type: ignore[return-value]


@routine("clone")
def safe_copy(tensor: Tensor) -> Tensor:
    """A copy that takes the tensor's place in the graph, and adds no node."""
    copy = duplicate(tensor)
    copy._node = node_of(tensor)
    return copy


def resolved(value: Value) -> Value:
    """A `safe_copy` of a flipped tensor, to hold its values as they are. Anything else stays."""
    is_flipped = isinstance(value, Tensor) and value._spec.is_flipped
    return safe_copy(value) if is_flipped else value  # type: ignore[arg-type, return-value]


def as_stored(tensor: Tensor) -> Tensor:
    """For a view of the bytes. A flipped tensor has none to show, and gives a read-only copy."""
    return read_only_copy(tensor) if tensor._spec.is_flipped else tensor


def read_only_copy(tensor: Tensor) -> Tensor:
    """In place of a view that cannot be made, so that a write raises and is not lost."""
    copy = safe_copy(tensor)
    copy._storage = ReadOnlyStorage(copy._address, copy._spec.nbytes, copy._storage.root())
    return copy


def _covers_same_elements(source: Tensor, target: Tensor) -> bool:
    """Whether the two differ only in dimensions of size 1."""

    def layout(tensor: Tensor) -> list[tuple[int, int]]:
        pairs = zip(tensor._spec.shape, tensor._spec.strides, strict=True)
        return [(size, stride) for size, stride in pairs if size != 1]

    return source._address == target._address and layout(source) == layout(target)


def save_before_write(tensor: Tensor, target: Tensor | None) -> Saved:
    """Save an input for the backward pass: a copy, if the op is about to write to its storage."""
    is_at_risk = target is not None and tensor._storage is target._storage
    return save(duplicate(tensor) if is_at_risk else tensor)


def finish_unrecorded_writes(targets: Iterable[Tensor]) -> None:
    """`finish_write` for the many tensors of an optimizer's step, with one look at the stack."""
    site = None
    for target in targets:
        storage = target._storage
        storage.version += 1
        if getattr(storage, "is_saved", False):
            storage.overwritten = site = site or user_call_site()
        storage.is_saved = False


def finish_write(target: Tensor, node: Node | None) -> None:
    """Note that `target` has changed, and now is the output of `node`."""
    storage = target._storage
    storage.version += 1
    # Only the first write after a save can spoil it, so the others skip the look at the stack.
    if getattr(storage, "is_saved", False):
        storage.overwritten = user_call_site()
    storage.is_saved = node is not None  # A node may have saved the result of this very write.
    if node is not None:
        base = target._base
        if base is None or base._storage is not target._storage:
            set_node(target, node)
        else:
            set_node(base, WriteThroughView(target, base, node))


def check_result_fits(result: Spec, target: Spec, function: str) -> None:
    if result.shape != target.shape:
        raise RuntimeError(
            f"{function}: output {target} doesn't match the broadcast shape {list(result.shape)}"
        )
    _check_castable(result, target, function)


def _check_castable(result: Spec, target: Spec, function: str) -> None:
    if result.device is not target.device:
        raise RuntimeError(f"{function}: the result {result} is not on the device of {target}")
    if not dtypes.can_cast(result.dtype, target.dtype):
        raise RuntimeError(
            f"{function}: result type {result.dtype.name} can't be cast to the desired output "
            f"type of {target}"
        )


def apply_in_place(
    function: Callable[..., Tensor], target: Tensor, *args: Any, **kwargs: Any
) -> Tensor:
    """The in-place form of any op: compute `function(target, ...)`, then overwrite `target`."""
    name = getattr(function, "__name__", "operation") + "_"
    check_writable(target, name)
    others = [safe_to_read(arg, target, name, elementwise=True) for arg in args]
    source = target
    if recording_edges([target, *others, *kwargs.values()]):
        # The derivative may need the old values.
        source = target.clone()
        others = [source if other is target else other for other in others]
    result = function(source, *others, **kwargs)
    check_result_fits(result._spec, target._spec, name)
    return target.copy_(result)


def deliver(result: Tensor, out: Tensor | None) -> Tensor:
    """Honour an `out=` argument: return `result`, or `out` with its values."""
    if out is None:
        return result
    have = expect_tensor(out, "out=", "out")
    result = aligned(result, have.names)
    want = result._spec
    if recording_edges([result, out]):
        raise RuntimeError(
            "functions with out=... arguments don't support automatic differentiation, "
            "but one of the arguments requires grad."
        )
    check_writable(out, "out=")
    _check_castable(want, have, "out=")
    if have.shape == want.shape and have.names:
        name_rules.pair_from_right([have.names, want.names], have.ndim)
    elif have.shape != want.shape:
        if have.numel:
            message = f"An output with one or more elements was resized from {have} to {want}"
            warnings.warn(message, UserWarning, stacklevel=3)
        resize(out, spec_like(want, have.dtype, have.device, strides.preserve_format))
    copy_values(out, duplicate(result) if shares_memory(result, out) else result)
    out._spec = out._spec.with_names(want.names or out._spec.names)
    finish_write(out, None)
    return out


def resize(tensor: Tensor, spec: Spec) -> None:
    """Give a tensor another layout, in the memory it has if that is large enough."""
    storage = tensor._storage
    fits = tensor._address + spec.nbytes <= storage.address + storage.nbytes
    set_data(tensor, alias(tensor, spec) if fits else allocate(spec))


def set_data(tensor: Tensor, source: Tensor) -> None:
    """Make `tensor` show the memory of `source`, keeping its identity and its place in autograd."""
    tensor._node, tensor._base = node_of(tensor), None
    tensor._storage, tensor._address, tensor._spec = source._storage, source._address, source._spec
    if tensor._leaf is not None:
        tensor._leaf.spec = source._spec


def become_view(tensor: Tensor, view: Tensor, function: str) -> Tensor:
    """The in-place form of a view op, such as `t_()`: no element changes, only the strides."""
    if state.enabled and isinstance(tensor._node, Leaf):
        raise RuntimeError(
            f"{function}: a leaf Variable that requires grad is being used in an in-place operation"
        )
    if view is tensor:
        return tensor
    base, node = tensor._base, view._node or tensor._node
    set_data(tensor, view)
    set_node(tensor, node)
    if base is not None:
        tensor._base, tensor._steps = base, view._steps
    return tensor
