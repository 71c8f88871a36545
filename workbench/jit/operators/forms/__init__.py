"""How a call of the library's Python API is written with aten's operators.

A function's *form* is one of three things:

- the name of an operator, if that takes the same arguments, as most do;
- the function's own body, if it is a composite of other functions that have forms;
- a function with the same signature that calls operators, which `derive` makes.

The compiler inlines a form's source, and the tracer runs it.
"""

from __future__ import annotations

import builtins
import inspect
import math
from functools import cache
from typing import Any

from workbench import fft, linalg, special
from workbench.jit.operators.forms import layer_forms, op_forms, recurrent_forms
from workbench.jit.operators.forms.derivation import derive
from workbench.jit.operators.namespace import NamedOperator
from workbench.jit.operators.operator_registry import PUBLIC_API
from workbench.jit.operators.operator_table import exists
from workbench.jit.types import DEVICE, TENSOR, Type
from workbench.nn import functional as F
from workbench.nn.utils import rnn
from workbench.tensor import Tensor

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
# Scripts compile these from their own source, so it must stay within the script language.
_COMPOSITES = {
    Tensor: "bfloat16 bool byte cdouble cfloat char double float half int long short",
    F: """dropout1d dropout3d gaussian_nll_loss gumbel_softmax local_response_norm log_softmax
        lp_pool1d lp_pool2d lp_pool3d max_unpool1d max_unpool2d max_unpool3d
        multi_head_attention_forward softmax softmin softsign tanhshrink
        triplet_margin_with_distance_loss upsample upsample_bilinear upsample_nearest""",
    rnn: "pack_sequence",
}


def _operator(name: str) -> str | None:
    return f"aten::{name}" if exists(f"aten::{name}") else None


@cache
def _forms() -> dict[Any, Any]:
    """By the function that a program calls. Of two entries for one function, the later counts."""
    found = dict(recurrent_forms.METHODS)
    for space, prefix, targets in [
        (Tensor, "", op_forms.METHODS),
        (special, "special_", {}),
        (fft, "fft_", {}),
        (linalg, "linalg_", {}),
        (PUBLIC_API, "", op_forms.FUNCTIONS),
        (F, "", layer_forms.FUNCTIONS),
        (rnn, "", layer_forms.SEQUENCES),
        (math, "", {}),
    ]:
        composites = _COMPOSITES.get(space, "").split()
        # A function's own name comes after its aliases.
        members = [(name, each) for name, each in vars(space).items() if callable(each)]
        for name, member in sorted(members, key=lambda m: m[0] == getattr(m[1], "__name__", "")):
            if name in composites:
                form = inspect.unwrap(member)
            elif name in targets:
                form = derive(member, targets[name])
            elif (form := _operator(prefix + name)) is None:
                continue
            # A method, or one of the library's modules, may have an op without its public wrapper.
            found[member] = found[inspect.unwrap(member)] = form
    found |= {math.remainder: "aten::mathremainder", math.prod: op_forms.product}
    found[Tensor.type] = op_forms.type
    return found | {getattr(builtins, name): operator for name, operator in BUILTINS.items()}


def script_form(function: object) -> Any:
    """The form of `function`, or None."""
    if isinstance(function, NamedOperator):
        return function.name
    try:
        return _forms().get(function)
    except TypeError:  # It cannot be hashed, so it is none of ours.
        return None


def method_form(owner: Type, name: str) -> Any:
    """The same for `value.name(...)`. The value is the first argument."""
    is_tensor_method = owner == TENSOR and not name.startswith("_")
    form = script_form(vars(Tensor).get(name)) if is_tensor_method else None
    return form if callable(form) else _operator(name) or form


def attribute_form(owner: Type, name: str) -> str | None:
    """The operator that gives `value.name`, if that is not a method."""
    if owner == DEVICE:
        return f"prim::{name}" if name in ("type", "index") else None
    if owner != TENSOR or name in ("abs", "min", "max", "type", "index"):
        return None
    return _ATTRIBUTES.get(name) or (f"prim::{name}" if exists(f"prim::{name}") else None)
