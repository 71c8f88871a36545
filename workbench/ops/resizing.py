"""Changing a tensor's number of elements in place."""

from __future__ import annotations

from workbench.core import mutation
from workbench.core.base import Tensor, alias, allocate, expect_tensor, restride
from workbench.core.dispatch import public
from workbench.core.execution import copy_values
from workbench.spec.shapes import ShapeLike, parse_sizes
from workbench.spec.spec import Spec, spec_like
from workbench.spec.strides import contiguous_format
from workbench.spec.strides import memory_format as MemoryFormat


def _resize(tensor: Tensor, like: Spec, layout: MemoryFormat | None) -> Tensor:
    old = tensor._spec
    if like.shape == old.shape and layout is None:
        return tensor
    if tensor.requires_grad:
        raise RuntimeError(f"cannot resize variables that require grad, such as this {old}")
    spec = spec_like(like, old.dtype, old.device, layout or contiguous_format)
    spec = spec.with_names(old.names if like.shape == old.shape else None)
    room = tensor._storage.address + tensor._storage.nbytes - tensor._address
    if spec.nbytes <= room:
        result = alias(tensor, spec)
    else:
        result, kept = allocate(spec), (max(room, 0) // old.dtype.itemsize,)
        copy_values(restride(result, kept, (1,)), restride(tensor, kept, (1,)))
    mutation.finish_write(tensor, None)
    mutation.set_data(tensor, result)
    return tensor


@public
def resize_(self: Tensor, *sizes: ShapeLike, memory_format: MemoryFormat | None = None) -> Tensor:
    """Lay a new shape over this tensor's memory. Elements that it did not have are uninitialised.

    A tensor that outgrows its memory moves to a larger copy, and its views stay behind.
    """
    return _resize(self, self._spec.with_shape(parse_sizes(sizes)), memory_format)


@public
def resize_as_(
    input: Tensor, the_template: Tensor, *, memory_format: MemoryFormat | None = None
) -> Tensor:
    """`resize_` to the shape of another tensor."""
    expect_tensor(input, "resize_as_")
    return _resize(input, expect_tensor(the_template, "resize_as_"), memory_format)
