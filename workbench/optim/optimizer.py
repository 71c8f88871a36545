"""What all optimizers share: groups of parameters, their options, and state that can be saved."""

from __future__ import annotations

import copy
import functools
import warnings
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from workbench.core.base import Tensor
from workbench.core.dispatch import admitted
from workbench.core.grad_mode import no_grad, state as grad_state
from workbench.core.graph import RemovableHandle, add_hook
from workbench.core.other_libraries import refuse_foreign
from workbench.kernels import recording
from workbench.kernels.cuda.late_faults import raise_late_fault
from workbench.kernels.recording import recorders
from workbench.modes import scope
from workbench.ops.composites import paired
from workbench.optim import staleness
from workbench.spec import dtypes

Group: TypeAlias = dict[str, Any]
Params: TypeAlias = "Tensor | Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]"
Closure: TypeAlias = Callable[[], Any]
Hook: TypeAlias = Callable[..., Any]


class Optimizer:
    """The base class of optimizers. To write your own, pass `defaults` here and define `step`.

    `params` holds tensors, `(name, tensor)` pairs, or groups such as `{"params": ..., "lr": 0.1}`
    whose options override the `defaults`. `state[p]` is what the optimizer remembers about `p`.
    """

    _has_stepped = False
    _checked_leaves = 0
    # Empty until `__init__` has run, which a wrapper around another optimizer may leave out.
    _pre_hooks: dict[int, Callable[..., Any]] = {}  # noqa: RUF012
    _post_hooks: dict[int, Callable[..., Any]] = {}  # noqa: RUF012

    def __init_subclass__(cls) -> None:
        if "step" in vars(cls):
            cls.step = _with_hooks(cls.step)  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        defaults |= _admitted_options(defaults)
        self.defaults = defaults
        self.state: defaultdict[Tensor, Any] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._pre_hooks, self._post_hooks = {}, {}
        staleness.living[id(self)] = self
        listed = _as_list(params)
        if not listed:
            raise ValueError("optimizer got an empty parameter list")
        for group in listed if isinstance(listed[0], dict) else [{"params": listed}]:
            self.add_param_group(group)

    def step(self, closure: Closure | None = None) -> Any:
        """Update the parameters once. `closure`, if given, computes the loss and its gradients."""
        raise NotImplementedError(f"{type(self).__name__} must define step()")

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the gradients, to which the next `backward` would otherwise add."""
        for group in self.param_groups:
            for param in group["params"]:
                if recorders:
                    recording.before_gradient(param, is_read=not set_to_none)
                if set_to_none:
                    param._grad = None
                elif param._grad is not None:
                    param._grad.detach_().zero_()

    def add_param_group(self, param_group: Group) -> None:
        """Optimize more parameters, such as a layer that has just been unfrozen."""
        if not isinstance(param_group, dict):
            raise TypeError(f"param_group must be a dict, but got {type(param_group).__name__}")
        members = _as_list(param_group["params"])
        names = [each[0] for each in members if isinstance(each, tuple)]
        params = [each[1] if isinstance(each, tuple) else each for each in members]
        self._check_new_params(params)
        named = {"param_names" in group for group in self.param_groups}
        named.add(bool(names) or "param_names" in param_group)
        if len(named) > 1 or len(names) not in (0, len(params)):
            raise ValueError("all optimizer params should be with names, or all without")
        param_group["params"] = params
        if names:
            param_group["param_names"] = names
        param_group |= _admitted_options(param_group)
        for option, default in self.defaults.items():
            param_group.setdefault(option, default)
        self.param_groups.append(param_group)

    def _check_new_params(self, params: list[Any]) -> None:
        for param in params:
            if not isinstance(param, Tensor):
                refuse_foreign(param, type(self).__name__)
                raise TypeError(
                    "optimizer can only optimize Tensors, "
                    f"but one of the params is {type(param).__name__}"
                )
            if not (param.is_leaf or param.retains_grad):
                raise ValueError(
                    f"can't optimize a non-leaf Tensor: {param._spec} was computed from other "
                    "tensors. Optimize those, or make a leaf with .detach().requires_grad_()"
                )
        new = set(params)
        if len(new) != len(params):
            warnings.warn("optimizer contains a group with duplicate parameters", stacklevel=3)
        if not new.isdisjoint(all_params(self)):
            raise ValueError("some parameters appear in more than one parameter group")

    def register_step_pre_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` before each step. It may return new arguments."""
        return add_hook(self._pre_hooks, hook)

    def register_step_post_hook(self, hook: Callable[..., Any]) -> RemovableHandle:
        """Call `hook(optimizer, args, kwargs)` after each step."""
        return add_hook(self._post_hooks, hook)

    def register_state_dict_pre_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer)` before `state_dict`."""
        return self._add_state_hook("before saving", hook, prepend)

    def register_state_dict_post_hook(self, hook: Hook, prepend: bool = False) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` after `state_dict`. It may return another dict."""
        return self._add_state_hook("after saving", hook, prepend)

    def register_load_state_dict_pre_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer, state_dict)` on a shallow copy of what is about to be loaded.

        It may change that, or return another dict.
        """
        return self._add_state_hook("before loading", hook, prepend)

    def register_load_state_dict_post_hook(
        self, hook: Hook, prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(optimizer)` after `load_state_dict`."""
        return self._add_state_hook("after loading", hook, prepend)

    def _add_state_hook(self, moment: str, hook: Hook, prepend: bool) -> RemovableHandle:
        # Made at first use, since an older pickle has none.
        table = vars(self).setdefault("_state_hooks", {}).setdefault(moment, OrderedDict())
        handle = add_hook(table, hook)
        table.move_to_end(handle.id, last=not prepend)
        return handle

    def _hooks_for(self, moment: str) -> list[Hook]:
        return list(vars(self).get("_state_hooks", {}).get(moment, {}).values())

    def _passed_through(self, moment: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in self._hooks_for(moment):
            if (other := hook(self, state_dict)) is not None:
                state_dict = other
        return state_dict

    def state_dict(self) -> dict[str, Any]:
        """The state and the options, with each parameter replaced by its position."""
        for hook in self._hooks_for("before saving"):
            hook(self)
        positions: dict[Any, int] = {}
        for position, param in enumerate(all_params(self)):
            positions.setdefault(param, position)
        saved = {
            "state": {positions.get(key, key): entry for key, entry in self.state.items()},
            "param_groups": [
                {key: value for key, value in group.items() if key != "params"}
                | {"params": [positions[param] for param in group["params"]]}
                for group in self.param_groups
            ],
        }
        return self._passed_through("after saving", saved)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copy what `state_dict()` gave, here or in PyTorch. A failure changes nothing."""
        state_dict = self._passed_through("before loading", dict(state_dict))
        saved_groups = copy.deepcopy(state_dict["param_groups"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"loaded state dict has parameter groups of sizes {saved_sizes}, which doesn't "
                f"match the optimizer's {sizes}"
            )
        positions = [position for group in saved_groups for position in group["params"]]
        params = dict(zip(positions, all_params(self), strict=True))
        state: defaultdict[Tensor, Any] = defaultdict(dict)
        with no_grad():
            for key, entry in state_dict["state"].items():
                state[params.get(key, key)] = (
                    self._adapted(entry, params[key]) if key in params else entry
                )
        groups = []
        for own, saved in zip(self.param_groups, saved_groups, strict=True):
            # The defaults fill in options that are newer than the file.
            names = {"param_names": own["param_names"]} if "param_names" in own else {}
            groups.append({**self.defaults, **names, **saved, "params": own["params"]})
        self.state, self.param_groups = state, groups
        for hook in self._hooks_for("after loading"):
            hook(self)

    def _state_dtype(self, param: Tensor) -> dtypes.dtype:
        return param.dtype

    def _adapted(self, value: Any, param: Tensor, key: object = None) -> Any:
        """A copy of saved state, on the device and in the precision of its parameter."""
        if isinstance(value, Tensor):
            if key == "step":
                return value.clone()
            value = paired(value, param._spec, f"the saved {key}")
            dtype = self._state_dtype(param) if param.dtype.is_floating_point else value.dtype
            return value.to(param.device, dtype, copy=True)
        if isinstance(value, dict):
            return {name: self._adapted(each, param, name) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self._adapted(each, param) for each in value)
        refuse_foreign(value, f"load_state_dict, entry {key!r}")
        return value

    def __getstate__(self) -> dict[str, Any]:
        """Hooks belong to this object, and a lambda could not be pickled."""
        state: dict[str, Any] = vars(self) | {"_pre_hooks": {}, "_post_hooks": {}}
        state.pop("_state_hooks", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It is here for subclasses to extend, as many do to fill in newer options."""
        vars(self).update(state)

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [""] * bool(number) + [f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def all_params(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _with_hooks(step: Callable[..., Any]) -> Callable[..., Any]:
    @scope
    @functools.wraps(step)
    def hooked(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        raise_late_fault()
        self._has_stepped = True
        # A subclass's call of `super().step()` is part of the same step.
        if not (self._pre_hooks or self._post_hooks) or type(self).step is not hooked:
            loss = step(self, *args, **kwargs)
        else:
            args = (self, *args)
            for hook in list(self._pre_hooks.values()):
                args, kwargs = hook(self, args, kwargs) or (args, kwargs)
            loss = step(*args, **kwargs)
            for hook in list(self._post_hooks.values()):
                hook(self, args, kwargs)
        # A training loop reaches the same leaves each time, and so is looked at once.
        reached = grad_state.leaves
        if hash(reached) != self._checked_leaves and staleness.check_parameters(self, reached):
            self._checked_leaves = hash(reached)
        return loss

    return hooked


def _admitted_options(options: Group) -> Group:
    return {name: admitted(each, f"the optimizer's {name}") for name, each in options.items()}


def _as_list(params: Any) -> list[Any]:
    refuse_foreign(params, "an optimizer's parameters")
    if isinstance(params, set | frozenset):
        raise TypeError(
            "optimizer parameters need to be organized in ordered collections, such as a list: "
            "the order of a set changes between runs"
        )
    return [params] if isinstance(params, Tensor) else list(params)


def check_not_negative(**options: Any) -> None:
    for name, value in options.items():
        if not value >= 0:
            raise ValueError(f"Invalid {name} value: {value}; it must be at least 0")
