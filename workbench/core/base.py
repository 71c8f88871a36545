"""What a tensor is made of, and how ops build one without importing the public class."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

from workbench.core.other_libraries import refuse_foreign
from workbench.kernels import recording
from workbench.kernels.backend import backend_for
from workbench.kernels.storage import Storage
from workbench.modes import on_ops
from workbench.spec.caching import PlanTable
from workbench.spec.dtypes import Number
from workbench.spec.names import Names
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, flipped
from workbench.spec.strides import Strides

if TYPE_CHECKING:
    from workbench.core.graph import Leaf, Node


class TensorData:
    """The fields of a tensor. `workbench.Tensor` adds the methods."""

    __slots__ = (
        *("_storage", "_address", "_spec", "_node", "_base", "_base_node", "_base_version"),
        *("_steps", "_grad", "_leaf", "__dict__", "__weakref__"),
    )
    public_class: ClassVar[type[Tensor]]
    _is_compound: ClassVar[bool] = False  # Whether it is made of other tensors, as if sparse.

    _storage: Storage
    _address: int  # Of the first element, in bytes.
    _spec: Spec
    # Where this tensor's gradient goes; None if it needs none. Read it through `views.node_of`,
    # because a view's node goes out of date when its base is written to.
    _node: Node | None
    # For a view: the tensor that owns the elements, its node and version then, and the way here.
    _base: Tensor | None
    _base_node: object
    _base_version: int
    _steps: Any
    _grad: Tensor | None
    _leaf: Leaf | None


# Type checkers see the public class; `isinstance` sees the one that exists already.
if TYPE_CHECKING:
    from workbench.tensor import Tensor as Tensor
else:
    Tensor = TensorData

Operand: TypeAlias = "Tensor | Number"

new = object.__new__


def make_tensor(storage: Storage, address: int, spec: Spec, node: Node | None = None) -> Tensor:
    tensor = new(TensorData.public_class)
    tensor._storage = storage
    tensor._address = address
    tensor._spec = spec
    tensor._node = node
    tensor._base = tensor._grad = tensor._leaf = None
    return tensor


allocators: PlanTable[Callable[[], Storage]] = PlanTable(
    lambda spec: backend_for(spec.device).allocator(spec.device, spec.nbytes)
)


def allocate(spec: Spec) -> Tensor:
    """A new tensor whose values are whatever the memory held."""
    if spec.is_flipped:
        spec = flipped(spec)
    storage = allocators[spec]()
    if on_ops:
        recording.allocated(storage)
    tensor = new(TensorData.public_class)
    tensor._storage, tensor._address, tensor._spec = storage, storage.address, spec
    tensor._node = tensor._base = tensor._grad = tensor._leaf = None
    return tensor


def alias(tensor: Tensor, spec: Spec | None = None) -> Tensor:
    """The same memory, unknown to autograd."""
    view = make_tensor(tensor._storage, tensor._address, spec or tensor._spec)
    if on_ops:
        recording.viewed(tensor, view)
    return view


def restride(tensor: Tensor, shape: Shape, strides: Strides, offset: int = 0) -> Tensor:
    """An alias with other strides, `offset` elements on. The caller keeps it within bounds."""
    spec = tensor._spec
    address = tensor._address + offset * spec.dtype.itemsize
    view = make_tensor(tensor._storage, address, spec.with_layout(shape, strides))
    if on_ops:
        recording.viewed(tensor, view)
    return view


def aligned(tensor: Tensor, names: Names) -> Tensor:
    """`tensor` in the order of `names` if it has exactly those; otherwise as it is."""
    if names is None or not isinstance(tensor, Tensor) or tensor._spec.names in (None, names):
        return tensor
    is_match = None not in names and set(tensor.names) == set(names)
    return tensor.align_to(*names) if is_match else tensor


def aligned_gradient(gradient: Tensor, names: Names) -> Tensor:
    """A user's gradient, `aligned` to its tensor's names. Any that it has besides come first."""
    if names is None or (given := gradient._spec.names) is None:
        return gradient
    gradient = aligned(gradient, (*[name for name in given if name not in names], *names))
    for own, name in zip(names[::-1], gradient.names[::-1], strict=False):
        if name not in (None, own) and (own is not None or name in names):
            raise RuntimeError(f"the gradient {gradient._spec} does not fit the names {names}")
    return gradient


def expect_tensor(value: object, function: str, argument: str = "input") -> Spec:
    """The spec of an argument that has to be a tensor."""
    if not isinstance(value, Tensor):
        refuse_foreign(value, f"{function}()")
        raise TypeError(
            f"{function}(): argument '{argument}' must be Tensor, not {type(value).__name__}"
        )
    return value._spec
