"""How a module keeps track of its parameters, buffers and children.

They are ordinary instance attributes, so `self.weight` is as quick as any attribute can be.
Assignment only notes which names are of which kind.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any, TypeVar

from workbench.nn.parameter import Buffer, Parameter
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.nn.modules.module import Module

Member = TypeVar("Member")


class Members(MutableMapping[str, Member]):
    """A live, ordered mapping over the attributes that are listed in `names`."""

    def __init__(self, attributes: dict[str, Any], names: dict[str, None]) -> None:
        self.attributes, self.names = attributes, names

    def __getitem__(self, name: str) -> Member:
        if name not in self.names:
            raise KeyError(name)
        member: Member = self.attributes[name]
        return member

    def __setitem__(self, name: str, member: Member) -> None:
        self.names[name] = None
        self.attributes[name] = member

    def __delitem__(self, name: str) -> None:
        del self.names[name], self.attributes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return repr(dict(self))


class HasMembers:
    """The part of `Module` that registers what is assigned to it."""

    def __init__(self) -> None:
        # Dicts, because they are Python's ordered sets.
        self._parameter_names: dict[str, None] = {}
        self._buffer_names: dict[str, None] = {}
        self._non_persistent_buffers_set: set[str] = set()
        self._module_names: dict[str, None] = {}

    @property
    def _parameters(self) -> Members[Parameter | None]:
        return Members(vars(self), self._parameter_names)

    @property
    def _buffers(self) -> Members[Tensor | None]:
        return Members(vars(self), self._buffer_names)

    @property
    def _modules(self) -> Members[Module | None]:
        return Members(vars(self), self._module_names)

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
        if hasattr(self, name) and name not in getattr(self, f"_{kind}_names"):
            raise KeyError(f"attribute '{name}' already exists")
        if value is not None and not isinstance(value, expected):
            wanted = "Tensor" if kind == "buffer" else kind.title()
            raise TypeError(
                f"cannot assign '{type(value).__name__}' as {kind} '{name}' "
                f"({wanted} or None expected)"
            )

    def _check_initialised(self, kind: str) -> None:
        if "_module_names" not in vars(self):
            raise AttributeError(
                f"cannot assign a {kind} before Module.__init__() call: "
                f"start {type(self).__name__}.__init__ with super().__init__()"
            )

    def _make_room(self, kind: str, name: str) -> None:
        """Drop whatever else has this name. A member of the same kind keeps its place in line."""
        self._check_initialised(kind)
        if name in vars(self) and name not in getattr(self, f"_{kind}_names"):
            HasMembers.__delattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if isinstance(value, Parameter):
            self._make_room("parameter", name)
            self.register_parameter(name, value)
        elif name in attributes.get("_parameter_names", ()):
            self.register_parameter(name, self._as_parameter(name, value))
        elif isinstance(value, HasMembers):
            self._make_room("module", name)
            self._modules[name] = value  # type: ignore[assignment]
        elif name in attributes.get("_module_names", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._make_room("buffer", name)
            self.register_buffer(name, value, getattr(value, "persistent", True))
        elif name in attributes.get("_buffer_names", ()):
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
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
        object.__delattr__(self, name)
        for names in ("_parameter_names", "_buffer_names", "_module_names"):
            vars(self).get(names, {}).pop(name, None)
        vars(self).get("_non_persistent_buffers_set", set()).discard(name)

    def __dir__(self) -> list[str]:
        # A container's children are called "0", "1" and so on, which no one can type after a dot.
        return [name for name in super().__dir__() if not name[0].isdigit()]
