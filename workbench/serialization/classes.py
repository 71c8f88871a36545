"""Which classes and functions a checkpoint may name, and what PyTorch calls ours."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from enum import Enum
from functools import cache, partial
from types import FunctionType
from typing import Any

from workbench import nn, optim
from workbench.core.generator import Generator
from workbench.core.other_libraries import refuse_foreign
from workbench.formats.allowed import Build, rebuild_tensor
from workbench.formats.errors import FormatError
from workbench.formats.instances import class_global, find_imported, is_plain_data, obstacle
from workbench.formats.objects import Call, Global, StaysInert, Unfinished, expect
from workbench.formats.pickling import reduced
from workbench.formats.records import ParameterRecord
from workbench.nn.modules.paths import pytorch_path
from workbench.nn.utils.reparametrizing import SpectralNorm, WeightNorm
from workbench.nn.utils.rnn import PackedSequence
from workbench.ops.tensors.new_methods import TensorType
from workbench.ops.tensors.storages import TypedStorage, UntypedStorage
from workbench.serialization import modules
from workbench.spec.devices import device
from workbench.spec.shapes import Size
from workbench.tensor import Tensor

_SAFE: dict[str, Any] = {}
_GENERATOR = "torch._C.Generator"
_UNLISTED = "it has not been given to wb.serialization.add_safe_globals"

# Elsewhere in the library, attributes are addresses and programs, which no file may set.
_PLAIN_PACKAGES = tuple(
    f"workbench.{name}." for name in ("amp", "distributions", "nn", "optim", "utils")
)
# Of these, only named tuples such as the result of `max`, and enums such as `memory_format`.
_RESULT_PACKAGES = ("workbench.core.return_types", "workbench.spec.")
_OP_PACKAGES = ("workbench.ops.", "workbench.nn.functional.")
_REBUILT_BASES = (nn.Module, optim.Optimizer, optim.lr_scheduler.LRScheduler, Tensor)


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` rebuild objects of these classes from their state, whatever `weights_only` says.

    A function that is listed may be held by what is loaded, but loading does not call it. A pair
    `(class, "module.Name")` stands for a class that had another name when it was saved.
    """
    for each in safe_globals:
        value, name = each if isinstance(each, tuple) else (each, None)
        _SAFE[name or f"{value.__module__}.{value.__qualname__}"] = value


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has been given."""
    return list(_SAFE.values())


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has been given."""
    _SAFE.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals`, for the length of a `with` block."""
    before = dict(_SAFE)
    try:
        add_safe_globals(safe_globals)
        yield
    finally:
        _SAFE.clear()
        _SAFE.update(before)


def _is_op(value: object) -> bool:
    function = getattr(value, "__wrapped__", value) if type(value) is FunctionType else None
    function = getattr(function, "__func__", function)
    return type(function) is FunctionType and function.__module__.startswith(_OP_PACKAGES)


@cache
def _pytorch_names() -> dict[Any, str]:
    """Our classes and functions that PyTorch has too, and the names that it saves them by."""
    names: dict[Any, str] = {
        Tensor: "torch.Tensor",
        Size: "torch.Size",
        device: "torch.device",
        nn.Parameter: "torch.nn.parameter.Parameter",
        nn.UninitializedParameter: "torch.nn.parameter.UninitializedParameter",
        PackedSequence: "torch.nn.utils.rnn.PackedSequence",
        WeightNorm: "torch.nn.utils.weight_norm.WeightNorm",
        SpectralNorm: "torch.nn.utils.spectral_norm.SpectralNorm",
    }
    for name, value in vars(nn).items():
        # A lazy layer that has not yet seen an input waits in another way than PyTorch's.
        is_layer = isinstance(value, type) and value.__module__.startswith("workbench.nn.modules.")
        if is_layer and not name.startswith("Lazy"):
            names[value] = f"{pytorch_path(value)}.{name}"
    files = {"SparseAdam": "sparse_adam", "Adafactor": "_adafactor", "Muon": "_muon"}
    for name in optim.__all__:
        if isinstance(value := getattr(optim, name), type):
            names[value] = f"torch.optim.{files.get(name, name.lower())}.{name}"
    for name in optim.lr_scheduler.__all__:
        names.setdefault(getattr(optim.lr_scheduler, name), f"torch.optim.lr_scheduler.{name}")
    for prefix, space in (("torch.nn.functional", nn.functional), ("torch", _library())):
        for name in space.__all__:
            if _is_op(value := getattr(space, name)) or isinstance(value, TensorType):
                names.setdefault(value, f"{prefix}.{name}")
    return names


def _library() -> Any:
    """The package itself, for the names that it exports."""
    return sys.modules["workbench"]


@cache
def _twins() -> dict[str, Any]:
    """The other way round. PyTorch saves a function that it has in C++ by its name there."""
    twins = {name: value for value, name in _pytorch_names().items()}
    twins["torch.nn.modules.linear.NonDynamicallyQuantizableLinear"] = nn.Linear
    twins["torch._C._nn.log_sigmoid"] = nn.functional.logsigmoid
    for space in (nn.functional, _library()):
        for name in space.__all__:
            if _is_op(value := getattr(space, name)):
                twins.setdefault(f"torch._C._nn.{name}", value)
                twins[f"torch._C._VariableFunctionsClass.{name}"] = value
    return twins


def _is_ours(value: Any) -> bool:
    return f"{value.__module__}.".startswith("workbench.")


def _obstacle(kind: type) -> str:
    is_result = issubclass(kind, tuple | Enum) and kind.__module__.startswith(_RESULT_PACKAGES)
    if _is_ours(kind) and not (is_result or f"{kind.__module__}.".startswith(_PLAIN_PACKAGES)):
        return "it cannot be rebuilt from its attributes"
    return obstacle(kind, (nn.Module, nn.RNNBase, optim.Optimizer))


def find_class(name: str, build: Build, weights_only: bool | None) -> Any:
    """What a name that is not on the allow-list stands for."""
    if name == _GENERATOR:
        return Global(name, _generator, value=Generator)
    found = _SAFE.get(name) or _twins().get(name) or find_imported(name)
    is_listed = any(found is each for each in _SAFE.values())
    if name.startswith("torch.") and not is_listed and name not in _twins():
        return _refused(name, "workbench has nothing that could take its state", weights_only)
    if not isinstance(found, type):
        if is_listed or name in _twins():
            return Global(name, value=found)
        if found is None:
            return _refused(name, "it has not been imported", weights_only)
        if is_plain_data(type(found)) and name.rpartition(".")[0].endswith(type(found).__name__):
            owner = find_class(name.rpartition(".")[0], build, weights_only)
            return found if owner.value is type(found) else owner  # A member of an enum.
        return _refused(name, _UNLISTED, weights_only)

    if found in (Tensor, nn.Parameter, nn.UninitializedParameter) or type(found) is TensorType:
        return Global(name, partial(_tensor_by_class, build, found), value=found)
    is_rebuilt = _is_ours(found) or issubclass(found, _REBUILT_BASES) or is_plain_data(found)
    if not (is_listed or is_rebuilt):
        return _refused(name, _UNLISTED, weights_only)
    if not is_listed and weights_only is not False:
        return _refused(name, "it is rebuilt only with weights_only=False", weights_only)
    if issubclass(found, Tensor):
        return Global(name, value=found)  # It can only be given to a tensor that has been checked.
    if reason := _obstacle(found):
        return _refused(name, reason, weights_only)
    if issubclass(found, nn.Module | optim.Optimizer):
        return replace(class_global(name, found), new=partial(modules.blank, found))
    return class_global(name, found)


def _refused(name: str, reason: str, weights_only: bool | None) -> Global:
    if weights_only:
        raise FormatError(
            f"the file refers to {name[:200]}, which is not on the allow-list: {reason}. Without "
            "weights_only=True the rest would load, and still no code from the file would run"
        )
    return Global(name, refusal=reason)


def _generator(place: Any) -> Unfinished:
    made = Generator(expect(place, device))

    def finish(state: Any) -> Generator:
        _seed, _offset, packed = expect(state, tuple)
        if expect(packed, Tensor).numel() > 2**16:  # An expanded tensor may claim any size.
            raise StaysInert("its state is too large for a generator's")
        try:
            return made.set_state(packed)
        except RuntimeError as error:
            raise StaysInert(str(error)) from None

    return Unfinished(finish, made)


def _tensor_by_class(build: Build, kind: type, *arguments: Any) -> Any:
    """The first versions of PyTorch saved a call of a tensor's class, and then its state."""
    if kind is nn.UninitializedParameter:
        return nn.UninitializedParameter(*(expect(each, bool) for each in arguments))
    if kind is not nn.Parameter:
        return Unfinished(lambda state: rebuild_tensor(build, *expect(state, tuple)))
    if len(arguments) == 2:
        return build(ParameterRecord(arguments[0], expect(arguments[1], bool)))

    def finish(state: Any) -> Any:
        state = expect(state, tuple)
        data, requires_grad = (arguments[0], state[0]) if arguments else (state[0], state[3])
        return build(ParameterRecord(data, bool(expect(requires_grad, bool, int))))

    return Unfinished(finish)


def describe_object(value: Any) -> Global | Call | None:
    """What to save for an object, where that is not simply what `pickle` would."""
    if isinstance(value, type | FunctionType):
        if value in _pytorch_names():
            return Global(_pytorch_names()[value])
        if _is_ours(value) and not (isinstance(value, type) and not _obstacle(value)):
            raise TypeError(f"a file could not bring back workbench's {value.__qualname__}")
        return None
    refuse_foreign(value, "wb.save")
    if isinstance(value, nn.UninitializedParameter):
        return Call(type(value), (value.requires_grad,))
    if type(value) is Generator:
        return Call(_GENERATOR, (value.device,), (value.initial_seed(), None, value.get_state()))
    if isinstance(value, Tensor | TypedStorage | UntypedStorage):
        return None
    if isinstance(value, modules.InertModule):
        return value._as_call()
    if hasattr(type(value), "_orig_mod"):  # It is compiled.
        value = value._orig_mod
    if _is_ours(type(value)) and (reason := _obstacle(type(value))):
        ways = ("save", "state_dict")
        advice = [f"Use its {name}()" for name in ways if hasattr(type(value), name)]
        raise TypeError(". ".join([reason, *advice[:1]]))
    call = reduced(value)
    is_plain = isinstance(call, Call) and type(call.state) is dict
    if is_plain and isinstance(value, nn.Module | optim.Optimizer):
        return call._replace(state=modules.for_pytorch(value, call.state))  # type: ignore[union-attr]
    if is_plain and isinstance(value, optim.lr_scheduler.CyclicLR):
        return call._replace(state=call.state | _scale_function(value))  # type: ignore[union-attr]
    return call


def _scale_function(scheduler: optim.lr_scheduler.CyclicLR) -> dict[str, Any]:
    """PyTorch's `CyclicLR` holds the function of its mode, where ours looks at the mode."""
    if scheduler._scale_fn_custom is not None:
        return {}
    function = Call(getattr, (optim.lr_scheduler.CyclicLR, f"_{scheduler.mode}_scale_fn"))
    if scheduler.mode != "exp_range":
        return {"_scale_fn_ref": function, "scale_mode": "cycle"}
    return {"_scale_fn_ref": partial(pow, scheduler.gamma), "scale_mode": "iterations"}
