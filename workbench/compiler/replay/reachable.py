"""All the Python state that the lines which have run could have reached.

An instruction does not say whose attribute it reads, so each name is looked up in every object
that has been reached. That finds too much, which is safe, and never too little.
"""

from __future__ import annotations

import builtins
import enum
import inspect
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import getitem
from typing import Any

from workbench.compiler.replay import allow_list
from workbench.compiler.replay.codegen import Namespace
from workbench.compiler.replay.library_code import LibraryCode
from workbench.compiler.replay.sources import (
    CONTAINERS,
    MISSING,
    Owner,
    Source,
    TensorFields,
    is_plain,
    is_record,
    keys_of,
)
from workbench.core.base import Tensor
from workbench.core.call_sites import is_library
from workbench.core.dispatch import has_override
from workbench.core.generator import Generator
from workbench.nn.modules.hooks import CALL_TABLES
from workbench.nn.modules.module import Module
from workbench.nn.modules.registration import TABLES
from workbench.optim.fused import FusedOptimizer
from workbench.optim.optimizer import Optimizer

# Past this, checking the state on every call would cost more than running the Python.
MOST_SOURCES = 50_000
DEEPEST = 40
# The library and Python itself look these up, with no line of the program naming them.
_IMPLICIT = {"forward", "backward", "setup_context", "train", "step", "keys", "_validate_args"}
_MODULE_MACHINERY = set(vars(Module())) - {"training"}


