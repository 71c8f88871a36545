"""Graphs of tensor programs: scripts, traces, TorchScript files and the compiler."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Final

if TYPE_CHECKING:
    from workbench.jit.archives.loader import load
    from workbench.jit.archives.saver import save
    from workbench.jit.calling import ScriptFunction
    from workbench.jit.errors import Error
    from workbench.jit.modules import ScriptModule
    from workbench.jit.scripting.frontend import CompilationUnit, compile, script
    from workbench.jit.scripting.marks import (
        Attribute,
        annotate,
        export,
        fork,
        ignore,
        is_scripting,
        isinstance,
        unused,
        wait,
    )
    from workbench.jit.tracing.entry import is_tracing, trace, trace_module
    from workbench.jit.tracing.reports import TracerWarning, TracingCheckError

__all__ = [
    "Attribute",
    "CompilationUnit",
    "Error",
    "Final",
    "ScriptFunction",
    "ScriptModule",
    "TracerWarning",
    "TracingCheckError",
    "annotate",
    "compile",
    "export",
    "fork",
    "ignore",
    "is_scripting",
    "is_tracing",
    "isinstance",
    "load",
    "save",
    "script",
    "trace",
    "trace_module",
    "unused",
    "wait",
]

# Each loads at first use, so that whatever needs only graphs does not wait for the language.
_HOMES = {
    "archives.loader": "load",
    "archives.saver": "save",
    "calling": "ScriptFunction",
    "errors": "Error",
    "modules": "ScriptModule",
    "scripting.frontend": "CompilationUnit compile script",
    "scripting.marks": "Attribute annotate export fork ignore is_scripting isinstance unused wait",
    "tracing.entry": "is_tracing trace trace_module",
    "tracing.reports": "TracerWarning TracingCheckError",
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
