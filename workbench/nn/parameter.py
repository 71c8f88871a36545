"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

from typing import Any, NoReturn, Self

from workbench.core.dispatch import no_override
from workbench.core.other_libraries import refuse_foreign
from workbench.core.subclasses import leaf_of_class
from workbench.ops.tensors.factories import empty
from workbench.spec.devices import DeviceLike
from workbench.spec.dtypes import DTypeLike
from workbench.tensor import Tensor

__all__ = ["Buffer", "Parameter", "UninitializedParameter"]


class Parameter(Tensor):
    """A tensor that a module learns. It shares `data`'s memory and starts a graph of its own."""

    __torch_function__ = no_override  # type: ignore[assignment]

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return leaf_of_class(cls, _tensor_or_empty(data, cls), requires_grad)

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Unlike a plain tensor's copy, this one starts without a gradient.
        result = super().__deepcopy__(memo)
        result.grad = None
        return result


class UninitializedParameter(Parameter):
    """A lazy layer's parameter, until the layer has seen an input and knows its shape."""

    def __new__(
        cls,
        requires_grad: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> Self:
        return leaf_of_class(cls, empty(0, device=device, dtype=dtype), requires_grad)

    def __init__(
        self,
        requires_grad: bool = True,
        device: DeviceLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        pass

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises until the parameter has a shape."""
        raise ValueError("this parameter is uninitialized: first call its lazy layer on an input")

    # On no elements these would quietly do nothing, or count nothing.
    numel = size = uniform_ = normal_ = fill_ = zero_ = _refuse

    def __repr__(self) -> str:
        return "<UninitializedParameter>"


class Buffer(Tensor):
    """A tensor that a module keeps without learning it: `self.mask = nn.Buffer(mask)`."""

    __torch_function__ = no_override  # type: ignore[assignment]
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        tensor = _tensor_or_empty(data, cls)
        return leaf_of_class(cls, tensor, tensor.requires_grad)

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.persistent = persistent


def _tensor_or_empty(data: object, kind: type) -> Tensor:
    if data is None:
        return empty(0)
    if not isinstance(data, Tensor):
        refuse_foreign(data, kind.__name__)
        raise TypeError(f"a {kind.__name__} wraps a Tensor, not {type(data).__name__}")
    return data
