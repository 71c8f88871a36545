"""`load`: from an archive to a tree of `ScriptModule`s."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, MutableMapping
from functools import partial
from pathlib import Path
from typing import IO, Any

from workbench.formats.errors import FormatError, naming_file
from workbench.formats.objects import Global, Unfinished
from workbench.formats.torchscript import ScriptArchive
from workbench.jit import types
from workbench.jit.archives.code_reader import ArchiveCode
from workbench.jit.archives.deferred_setstate import fill_at_first_use, restorer
from workbench.jit.archives.object_limits import Limits
from workbench.jit.definitions import Class, Instance, Member
from workbench.jit.modules import ScriptModule
from workbench.jit.types import UNKNOWN, Type
from workbench.nn.parameter import Parameter
from workbench.serialization import File, MapLocation, TensorBuilder, checked_file
from workbench.tensor import Tensor


def load(
    f: File | bytes,
    map_location: MapLocation = None,
    _extra_files: MutableMapping[str, Any] | None = None,
    *,
    returns: Any = None,
) -> ScriptModule:
    """Read a TorchScript archive from a path, bytes or a binary file object.

    `map_location="cpu"` loads a model that was saved from a GPU. Each key of `_extra_files` gets
    the bytes of the extra file of that name. With `returns`, such as `tuple[Tensor, Tensor]`, a
    call raises TypeError if its result has another type.

    Loading runs none of the archive's code: even a class's `__setstate__` waits until its object
    is first used. That code can reach only tensor ops and the archive's own objects.
    """
    if returns not in (None, tuple, list, dict):
        returns = types.from_annotation(returns)
    if isinstance(f, bytes | bytearray | memoryview):
        module = _read(io.BytesIO(f), map_location, _extra_files)
    elif not isinstance(f, str | os.PathLike):
        module = _read(checked_file(f, "seek"), map_location, _extra_files)
    elif not Path(f).exists() or Path(f).is_dir():
        raise NoSuchArchive(f"there is no file {os.fspath(f)}")
    else:
        with naming_file(f), Path(f).open("rb") as file:
            module = _read(file, map_location, _extra_files)
    object.__setattr__(module, "_script_returns", returns)  # Which does not count as a use.
    return module


class NoSuchArchive(FileNotFoundError, ValueError):
    """PyTorch raises the second base class."""


def _read(
    file: IO[bytes], map_location: MapLocation, extra: MutableMapping[str, Any] | None
) -> ScriptModule:
    archive = ScriptArchive(file)
    code, tensors = ArchiveCode(archive.code, archive.version), TensorBuilder(map_location)
    objects = _Objects(code, Limits(archive.pickle_bytes))
    constants = archive.unpickle("constants", tensors, objects.find_class)
    if type(constants) is not tuple:
        raise FormatError("the file is damaged: its constants are not a tuple")
    objects.limits.measure(constants)
    code.constants = constants
    root = archive.unpickle("data", tensors, objects.find_class)
    if not isinstance(root, ScriptModule):
        raise FormatError(f"the file holds a {type(root).__name__}, and not a module")
    for name in extra or ():
        if extra is not None and (contents := archive.extra(name)) is not None:
            extra[name] = contents
    objects.finish()
    return root


class _Objects:
    """Makes the objects that a pickle describes, and checks them against their classes."""

    def __init__(self, code: ArchiveCode, limits: Limits) -> None:
        self.code, self.limits = code, limits
        # The objects that their own `__setstate__` has yet to fill.
        self.waiting: list[tuple[Instance, Callable[[], dict[str, Any]]]] = []

    def find_class(self, name: str) -> Global:
        match self.code.definition(name):
            case Type(kind="Class", definition=definition):
                return Global(name, lambda: Unfinished(partial(self._build, definition)))
            case Type(kind="Enum") as enum:
                return Global(name, partial(_member, enum), takes_one_value=True)
            case Type(kind="Tuple"):
                return Global(name, lambda *items: items)
            case found if found == UNKNOWN:
                opaque = Class(name, is_module=False, origin=self.code)
                return Global(name, lambda: Unfinished(partial(self._opaque, opaque)))
        raise FormatError(f"the file is damaged: its code does not define the class {name[:200]}")

    def _opaque(self, definition: Class, state: Any) -> Instance:
        result = Instance(definition)
        vars(result)["_script_state"] = state
        self.limits.admit_object(result, self.limits.admit_state(state))
        return result

    def _build(self, definition: Class, state: Any) -> Instance:
        size = self.limits.admit_state(state)
        if (setter := definition.method("__setstate__")) is None:
            result = _instance(definition, _checked(definition, state))
        else:
            name = f"{definition.short_name}.__setstate__"
            if len(setter.arguments) != 2:
                raise FormatError(f"the file is damaged: {name} does not take one state")
            state = _value(state, setter.arguments[1].type, name)
            result = _instance(definition, {})
            self.waiting.append((result, restorer(definition, setter, state)))
        self.limits.admit_object(result, size)
        return result

    def finish(self) -> None:
        """Only once the pickles are read, or they could use an object and so run its code."""
        for blank, restore in self.waiting:
            fill_at_first_use(blank, partial(_restored, blank._script_class, restore))


def _instance(definition: Class, state: dict[str, Any]) -> Instance:
    for name in definition.parameters:
        # Other attributes may hold this very tensor, so it becomes a parameter where it is.
        if type(state.get(name)) is Tensor:
            state[name].__class__ = Parameter
    if definition.is_module:
        return ScriptModule(definition, state)
    result = Instance(definition)
    vars(result).update(state)
    return result


def _restored(definition: Class, restore: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return vars(_instance(definition, restore()))


def _member(enum: Type, value: Any) -> Member:
    members: list[Member] = [each for each in enum.definition.values() if each.value == value]
    return members[0]


def _value(value: Any, wanted: Type, attribute: str) -> Any:
    """A copy, so that the rest of the pickle cannot change it once it has been checked."""
    try:
        return types.convert(value, wanted)
    except TypeError as error:
        raise FormatError(f"the file is damaged in {attribute}: {error}") from None


def _checked(definition: Class, state: Any) -> dict[str, Any]:
    name = definition.short_name
    if type(state) is not dict or state.keys() != definition.attributes.keys():
        raise FormatError(f"the file is damaged: a {name} lacks the attributes that it declares")
    declared = definition.attributes.items()
    return {key: _value(state[key], wanted, f"{name}.{key}") for key, wanted in declared}
