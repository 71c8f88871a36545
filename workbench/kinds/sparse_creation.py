"""Making sparse tensors. This is where indices are checked."""

from __future__ import annotations

import operator
from typing import Any

from workbench.kinds import coordinates
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.ops.tensors.factories import empty
from workbench.ops.tensors.from_data import as_tensor
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.spec.names import NamesLike
from workbench.spec.shapes import Shape, ShapeLike
from workbench.tensor import Tensor


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
    names: NamesLike = None,
    pin_memory: bool = False,
) -> SparseTensor:
    """A tensor that is zero except at `indices`, which has a column for each of the `values`.

    Without `size`, it is just large enough; with only a size, it is all zeros. The indices are
    always checked, whatever `check_invariants` says.
    """
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor takes indices and values, or only a size")
        size = shapes.integers(indices if size is None else size)
        indices, values = empty(len(size), 0), empty(0)
    values = as_tensor(values, dtype, device).rename(None)
    indices = as_tensor(indices).detach().rename(None).to(values.device, dtypes.int64, copy=True)
    if values.ndim == 0:
        values = values.unsqueeze(0)
    if indices.ndim != 2 or indices.shape[1] != len(values):
        raise RuntimeError(
            "indices must be [sparse dimensions, entries] and values [entries, ...], "
            f"but got {indices._spec} and {values._spec}"
        )
    shape = _checked_shape(indices, values, size)
    result = SparseTensor(
        indices,
        values.detach() if requires_grad else values,
        shape,
        bool(is_coalesced),
        name_rules.parse(names, len(shape)),
        "SparseCooTensorWithDimsAndTensorsBackward0",
    )
    if is_coalesced and not values.is_meta:
        flat = coordinates.flat_positions(indices, shape)
        if (flat[1:] <= flat[:-1]).any():
            raise RuntimeError("is_coalesced=True, but the indices are not sorted and distinct")
    return result.requires_grad_() if requires_grad else result


def _checked_shape(indices: Tensor, values: Tensor, size: ShapeLike | None) -> Shape:
    count, needed = len(indices), [0] * len(indices)
    if indices.numel() and (size is None or not indices.is_meta):
        if (lowest := indices.min().item()) < 0:
            raise RuntimeError(f"found negative index {lowest} in {indices._spec}")
        needed = [highest + 1 for highest in indices.amax(1).tolist()]
    shape = (*needed, *values.shape[1:]) if size is None else shapes.integers(size)
    if len(shape) != count + values.ndim - 1 or shape[count:] != values.shape[1:]:
        raise RuntimeError(
            f"size {list(shape)} does not suit indices {indices._spec} and values {values._spec}"
        )
    shapes.check_shape(shape)
    for dim, (have, need) in enumerate(zip(shape, needed, strict=False)):
        if need > have:
            raise RuntimeError(
                f"size is inconsistent with indices: for dim {dim}, size is {have} but found "
                f"index {need - 1}"
            )
    return shape


def to_sparse(dense: Tensor, sparse_dim: int | None) -> SparseTensor:
    """The non-zero elements of `dense`, or its non-zero slices along the first dimensions."""
    count = dense.ndim if sparse_dim is None else operator.index(sparse_dim)
    if not min(dense.ndim, 1) <= count <= dense.ndim:
        raise RuntimeError(f"to_sparse: {dense._spec} cannot have {count} sparse dimensions")
    # The leading dimension lets a 0-d tensor be indexed like any other.
    source = dense.rename(None).unsqueeze(0)
    is_stored = source.detach().ne(0)
    if count < dense.ndim:
        is_stored = is_stored.flatten(count + 1).any(-1)
    where = is_stored.nonzero().t().contiguous()
    names, node = dense._spec.names, "ToSparseBackward1"
    return SparseTensor(where[1:], source[tuple(where)], dense.shape, True, names, node)
