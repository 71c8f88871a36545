"""Graphs of tensor programs: scripts, traces, TorchScript files and the compiler."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, Final as Final

from workbench.core import namespaces as _namespaces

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
_DEFERRED = _namespaces.deferred_imports(__file__)
__all__ = ["Final", *_DEFERRED]


def __getattr__(name: str) -> Any:
    if name not in _DEFERRED:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module(_DEFERRED[name]), name))


def __dir__() -> list[str]:
    return __all__
