"""Find the Python state that a function may depend on.

That is its arguments, the globals and closure variables that its code names, and whatever it can
reach from those: items of containers, members of modules, and attributes that some code names.
"""

from __future__ import annotations

import dis
import enum
import functools
import inspect
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.core.base import Tensor
from workbench.core.views import node_of
from workbench.jit.compiler.source import Scope
from workbench.jit.compiler.tape import LIBRARY_FOLDER
from workbench.nn.modules.module import Module
from workbench.optim.fused import FusedOptimizer
from workbench.optim.lr_scheduler import LRScheduler
from workbench.optim.optimizer import Optimizer
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype

MISSING = object()
# Of a longer container, only the identity of each item is checked.
LONGEST_CONTAINER = 4096

_PLAIN = (type(None), int, float, complex, str, bytes, range, frozenset, enum.Enum, np.generic)
_INSTALLED = (LIBRARY_FOLDER, *(sysconfig.get_path(x) for x in ("stdlib", "purelib", "platlib")))
_MODULE_MACHINERY = set(vars(Module())) - {"training"}
# Python, autograd and `Module` call these without any code naming them.
_CALLED_UNNAMED = ("forward", "backward", "__call__", "__getitem__", "__getattr__")
# Code that names one of these may use a learning rate as a plain number.
_READS_RATES = ("param_groups", "get_last_lr")


def is_plain(value: object) -> bool:
    """Whether a value is immutable, and as good as any other that equals it."""
    if isinstance(value, slice):
        return is_plain((value.start, value.stop, value.step))
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return isinstance(value, (*_PLAIN, dtype, device))


