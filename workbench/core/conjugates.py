"""Keep `x.conj()` in step with `x`, so that it acts as the view that it is in PyTorch.

A conjugate has memory of its own, since kernels read values as they are stored. For as long as
it lives, a write to either side is followed by a copy to the other.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workbench.core.base import Tensor, make_tensor
from workbench.core.grad_mode import set_grad_enabled
from workbench.core.graph import Leaf
from workbench.kernels import recording


@dataclass
class Side:
    """A tensor, and the memory that it showed then. It may since have been reshaped or moved."""

    tensor: Callable[[], Tensor | None]
    values: Tensor

    def current(self) -> Tensor:
        """The tensor itself, with its place in autograd, if it still shows just these values."""
        tensor, values = self.tensor(), self.values
        is_same = tensor is not None and (tensor._address, tensor._spec) == (
            values._address,
            values._spec,
        )
        return tensor if tensor is not None and is_same else values

    def meets(self, tensor: Tensor) -> bool:
        own = self.values
        is_apart = own._address >= tensor._address + tensor._spec.nbytes
        is_apart = is_apart or tensor._address >= own._address + own._spec.nbytes
        return not is_apart and own._storage.root() is tensor._storage.root()


@dataclass
class Link:
    source: Side
    conjugate: Side
    conjugated: Callable[[Tensor], Tensor]
    is_copying: bool = False

    def copy(self, changed: Side, stale: Side, is_recorded: bool, is_counted: bool) -> None:
        target = stale.current() if is_counted else stale.values.data
        try:
            self.is_copying = True
            with set_grad_enabled(is_recorded and not isinstance(target._node, Leaf)):
                target.copy_(self.conjugated(changed.current()))
        finally:
            self.is_copying = False


# By the id of the conjugate. In most programs it is empty, and testing that is all that it costs.
links: dict[int, Link] = {}


def linked(source: Tensor, conjugated: Callable[[Tensor], Tensor]) -> Tensor:
    """`conjugated(source)`, which then follows `source`."""
    result = conjugated(source)
    key, forget = id(result), links.pop
    reference = weakref.ref(result, lambda _: forget(key, None))
    values = [make_tensor(each._storage, each._address, each._spec) for each in (source, result)]
    links[key] = Link(Side(lambda: source, values[0]), Side(reference, values[1]), conjugated)
    return result


def is_conjugate(tensor: Tensor) -> bool:
    return any(link.conjugate.meets(tensor) for link in tuple(links.values()))


def any_is_linked(tensors: Iterable[Tensor]) -> bool:
    sides = (side for link in tuple(links.values()) for side in (link.source, link.conjugate))
    roots = {side.values._storage.root() for side in sides}
    return any(tensor._storage.root() in roots for tensor in tensors)


def before_write(target: Tensor) -> None:
    """All of a conjugate is copied back, so it must not miss what NumPy wrote to its source."""
    for link in tuple(links.values()):
        is_exposed = link.source.values._storage.root() in recording.exposed
        if is_exposed and not link.is_copying and link.conjugate.meets(target):
            link.copy(link.source, link.conjugate, False, False)


def follow(written: Tensor, is_recorded: bool) -> None:
    """Pass a write on, to autograd too if that saw the write."""
    for link in tuple(links.values()):
        for changed, stale in ((link.source, link.conjugate), (link.conjugate, link.source)):
            if not link.is_copying and changed.meets(written):
                # A write through `data` is hidden from autograd's checks on both sides.
                link.copy(changed, stale, is_recorded, written._storage is changed.values._storage)
