"""Objects whose class has its own `__setstate__`. That is code, so it waits for the first use."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

from workbench.core.grad_mode import is_grad_enabled, set_grad_enabled
from workbench.formats.errors import FormatError
from workbench.jit.definitions import Class, Function, Instance
from workbench.jit.runtime.simplifying import simplify
from workbench.modes import hiding

# What an object can tell without its state, so that its code can be read before any of it runs.
_ABOUT_THE_CLASS = {"__class__", "_script_class", "_script_type", "code", "forward", "graph"}
_restoring = threading.RLock()


def _check_brief(name: str, setter: Function) -> None:
    """Merely showing a module is a use of it, so what runs then must be sure to end."""
    if any(
        node.kind in ("prim::Loop", "prim::Print") or isinstance(node.function, Function)
        for node in simplify(setter.graph).walk()
    ):
        raise FormatError(f"{name} loops or prints, which a file's code may not do unasked")


def restorer(definition: Class, setter: Function, state: Any) -> Callable[[], dict[str, Any]]:
    """What gives the attributes that `setter` makes of `state`, as it would have done just now."""
    name, with_gradients = f"{definition.short_name}.__setstate__", is_grad_enabled()

    def restore() -> dict[str, Any]:
        _check_brief(name, setter)
        blank = Instance(definition)
        if "training" in definition.attributes:
            vars(blank)["training"] = False
        try:
            # The first use may be part of a trace or a compiled step, and this is no part of it.
            with hiding(), set_grad_enabled(with_gradients):
                setter(blank, state)
        except NotImplementedError as error:
            message = f"{name} could not finish, so attributes are missing: {error}"
            warnings.warn(message, stacklevel=2)
        return {key: vars(blank)[key] for key in definition.attributes}

    return restore


def fill_at_first_use(blank: Instance, attributes: Callable[[], dict[str, Any]]) -> None:
    """Give `blank` the result of `attributes()` when anything first reads or writes it."""
    vars(blank)["_script_waiting"] = attributes
    usual: type = type(blank)
    object.__setattr__(blank, "__class__", _waiting_class(usual))


@cache
def _waiting_class(usual: type[Instance]) -> type[Instance]:
    """A subclass that notices every access. Afterwards the object is of its usual class again."""

    def fill(self: Instance) -> None:
        own = object.__getattribute__(self, "__dict__")
        with _restoring:
            if "_script_waiting" in own:
                own.update(own["_script_waiting"]())
                del own["_script_waiting"]
                object.__setattr__(self, "__class__", usual)

    def read(self: Instance, name: str) -> Any:
        declared = object.__getattribute__(self, "_script_class").attributes
        if name not in _ABOUT_THE_CLASS or name in declared:
            fill(self)
        return object.__getattribute__(self, name)

    def write(self: Instance, name: str, value: Any) -> None:
        fill(self)
        setattr(self, name, value)

    return type(usual.__name__, (usual,), {"__getattribute__": read, "__setattr__": write})
