"""`functorch`, the package that `torch.func` was before PyTorch 2."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from workbench import func, nn
from workbench.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap
from workbench.tensor import Tensor

__all__ = [
    "combine_state_for_ensemble", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp",
    "make_functional", "make_functional_with_buffers", "vjp", "vmap",
]  # fmt: skip

State = tuple[Tensor, ...]


class FunctionalModuleWithBuffers(nn.Module):
    """A module that is called with its parameters and buffers first."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.stateless_model = model
        self.param_names = tuple(dict(model.named_parameters()))
        self.buffer_names = tuple(dict(model.named_buffers()))

    def forward(self, params: State, buffers: State, *args: Any, **kwargs: Any) -> Any:
        state = zip(self.param_names + self.buffer_names, (*params, *buffers), strict=True)
        return func.functional_call(self.stateless_model, dict(state), args, kwargs)


class FunctionalModule(FunctionalModuleWithBuffers):
    """A module that is called with its parameters first."""

    def forward(self, params: State, *args: Any, **kwargs: Any) -> Any:
        return super().forward(params, (), *args, **kwargs)


def make_functional_with_buffers(
    model: nn.Module, disable_autograd_tracking: bool = False
) -> tuple[nn.Module, State, State]:
    """A copy of `model` as a function, and copies of its parameters and buffers."""
    own = copy.deepcopy(model)
    if disable_autograd_tracking:
        own.requires_grad_(False)
    return FunctionalModuleWithBuffers(own), tuple(own.parameters()), tuple(own.buffers())


def make_functional(
    model: nn.Module, disable_autograd_tracking: bool = False
) -> tuple[nn.Module, State]:
    function, params, buffers = make_functional_with_buffers(model, disable_autograd_tracking)
    if buffers:
        raise RuntimeError("the model has buffers; use make_functional_with_buffers")
    return FunctionalModule(function.get_submodule("stateless_model")), params


def combine_state_for_ensemble(models: Sequence[nn.Module]) -> tuple[nn.Module, State, State]:
    """Like models as one function, with their parameters and buffers stacked for `vmap`."""
    params, buffers = func.stack_module_state(models)
    function = make_functional_with_buffers(models[0])[0]
    return function, tuple(map(Tensor.detach, params.values())), tuple(buffers.values())
