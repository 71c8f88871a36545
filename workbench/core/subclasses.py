"""Subclasses of `Tensor`: making an instance, and keeping the class through ops."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

from workbench.core.base import Tensor, TensorData, new
from workbench.core.dispatch import ignoring_subclasses
from workbench.core.other_libraries import refuse_foreign_function
from workbench.core.views import View
from workbench.modes import Args, Keywords

AnyTensor = TypeVar("AnyTensor", bound="Tensor")

ALIAS = View("alias", lambda spec: (spec, 0), lambda grad, spec: grad)
_FIELDS = [name for name in TensorData.__slots__ if not name.startswith("__")]


def check_names(kind: type[Tensor]) -> None:
    """A member with the name of a field would hide it from every op."""
    if not kind._is_compound and (taken := sorted(vars(kind).keys() & _FIELDS)):
        raise TypeError(f"{kind.__name__} cannot define {taken[0]}: Tensor uses that name")


def _instance(kind: type[AnyTensor]) -> AnyTensor:
    # Libraries define such classes as they are imported, so only an instance can be refused.
    if getattr(kind, "__torch_dispatch__", None) is not None:
        raise NotImplementedError(
            f"{kind.__name__} defines __torch_dispatch__, which is not implemented: use "
            "__torch_function__, or a workbench.modes.Mode"
        )
    return new(kind)


def leaf_of_class(kind: type[AnyTensor], data: Tensor, requires_grad: bool = False) -> AnyTensor:
    """A tensor of this class over the memory of `data`, which starts a graph of its own."""
    made = _instance(kind)
    made._storage, made._address, made._spec = data._storage, data._address, data._spec
    made._node = made._base = made._grad = made._leaf = None
    if requires_grad:
        with ignoring_subclasses():  # The object is not ready for its class's own code.
            TensorData.public_class.requires_grad_(made)
    return made


def view_of_class(kind: type[AnyTensor], data: Tensor) -> AnyTensor:
    """A view of `data` of this class, through which gradients flow."""
    view, made = ALIAS(data), _instance(kind)
    for name in _FIELDS:
        setattr(made, name, getattr(view, name))
    return made


def call_keeping_class(
    kind: type[Tensor], function: Any, types: Iterable[type], args: Args, kwargs: Keywords
) -> Any:
    """The default `__torch_function__`: run as for plain tensors, and convert the results."""
    refuse_foreign_function(function)
    if not all(issubclass(kind, each) for each in types):
        return NotImplemented

    def converted(value: Any) -> Any:
        if isinstance(value, tuple | list) and any(isinstance(x, Tensor) for x in value):
            return getattr(value, "_make", type(value))(map(converted, value))
        if isinstance(value, Tensor) and not (isinstance(value, kind) or value._is_compound):
            return view_of_class(kind, value)
        return value

    with ignoring_subclasses():
        return converted(function(*args, **kwargs))
