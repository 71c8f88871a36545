"""Forward mode: a mode that computes each op's tangent right after its value.

A tangent is kept for a storage, not for a tensor. So a view needs no rule, a write through one
reaches all the others, and what autograd saves keeps its tangent for the backward pass.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass
from typing import Any

from workbench.autograd import tangent_rules
from workbench.autograd.function import Function
from workbench.core.base import Tensor, alias, allocate
from workbench.core.execution import filled
from workbench.core.grad_mode import enable_grad
from workbench.core.graph import Leaf, ends_under
from workbench.core.pytree import tensors_in
from workbench.core.views import View, node_of
from workbench.kernels.storage import Storage
from workbench.modes import Args, Keywords, Mode, Proceed, hiding
from workbench.ops.composites import named, unnamed
from workbench.ops.pointwise.complex_numbers import VIEW_AS_COMPLEX, VIEW_AS_REAL
from workbench.ops.shapes.slices import AS_STRIDED
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Spec


@dataclass
class _Shadow:
    """The tangent of a tensor of this spec that fills its whole storage."""

    spec: Spec
    tangent: Tensor
    is_private: bool = False  # Whether nothing else has seen it, so that it may be written to.


class Tangents(Mode):
    """One level of forward mode. What it computes is itself seen by the levels outside it."""

    def __init__(self) -> None:
        self._shadows: weakref.WeakKeyDictionary[Storage, _Shadow] = weakref.WeakKeyDictionary()

    def has(self, value: object) -> bool:
        if not isinstance(value, Tensor) or value._is_compound:
            return False
        shadow = self._shadows.get(value._storage)
        return shadow is not None and shadow.spec.dtype.to_real() is value._spec.dtype.to_real()

    def of(self, value: Any) -> Tensor | None:
        """The tangent, without names. None stands for zero."""
        if not self.has(value):
            return None
        shadow, spec = self._shadows[value._storage], value._spec
        shadow.is_private = False
        whole = shadow.spec
        if (spec.shape, spec.strides, spec.dtype) == (whole.shape, whole.strides, whole.dtype):
            return shadow.tangent
        # A view may be asked for in any grad mode, and its tangent must stay in the graph.
        if shadow.tangent._spec.strides != whole.strides:
            with hiding(self), enable_grad():
                shadow.tangent = allocate(whole).copy_(shadow.tangent)
        return _window(shadow, value)

    def copy_of(self, tensor: Tensor) -> Tensor | None:
        """The tangent for a user, who may write to it. Call with this mode off."""
        if (tangent := self.of(tensor)) is None:
            return None
        # The transforms inside leave nodes behind that lead only to their own, dead, inputs.
        ends = ends_under(filter(None, [node_of(tangent)]))
        if all(isinstance(end, Leaf) and end.tensor() is None for end in ends):
            tangent = alias(tangent)
        return named(tangent.clone(), tensor._spec.names)

    def assign(self, tensor: Tensor, tangent: Tensor | None) -> None:
        """Call with this mode off. `tangent` is broadcast and converted as by `copy_`."""
        spec, storage = tensor._spec, tensor._storage
        if spec.dtype.kind < Kind.FLOAT or (tangent is None and not self.has(tensor)):
            return
        if spec.is_dense and spec.nbytes == storage.nbytes:
            if tangent is None:
                del self._shadows[storage]
                return
            tangent = unnamed(tangent if spec.dtype.is_complex else tangent.real)
            tangent = tangent.to(spec.device, spec.dtype)
            tangent = tangent if tangent._spec.shape == spec.shape else tangent.expand(spec.shape)
            self._shadows[storage] = _Shadow(spec.with_names(None), tangent)
            return
        if not self.has(tensor):
            flat = spec.with_shape((storage.nbytes // spec.dtype.itemsize,))
            self._shadows[storage] = _Shadow(flat, filled(flat, 0), True)
        shadow = self._shadows[storage]
        if not shadow.is_private:
            with enable_grad():
                shadow.tangent, shadow.is_private = (
                    allocate(shadow.spec).copy_(shadow.tangent),
                    True,
                )
        window = _window(shadow, tensor)
        window.zero_() if tangent is None else window.copy_(unnamed(tangent))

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


def _window(shadow: _Shadow, tensor: Tensor) -> Tensor:
    """The part of a storage's tangent that lies where `tensor` does."""
    spec, whole = tensor._spec, shadow.tangent
    offset = (tensor._address - tensor._storage.address) // spec.dtype.to_real().itemsize
    reals = VIEW_AS_REAL(whole) if whole._spec.dtype.is_complex else whole
    if not spec.dtype.is_complex:
        return AS_STRIDED(reals, spec.shape, spec.strides, offset)
    pairs = (*spec.shape, 2), (*(2 * stride for stride in spec.strides), 1)
    return VIEW_AS_COMPLEX(AS_STRIDED(reals, *pairs, offset))
