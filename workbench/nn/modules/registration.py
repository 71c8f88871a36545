"""How a module keeps track of its members: its parameters, buffers and children.

Assignment puts each in one of three dicts, and not among the ordinary attributes. Python calls
`__getattr__` when it finds no ordinary attribute, and that looks in the dicts.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from workbench.core.other_libraries import library_of, refuse_foreign
from workbench.nn.parameter import Buffer, Parameter
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module

TABLES = {"parameter": "_parameters", "buffer": "_buffers", "module": "_modules"}


def all_attributes(owner: object) -> dict[str, Any]:
    """A copy of `vars(owner)`, with a module's members added."""
    attributes = dict(vars(owner))
    for table in TABLES.values() if isinstance(owner, HasMembers) else ():
        attributes |= attributes[table]
    return attributes


def dict_holding(owner: object, name: str) -> dict[str, Any]:
    """Where an attribute is stored: in one of a module's three dicts, or else in `vars(owner)`."""
    attributes = vars(owner)
    for table in TABLES.values() if isinstance(owner, HasMembers) else ():
        members: dict[str, Any] = attributes.get(table, {})
        if name in members:
            return members
    return attributes


def shortcut(table: str = "_parameters") -> Any:
    """Declared in a layer's class, this finds a member sooner than `__getattr__` does.

    Python 3.11 builds an `AttributeError` on the way to `__getattr__`, which a tiny layer would
    feel. An ordinary attribute of the same name, such as `weight_norm` sets, still comes first.
    """
    return _Shortcut(table)


class _Shortcut:
    def __init__(self, table: str) -> None:
        self.table = table

    def __set_name__(self, owner: type, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, module: Any, owner: type) -> Any:
        try:
            return module.__dict__[self.table][self.name]
        except (KeyError, AttributeError):
            # Carry on through the base classes, as if this were not here.
            return getattr(super(self.owner, owner if module is None else module), self.name)


class HasMembers:
    """The part of `Module` that registers what is assigned to it."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]  # Not `Module`, which `typing.get_type_hints` could not find here.
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        vars(self).update(
            _parameters={}, _buffers={}, _modules={}, _non_persistent_buffers_set=set()
        )

    if not TYPE_CHECKING:  # Or a type checker would accept any name.

        def __getattr__(self, name):
            attributes = self.__dict__
            for table in ("_modules", "_parameters", "_buffers"):
                if name in attributes.get(table, ()):
                    return attributes[table][name]
            if "_module_names" in attributes:  # A subclass's own `__setstate__` has unpickled it.
                self._restore_tables()
                return getattr(self, name)
            message = f"'{type(self).__name__}' object has no attribute '{name}'"
            if isinstance(getattr(type(self), name, None), property):
                getter = f"type(module).{name}.fget(module)"
                message += f": its property raised an AttributeError, which {getter} will show"
            raise AttributeError(message, name=name, obj=self)

    def _restore_tables(self) -> None:
        """Pickles from version 0.1 hold members as ordinary attributes, and list their names."""
        attributes = vars(self)
        for kind, table in TABLES.items():
            names = attributes.pop(f"_{kind}_names", ())
            attributes.setdefault(table, {}).update({name: attributes.pop(name) for name in names})
        attributes.setdefault("_non_persistent_buffers_set", set())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter. `None` reserves the name, as for a layer without a bias."""
        self._check_new("parameter", name, param, Parameter)
        if param is not None and param.grad_fn is not None:
            raise ValueError(f"cannot assign a non-leaf tensor to parameter '{name}'")
        self._parameters[name] = param
        if param is not None and param._leaf is not None:
            param._leaf.owner = weakref.ref(self)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that moves with the module, and is in its `state_dict` if `persistent`."""
        self._check_new("buffer", name, tensor, Tensor)
        self._buffers[name] = tensor
        self._non_persistent_buffers_set.discard(name)
        if not persistent:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a child, as assigning it to the attribute `name` does."""
        self._check_new("module", name, module, HasMembers)
        self._modules[name] = module

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for `add_module`."""
        self.add_module(name, module)

    def _check_new(self, kind: str, name: str, value: object, expected: type) -> None:
        self._check_initialised(kind)
        if not isinstance(name, str):
            raise TypeError(f"a {kind} name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a {kind} name can't be empty or contain '.', got {name!r}")
        if hasattr(self, name) and name not in getattr(self, TABLES[kind]):
            raise KeyError(f"attribute '{name}' already exists")
        if value is not None and not isinstance(value, expected):
            refuse_foreign(value, f"{kind} '{name}' of {type(self).__name__}")
            wanted = "Tensor" if kind == "buffer" else kind.title()
            raise TypeError(
                f"cannot assign '{type(value).__name__}' as {kind} '{name}' "
                f"({wanted} or None expected)"
            )

    def _check_initialised(self, kind: str) -> None:
        if not hasattr(self, "_modules"):
            raise AttributeError(
                f"cannot assign a {kind} before Module.__init__() call: "
                f"start {type(self).__name__}.__init__ with super().__init__()"
            )

    def _make_room(self, kind: str, name: str) -> None:
        """Drop whatever else has this name. A member of the same kind keeps its place in line."""
        self._check_initialised(kind)
        holder = dict_holding(self, name)
        if name in holder and holder is not getattr(self, TABLES[kind]):
            HasMembers.__delattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter):
            self._make_room("parameter", name)
            self.register_parameter(name, value)
        elif name in attributes.get("_parameters", ()):
            self.register_parameter(name, self._as_parameter(name, value))
        elif isinstance(value, HasMembers):
            self._make_room("module", name)
            self._modules[name] = value
        elif name in attributes.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._make_room("buffer", name)
            self.register_buffer(name, value, getattr(value, "persistent", True))
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            # Kept as an ordinary attribute, it would drop out of `parameters` and `state_dict`.
            if library_of(value) and (hasattr(value, "state_dict") or hasattr(value, "backward")):
                refuse_foreign(value, f"{type(self).__name__}.{name}")
            object.__setattr__(self, name, value)

    def _as_parameter(self, name: str, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value.grad_fn is not None:
            raise TypeError(
                f"cannot assign a computed tensor as parameter '{name}': a parameter starts a "
                "graph of its own, so no gradient would flow back. If that is meant, detach() it"
            )
        old = self._parameters[name]
        return Parameter(value, requires_grad=old is None or old.requires_grad)

    def __delattr__(self, name: str) -> None:
        if (holder := dict_holding(self, name)) is vars(self):
            object.__delattr__(self, name)
        else:
            del holder[name]
        vars(self).get("_non_persistent_buffers_set", set()).discard(name)

    def __dir__(self) -> list[str]:
        names = {*super().__dir__(), *self._parameters, *self._buffers, *self._modules}
        # A container's children are called "0", "1" and so on, which no one can type after a dot.
        return [name for name in names if not name[0].isdigit()]
