"""The code in an archive. It can name ops, its own definitions and its constants: nothing else."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from workbench.formats.errors import FormatError
from workbench.jit.definitions import Function
from workbench.jit.language.declarations import Declarations
from workbench.jit.language.meanings import Constant, Meaning, Namespace, Op, Scope
from workbench.jit.language.parser import parse
from workbench.jit.scripting.library_meanings import OPS, serialized_meaning, wrap_form
from workbench.jit.types import UNKNOWN, Type

# Classes that are written in C++, such as the packed weights of a quantized layer.
NATIVE_CLASSES = "__torch__.torch.classes."


class ArchiveCode:
    """Each file is parsed when something in it is first named."""

    def __init__(self, files: Mapping[str, bytes], version: int) -> None:
        self.files, self.version = files, version
        self.constants: tuple[Any, ...] = ()
        self.scope = Scope(self._find, wrap_form, version, is_archive=True)
        self._parsed: dict[str, Declarations] = {}

    def definition(self, dotted: str) -> Function | Type | None:
        """`__torch__.a.B` is `B` in the file `__torch__.a`."""
        prefix, _, name = dotted.rpartition(".")
        if re.fullmatch(rf"{re.escape(NATIVE_CLASSES)}\w+\.\w+", dotted):
            return UNKNOWN  # PyTorch may write a file for its package, but leaves that empty.
        if prefix not in self.files:
            return None
        if prefix not in self._parsed:
            path = f"code/{prefix.replace('.', '/')}.py"
            try:
                source = parse(self.files[prefix].decode(), path)
            except UnicodeDecodeError:
                raise FormatError(f"the file is damaged: {path} is not text") from None
            self._parsed[prefix] = Declarations(source, self.scope, prefix, self)
        return self._parsed[prefix].find(name)

    def _find(self, name: str) -> Meaning | None:
        match name:
            case "torch":
                return Namespace(name, lambda op: Op(f"aten::{op}"))
            case "ops":
                return OPS
            case "CONSTANTS":
                return Namespace(name, self._constant)
            case "__torch__":
                return self._package(name)
        return serialized_meaning(name)

    def _package(self, prefix: str) -> Namespace:
        return Namespace(
            prefix,
            lambda name: self.definition(f"{prefix}.{name}") or self._package(f"{prefix}.{name}"),
        )

    def _constant(self, name: str) -> Meaning | None:
        number = re.fullmatch(r"c([0-9]{1,9})", name)
        if number is None or int(number[1]) >= len(self.constants):
            return None
        return Constant(self.constants[int(number[1])])
