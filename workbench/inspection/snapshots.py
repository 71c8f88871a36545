"""A tensor as the plain `Snapshot` that text, cards and widgets are drawn from."""

from __future__ import annotations

from workbench.core.base import Tensor, alias
from workbench.display.snapshot import Snapshot
from workbench.inspection.device_scan import reader
from workbench.spec.dtypes import get_default_dtype


def snapshot_of(tensor: Tensor) -> Snapshot:
    if tensor.is_quantized:
        return tensor._real_snapshot()  # type: ignore[attr-defined, no-any-return]
    spec, step = tensor._spec, tensor.grad_fn
    return Snapshot(
        shape=spec.shape,
        dtype=spec.dtype.name,
        device=str(spec.device),
        names=spec.names,
        requires_grad=tensor.requires_grad,
        grad_fn=None if step is None else step.name(),
        default_dtype=get_default_dtype().name,
        read=None if tensor.is_meta else reader(alias(tensor)),
    )
