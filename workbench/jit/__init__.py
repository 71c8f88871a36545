"""Graphs of tensor programs: scripts, traces, TorchScript files and the compiler."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Final as Final

if TYPE_CHECKING:
    from workbench.jit.archives.loader import load as load
    from workbench.jit.archives.saver import save as save
    from workbench.jit.calling import ScriptFunction as ScriptFunction
    from workbench.jit.errors import Error as Error
    from workbench.jit.modules import ScriptModule as ScriptModule
    from workbench.jit.scripting.frontend import (
        CompilationUnit as CompilationUnit,
        compile as compile,
        script as script,
    )
    from workbench.jit.scripting.marks import (
        Attribute as Attribute,
        annotate as annotate,
        export as export,
        fork as fork,
        ignore as ignore,
        is_scripting as is_scripting,
        isinstance as isinstance,
        unused as unused,
        wait as wait,
    )
    from workbench.jit.tracing.entry import (
        is_tracing as is_tracing,
        trace as trace,
        trace_module as trace_module,
    )
    from workbench.jit.tracing.reports import (
        TracerWarning as TracerWarning,
        TracingCheckError as TracingCheckError,
    )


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
__all__ = ["Final", *" ".join(_HOMES.values()).split()]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"{__name__}.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
