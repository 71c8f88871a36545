"""Find the Python state that a function may depend on.

That is its arguments, the globals and closure variables that its code names, and whatever it can
reach from those: items of containers, members of modules, and attributes that some code names.
"""

from __future__ import annotations

import contextlib
import inspect
import keyword
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.places import LIBRARY_FOLDER
from workbench.distributions.distribution import Distribution
from workbench.jit.compiler.naming import Names, names_in
from workbench.jit.compiler.source import Scope
from workbench.jit.compiler.spots import (
    MISSING,
    Owner,
    Spot,
    TensorFields,
    fingerprint_of,
    is_dense_tensor,
    is_plain,
    is_record,
    keys_of,
    own_attributes,
)
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import all_attributes, dict_holding
from workbench.optim.fused import FusedOptimizer
from workbench.optim.lr_scheduler import LRScheduler
from workbench.optim.optimizer import Optimizer

# Of a longer container, only the identity of each item is checked.
LONGEST_CONTAINER = 4096

_INSTALLED = (LIBRARY_FOLDER, *(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib")))
_MODULE_MACHINERY = set(vars(Module())) - {"training"}
_READS_ANY_ATTRIBUTE = ("vars", "getattr", "asdict", "__dict__")
# Code that names one of these may use a learning rate as a plain number.
READS_RATES = ("param_groups", "get_last_lr")


class Watcher:
    def __init__(
        self, scope: Scope, function: Callable[..., Any], is_local: Callable[[Any], bool]
    ) -> None:
        """`is_local` tells a tensor that the call itself has made."""
        self.scope, self._is_local = scope, is_local
        # Installed code is taken to be constant, except in the function's own file.
        self._home = getattr(inspect.unwrap(function), "__globals__", None)
        self.spots: list[Spot] = []
        self.by_identity: dict[int, Spot] = {}
        self.names = Names(called={"forward", "backward"})  # `Module` and autograd call these.
        self._objects: list[Spot] = []
        self._variables: set[tuple[int, object]] = set()

    def arguments(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
        for index, value in enumerate(args):
            label = names[index] if index < len(names) else f"argument {index}"
            self.add(f"args[{index}]", label, Owner.CALL, None, lambda value=value: value)  # type: ignore[misc]
        for key, value in kwargs.items():
            self.add(f"kwargs[{self.scope(key)}]", key, Owner.CALL, None, lambda value=value: value)  # type: ignore[misc]

    def constant(self, value: object, label: str) -> Spot:
        """Watch inside an object, wherever it came from."""
        spot = self.by_identity.get(id(value))
        spot = spot or self.add(self.scope(value), label, Owner.PROGRAM, None, lambda: value)
        self.follow_names()
        return spot

    def add(
        self,
        expression: str,
        label: str,
        owner: Owner,
        parent: Spot | None,
        read: Callable[[], Any],
        write: Callable[[Any], None] | None = None,
    ) -> Spot:
        value = read()
        spot = Spot(f"v{len(self.spots)}", expression, label, owner, parent, value, read, write)
        self.spots.append(spot)
        if value is MISSING or is_plain(value):
            return spot
        if self._is_local(value):
            spot.is_checked = False
        elif self.by_identity.setdefault(id(value), spot) is not spot:
            spot.first = self.by_identity[id(value)]
        elif is_dense_tensor(value):
            spot.fields, spot.attributes = TensorFields.of(value), own_attributes(value)
            self._objects += [spot] if spot.attributes else []
        elif isinstance(value, list | tuple | dict | deque):
            spot.keys = keys_of(value) if len(value) <= LONGEST_CONTAINER else None
            for key in spot.keys or ():
                self._item(spot, value, spot.name, key, f"{label}[{_describe_key(key)}]", owner)
        elif isinstance(value, set | np.ndarray):
            spot.fingerprint = fingerprint_of(value)
        elif not isinstance(value, Tensor):
            self._look_inside(spot)
        return spot

    def _item(
        self, parent: Spot | None, holder: Any, name: str, key: Any, label: str, owner: Owner
    ) -> None:
        def read() -> Any:
            is_there = key in holder if isinstance(holder, dict) else key < len(holder)
            return holder[key] if is_there else MISSING

        write = None if isinstance(holder, tuple) else partial(holder.__setitem__, key)
        spot = self.add(f"{name}[{self.scope(key)}]", label, owner, parent, read, write)
        if parent is not None:
            parent.children[key] = spot

    def attribute(self, parent: Spot, name: str, owner: Owner) -> None:
        holder, label = parent.value, f"{parent.label}.{name}"
        if name in parent.children:
            return
        if isinstance(holder, Module) and name in (table := dict_holding(holder, name)):
            self._item(parent, table, self.scope(table), name, label, owner)
        else:
            read = partial(getattr, holder, name, MISSING)
            write = partial(setattr, holder, name)
            expression = f"{parent.name}.{name}"
            if keyword.iskeyword(name) or not (name.isidentifier() and name.isascii()):
                expression = f"{parent.name}.__dict__[{self.scope(name)}]"
            spot = self.add(expression, label, owner, parent, read, write)
            parent.children[name] = spot

    def _look_inside(self, spot: Spot) -> None:
        value = spot.value
        if isinstance(value, types.FunctionType):
            self._code_of(value)
        elif isinstance(value, staticmethod | classmethod):
            self._inner(value.__func__, spot.label)
        elif isinstance(value, types.MethodType):
            self._inner(value.__self__, "self")
            self._inner(value.__func__, spot.label)
        elif isinstance(value, partial):
            self._inner((value.func, value.args, value.keywords), spot.label)
        elif isinstance(value, Module):
            self._module(spot)
        elif isinstance(value, Optimizer):
            self._optimizer(spot)
        elif isinstance(value, LRScheduler):
            self._objects.append(spot)
            self.attribute(spot, "optimizer", Owner.OPTIMIZER)
        elif not isinstance(value, types.ModuleType) or not _is_installed(value):
            self._objects.append(spot)
            if not (isinstance(value, type | types.ModuleType) or _is_ours(type(value))):
                spot.attributes = own_attributes(value) if hasattr(value, "__dict__") else None
            # Like a tuple, a record among the arguments may be another one on each call.
            for name in vars(value) if spot.owner is Owner.CALL and is_record(value) else ():
                self.attribute(spot, name, Owner.CALL)
        if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:
            self._inner(wrapped, spot.label)

    def _inner(self, value: object, label: str) -> None:
        if id(value) not in self.by_identity:
            self.add(self.scope(value), label, Owner.PROGRAM, None, lambda: value)

    def _module(self, spot: Spot) -> None:
        module = spot.value
        spot.attributes = own_attributes(module)
        ours = [x for x in type(module).__mro__ if issubclass(x, Module) and x is not Module]
        # Installed code is not read for names, so all the settings of its layers count.
        is_layer = any(map(_is_installed, ours))
        members = {
            "training",
            *module._parameters,
            *module._buffers,
            *module._modules,
        }
        for name in all_attributes(module):
            if name in members or (is_layer and name not in _MODULE_MACHINERY):
                self.attribute(spot, name, Owner.MODEL)
        self._objects.append(spot)

    def _optimizer(self, spot: Spot) -> None:
        kind = type(spot.value)
        self.attribute(spot, "param_groups", Owner.OPTIMIZER)
        if not isinstance(spot.value, FusedOptimizer):
            self.attribute(spot, "state", Owner.OPTIMIZER)
        if not _is_ours(kind):
            self._methods(kind, "step", spot.label)
            self._objects.append(spot)

    def options_passed_at_run_time(self) -> Iterator[Spot]:
        """The options of fused optimizers, which each replay reads afresh."""
        if self.names.mentions(*READS_RATES):
            return
        named_elsewhere = {spot.first for spot in self.spots}
        for spot in self.spots:
            if isinstance(spot.value, FusedOptimizer) and spot.first is None:
                groups = spot.children["param_groups"]
                for group in groups.children.values():
                    if named_elsewhere.isdisjoint([groups, group]):
                        yield from (x for x in group.children.values() if is_plain(x.value))

    def _code_of(self, function: types.FunctionType) -> None:
        code, space = function.__code__, function.__globals__
        is_others = code.co_filename.startswith(_INSTALLED) and space is not self._home
        if is_others or code.co_filename.startswith(LIBRARY_FOLDER):
            return
        self.names.include(names_in(code))
        for name, is_set in names_in(code).globals.items():
            if (name in space or is_set) and self._is_new(space, name):
                self._item(None, space, self.scope(space), name, name, Owner.PROGRAM)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__" and self._is_new(cell, None):
                fetch = partial(_cell_contents, cell)
                store = partial(setattr, cell, "cell_contents")
                self.add(
                    f"{self.scope(cell)}.cell_contents", name, Owner.PROGRAM, None, fetch, store
                )
        for default in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            if not is_plain(default):
                self._inner(default, f"a default of {function.__name__}")

    def _is_new(self, holder: object, key: object) -> bool:
        count = len(self._variables)
        self._variables.add((id(holder), key))
        return len(self._variables) > count

    def follow_names(self) -> None:
        """Watch each named attribute of each object, until that turns up no more of either."""
        known = -1
        while known < len(self.spots):
            known = len(self.spots)
            for spot in list(self._objects):
                for name in sorted(self._wanted_from(spot.value) - spot.children.keys()):
                    self._named_attribute(spot, name)

    def _wanted_from(self, value: Any) -> set[str]:
        named = self.names.read | self.names.called
        if isinstance(value, Tensor):
            return named & own_attributes(value)
        kind = value if isinstance(value, type) else type(value)
        members = {name for base in kind.__mro__ for name in vars(base)}
        wanted = named & (members | own_attributes(value))
        # Python calls these without any code naming them. An object that exists has had its init.
        special = (
            x for base in kind.__mro__ if not _is_installed(base) for x in vars(base).items()
        )
        wanted |= {name for name, x in special if name.startswith("__") and inspect.isfunction(x)}
        wanted -= set() if kind is value else {"__init__", "__repr__"}
        if isinstance(value, Mapping | Distribution) or (
            self.names.mentions(*_READS_ANY_ATTRIBUTE) and _is_settings(value)
        ):
            wanted |= own_attributes(value)
        if "__getattr__" in members and _is_installed(kind) and not _is_ours(kind):
            wanted |= self.names.read
        return wanted

    def _named_attribute(self, spot: Spot, name: str) -> None:
        holder, label = spot.value, f"{spot.label}.{name}"
        found = inspect.getattr_static(holder, name, MISSING)
        is_own = name in getattr(holder, "__dict__", ()) and not isinstance(holder, type)
        is_stored = is_own or inspect.ismemberdescriptor(found) or not hasattr(found, "__get__")
        if isinstance(holder, Module) and name in _MODULE_MACHINERY:
            return
        if is_stored and found is not MISSING:
            if name not in self.names.called or name in self.names.read or callable(found):
                self.attribute(spot, name, _owner_of_attributes(spot))
        elif isinstance(found, property) and not _is_installed(found.fget):
            self._inner(found.fget, label)
        elif found is MISSING or inspect.isdatadescriptor(found):
            # Code that is out of sight makes this value, as for a widget's, so ask for it.
            with contextlib.suppress(Exception):
                if not _is_ours(type(holder)) and is_plain(getattr(holder, name)):
                    self.attribute(spot, name, _owner_of_attributes(spot))
        else:
            self._methods(holder if isinstance(holder, type) else type(holder), name, label)

    def _methods(self, kind: type, name: str, label: str) -> None:
        """A method, of this class and of any that `super()` leads to."""
        for base in kind.__mro__:
            if name in vars(base) and not _is_installed(base) and self._is_new(base, name):
                expression = f"{self.scope(vars(base))}[{self.scope(name)}]"
                self.add(expression, label, Owner.PROGRAM, None, partial(vars(base).get, name))


def _owner_of_attributes(spot: Spot) -> Owner:
    if isinstance(spot.value, Optimizer | LRScheduler):
        return Owner.OPTIMIZER
    return Owner.MODEL if isinstance(spot.value, Module) else Owner.PROGRAM


def _is_ours(value: Any) -> bool:
    return str(value.__module__).startswith("workbench.")


def _is_settings(value: object) -> bool:
    is_code = callable(value) or isinstance(value, types.ModuleType)
    return not is_code and not _is_ours(type(value))


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _is_installed(value: Any) -> bool:
    """Whether a module, class or function belongs to Python or to an installed package."""
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None)
    return name in sys.builtin_module_names or (file or "").startswith(_INSTALLED)


def _describe_key(key: object) -> str:
    return repr(key) if is_plain(key) else "..."
