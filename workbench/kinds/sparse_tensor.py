"""The sparse tensor in coordinate (COO) form: its parts, its place in autograd, and its copies."""

# Its methods take fewer options than the dense ones that they replace, such as no `out=`.
# mypy: disable-error-code="assignment, override"

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

from workbench.core import differentiation
from workbench.core.base import alias
from workbench.core.grad_function import GradFunction
from workbench.core.grad_mode import state
from workbench.core.graph import Derivative
from workbench.core.views import recording_edges
from workbench.inspection.snapshots import snapshot_of
from workbench.kinds import coordinates, printing, sparse_ops, sparse_shapes
from workbench.kinds.base import CompoundTensor
from workbench.ops.shapes import dimension_names
from workbench.spec import kinds
from workbench.spec.names import Names
from workbench.spec.spec import contiguous_spec
from workbench.tensor import Tensor


class SparseTensor(CompoundTensor):
    """A tensor that stores a list of positions and the values there; the rest is zero.

    Values at the same position add up. Autograd follows the values, so the gradient of a sparse
    tensor is sparse too, at the same positions. Make one with `wb.sparse_coo_tensor`.
    """

    _kind, _way_out = "sparse", "to_dense()"
    is_sparse = True
    layout = kinds.sparse_coo

    def __init__(
        self,
        indices: Tensor,
        values: Tensor,
        shape: Sequence[int],
        is_coalesced: bool,
        names: Names = None,
        node: str = "AliasBackward0",
    ) -> None:
        """From unnamed parts that are known to fit. `node` is what `grad_fn` will be called."""
        self._spec = contiguous_spec(tuple(shape), values.dtype, values.device, names)
        self._positions, self._entries = indices, alias(values)
        self._is_coalesced = is_coalesced or len(values) < 2
        if edges := recording_edges([values]):
            self._entries._node = Derivative(node, edges, values._spec, lambda grad: (grad,))

    def _with_values(self, values: Tensor, node: str = "AliasBackward0") -> SparseTensor:
        indices, spec = self._positions.to(values.device), self._spec
        return SparseTensor(indices, values, spec.shape, self._is_coalesced, spec.names, node)

    # Its parts

    def indices(self) -> Tensor:
        """The positions, one column each. The tensor must be coalesced."""
        self._check_coalesced("indices")
        return self._indices()

    def values(self) -> Tensor:
        """The value at each of `indices()`. The tensor must be coalesced."""
        self._check_coalesced("values")
        return self._entries.view(self._entries.shape)

    def _indices(self) -> Tensor:
        return self._positions.detach()

    def _values(self) -> Tensor:
        return self._entries.detach()

    def _nnz(self) -> int:
        return len(self._entries)

    def _check_coalesced(self, part: str) -> None:
        if not self._is_coalesced:
            raise RuntimeError(
                f"Cannot get {part} on an uncoalesced tensor ({self._spec}), "
                "please call .coalesce() first"
            )

    def sparse_dim(self) -> int:
        """How many of the leading dimensions the indices cover."""
        return len(self._positions)

    def is_coalesced(self) -> bool:
        """Whether the positions are known to be sorted and distinct."""
        return self._is_coalesced

    def coalesce(self) -> SparseTensor:
        """The same tensor with sorted, distinct positions: values at the same one are added."""
        if self._is_coalesced:
            return self
        chosen, groups = coordinates.distinct(self._positions, self.shape)
        values = coordinates.added_up(self._entries, groups, len(chosen))
        indices, names = self._positions[:, chosen], self._spec.names
        return SparseTensor(indices, values, self.shape, True, names, "CoalesceBackward0")

    def to_dense(self, dtype: None = None, *, masked_grad: bool | None = None) -> Tensor:
        """An ordinary tensor with every element, zeros included."""
        if dtype is not None:
            raise RuntimeError(f"to_dense takes no dtype; convert {self._spec} with to()")
        if masked_grad is False and self.requires_grad:
            raise NotImplementedError("a sparse tensor has a gradient only where it has values")
        flat = coordinates.flat_positions(self._positions, self.shape)
        count = self.shape[: self.sparse_dim()].numel()
        result = coordinates.added_up(self._entries, flat, count).view(self.shape)
        return result.rename(*self.names) if self.has_names() else result

    def to_sparse(
        self,
        sparse_dim: int | None = None,
        *,
        layout: Any = None,
        blocksize: Any = None,
        dense_dim: int | None = None,
    ) -> Tensor:
        """This tensor, or its values in a compressed `layout`."""
        from workbench.kinds.compressed import compress

        if sparse_dim not in (None, self.sparse_dim()) or dense_dim not in (None, self.dense_dim()):
            raise RuntimeError(f"to_sparse cannot change the sparse dimensions of {self._spec}")
        if layout in (None, self.layout) and blocksize is None:
            return self
        return compress(self, layout, blocksize)

    def is_contiguous(self, memory_format: Any = None) -> bool:
        """False: a sparse tensor has no strides."""
        return False

    stride = CompoundTensor._refuse
    nbytes = property(CompoundTensor._refuse)

    # Autograd

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded."""
        return self._entries.requires_grad

    @requires_grad.setter
    def requires_grad(self, value: bool) -> None:
        self.requires_grad_(value)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Start or stop recording ops on this tensor."""
        is_new = requires_grad and self.is_leaf and self._entries._leaf is None
        self._entries.requires_grad_(requires_grad)
        if is_new:
            self._entries.register_post_accumulate_grad_hook(_gradient_collector(self))
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor is not the result of a recorded op."""
        return self._entries.is_leaf

    @property
    def grad_fn(self) -> GradFunction | None:
        """The step of the backward pass that belongs to the op that made this tensor."""
        return self._entries.grad_fn

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward passes have left here: a sparse tensor."""
        return self._grad

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        if value is not None:
            value = differentiation.checked_grad(self, value)
        self._grad = value

    # Copies

    def detach(self) -> SparseTensor:
        """The same values, cut off from the autograd graph."""
        return self._with_values(self._values())

    def detach_(self) -> Self:
        """In-place `detach`."""
        self._entries = self._values()
        return self

    def clone(self) -> SparseTensor:
        """A copy in memory of its own. Gradients flow through it."""
        return self._with_values(self._entries.clone(), "CloneBackward0")

    def to(self, *args: Any, **kwargs: Any) -> SparseTensor:
        """This tensor with another dtype or device; itself if it has them."""
        values = self._entries.to(*args, **kwargs)
        if values is self._entries:
            return self
        if values.dtype is not self.dtype and not self._is_coalesced and not self.is_meta:
            # Two halves at one position are 1 as an integer, not 0.
            return self.coalesce().to(*args, **kwargs)
        return self._with_values(values, "ToCopyBackward0")

    def cpu(self) -> SparseTensor:
        """This tensor in the host's memory."""
        return self.to("cpu")

    def cuda(self, device: Any = None, non_blocking: bool = False) -> SparseTensor:
        """This tensor on a GPU."""
        return self.to(self._entries.new_empty(0).cuda(device).device)

    def type_as(self, other: Tensor) -> SparseTensor:
        """This tensor with the dtype and device of `other`."""
        return self.to(other)

    def rename(self, /, *names: dimension_names.Name, **changes: str | None) -> SparseTensor:
        """The same values with other dimension names."""
        return self._with_values(self._entries).rename_(*names, **changes)  # type: ignore[return-value]

    def copy_(self, src: Any, non_blocking: bool = False) -> Self:
        """Overwrite this tensor with another sparse tensor."""
        if not isinstance(src, SparseTensor):
            self._refuse()
        return self._become(src.to(self, copy=True), "copy_")

    def zero_(self) -> Self:
        """Drop every entry."""
        nothing = SparseTensor(self._positions[:, :0], self._entries[:0], self.shape, True)
        return self._become(nothing, "zero_")

    def _become(self, result: Tensor, function: str) -> Self:
        """The in-place form of an op, whose result may have any number of entries."""
        is_learned = self.requires_grad and self.is_leaf
        if is_learned and state.enabled:
            raise RuntimeError(
                f"{function}: a leaf Variable that requires grad is being used in an in-place "
                f"operation ({self._spec}). Do it inside `with wb.no_grad():`."
            )
        if not isinstance(result, SparseTensor) or result.shape != self.shape:
            raise RuntimeError(f"{function}: {result._spec} does not fit the sparse {self._spec}")
        if result.dtype.kind > self.dtype.kind:
            raise RuntimeError(f"{function}: {result._spec} can't be cast to {self._spec}")
        if self.requires_grad and not self.is_leaf and not state.enabled:
            raise NotImplementedError(f"{function}: detach() the recorded {self._spec} first")
        result = result.to(self)
        self._positions, self._entries = result._positions, result._entries
        self._is_coalesced = result._is_coalesced
        return self.requires_grad_() if is_learned else self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        parts = self._indices(), self._values(), self._spec.shape, self._is_coalesced
        return rebuild, (*parts, self._spec.names, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise RuntimeError(f"only graph leaves support deepcopy; detach() {self._spec} first")
        return super().__deepcopy__(memo)

    # Display

    def __repr__(self) -> str:
        return printing.sparse_repr(self, {"indices": self._positions}, snapshot_of(self._entries))

    def _repr_html_(self) -> str:
        return printing.sparse_card(self)

    # Arithmetic. Functions and operators find these through `__torch_function__`.

    add, sub, mul, div = sparse_ops.add, sparse_ops.sub, sparse_ops.mul, sparse_ops.div
    neg, pow, floor_divide = sparse_ops.neg, sparse_ops.pow, sparse_ops.floor_divide
    sum, any, norm = sparse_ops.sum, sparse_ops.any, sparse_ops.norm
    matmul, mm, mv, addmm = sparse_ops.matmul, sparse_ops.mm, sparse_ops.mv, sparse_ops.addmm
    bmm, sparse_mask = sparse_ops.bmm, sparse_ops.sparse_mask

    __getitem__, select, unbind = sparse_shapes.get_item, sparse_shapes.select, sparse_shapes.unbind
    index_select, narrow_copy = sparse_shapes.index_select, sparse_shapes.narrow_copy
    t, transpose, permute = sparse_shapes.t, sparse_shapes.transpose, sparse_shapes.permute
    unsqueeze = sparse_shapes.unsqueeze

    _functions = {  # noqa: RUF012
        "cat": sparse_shapes.cat,
        "stack": sparse_shapes.stack,
        "linear": sparse_ops.linear,
        "relu": sparse_ops.relu,
    }

    @property
    def T(self) -> Tensor:
        """The transpose of a matrix."""
        return self.t()

    def add_(self, other: Any, *, alpha: Any = 1) -> Tensor:
        """In-place `add`."""
        return _accumulate(self, other, alpha, "add_")

    def sub_(self, other: Any, *, alpha: Any = 1) -> Tensor:
        """In-place `sub`."""
        return _accumulate(self, other, -alpha, "sub_")

    def _rescale(self, result: Any, function: str) -> Self:
        """Write into the values where that is possible, so that `.data` and `values()` follow."""
        is_recorded = state.enabled and (self.requires_grad or result.requires_grad)
        if is_recorded or result._positions is not self._positions or result.dtype != self.dtype:
            return self._become(result, function)
        self._entries.copy_(result._entries)
        return self


def _in_place(name: str) -> Callable[..., SparseTensor]:
    def method(self: SparseTensor, *args: Any, **options: Any) -> SparseTensor:
        return self._rescale(getattr(self, name)(*args, **options), f"{name}_")

    method.__name__, method.__doc__ = f"{name}_", f"In-place `{name}`."
    return method


for _name in sparse_ops.KEEPING_ZEROS:
    setattr(SparseTensor, _name, sparse_ops.keeping_zeros(_name))
for _name in (*sparse_ops.KEEPING_ZEROS, "mul", "div", "neg"):
    if hasattr(Tensor, f"{_name}_"):
        setattr(SparseTensor, f"{_name}_", _in_place(_name))


def _accumulate(target: Tensor, other: Any, alpha: Any, function: str) -> Tensor:
    total = sparse_ops.add(target, other, alpha=alpha)
    if isinstance(target, SparseTensor):
        return target._become(total, function)
    if total.dtype.kind > target.dtype.kind:
        raise RuntimeError(f"{function}: {total._spec} can't be cast to {target._spec}")
    return target.copy_(total)


def _gradient_collector(leaf: SparseTensor) -> Callable[[Tensor], None]:
    """A hook that moves the gradient of a leaf's values into the leaf's own, sparse `.grad`."""
    owner, indices, spec = weakref.ref(leaf), leaf._positions, leaf._spec

    def collect(values: Tensor) -> None:
        grad, values.grad = values.grad, None
        if grad is None or (tensor := owner()) is None:
            return
        # Entries at one position all got that position's gradient, so keep one of them.
        chosen, _ = coordinates.distinct(indices, spec.shape)
        arrived = SparseTensor(indices[:, chosen], grad[chosen], spec.shape, True, spec.names)
        tensor._grad = arrived if tensor._grad is None else tensor._grad + arrived

    return collect


def rebuild(
    indices: Tensor,
    values: Tensor,
    shape: tuple[int, ...],
    is_coalesced: bool,
    names: Names,
    requires_grad: bool,
) -> SparseTensor:
    """Pickles refer to this function by name, so its name and arguments must stay as they are."""
    return SparseTensor(indices, values, shape, is_coalesced, names).requires_grad_(requires_grad)
