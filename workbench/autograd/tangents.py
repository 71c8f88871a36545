"""Forward mode: a mode that computes each op's tangent right after its value.

A tangent is kept for a storage, not for a tensor. So a view needs no rule, a write through one
reaches all the others, and what autograd saves keeps its tangent for the backward pass.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from workbench.autograd import tangent_rules
from workbench.autograd.function import Function
from workbench.core.base import Tensor, alias, allocate, make_tensor
from workbench.core.differentiation import tracked
from workbench.core.execution import filled
from workbench.core.grad_mode import enable_grad
from workbench.core.graph import Leaf, ends_under
from workbench.core.mutation import resolved
from workbench.core.pytree import tensors_in
from workbench.core.views import FLIP, View, node_of, recording_edges, refuse_writes
from workbench.kernels import recording
from workbench.kernels.backend import Launch
from workbench.kernels.storage import Storage
from workbench.modes import Args, Keywords, Mode, Proceed, hiding, listening
from workbench.ops.composites import named, unnamed
from workbench.ops.pointwise.complex_numbers import (
    VIEW_AS_COMPLEX,
    VIEW_AS_REAL,
)
from workbench.ops.shapes.slices import AS_STRIDED
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec, contiguous_spec, flipped


@dataclass
class _Shadow:
    """The tangent of the part of a storage that has this address and spec. Elsewhere it is zero."""

    address: int
    spec: Spec
    tangent: Tensor
    is_private: bool = False  # Whether nothing else has seen it, so that it may be written to.
    given: Tensor | None = None  # The user's own tensor, if the tangent began as that.

    def is_of(self, tensor: Tensor) -> bool:
        own, spec = self.spec, tensor._spec
        is_alike = (spec.shape, spec.strides, spec.dtype) == (own.shape, own.strides, own.dtype)
        return is_alike and tensor._address == self.address

    def cover(self, start: int, nbytes: int) -> None:
        """Lay the tangent out as the values are, with no gaps, over at least these bytes."""
        own, end = self.spec, self.address + self.spec.nbytes
        # Any grad mode may be on, and the tangent must stay in the graph.
        with enable_grad():
            if own.is_dense and self.address <= start and start + nbytes <= end:
                if self.tangent._spec.strides != own.strides:
                    self.tangent = allocate(own).copy_(self.tangent)
                return
            start, end = min(start, self.address), max(start + nbytes, end)
            real = own.dtype.to_real()
            flat = contiguous_spec(((end - start) // real.itemsize,), real, own.device)
            wider = _Shadow(start, flat, filled(flat, 0))
            wider.window(self.address, own).copy_(self.tangent)
            self.address, self.spec, self.tangent = start, flat, wider.tangent

    def window(self, address: int, spec: Spec) -> Tensor:
        """A view of the tangent of something that it covers."""
        whole, offset = self.tangent, (address - self.address) // spec.dtype.to_real().itemsize
        reals = VIEW_AS_REAL(whole) if whole._spec.dtype.is_complex else whole
        if not spec.dtype.is_complex:
            return AS_STRIDED(reals, spec.shape, spec.strides, offset)
        pairs = (*spec.shape, 2), (*(2 * stride for stride in spec.strides), 1)
        return VIEW_AS_COMPLEX(AS_STRIDED(reals, *pairs, offset))


def _unflipped(tensor: Tensor) -> Tensor:
    """A shadow holds the tangents of the values as they are stored."""
    return make_tensor(tensor._storage, tensor._address, flipped(tensor._spec))


class Tangents(Mode):
    """One level of forward mode. What it computes is itself seen by the levels outside it."""

    is_transform = True

    def __init__(self) -> None:
        self._shadows: weakref.WeakKeyDictionary[Storage, _Shadow] = weakref.WeakKeyDictionary()

    def has(self, value: object) -> bool:
        if not isinstance(value, Tensor) or value._is_compound:
            return False
        shadow = self._shadows.get(value._storage)
        if shadow is None:
            return False
        own, given = shadow.spec.dtype, value._spec.dtype  # A view of the bits has no tangent.
        return own is given or own.to_real() is given.to_real()

    def of(self, value: Any) -> Tensor | None:
        """The tangent, without names. None stands for zero."""
        if not self.has(value):
            return None
        if value._spec.is_flipped:
            return FLIP(self.of(_unflipped(value)))  # type: ignore[arg-type]
        shadow = self._shadows[value._storage]
        shadow.is_private = False
        if shadow.is_of(value):
            return shadow.tangent
        with hiding(self):
            shadow.cover(value._address, value._spec.nbytes)
        return shadow.window(value._address, value._spec)

    def without(self, tensor: Tensor) -> Tensor:
        """The same memory, with no tangent at this level and the same ones at the others."""
        twin = make_tensor(tensor._storage.twin(), tensor._address, tensor._spec)
        for other in listening("op"):
            if isinstance(other, Tangents) and other is not self and other.has(tensor):
                other._shadows[twin._storage] = other._shadows[tensor._storage]
        if recording_edges([tensor]):
            twin._node = tracked(tensor)._node
            refuse_writes(twin)
        return twin

    def copy_of(self, tensor: Tensor) -> Tensor | None:
        """The tangent for a user, who may write to it. Call with this mode off."""
        if (tangent := self.of(tensor)) is None:
            return None
        # The transforms inside leave nodes behind that lead only to their own, dead, inputs.
        ends = ends_under(filter(None, [node_of(tangent)]))
        if all(isinstance(end, Leaf) and end.tensor() is None for end in ends):
            tangent = alias(tangent)
        return named(tangent.clone(), tensor._spec.names)

    def note_given(self, dual: Tensor, tangent: Tensor) -> None:
        if tangent._spec.strides == dual._spec.strides:
            self._shadows[dual._storage].given = tangent

    def for_user(self, tensor: Tensor) -> Tensor | None:
        """`copy_of`, but for a tangent that is still the tensor which the user gave."""
        given = self._shadows[tensor._storage].given
        return given if given is not None and given is self.of(tensor) else self.copy_of(tensor)

    def assign(self, tensor: Tensor, tangent: Tensor | None) -> None:
        """Call with this mode off. `tangent` is broadcast and converted as by `copy_`."""
        spec, storage = tensor._spec, tensor._storage
        if spec.dtype.kind < Kind.FLOAT or (tangent is None and not self.has(tensor)):
            return
        tangent = filled(spec.with_shape(()), 0) if tangent is None else tangent
        given = tangent._spec
        if (given.dtype, given.device, given.names) != (spec.dtype, spec.device, None):
            tangent = unnamed(tangent if spec.dtype.is_complex else tangent.real)
            tangent = tangent.to(spec.device, spec.dtype)
        tangent = tangent if given.shape == spec.shape else tangent.expand(spec.shape)
        if spec.is_flipped:
            tensor, spec, tangent = _unflipped(tensor), flipped(spec), FLIP(tangent)
        shadow = _Shadow(tensor._address, spec.with_names(None), resolved(tangent))
        if not self.has(tensor):
            self._shadows[storage] = shadow
            return
        old = self._shadows[storage]
        if old.is_of(tensor) or (spec.is_dense and spec.nbytes == storage.nbytes):
            vars(old).update(vars(shadow))  # In place, since twins share it.
            return
        # All of the storage at once, so that a loop of small writes copies it only once.
        old.cover(storage.address, storage.nbytes)
        if not old.is_private:
            with enable_grad():
                old.tangent, old.is_private = allocate(old.spec).copy_(old.tangent), True
        old.window(tensor._address, spec).copy_(tangent)

    def op(self, op: Any, args: Args) -> Any:
        if isinstance(op, View):
            return op(*args)
        for each in args:
            if self.has(each) or (type(each) in (list, tuple) and any(map(self.has, each))):
                return tangent_rules.rule_for(op)(self, op, args)
        return op(*args)

    def scope(self, function: Any, proceed: Proceed, args: Args, kwargs: Keywords) -> Any:
        if function is not vars(Function)["apply"].__func__:
            return proceed(*args, **kwargs)
        with hiding(self):
            if not any(map(self.has, tensors_in((args, kwargs)))):
                return proceed(*args, **kwargs)
            return tangent_rules.custom_function(self, proceed, args, kwargs)


class ThreadGuard(recording.Recorder):
    """A mode is on in one thread only, so in its `with` block no other may use the mode's tensors.

    It takes no launch over, and only hears of them.
    """

    def __init__(self, has: Callable[[object], bool], transform: str) -> None:
        self.has, self.transform, self.thread = has, transform, threading.get_ident()

    def __enter__(self) -> Self:
        recording.keep_informed(self, True)
        return self

    def __exit__(self, *exception: object) -> None:
        recording.keep_informed(self, False)

    def before_launch(self, kernel: Launch, operands: Sequence[Any]) -> None:
        if threading.get_ident() != self.thread and any(map(self.has, operands)):
            raise RuntimeError(f"{self.transform} cannot follow a tensor into another thread")
