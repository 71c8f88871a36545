"""Symbolic graphs with the API of MXNet's `mx.sym`, and MXNet's model files.

A symbol is built first and gets its tensors later. Each of MXNet's operators is a function here,
such as `Convolution`; `operators/` declares them in terms of our own ops.
"""

from collections.abc import Callable
from types import SimpleNamespace

from workbench.sym.constructors import MLP, Group, Variable, chain, maximum, minimum, variables
from workbench.sym.executor import Executor
from workbench.sym.files import load, load_json, load_params, save_params
from workbench.sym.functions import CONTRIB, FUNCTIONS
from workbench.sym.module import SymbolModule
from workbench.sym.naming import NameManager
from workbench.sym.symbol import Symbol

__all__ = [
    "MLP",
    "Executor",
    "Group",
    "NameManager",
    "Symbol",
    "SymbolModule",
    "Variable",
    "chain",
    "contrib",
    "load",
    "load_json",
    "load_params",
    "maximum",
    "minimum",
    "save_params",
    "var",
    "variables",
]
__all__.extend(sorted(FUNCTIONS))

var = Variable
contrib = SimpleNamespace(**CONTRIB, __doc__="The operators of `mx.sym.contrib`.")
globals().update(FUNCTIONS)


def __getattr__(name: str) -> Callable[..., Symbol]:
    """Tells type checkers what the operators are."""
    raise AttributeError(f"wb.sym has no operator or function {name!r}")
