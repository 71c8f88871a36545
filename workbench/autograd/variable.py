"""A name from before tensors could require gradients, which many tutorials still use."""

import warnings
from typing import Any

from workbench.core.base import Tensor, expect_tensor


class _AnyTensor(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """A leaf over the memory of `data`. Every tensor counts as an instance."""

    def __new__(cls, data: Tensor, requires_grad: bool = False, volatile: bool = False) -> Any:
        expect_tensor(data, "Variable", "data")
        if volatile:
            warnings.warn("volatile has no effect; use `with no_grad():` instead", stacklevel=2)
        return data.detach().requires_grad_(requires_grad)
