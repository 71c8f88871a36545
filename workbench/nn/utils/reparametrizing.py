"""Weights that a layer computes from other parameters before each call."""

from __future__ import annotations

from typing import Any, TypeVar

from workbench import linalg
from workbench.core.grad_mode import no_grad
from workbench.core.other_libraries import refuse_foreign
from workbench.nn.arguments import narrowed, widened
from workbench.nn.functional.vectors import normalize
from workbench.nn.modules.conv import _ConvTranspose
from workbench.nn.modules.module import Module
from workbench.nn.parameter import Parameter, UninitializedParameter
from workbench.tensor import Tensor

Layer = TypeVar("Layer", bound=Module)


class _Reparametrization:
    """A forward pre-hook that sets the attribute `name`."""

    suffixes: tuple[str, ...]

    def __init__(self, name: str, dim: int) -> None:
        self.name, self.dim = name, dim

    def weight(self, module: Any, is_call: bool) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self.name, self.weight(module, is_call=True))

    def parts(self, module: Module) -> list[Tensor]:
        return [getattr(module, self.name + suffix) for suffix in self.suffixes]

    @classmethod
    def find(cls, module: Module, name: str) -> int | None:
        hooks = module._forward_pre_hooks.items()
        return next((key for key, h in hooks if isinstance(h, cls) and h.name == name), None)

    @classmethod
    def replaceable(cls, module: Module, name: str) -> Parameter:
        refuse_foreign(module, cls.__name__)
        if cls.find(module, name) is not None:
            raise RuntimeError(f"Cannot register two such hooks on the same parameter {name}")
        weight = module.get_parameter(name)
        if isinstance(weight, UninitializedParameter):
            raise ValueError(f"{name} is uninitialized: first call its lazy layer on an input")
        return weight

    @classmethod
    def remove(cls, module: Module, name: str, function: str) -> None:
        key = cls.find(module, name)
        if key is None:
            raise ValueError(f"{function} of '{name}' not found in {module}")
        hook: Any = module._forward_pre_hooks.pop(key)
        weight = hook.weight(module, is_call=False).detach()
        for suffix in ("", *cls.suffixes):
            delattr(module, name + suffix)
        module.register_parameter(name, Parameter(weight))


class WeightNorm(_Reparametrization):
    suffixes = ("_g", "_v")

    def length(self, weight: Tensor) -> Tensor:
        if self.dim == -1:
            return linalg.vector_norm(weight)
        kept = weight._spec.dim(self.dim)
        others = [dim for dim in range(weight.ndim) if dim != kept]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def weight(self, module: Any, is_call: bool) -> Tensor:
        length, direction = self.parts(module)
        wide = widened(direction)
        return narrowed(wide * (length / self.length(wide)), direction, length)


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """Learn a weight as a length `<name>_g` and a direction `<name>_v`.

    There is a length for each index along `dim`, or one in all if `dim` is None or -1.
    """
    weight = WeightNorm.replaceable(module, name).detach()
    hook = WeightNorm(name, -1 if dim is None else dim)
    length = hook.length(weight)
    delattr(module, name)
    module.register_parameter(f"{name}_g", Parameter(length))
    module.register_parameter(f"{name}_v", Parameter(weight))
    hook(module, ())
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: Layer, name: str = "weight") -> Layer:
    """Make a weight a plain parameter again, with the value that it has now."""
    WeightNorm.remove(module, name, "weight_norm")
    return module


class SpectralNorm(_Reparametrization):
    suffixes = ("_orig", "_u", "_v")

    def __init__(self, name: str, dim: int, n_power_iterations: int, eps: float) -> None:
        super().__init__(name, dim)
        self.n_power_iterations, self.eps = n_power_iterations, eps

    def matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def weight(self, module: Any, is_call: bool) -> Tensor:
        weight, left, right = self.parts(module)
        matrix = self.matrix(weight)
        with no_grad():
            for _ in range(self.n_power_iterations if is_call and module.training else 0):
                right.copy_(normalize(matrix.T @ left, dim=0, eps=self.eps))
                left.copy_(normalize(matrix @ right, dim=0, eps=self.eps))
        # Copies, since another call may move the vectors on before this one's backward pass.
        return weight / (left.clone() @ (matrix @ right.clone()))


def spectral_norm(
    module: Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> Layer:
    """Divide a weight, kept as `<name>_orig`, by its largest singular value.

    Each call in training mode improves the estimate by power iteration. `dim` is the weight's
    dimension of outputs.
    """
    if n_power_iterations <= 0:
        raise ValueError(f"Expected n_power_iterations to be positive, got {n_power_iterations}")
    weight = SpectralNorm.replaceable(module, name)
    if dim is None:
        dim = 1 if isinstance(module, _ConvTranspose) else 0
    hook = SpectralNorm(name, dim, n_power_iterations, eps)
    sizes = hook.matrix(weight.detach()).shape
    delattr(module, name)
    module.register_parameter(f"{name}_orig", weight)
    setattr(module, name, weight.detach())
    for suffix, size in zip(("_u", "_v"), sizes, strict=True):
        start = normalize(weight.new_empty(size).normal_(), dim=0, eps=eps)
        module.register_buffer(name + suffix, start)
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: Layer, name: str = "weight") -> Layer:
    """Make a weight a plain parameter again, with the value that it has now."""
    SpectralNorm.remove(module, name, "spectral_norm")
    return module
