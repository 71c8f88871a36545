"""`save`: from a module or function to an archive that PyTorch can load."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from workbench.formats.files import replacing
from workbench.formats.pickling import Pickler
from workbench.formats.records import AttributesRecord, ParameterRecord, Record
from workbench.formats.torchscript import (
    EnumRecord,
    ObjectRecord,
    ScriptPickler,
    Tagged,
    write_script_archive,
)
from workbench.ir.graph import Graph, Value
from workbench.jit.archives.code_writer import CodeWriter
from workbench.jit.calling import ScriptFunction
from workbench.jit.definitions import Argument, Class, Function, Instance, Member
from workbench.jit.language.code_printer import Printer
from workbench.jit.modules import ScriptModule
from workbench.jit.types import ANY, BOOL, Type, has_type, members, type_of
from workbench.nn.modules.registration import all_attributes
from workbench.serialization import Describer, File, checked_file


def save(
    m: ScriptModule | ScriptFunction, f: File, _extra_files: Mapping[str, str | bytes] | None = None
) -> None:
    """Write a scripted, traced or loaded module, or a function, to a path or a binary file object.

    `_extra_files` maps names to text or bytes to keep beside it. If saving to a path fails, the
    file that was there stays whole.
    """
    module = _as_module(m._function) if isinstance(m, ScriptFunction) else m
    if not isinstance(module, ScriptModule):
        raise TypeError(
            f"expected a ScriptModule or a ScriptFunction, got {type(m).__name__}: "
            "pass it through wb.jit.script or wb.jit.trace first"
        )
    extra = {
        name: contents.encode() if isinstance(contents, str) else bytes(memoryview(contents))
        for name, contents in (_extra_files or {}).items()
    }
    # A loaded module keeps its code and version as they came, even where it has unknown ops.
    if (origin := module._script_class.origin) is not None:
        pickles = {"data": _pickle(module, Printer())}
        code, version = origin.files, origin.version
        pickles["constants"] = _pickle(origin.constants, Printer())
    else:
        writer = CodeWriter()
        pickles = {"data": _pickle(module, writer)}
        code, version = writer.files(), writer.version()
        pickles["constants"] = _pickle(tuple(writer.tensors), writer)
    if not isinstance(f, str | os.PathLike):
        write_script_archive(checked_file(f, "write"), pickles, code, version, extra)
        return
    with replacing(f) as draft, draft.open("wb") as file:
        write_script_archive(file, pickles, code, version, extra)


def _as_module(function: Function) -> ScriptModule:
    """An archive holds a function as the `forward` of a module that has nothing else."""
    holder = Class("__torch__.PlaceholderModule", is_module=True, attributes={"training": BOOL})
    body = function.graph
    graph = Graph([Value(holder.type, "self"), *body.inputs], body.nodes, body.outputs, "forward")
    arguments = [Argument("self", holder.type), *function.arguments]
    holder.methods["forward"] = replace(
        function, name="forward", arguments=arguments, owner=holder, _graph=graph
    )
    return ScriptModule(holder, {"training": True})


def _pickle(value: Any, printer: Printer) -> tuple[bytes, Pickler]:
    describer = Describer()

    def describe(item: Any) -> Record | None:
        """The class says which tensors are parameters, and a script's have no attributes."""
        record = describer(item)
        record = record.owner if isinstance(record, AttributesRecord) else record
        if isinstance(record, ParameterRecord):
            return replace(record.data, requires_grad=record.requires_grad)  # type: ignore[no-any-return]
        return record

    def describe_object(item: Any) -> ObjectRecord | EnumRecord | None:
        if isinstance(item, Member):
            return EnumRecord(printer.name_of(item._script_type), item.value)
        if isinstance(item, Instance):
            return ObjectRecord(printer.name_of(item._script_type), lambda: _state(item, printer))
        return None

    pickler = ScriptPickler(describe, describe_object)
    try:
        return pickler.dumps(_tagged(value, ANY, printer)), pickler
    except RecursionError:
        raise RuntimeError("cannot save objects that contain themselves") from None


def _state(item: Instance, printer: Printer) -> Any:
    definition, attributes = item._script_class, all_attributes(item)
    if "_script_state" in attributes:
        return _tagged(attributes["_script_state"], ANY, printer)
    if {"__getstate__", "__setstate__"} <= set(definition.declared_methods):
        getter = definition.method("__getstate__")
        return getter and _tagged(getter(item), getter.result, printer)
    declared = definition.attributes.items()
    return {name: _tagged(attributes[name], type, printer) for name, type in declared}


def _tagged(item: Any, declared: Type, printer: Printer) -> Any:
    if not isinstance(item, list | tuple | dict):
        return item
    fitting = (each for each in members(declared) if each.parts and has_type(item, each))
    type = next(fitting, None) or type_of(item)
    if isinstance(item, tuple):
        return tuple(_tagged(*pair, printer) for pair in zip(item, type.parts, strict=True))
    if isinstance(item, list):
        return Tagged([_tagged(each, type.parts[0], printer) for each in item], printer.type(type))
    items = {key: _tagged(each, type.parts[1], printer) for key, each in item.items()}
    return Tagged(items, printer.type(type))
