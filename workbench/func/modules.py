"""A module as a function of its parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from workbench.core.base import Tensor
from workbench.nn.modules.batchnorm import _BatchNorm
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import dict_holding
from workbench.ops.shapes.concatenation import stack


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: Mapping[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call `module` with these tensors in the place of its own, which it has back afterwards.

        halved = {name: each / 2 for name, each in model.named_parameters()}
        wb.func.functional_call(model, halved, (x,))

    With `tie_weights`, one name stands for all under which the module has the same tensor. With
    `strict`, the names must be exactly the module's.
    """
    given = parameter_and_buffer_dicts
    dicts = [given] if isinstance(given, Mapping) else given
    if not isinstance(dicts, list | tuple) or not all(isinstance(x, Mapping) for x in dicts):
        raise ValueError("functional_call takes a dict of tensors, or a list or tuple of dicts")
    values = {name: value for each in dicts for name, value in each.items()}
    if len(values) != sum(map(len, dicts)):
        repeated = [name for name in values if sum(name in each for each in dicts) > 1]
        raise ValueError(f"functional_call: {repeated} appeared in multiple dictionaries")
    own: dict[str, Tensor] = dict(module.named_parameters(remove_duplicate=False))
    own |= module.named_buffers(remove_duplicate=False)
    if tie_weights:
        values |= _tied(own, values)
    if strict and values.keys() != own.keys():
        raise RuntimeError(
            f"functional_call: Unexpected key(s): {sorted(values.keys() - own.keys())}. "
            f"Missing key(s): {sorted(own.keys() - values.keys())}."
        )
    replaced = []
    try:
        for name, value in values.items():
            path, _, last = name.rpartition(".")
            table = dict_holding(module.get_submodule(path), last)
            if not isinstance(value, Tensor | None):
                raise TypeError(
                    f"functional_call: {name} is a {type(value).__name__}, not a Tensor"
                )
            if not isinstance(table.get(last, module), Tensor | None):
                raise AttributeError(
                    f"functional_call: {type(module).__name__} has no tensor {name}"
                )
            replaced.append((name, table, last, table[last]))
            table[last] = value
        inputs = () if args is None else args if isinstance(args, tuple) else (args,)
        return module(*inputs, **(kwargs or {}))
    finally:
        for name, table, last, original in reversed(replaced):
            # What the module has assigned belongs to the caller's state, as a write in place does.
            if table.get(last) is not values[name] and isinstance(given, dict) and name in given:
                given[name] = table.get(last)
            table[last] = original


def _tied(own: Mapping[str, Tensor], values: Mapping[str, Tensor]) -> dict[str, Tensor]:
    chosen: dict[int, str] = {}
    for name in filter(own.__contains__, values):
        first = chosen.setdefault(id(own[name]), name)
        if values[first] is not values[name]:
            raise ValueError(
                f"functional_call got multiple values for {first} and {name}, which are tied; "
                "consider tie_weights=False"
            )
    return {name: values[chosen[id(x)]] for name, x in own.items() if id(x) in chosen}


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like modules, each stacked into a new leaf, for `vmap`."""
    if not models:
        raise RuntimeError("stack_module_state: Expected at least one model, got 0")
    if len({(type(each), each.training) for each in models}) > 1:
        raise RuntimeError(
            "stack_module_state: the models must be of one class, and all training or all not"
        )
    return (
        _stacked(dict(each.named_parameters()) for each in models),
        _stacked(dict(each.named_buffers()) for each in models),
    )


def _stacked(states: Iterable[dict[str, Tensor]]) -> dict[str, Tensor]:
    first, *others = states = list(states)
    if any(each.keys() != first.keys() for each in others):
        raise RuntimeError("stack_module_state: the models' tensors have different names")
    stacked = {}
    for name in first:
        tensors = [each[name] for each in states]
        if len({each.requires_grad for each in tensors}) > 1:
            raise RuntimeError(f"stack_module_state: only some models' {name} requires grad")
        values = stack([each.detach() for each in tensors])
        stacked[name] = values.requires_grad_(tensors[0].requires_grad)
    return stacked


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stop the batch norms in `root` keeping running statistics, which examples would share."""
    for module in root.modules():
        if isinstance(module, _BatchNorm):
            for name in ("running_mean", "running_var", "num_batches_tracked"):
                setattr(module, name, None)
            module.track_running_stats = False
    return root
