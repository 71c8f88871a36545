"""Tensors that a module registers when they are assigned to it."""

from __future__ import annotations

import copy
from typing import Any, Self

import workbench as wb
from workbench.tensor import Tensor

__all__ = ["Buffer", "Parameter"]


class Parameter(Tensor):
    """A tensor that a module learns. It shares `data`'s memory and starts a graph of its own."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return cls._wrap(_tensor_or_empty(data, cls), requires_grad)

    def __init__(self, data: Tensor | None = None, requires_grad: bool = True) -> None:
        pass

    def __repr__(self) -> str:
        return "Parameter containing:\n" + super().__repr__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        result = memo[id(self)] = self._wrap(self.detach().clone(), self.requires_grad)
        vars(result).update(copy.deepcopy(self._user_attributes(), memo))
        return result

    def __reduce_ex__(self, protocol: Any) -> Any:
        arguments = type(self), self.detach(), self.requires_grad, self._user_attributes()
        return _rebuild_parameter, arguments

    def _user_attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not hasattr(Tensor, name)}


class Buffer(Tensor):
    """A tensor that a module keeps without learning it: `self.mask = nn.Buffer(mask)`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        tensor = _tensor_or_empty(data, cls)
        return cls._wrap(tensor, tensor.requires_grad)

    def __init__(self, data: Tensor | None = None, *, persistent: bool = True) -> None:
        self.persistent = persistent


def _tensor_or_empty(data: object, kind: type) -> Tensor:
    if data is None:
        return wb.empty(0)
    if not isinstance(data, Tensor):
        raise TypeError(f"a {kind.__name__} wraps a Tensor, not {type(data).__name__}")
    return data


def _rebuild_parameter(
    kind: type[Parameter], data: Tensor, requires_grad: bool, attributes: dict[str, Any]
) -> Parameter:
    parameter = kind._wrap(data, requires_grad)
    vars(parameter).update(attributes)
    return parameter
