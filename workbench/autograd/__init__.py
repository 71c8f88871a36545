"""Automatic differentiation: `grad`, `backward`, your own `Function`s, and `gradcheck`."""

import importlib as _importlib
import typing as _typing

from workbench.autograd import forward_ad, functional, graph
from workbench.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from workbench.autograd.batched import grad
from workbench.autograd.checking import GradcheckError, gradcheck, gradgradcheck
from workbench.autograd.function import Function, FunctionCtx
from workbench.autograd.variable import Variable
from workbench.core import namespaces as _namespaces
from workbench.core.differentiation import backward
from workbench.core.grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = [
    "Function",
    "FunctionCtx",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name):
        if name == "profiler":
            return _importlib.import_module(f"{__name__}.profiler")
        raise _namespaces.not_implemented(__name__, name)
