"""Makes `import torch` give workbench.

Putting workbench itself in `sys.modules` would load each submodule a second time, and there would
be two `Module` classes. So each `torch.x` is a module of its own that holds the objects of
`workbench.x`, and those of `names.py`.
"""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import multiprocessing.spawn
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.borrowed import names, placeholder
from workbench.core.namespaces import not_implemented
from workbench.kernels.interrupts import import_whole


def as_torch() -> None:
    """From now on `import torch` gives workbench, in this process and the workers it starts."""
    if Finder in sys.meta_path:
        return
    if sys.modules.get("torch") is not None:
        raise RuntimeError(
            "PyTorch is already imported, and what was built on it cannot be switched over. "
            "Restart Python (in a notebook, the kernel), and put `%load_ext workbench` or "
            "`workbench.as_torch()` before every other import."
        )
    sys.modules.pop("torch", None)
    sys.meta_path.insert(0, Finder)
    _reach_spawned_processes()


class Alias(ModuleType):
    """A module of `torch`. Libraries patch these, so assignments go on to the module behind."""

    __wrapped_module__: ModuleType | None

    def __setattr__(self, name: str, value: Any) -> None:
        behind = self.__wrapped_module__
        is_own = name.startswith("__") or isinstance(value, Alias)
        if behind is not None and not is_own and name not in names.supplied(self.__name__):
            setattr(behind, name, value)
            if _is_setting(value):
                vars(self).pop(name, None)
                return
        super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """dill and cloudpickle, which send a function with its modules, know only plain modules."""
        return _imported, (self.__name__,)


def _imported(path: str) -> ModuleType:
    as_torch()
    return importlib.import_module(path)


class Finder:
    """The finder and loader of `torch` and its submodules."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name == "functorch":  # PyTorch installs this package too.
            file = Path(__file__).parent / "supplied/functorch.py"
            return importlib.util.spec_from_file_location(name, file)
        if name.partition(".")[0] != "torch":
            return None
        if not is_module(name) and not names.reason(f"{name}._"):
            return None  # The parent's `__path__` is empty, so no other finder has it either.
        return ModuleSpec(name, cls, origin=__file__, is_package=True)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> Alias:
        module = Alias(spec.name)
        vars(module)["__wrapped_module__"] = None
        return module

    @staticmethod
    def exec_module(module: Alias) -> None:
        path, own = module.__name__, vars(module)
        behind = own["__wrapped_module__"] = counterpart(path)
        own["__getattr__"] = functools.partial(_attribute, module)
        own["__dir__"] = lambda: sorted({*dir(behind), *names.supplied(path)})
        own["__file__"] = getattr(behind, "__file__", __file__)
        if behind is not None:
            own["__doc__"] = behind.__doc__
            # Copied ahead, so that `torch.add` is as quick as `wb.add`, and `compile` can guard it.
            for name, value in vars(behind).items():
                is_replaced = name.startswith("__") or name in names.supplied(path)
                if not (is_replaced or isinstance(value, ModuleType) or _is_setting(value)):
                    own[name] = value

    @staticmethod
    def find_distributions(context: Any) -> Iterator[importlib.metadata.Distribution]:
        """Libraries ask `importlib.metadata` whether PyTorch is there, and how new."""
        if context.name == "torch":
            yield _Distribution()


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return placeholder.METADATA if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return Path(__file__).parent / path


def _is_setting(value: object) -> bool:
    """Such as `cudnn.benchmark`. It may change, so it is kept in one place."""
    return value is None or isinstance(value, bool | int | str)


@functools.cache
def counterpart(path: str) -> ModuleType | None:
    """The module of workbench that stands behind a module of PyTorch's."""
    if path in names.MOVED:
        return import_whole(names.MOVED[path])  # type: ignore[no-any-return]
    if path == "torch":
        return sys.modules["workbench"]
    parent, _, name = path.rpartition(".")
    above = counterpart(parent)
    if above is None or name in names.supplied(parent):
        return None
    ours = f"{above.__name__}.{name}"
    if ours in sys.modules or (hasattr(above, "__path__") and importlib.util.find_spec(ours)):
        return import_whole(ours)  # type: ignore[no-any-return]
    found = getattr(above, name, None)
    if isinstance(found, ModuleType) and found.__name__.startswith("workbench"):
        return found
    return above if name in names.files(parent) else None


def is_module(path: str) -> bool:
    return names.has_module(path) or counterpart(path) is not None


def look_up(path: str, name: str) -> Any:
    """What the module `path` has as `name`, which is no submodule. Needs no alias to be on."""
    if name in names.supplied(path):
        return names.supply(path, name)
    behind, (parent, _, last) = counterpart(path), path.rpartition(".")
    # Our file of a name may hold less than PyTorch's, with the rest elsewhere in its package.
    homes = [behind, counterpart(parent)] if last in names.files(parent) else [behind]
    for home in homes:
        if home is not None and hasattr(home, name):
            found = getattr(home, name)
            if not (isinstance(found, ModuleType) and found.__name__.startswith("workbench")):
                return found
    if name == "__all__" and behind is not None:
        return [each for each in vars(behind) if not each.startswith("_")]
    whole = f"{path}.{name}"
    if not (name.startswith("__") or is_module(whole)) and (why := names.reason(whole)):
        return names.absent(whole, why)
    raise not_implemented(path, name)


def _attribute(module: Alias, name: str) -> Any:
    __tracebackhide__ = True
    path = module.__name__
    try:
        value = look_up(path, name)
    except AttributeError:
        if not (names.has_module if name.startswith("__") else is_module)(f"{path}.{name}"):
            raise
        value = importlib.import_module(f"{path}.{name}")
    if not _is_setting(value):
        vars(module)[name] = value
    return value


class _Call:
    """Unpickling it calls a function."""

    def __init__(self, function: Any, *args: Any) -> None:
        self.call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self.call


def _reach_spawned_processes() -> None:
    """A spawned process starts afresh. It unpickles this data before it imports the program."""
    usual = multiprocessing.spawn.get_preparation_data

    def get_preparation_data(name: str) -> dict[str, Any]:
        data = usual(name)
        find_us = _Call(multiprocessing.spawn.prepare, {"sys_path": data["sys_path"]})
        return {"workbench": (find_us, _Call(as_torch)), **data}

    multiprocessing.spawn.get_preparation_data = get_preparation_data
    if "forkserver" in multiprocessing.get_all_start_methods():
        multiprocessing.set_forkserver_preload([])  # It would import the program with no alias.