class Reachable:
    def __init__(
        self, namespace: Namespace, is_local: Callable[[Any], bool], refuse: Callable[[str], None]
    ) -> None:
        """`is_local` tells a tensor that the call itself has made."""
        self.namespace, self._is_local, self.refuse = namespace, is_local, refuse
        self.sources: list[Source] = []
        self.by_identity: dict[int, Source] = {}
        self.names, self._assigned = set(_IMPLICIT), set[str]()
        self.outermost: types.CodeType | None = None
        # Tests of the functions and classes that were reached, each with the label of its subject.
        self.conditions: list[tuple[str, str]] = []
        self.library = LibraryCode()
        self._objects: list[Source] = []
        self._classes: dict[type, str] = {}
        self._codes: dict[int, types.CodeType] = {}
        # By the id of a code object: the functions that have it, and the cells that it has used.
        self._functions: dict[int, list[types.FunctionType]] = defaultdict(list)
        self._cells: dict[int, set[str]] = defaultdict(set)
        self._variables: set[tuple[int, object]] = set()
        self._depth = 0

    def knows(self, code: types.CodeType) -> bool:
        return id(code) in self._codes

    def watches_class(self, kind: type) -> bool:
        return kind in self._classes

    def add_call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.outermost = getattr(function, "__code__", None)
        code = getattr(inspect.unwrap(function), "__code__", None)
        names = code.co_varnames[inspect.ismethod(function) : code.co_argcount] if code else ()
        for index in range(len(args)):
            label = names[index] if index < len(names) else f"argument {index}"
            self.add(f"args[{index}]", label, Owner.CALL, None, partial(getitem, args, index))
        for key in kwargs:
            expression = f"kwargs[{self.namespace(key)}]"
            self.add(expression, key, Owner.CALL, None, partial(getitem, kwargs, key))
        self.constant(function, getattr(function, "__name__", "the function"))
        self._add_class(Tensor.public_class, "Tensor")

    def add_variables(
        self, code: types.CodeType, space: dict[str, Any], names: set[str], cells: set[str]
    ) -> None:
        """The globals and the closure variables that a line of `code` is about to use."""
        for name in sorted(names):
            for table in (space,) if name in space else (space, vars(builtins)):
                self._variable(table, name, name)
        self._cells[id(code)] |= cells
        for function in list(self._functions[id(code)]) if cells else ():
            self._add_cells(function)

    def add_attributes(self, names: set[str], assigned: set[str]) -> None:
        new = sorted((names - self.names) | (assigned - self._assigned))
        self.names |= names
        self._assigned |= assigned
        # What is reached on the way looks up all the names, the new ones included.
        for kind in list(self._classes) if new else ():
            self._look_in_class(kind, new)
        for source in list(self._objects) if new else ():
            self._look_in_object(source, new)

    def constant(self, value: object, label: str) -> Source:
        """Watch inside an object, wherever it came from."""
        known = self.by_identity.get(id(value))
        return known or self.add(self.namespace(value), label, Owner.PROGRAM, None, lambda: value)

    def add(
        self,
        expression: str,
        label: str,
        owner: Owner,
        parent: Source | None,
        read: Callable[[], Any],
        is_assignable: bool = False,
    ) -> Source:
        value, name = read(), f"v{len(self.sources)}"
        source = Source(name, expression, label, owner, parent, value, read, is_assignable)
        self.sources.append(source)
        if value is MISSING or is_plain(value) or allow_list.is_pure(value):
            return source
        size = len(value) if type(value) in allow_list.TRANSPARENT_BASES[1:7] else 0
        if len(self.sources) + size > MOST_SOURCES or self._depth > DEEPEST:
            self.refuse(f"{label} leads to too much state to check")
        elif self._is_local(value):
            source.is_checked = False
        elif self.by_identity.setdefault(id(value), source) is not source:
            source.first = self.by_identity[id(value)]
        else:
            self._depth += 1
            self._look_inside(source)
            self._depth -= 1
        return source

    def _look_inside(self, source: Source) -> None:
        value, label = source.value, source.label
        if (parts := _wrapped_by(value)) is not None:
            for part in parts:
                self.constant(part, "self" if isinstance(part, Module) else label)
            self._add_object(source)
        elif type(value) is types.FunctionType:
            self._add_function(source)
        elif isinstance(value, types.ModuleType):
            self._add_object(source)
        elif isinstance(value, type):
            self._add_class(value, label)
        elif isinstance(value, Tensor) and has_override(type(value)):
            self.refuse(f"{label} is a {type(value).__name__}")
        elif _is_ours(type(value)) and isinstance(value, enum.Enum | Generator):
            pass
        elif self._add_class(type(value), label):
            source.fields = TensorFields.of(value) if isinstance(value, Tensor) else None
            if isinstance(value, CONTAINERS):
                self._add_items(source)
            self._add_object(source)

    def _add_items(self, source: Source) -> None:
        container, parent = source.value, source.parent
        if type(container).__getitem__ not in (x.__getitem__ for x in CONTAINERS):
            self.refuse(f"{source.label} is a {type(container).__name__}")
            return
        source.keys = keys_of(container)
        for key in source.keys:
            if not is_plain(key) and source.owner is not Owner.OPTIMIZER:
                self.constant(key, f"a key of {source.label}")
            label = f"{source.label}[{repr(key) if is_plain(key) else '...'}]"
            if parent and source.label.rpartition(".")[2] in TABLES.values():
                label = f"{parent.label}.{key}"
            place = f"{source.name}[{self.namespace(key)}]", label, source.owner, source
            read = partial(_item, container, key)
            source.items[key] = self.add(*place, read, not isinstance(container, tuple))

    def _variable(self, table: Any, name: str, label: str) -> None:
        """An entry of a module's or a class's dict."""
        holder = vars(table) if isinstance(table, type) else table
        if (id(table), name) not in self._variables:
            self._variables.add((id(table), name))
            names, is_there = self.namespace, name in holder
            lookup = f"[{names(name)}]" if is_there else f".get({names(name)}, {names(MISSING)})"
            read = partial(holder.get, name, MISSING)
            place = names(holder) + lookup, label, Owner.PROGRAM, None
            self.add(*place, read, is_there and holder is table)

    def _add_function(self, source: Source) -> None:
        function, names = source.value, self.namespace
        if is_library(function.__code__):  # It is judged when it runs, but may wrap the user's.
            self._add_wrapped(function, source.label)
            self._add_object(source)
            return
        self._add_code(function.__code__)
        self._functions[id(function.__code__)].append(function)
        for field in ("__code__", "__defaults__", "__kwdefaults__"):  # For %autoreload, too.
            part = getattr(function, field)
            self.conditions.append((f"{names(function)}.{field} is {names(part)}", source.label))
            if field != "__code__" and not is_plain(part):
                self.constant(part, f"a default of {source.label}")
        self._add_cells(function)
        self._add_object(source)

    def _add_wrapped(self, wrapper: Any, label: str) -> None:
        inner = vars(wrapper).get("__wrapped__")
        code = getattr(inspect.unwrap(inner), "__code__", None)
        if inner is not None and (code is None or not is_library(code)):
            self.constant(inner, label)

    def _add_code(self, code: types.CodeType) -> None:
        self._codes[id(code)] = code
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                self._add_code(constant)

    def _add_cells(self, function: types.FunctionType) -> None:
        code = function.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in self._cells[id(code)] and (id(cell), None) not in self._variables:
                self._variables.add((id(cell), None))
                place = f"{self.namespace(cell)}.cell_contents", name, Owner.PROGRAM, None
                self.add(*place, partial(_cell_contents, cell), True)

    def _add_class(self, kind: type, label: str) -> bool:
        if kind in self._classes:
            return True
        if not (_is_ours(kind) or allow_list.is_written_in_python(kind)):
            self.refuse(f"it uses {label}, which is {allow_list.describe(kind)}")
            return False
        # An enum's metaclass is written in Python, and is watched like one more base.
        for base in (*kind.__mro__, *[enum.EnumType] * isinstance(kind, enum.EnumType)):
            if base not in self._classes and base not in allow_list.TRANSPARENT_BASES:
                self._classes[base] = base.__name__
                self._look_in_class(base, sorted(self.names))
                if not _is_ours(base):
                    test = f"len({self.namespace(vars(base))}) == {len(vars(base))}"
                    self.conditions.append((test, f"the class {base.__name__}"))
                    self._look_in_class(base, list(_special_methods(base)))
        return True

    def _look_in_class(self, kind: type, names: Iterable[str]) -> None:
        for name in names:
            if name in vars(kind) or name in self._assigned:
                self._variable(kind, name, f"{kind.__name__}.{name}")

    def _add_object(self, source: Source) -> None:
        value, wanted = source.value, set(self.names)
        if isinstance(value, Module):
            # The library's layers read their settings, and nobody watches them do it.
            is_layer = any(map(_is_ours, type(value).__mro__[: -len(Module.__mro__)]))
            source.attribute_count = len(vars(value)) if is_layer else None
            wanted |= vars(value).keys() - _MODULE_MACHINERY if is_layer else {"training"}
            wanted |= {*TABLES.values(), *CALL_TABLES}
            wanted |= {name for name, x in vars(value).items() if isinstance(x, Tensor)}
        elif isinstance(value, types.ModuleType) and "__getattr__" in vars(value):
            if value.__name__.partition(".")[0] not in ("workbench", "numpy"):
                wanted.add("__getattr__")
                source.attribute_count = len(vars(value))
        elif isinstance(value, Optimizer):
            wanted |= {"param_groups", "_pre_hooks", "_post_hooks"}
            wanted |= set() if isinstance(value, FusedOptimizer) else {"state"}
        elif isinstance(value, Tensor) and source.owner is not Owner.OPTIMIZER:
            wanted |= {name for name in vars(value) if hasattr(type(value), name)}
            source.attribute_count = len(vars(value))  # A new one could hide a method.
        elif _has_settings(value) or (is_record(value) and source.owner is Owner.CALL):
            wanted |= vars(value).keys()
            source.attribute_count = len(vars(value))
        elif _is_ours(type(value)) and hasattr(value, "__dict__"):
            self._add_wrapped(value, source.label)
        self._objects.append(source)
        self._look_in_object(source, sorted(wanted))

    def _look_in_object(self, source: Source, names: Iterable[str]) -> None:
        value, kind = source.value, type(source.value)
        own = getattr(value, "__dict__", None) if kind.__dictoffset__ else None
        for name in names:
            member = next((vars(x)[name] for x in kind.__mro__ if name in vars(x)), MISSING)
            is_slot = isinstance(member, types.MemberDescriptorType) and not source.fields
            if is_slot or (own is not None and name in own):
                self.attribute(source, name, is_slot)
            elif own is not None and (name in self._assigned or _is_found(value, name, member)):
                source.absent.add(name)

    def attribute(self, parent: Source, name: str, is_slot: bool = False) -> None:
        if name in parent.attributes or name in parent.absent:
            return
        holder, key = parent.value, self.namespace(name)
        if is_slot:
            expression = f"getattr({parent.name}, {key}, {self.namespace(MISSING)})"
            read = partial(getattr, holder, name, MISSING)
        else:
            expression, read = f"{parent.name}.__dict__[{key}]", partial(_own, holder, name)
        parent.attributes[name] = parent  # For now, in case the value leads back here.
        place = expression, f"{parent.label}.{name}", _owner_of_attributes(parent), parent
        source = parent.attributes[name] = self.add(*place, read, not is_slot)
        source.is_fixed = isinstance(holder, Module) and name in _MODULE_MACHINERY

    def options_passed_at_run_time(self) -> Iterator[Source]:
        """The options of fused optimizers, which each replay reads afresh."""
        if "param_groups" in self.names:
            return
        named_elsewhere = {source.first for source in self.sources}
        for source in self.sources:
            if isinstance(source.value, FusedOptimizer) and source.first is None:
                groups = source.attributes["param_groups"]
                for group in groups.items.values():
                    if named_elsewhere.isdisjoint([groups, group]):
                        yield from (x for x in group.items.values() if is_plain(x.value))


