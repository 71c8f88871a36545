"""Pruning: a weight becomes `<name>_orig * <name>_mask`, worked out before each call of its layer.

An `amount` is a count of elements or channels if it is an int, and otherwise a share of them.
Pruning again applies to those that are left.
"""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from workbench.nn.modules.module import Module
from workbench.nn.utils.parametrize import Layer
from workbench.ops.randomness.random_tensors import rand, rand_like
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import ones_like
from workbench.tensor import Tensor

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "PruningContainer",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]


class BasePruningMethod(ABC):
    """A forward pre-hook that applies a mask. A subclass defines `compute_mask`.

    Its `PRUNING_TYPE` says what that is shown of a tensor that is pruned already: the elements
    that are left if "unstructured", the channels along `dim` if "structured", or all if "global".
    """

    PRUNING_TYPE: str
    _tensor_name: str

    @abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` with more zeros, chosen by the scores `t`."""

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned tensor."""
        original: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return mask.to(original.dtype) * original

    def prune(
        self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None
    ) -> Tensor:
        """A pruned copy of a tensor."""
        mask = ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune a parameter with `cls(*args, **kwargs)`, and return the module's hook."""
        method, key = cls(*args, **kwargs), _find(module, name)
        method._tensor_name = name
        if key is None:
            tensor = module.get_parameter(name)
            mask = ones_like(tensor)
        else:
            earlier: Any = module._forward_pre_hooks[key]
            tensor, mask = earlier.apply_mask(module), getattr(module, f"{name}_mask").clone()
            is_chain = isinstance(earlier, PruningContainer)
            method = PruningContainer(*(earlier if is_chain else [earlier]), method)
        # Before any change, so that a method that raises leaves the module as it was.
        mask = method.compute_mask(_scores(tensor, importance_scores).detach(), mask)
        if key is None:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", tensor)
            module.register_forward_pre_hook(method)
        else:
            module._forward_pre_hooks[key] = method
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        return method

    def remove(self, module: Module) -> None:
        """Make the tensor a plain parameter again, with its zeros."""
        name = self._tensor_name
        parameter = getattr(module, f"{name}_orig")
        parameter.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        module.register_parameter(name, parameter)


def _scores(tensor: Tensor, scores: Tensor | None) -> Tensor:
    if scores is not None and scores.shape != tensor.shape:
        raise ValueError(f"importance_scores {scores._spec} need the shape of {tensor._spec}")
    return tensor if scores is None else scores


def _find(module: Module, name: str) -> int | None:
    hooks = module._forward_pre_hooks.items()
    found = (key for key, x in hooks if isinstance(x, BasePruningMethod) and x._tensor_name == name)
    return next(found, None)


class PruningContainer(BasePruningMethod):
    """The methods that one tensor has been pruned by, in order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method for the same tensor."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"{type(method).__name__} is not a BasePruningMethod")
        name = getattr(method, "_tensor_name", "")
        if vars(self).setdefault("_tensor_name", name) != name:
            raise ValueError(f"the methods here prune {self._tensor_name!r}, and not {name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """What the latest method makes of the part that `default_mask` leaves."""
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any = ...
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (
                *[slice(None)] * t._spec.dim(method.dim),
                _channels(mask, method.dim).any(1).bool(),
            )
        elif method.PRUNING_TYPE != "global":
            raise ValueError(f"Unrecognized PRUNING_TYPE {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], default_mask=mask[left]).to(mask.dtype)
        return mask


def _channels(tensor: Tensor, dim: int) -> Tensor:
    if tensor.ndim < 2:
        raise ValueError(f"structured pruning needs 2 or more dimensions, got {tensor._spec}")
    return tensor.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        if not isinstance(amount, numbers.Real):
            raise TypeError(f"amount must be an int or a float, got {amount!r}")
        if not (amount >= 0 and (isinstance(amount, numbers.Integral) or amount <= 1)):
            raise ValueError(f"amount must be a count, or a share from 0 to 1, got {amount}")
        self.amount: float = amount

    def _count(self, total: int) -> int:
        count = self.amount if isinstance(self.amount, numbers.Integral) else self.amount * total
        if count > total:
            raise ValueError(f"amount={self.amount} is more than the {total} that can be pruned")
        return round(count)


def _without_elements(mask: Tensor, indices: Tensor) -> Tensor:
    return mask.flatten().index_fill(0, indices, 0).view(mask.shape)


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` itself."""
        return default_mask


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` without the chosen elements."""
        if not (count := self._count(t.numel())):
            return default_mask
        return _without_elements(default_mask, rand_like(t).flatten().topk(count).indices)


class L1Unstructured(_ByAmount):
    """Prunes the elements of the smallest magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` without the chosen elements."""
        smallest = t.abs().flatten().topk(self._count(t.numel()), largest=False)
        return _without_elements(default_mask, smallest.indices)


class RandomStructured(_ByAmount):
    """Prunes channels along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` without the chosen channels."""
        total = len(_channels(t, self.dim))
        if not (count := self._count(total)):
            return default_mask
        chosen = rand(total, device=t.device).topk(count, largest=False).indices
        return default_mask.index_fill(self.dim, chosen, 0)


class LnStructured(_ByAmount):
    """Prunes the channels along `dim` whose norm of order `n` is the smallest."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask` without the chosen channels."""
        norms = _channels(t, self.dim).norm(self.n, 1)
        chosen = norms.topk(self._count(len(norms)), largest=False).indices
        return default_mask.index_fill(self.dim, chosen, 0)


class CustomFromMask(BasePruningMethod):
    """Prunes where a mask is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """The product of both masks."""
        if self.mask.shape != t.shape:
            raise ValueError(f"the mask {self.mask._spec} needs the shape of {t._spec}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: Layer, name: str) -> Layer:
    """Give a parameter a mask of ones, as before loading a pruned checkpoint."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Layer, name: str, amount: float) -> Layer:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: Layer, name: str, amount: float, importance_scores: Tensor | None = None
) -> Layer:
    """Prune the elements whose magnitude, or score, is the smallest."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Layer, name: str, amount: float, dim: int) -> Layer:
    """Prune channels along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Layer,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> Layer:
    """Prune the channels along `dim` whose norm of order `n` is the smallest."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Layer, name: str, mask: Tensor) -> Layer:
    """Prune where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters, given as modules and names, as if they were one."""
    method, places = pruning_method(**kwargs), list(parameters)
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"{pruning_method.__name__} is {method.PRUNING_TYPE}, not unstructured")
    scores, masks = [], []
    for module, name in places:
        key = _find(module, name)
        hook: Any = None if key is None else module._forward_pre_hooks[key]
        tensor = module.get_parameter(name) if hook is None else hook.apply_mask(module)
        scores.append(_scores(tensor, (importance_scores or {}).get((module, name))).detach())
        masks.append(getattr(module, f"{name}_mask", ones_like(tensor)))
    joined = (cat([each.flatten() for each in group]) for group in (scores, masks))
    parts = PruningContainer(method).compute_mask(*joined).split([each.numel() for each in masks])
    for (module, name), part, old in zip(places, parts, masks, strict=True):
        custom_from_mask(module, name, part.view(old.shape))


def remove(module: Layer, name: str) -> Layer:
    """Make a pruned tensor a plain parameter again. Its zeros stay, until training moves them."""
    if (key := _find(module, name)) is None:
        raise ValueError(f"{name!r} of {type(module).__name__} has not been pruned")
    hook: Any = module._forward_pre_hooks.pop(key)
    hook.remove(module)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any tensor of the module, or of one inside it, is pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