def is_same_plain(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(map(is_same_plain, a, b))
    return type(a) is type(b) and (repr(a) == repr(b) if isinstance(a, float) else bool(a == b))


class Owner(enum.Enum):
    """Whose state a spot is, which decides how it is checked and what a change to it means."""

    CALL, PROGRAM, MODEL, OPTIMIZER = range(4)


@dataclass(eq=False)
class Spot:
    """A place that holds a value. Generated code fetches it by `expression`, into `name`."""

    name: str
    expression: str
    label: str
    owner: Owner
    parent: Spot | None
    value: Any  # When it was first seen.
    read: Callable[[], Any]
    write: Callable[[Any], None] | None = None
    # The type and keys of a container, the fields of a tensor or the bytes of an array, then.
    contents: Any = None
    # An earlier spot that held the same object.
    first: Spot | None = None
    is_checked: bool = True
    children: dict[Any, Spot] = field(default_factory=dict)


class TensorFields(NamedTuple):
    storage: Any
    address: int
    spec: Any
    node: Any

    @classmethod
    def of(cls, tensor: Tensor) -> TensorFields:
        return cls(tensor._storage, tensor._address, tensor._spec, node_of(tensor))


def is_dense_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not (value.is_sparse or value.is_quantized)


def keys_of(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


class Watcher:
    def __init__(self, scope: Scope, function: Callable[..., Any]) -> None:
        self.scope = scope
        # Installed code is taken to be constant, except in the function's own file.
        self._home = getattr(inspect.unwrap(function), "__globals__", None)
        self.spots: list[Spot] = []
        self.by_identity: dict[int, Spot] = {}
        self.names_read: set[str] = set()
        self.names_called: set[str] = set(_CALLED_UNNAMED)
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
        if self.by_identity.setdefault(id(value), spot) is not spot:
            spot.first = self.by_identity[id(value)]
        elif is_dense_tensor(value):
            spot.contents = TensorFields.of(value)
        elif isinstance(value, list | tuple | dict | deque):
            spot.contents = keys_of(value) if len(value) <= LONGEST_CONTAINER else None
            for key in spot.contents or ():
                self._item(spot, value, spot.name, key, f"{label}[{_describe_key(key)}]", owner)
        elif not isinstance(value, Tensor | np.ndarray):
            self._look_inside(spot)
        return spot

    def _item(
        self, parent: Spot | None, holder: Any, name: str, key: Any, label: str, owner: Owner
    ) -> None:
        def read() -> Any:
            is_there = key in holder if isinstance(holder, dict) else key < len(holder)
            return holder[key] if is_there else MISSING

        write = None if isinstance(holder, tuple) else functools.partial(holder.__setitem__, key)
        spot = self.add(f"{name}[{self.scope(key)}]", label, owner, parent, read, write)
        if parent is not None:
            parent.children[key] = spot

    def attribute(self, parent: Spot, name: str, owner: Owner) -> None:
        holder, label = parent.value, f"{parent.label}.{name}"
        if name in parent.children:
            return
        if isinstance(holder, Module) and name in vars(holder):
            self._item(parent, vars(holder), self.scope(vars(holder)), name, label, owner)
        elif name.isidentifier():
            read = functools.partial(getattr, holder, name, MISSING)
            write = functools.partial(setattr, holder, name)
            spot = self.add(f"{parent.name}.{name}", label, owner, parent, read, write)
            parent.children[name] = spot

    def _look_inside(self, spot: Spot) -> None:
        value = spot.value
        if isinstance(value, types.FunctionType):
            self._code_of(value)
        elif isinstance(value, types.MethodType):
            self._inner(value.__self__, "self")
            self._inner(value.__func__, spot.label)
        elif isinstance(value, functools.partial):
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
        if (wrapped := getattr(value, "__dict__", {}).get("__wrapped__")) is not None:
            self._inner(wrapped, spot.label)

    def _inner(self, value: object, label: str) -> None:
        if id(value) not in self.by_identity:
            self.add(self.scope(value), label, Owner.PROGRAM, None, lambda: value)

    def _module(self, spot: Spot) -> None:
        module = spot.value
        spot.contents = len(vars(module)), len(module._hook_options)
        ours = [x for x in type(module).__mro__ if issubclass(x, Module) and x is not Module]
        # Installed code is not read for names, so all the settings of its layers count.
        is_layer = any(map(_is_installed, ours))
        members = {
            "training",
            *module._parameter_names,
            *module._buffer_names,
            *module._module_names,
        }
        for name in list(vars(module)):
            if name in members or (is_layer and name not in _MODULE_MACHINERY):
                self.attribute(spot, name, Owner.MODEL)
        self._objects.append(spot)

    def _optimizer(self, spot: Spot) -> None:
        self.attribute(spot, "param_groups", Owner.OPTIMIZER)
        if not isinstance(spot.value, FusedOptimizer):
            self.attribute(spot, "state", Owner.OPTIMIZER)
            self._inner(type(spot.value).step, spot.label)
            self._objects.append(spot)

    def options_passed_at_run_time(self) -> Iterator[Spot]:
        """The options of fused optimizers, which each replay reads afresh."""
        if self.names_called.isdisjoint(_READS_RATES) and self.names_read.isdisjoint(_READS_RATES):
            for spot in self.spots:
                if isinstance(spot.value, FusedOptimizer) and spot.first is None:
                    for group in spot.children["param_groups"].children.values():
                        yield from (x for x in group.children.values() if is_plain(x.value))

    def _code_of(self, function: types.FunctionType) -> None:
        code, space = function.__code__, function.__globals__
        is_others = code.co_filename.startswith(_INSTALLED) and space is not self._home
        if is_others or code.co_filename.startswith(LIBRARY_FOLDER):
            return
        variables, read, called = _names_in(code)
        self.names_read |= read
        self.names_called |= called
        for name, is_set in variables.items():
            if (name in space or is_set) and self._is_new(space, name):
                self._item(None, space, self.scope(space), name, name, Owner.PROGRAM)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__" and self._is_new(cell, None):
                fetch = functools.partial(_cell_contents, cell)
                store = functools.partial(setattr, cell, "cell_contents")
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
        progress = None
        while progress != (progress := (len(self.spots), len(self.names_read | self.names_called))):
            for spot in list(self._objects):
                names = (self.names_read | self.names_called) - spot.children.keys()
                for name in sorted(names.intersection(_attribute_names(spot.value))):
                    self._named_attribute(spot, name)

    def _named_attribute(self, spot: Spot, name: str) -> None:
        holder = spot.value
        found = inspect.getattr_static(holder, name, MISSING)
        is_own = name in getattr(holder, "__dict__", ()) and not isinstance(holder, type)
        if isinstance(found, property):
            self._inner(found.fget, f"{spot.label}.{name}")
        elif (
            not is_own and hasattr(type(found), "__get__") and not inspect.ismemberdescriptor(found)
        ):
            # A method, of this class and of any that `super()` leads to.
            for kind in (holder if isinstance(holder, type) else type(holder)).__mro__:
                method = getattr(vars(kind).get(name), "__func__", vars(kind).get(name))
                if method is not None and not _is_installed(kind):
                    self._inner(method, f"{spot.label}.{name}")
        elif name in self.names_read or callable(found):
            is_state = isinstance(holder, Module | Optimizer | LRScheduler)
            if name not in _MODULE_MACHINERY or not isinstance(holder, Module):
                self.attribute(spot, name, Owner.MODEL if is_state else Owner.PROGRAM)


def _attribute_names(value: object) -> set[str]:
    kinds = (value if isinstance(value, type) else type(value)).__mro__
    return {*getattr(value, "__dict__", ()), *(name for kind in kinds for name in vars(kind))}


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _is_installed(value: Any) -> bool:
    """Whether a module or class is part of Python, of this library or of an installed package."""
    module = value if isinstance(value, types.ModuleType) else sys.modules.get(value.__module__)
    name, file = getattr(module, "__name__", ""), getattr(module, "__file__", None)
    return name in sys.builtin_module_names or (file or "").startswith(_INSTALLED)


def _describe_key(key: object) -> str:
    return repr(key) if is_plain(key) else "..."


@functools.lru_cache(maxsize=512)
def _names_in(code: types.CodeType) -> tuple[dict[str, bool], set[str], set[str]]:
    """The globals that code names and whether it sets each; the attributes it reads, and calls."""
    variables: dict[str, bool] = {}
    read = {each for each in code.co_consts if isinstance(each, str) and each.isidentifier()}
    called = set()
    for instruction in dis.get_instructions(code):
        kind, name = instruction.opname, instruction.argval
        if kind in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL"):
            variables[name] = variables.get(name, False) or kind == "STORE_GLOBAL"
        elif kind in ("LOAD_METHOD", "LOAD_SUPER_ATTR") or "NULL|self" in instruction.argrepr:
            called.add(name)
        elif kind in ("LOAD_ATTR", "STORE_ATTR"):
            read.add(name)
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            more = _names_in(inner)
            variables |= {
                name: is_set or variables.get(name, False) for name, is_set in more[0].items()
            }
            read, called = read | more[1], called | more[2]
    return variables, read, called