def _wrapped_by(value: Any) -> list[Any] | None:
    """The parts of one of Python's own immutable wrappers."""
    kind = type(value)
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is types.MethodType:
        return [value.__self__, value.__func__]
    if kind is partial:
        return [value.func, value.args, value.keywords]
    return [x for x in (value.fget, value.fset, value.fdel) if x] if kind is property else None


def _special_methods(kind: type) -> Iterator[str]:
    """Python calls these without any line naming them."""
    for name, member in vars(kind).items():
        is_code = callable(member) or _wrapped_by(member) is not None
        if name.startswith("__") and name not in ("__hash__", "__class_getitem__") and is_code:
            yield name


def _is_found(value: object, name: str, member: object) -> bool:
    """Whether a name that an object lacks is found elsewhere, though its own would come first."""
    if isinstance(value, Module):
        is_member = any(name in vars(value)[table] for table in TABLES.values())
        return is_member or member is not MISSING
    if isinstance(value, Tensor):
        return any(name in vars(x) for x in type(value).__mro__[:-1] if not _is_ours(x))
    if isinstance(value, types.FunctionType) or _is_ours(type(value)):
        return inspect.isfunction(member)
    return member is not MISSING or hasattr(type(value), "__getattr__")


def _owner_of_attributes(source: Source) -> Owner:
    if isinstance(source.value, Optimizer):
        return Owner.OPTIMIZER
    if source.owner is Owner.CALL and (is_record(source.value) or source.fields):
        return Owner.CALL
    return Owner.MODEL if isinstance(source.value, Module) else Owner.PROGRAM


def _is_ours(kind: type) -> bool:
    return str(kind.__module__).startswith("workbench.")


def _has_settings(value: object) -> bool:
    """Whether it is a distribution, a hook or the like, whose attributes the library reads."""
    homes = (str(base.__module__) for base in type(value).__mro__)
    is_ours = any(x.startswith(("workbench.nn.", "workbench.distributions.")) for x in homes)
    return is_ours and not isinstance(value, Tensor) and hasattr(value, "__dict__")


def _item(container: Any, key: Any) -> Any:
    is_there = key in container if isinstance(container, dict) else key < len(container)
    return container[key] if is_there else MISSING


def _own(holder: object, name: str) -> Any:
    return vars(holder).get(name, MISSING)


def _cell_contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING
