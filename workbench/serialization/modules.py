"""Whole modules and optimizers in a checkpoint, with attributes that suit both libraries."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NoReturn

from workbench import nn, optim
from workbench.formats.instances import blank_instance, set_attributes
from workbench.formats.objects import Call, Inert, StaysInert, Unfinished, attributes_in
from workbench.nn.modules.conv import _ConvNd
from workbench.nn.modules.registration import TABLES


def _conv_extras(layer: _ConvNd) -> dict[str, Any]:
    if isinstance(layer.padding, str):
        totals = [reach * (layer.padding == "same") for reach in layer._reach]
        sides = [(total // 2, total - total // 2) for total in totals]
    else:
        sides = [(each, each) for each in layer.padding]
    flat = tuple(amount for pair in reversed(sides) for amount in pair)
    return {"transposed": layer.transposed, "_reversed_padding_repeated_twice": flat}


def _rnn_extras(layer: nn.RNNBase) -> dict[str, Any]:
    names = layer._flat_weights_names
    size = len(names) // (layer.num_layers * (1 + layer.bidirectional))
    groups = [names[start : start + size] for start in range(0, len(names), size)]
    return {"_all_weights": groups, "_flat_weights": layer._flat_weights}


# What PyTorch's layers keep as attributes, and ours work out when they need it.
_EXTRAS: dict[Any, Callable[[Any], dict[str, Any]]] = {
    _ConvNd: _conv_extras,
    nn.RNNBase: _rnn_extras,
    nn.MultiheadAttention: lambda layer: {"_qkv_same_embed_dim": layer.in_proj_weight is not None},
    nn.ReLU6: lambda layer: {"min_val": 0.0, "max_val": 6.0},
    nn.TransformerEncoder: lambda layer: dict.fromkeys(
        ("enable_nested_tensor", "mask_check", "use_nested_tensor"), False
    ),
    nn.TransformerEncoderLayer: lambda layer: {"activation_relu_or_gelu": 0},
    nn.Upsample: lambda layer: {"name": type(layer).__name__},
    (nn.ZeroPad1d, nn.ZeroPad2d, nn.ZeroPad3d): lambda layer: {"value": 0.0},
}
# What ours need, and PyTorch's lack or once lacked.
_DEFAULTS: dict[type, dict[str, Any]] = {
    _ConvNd: {"padding_mode": "zeros"},
    nn.AvgPool1d: {"divisor_override": None},
    nn.AvgPool2d: {"divisor_override": None},
    nn.GELU: {"approximate": "none"},
    nn.RNNBase: {"proj_size": 0},
    nn.Upsample: {"recompute_scale_factor": None},
}
_OPTIMIZER_HOOKS = ("_pre_hooks", "_post_hooks", "_state_hooks")


def for_pytorch(owner: nn.Module | optim.Optimizer, state: dict[str, Any]) -> dict[str, Any]:
    if isinstance(owner, optim.Optimizer):
        return {name: value for name, value in state.items() if name not in _OPTIMIZER_HOOKS}
    if _is_compiled_in_place(owner):
        state = {name: value for name, value in state.items() if name != "forward"}
    for kind, extras in _EXTRAS.items():
        state = state | extras(owner) if isinstance(owner, kind) else state
    return state


def _is_compiled_in_place(module: nn.Module) -> bool:
    forward = vars(module).get("forward")
    original = getattr(getattr(forward, "__wrapped__", None), "__func__", None)
    return type(forward).__module__.startswith("workbench.") and original is type(module).forward


def blank(kind: type, *arguments: Any) -> Unfinished:
    """A module or optimizer, which takes the state that either library saved."""
    made = blank_instance(kind, *arguments).blank
    complete = _module_state if issubclass(kind, nn.Module) else _optimizer_state
    return Unfinished(
        lambda state: set_attributes(made, complete(kind, attributes_in(state))), made
    )


def _optimizer_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    return state | {name: {} for name in _OPTIMIZER_HOOKS}


def _module_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    if not _has_tables(state):
        raise StaysInert("its state is not a module's")
    state = vars(nn.Module()) | state
    for base, defaults in _DEFAULTS.items():
        state = defaults | state if issubclass(kind, base) else state
    if issubclass(kind, nn.RNNBase):
        state.pop("_flat_weights", None)
        state.setdefault("_flat_weights_names", list(state["_parameters"]))
    if issubclass(kind, nn.RNNCell):
        state["mode"] = "RNN_RELU" if state.get("nonlinearity") == "relu" else "RNN_TANH"
    for table in ("_state_dict_hooks", "_load_state_dict_pre_hooks"):
        if type(hooks := state[table]) is OrderedDict:
            state[table] = OrderedDict(x for x in hooks.items() if not _upgrades_old_files(x[1]))
    return state


def _upgrades_old_files(hook: Any) -> bool:
    """PyTorch's `spectral_norm` has two hooks for the state dicts of its first version."""
    if type(hook) is Inert and type(hook.state) is dict:
        hook = hook.state.get("hook", hook)
    return type(hook) is Inert and hook.class_name.startswith("torch.nn.utils.spectral_norm.")


def _has_tables(state: Any) -> bool:
    tables = TABLES.values() if type(state) is dict else None
    return bool(tables and all(type(state.get(each)) in (dict, OrderedDict) for each in tables))


class InertModule(nn.Module):
    """A module in a checkpoint that was not rebuilt. It has the weights, but cannot be called."""

    _record: Inert

    @property
    def class_name(self) -> str:
        """The dotted name of the class that the module had."""
        return self._record.class_name

    def _get_name(self) -> str:
        return f"inert {self._record._qualname}"

    def forward(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises, saying why the module was not rebuilt."""
        raise TypeError(
            f"this {self.class_name} holds only its state: {self._record.reason}. "
            "Its state_dict() can be loaded into a model that you build"
        )

    def _as_call(self) -> Call:
        saved = self._record.state
        state = {name: value for name, value in vars(self).items() if name != "_record"}
        return self._record._as_call()._replace(state=state | _code_in(saved))


def _code_in(state: dict[str, Any]) -> dict[str, Any]:
    """Hooks and replaced methods, which would get in the way of reading an inert module."""
    empty = vars(nn.Module())
    return {
        name: value
        for name, value in state.items()
        if (name in empty and "_hooks" in name) or callable(getattr(InertModule, name, None))
    }


def adopt_module(record: Inert) -> None:
    """Turn a module's record into an `InertModule` in place, as its children may refer to it."""
    if not _has_tables(record.state) or record.contents is not None:
        return
    kept = record._made_by_calling(record.args, record._is_new)
    kept.state = state = attributes_in(record.state)
    code, attributes = _code_in(state), vars(record)
    attributes.clear()
    attributes |= vars(nn.Module()) | {name: state[name] for name in state if name not in code}
    attributes["_record"] = kept
    record.__class__ = InertModule  # type: ignore[assignment]
