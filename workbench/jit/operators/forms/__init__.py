"""How a call of the library's Python API is written with aten's operators.

Most functions are an operator of the same name. The others have a *form*: a function with the same
signature, in the part of Python that scripts use. The compiler inlines it; the tracer runs it.
"""

from __future__ import annotations

import builtins
import math
from functools import cache
from typing import Any

import workbench as wb
from workbench.jit.operators.forms import functions, layers, losses, methods, pooling
from workbench.jit.operators.namespace import NamedOperator
from workbench.jit.operators.table import exists
from workbench.jit.types import DEVICE, TENSOR, Type

BUILTINS = {
    **{name: f"aten::{name.title()}" for name in ("int", "float", "bool", "complex")},
    **{name: f"prim::{name}" for name in ("abs", "min", "max")},
    **{name: f"aten::{name}" for name in ("str", "len", "round", "sorted", "list", "dict", "sum")},
    **{name: f"aten::{name}" for name in ("any", "all", "pow", "divmod", "hash")},
    **{name: f"aten::{name}" for name in ("ord", "chr", "hex", "oct", "bin")},
}
_ATTRIBUTES = {
    "shape": "aten::size",
    "ndim": "aten::dim",
    "T": "aten::numpy_T",
    "H": "aten::matrix_H",
    **{name: f"aten::{name}" for name in ("mT", "mH", "real", "imag", "is_leaf", "retains_grad")},
}


def _operator(name: str) -> str | None:
    return f"aten::{name}" if exists(f"aten::{name}") else None


@cache
def _forms() -> dict[Any, Any]:
    """By the function that a program calls. Of two entries for one function, the later counts."""
    found: dict[Any, Any] = {}
    for space, prefix, written in [
        (wb.Tensor, "", methods.FORMS),
        (wb.special, "special_", {}),
        (wb.fft, "fft_", {}),
        (wb.linalg, "linalg_", {}),
        (wb, "", functions.FORMS),
        (wb.nn.functional, "", layers.FORMS | losses.FORMS | pooling.FORMS),
        (wb.nn.utils.rnn, "", {}),
        (math, "", {"remainder": "aten::mathremainder"}),
    ]:
        # A function's own name comes after its aliases.
        members = [(name, each) for name, each in vars(space).items() if callable(each)]
        for name, member in sorted(members, key=lambda m: m[0] == getattr(m[1], "__name__", "")):
            if form := written.get(name) or _operator(prefix + name):
                found[member] = form
    return found | {getattr(builtins, name): operator for name, operator in BUILTINS.items()}


def script_form(function: object) -> Any:
    """The name of the operator that `function` is, or a form to compile in its place, or None."""
    if isinstance(function, NamedOperator):
        return function.name
    try:
        return _forms().get(function)
    except TypeError:  # It cannot be hashed, so it is none of ours.
        return None


def method_form(owner: Type, name: str) -> Any:
    """The same for `value.name(...)`. The value is the first argument."""
    return (methods.FORMS.get(name) if owner == TENSOR else None) or _operator(name)


def attribute_form(owner: Type, name: str) -> str | None:
    """The operator that gives `value.name`, if that is not a method."""
    if owner == DEVICE:
        return f"prim::{name}" if name in ("type", "index") else None
    if owner != TENSOR or name in ("abs", "min", "max", "type", "index"):
        return None
    return _ATTRIBUTES.get(name) or (f"prim::{name}" if exists(f"prim::{name}") else None)
