"""Keep `x.conj()` in step with `x`, so that it acts as the view that it is in PyTorch.

A conjugate has memory of its own, since kernels read values as they are stored. For as long as
it lives, a write to either side is followed by a copy to the other.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from workbench.core.base import Tensor
from workbench.core.grad_mode import set_grad_enabled
from workbench.kernels.storage import Storage


@dataclass
class Link:
    source: Tensor
    conjugate: weakref.ref[Tensor]
    conjugated: Callable[[Tensor], Tensor]
    # The memory of the source and of the conjugate. Either tensor may be given other data later.
    roots: tuple[Storage, Storage]
    is_copying: bool = False


# By the id of the conjugate. In most programs it is empty, and testing that is all that it costs.
links: dict[int, Link] = {}


def linked(source: Tensor, conjugated: Callable[[Tensor], Tensor]) -> Tensor:
    """`conjugated(source)`, which then follows `source`."""
    result = conjugated(source)
    key, forget = id(result), links.pop
    reference = weakref.ref(result, lambda _: forget(key, None))
    roots = source._storage.root(), result._storage.root()
    links[key] = Link(source, reference, conjugated, roots)
    return result


def is_conjugate(tensor: Tensor) -> bool:
    return any(link.roots[1] is tensor._storage.root() for link in tuple(links.values()))


def any_is_linked(tensors: Iterable[Tensor]) -> bool:
    roots = {root for link in tuple(links.values()) for root in link.roots}
    return any(tensor._storage.root() in roots for tensor in tensors)


def follow(storage: Storage, is_recorded: bool) -> None:
    """Pass on a write to `storage`, to autograd too if that saw the write."""
    root = storage.root()
    for link in tuple(links.values()):
        source, conjugate = link.source, link.conjugate()
        if conjugate is None or link.is_copying or root not in link.roots:
            continue
        if link.roots != (source._storage.root(), conjugate._storage.root()):
            continue
        changed, stale = (source, conjugate) if root is link.roots[0] else (conjugate, source)
        try:
            link.is_copying = True
            with set_grad_enabled(is_recorded):
                stale.copy_(link.conjugated(changed))
        finally:
            link.is_copying = False
