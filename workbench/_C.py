"""The few names in PyTorch's C++ module that its documentation has subclasses of `Tensor` use."""

from workbench.core.dispatch import (
    ignoring_subclasses as DisableTorchFunctionSubclass,
    no_override as _disabled_torch_function_impl,
)

__all__ = ["DisableTorchFunctionSubclass", "_disabled_torch_function_impl"]
