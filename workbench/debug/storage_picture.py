"""`wb.debug.storage`: how a view's shape, strides and offset map onto memory."""

from __future__ import annotations

from workbench.core.base import expect_tensor, make_tensor
from workbench.display.memory import Placement, StorageDiagram
from workbench.inspection.snapshots import snapshot_of
from workbench.tensor import Tensor


def storage(view: Tensor) -> StorageDiagram:
    """A diagram of where in its storage each element of a tensor lies."""
    expect_tensor(view, "storage", "view")
    if view.is_sparse:
        raise TypeError(
            "storage(): a sparse tensor has no strides; its indices() and values() each have a "
            "storage of their own"
        )
    if view.is_quantized:
        view = view._integers  # type: ignore[attr-defined]
    block, spec = view._storage, view._spec
    whole = make_tensor(block, block.address, spec.with_shape((block.nbytes // view.itemsize,)))
    return Placement(
        snapshot_of(view),
        snapshot_of(whole),
        spec.strides,
        view.storage_offset(),
        view.itemsize,
        view.is_contiguous(),
    ).diagram()
