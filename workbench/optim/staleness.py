"""Noticing an optimizer that was left holding the parameters of a model since rebuilt.

In a notebook that takes only running the cell `model = Net()` again. Training then runs without
an error and learns nothing. The sign is a backward pass that reaches parameters younger than the
optimizer's, while the optimizer's own have had no gradient since those were made.
"""

from __future__ import annotations

import weakref
from collections import Counter
from typing import TYPE_CHECKING

from workbench.core.base import Tensor
from workbench.core.call_sites import warn_user
from workbench.core.graph import Leaf
from workbench.nn.parameter import Parameter

if TYPE_CHECKING:
    from workbench.optim.optimizer import Optimizer

living: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()


class StaleOptimizerWarning(UserWarning):
    """An optimizer holds parameters that the model being trained no longer has."""


def check_parameters(optimizer: Optimizer, reached: tuple[Leaf, ...]) -> bool:
    """Warn if the leaves that the last backward pass `reached` have replaced the optimizer's.

    Returns whether the matter is settled for as long as the same leaves are reached.
    """
    living[id(optimizer)] = optimizer  # A copied or unpickled one has not been through `__init__`.
    own = {leaf: param for param in _parameters(optimizer) if (leaf := _leaf_of(param))}
    youngest = max((leaf.order for leaf in own), default=0)
    younger = {leaf: leaf.tensor() for leaf in reached if leaf.order > youngest}
    new = {leaf: tensor for leaf, tensor in younger.items() if isinstance(tensor, Parameter)}
    if not new:
        return True
    rebuilt_at = max(leaf.order for leaf in new)
    idle = {leaf: param for leaf, param in own.items() if leaf.filled_at < rebuilt_at}
    # A gradient that no backward pass has ever filled was assigned by hand, so it is in use.
    stale = [
        param
        for leaf, param in idle.items()
        if _is_orphan(leaf, param) and (param._grad is None or leaf.filled_at >= 0)
    ]
    if not stale and len(idle) == len(own) and _are_successors(new, reached, own):
        stale = list(own.values())
        grads = [param._grad for param in stale if param._grad is not None]
        grads = [grad._values() if grad.is_sparse else grad for grad in grads]  # type: ignore[attr-defined]
        # These are left over, or assigned by hand. The next step tells which.
        if grads and not _are_unchanged(optimizer, grads):
            return False
    if stale:
        name = type(optimizer).__name__
        warn_user(
            f"{name}.step() is not training your model: {len(stale)} of its {len(own)} parameters "
            "get no gradient, which goes to newer parameters instead. If the model or one of its "
            f"layers was rebuilt, build the optimizer again too: {name}(model.parameters(), ...)",
            StaleOptimizerWarning,
        )
    return True


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in getattr(optimizer, "param_groups", ()) for param in group["params"]]


def _leaf_of(param: Tensor) -> Leaf | None:
    """None if it is frozen."""
    return param._leaf if param.requires_grad else None


def _is_orphan(leaf: Leaf, param: Tensor) -> bool:
    """Whether the module that had this parameter is gone, or has replaced it."""
    if leaf.owner is None:
        return False
    owner = leaf.owner()
    return owner is None or all(each is not param for each in owner._parameters.values())


def _are_successors(
    new: dict[Leaf, Parameter], reached: tuple[Leaf, ...], own: dict[Leaf, Tensor]
) -> bool:
    """Whether no optimizer trains the new parameters, and they seem to stand in for `own`."""
    held = {param._leaf for other in list(living.values()) for param in _parameters(other)}
    if held.isdisjoint(reached):
        return True
    shapes = Counter(param._spec.shape for leaf, param in new.items() if leaf not in held)
    return Counter(param._spec.shape for param in own.values()) <= shapes


_last_gradients: weakref.WeakKeyDictionary[Optimizer, object] = weakref.WeakKeyDictionary()


def _are_unchanged(optimizer: Optimizer, grads: list[Tensor]) -> bool:
    """Whether the optimizer had these very gradients when this was last asked."""
    marks = [(weakref.ref(grad._storage), grad._storage.version) for grad in grads]
    before, _last_gradients[optimizer] = _last_gradients.get(optimizer), marks
    return before == marks
