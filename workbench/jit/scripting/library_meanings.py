"""What the library's own objects mean in a script. Source given as text can reach no others."""

from __future__ import annotations

import builtins
import functools
import math
import warnings
from types import ModuleType
from typing import Any

from workbench.jit import operators, types
from workbench.jit.language import meanings
from workbench.jit.language.meanings import Constant, Definition, Intrinsic, Meaning, Namespace, Op
from workbench.jit.language.statements import GRAD_MODES
from workbench.jit.operators.forms import op_forms
from workbench.jit.operators.operator_registry import PUBLIC_API
from workbench.jit.scripting import marks
from workbench.jit.types import TENSOR, Type
from workbench.nn import functional
from workbench.nn.arguments import narrowed, one_each, widened, with_names
from workbench.nn.teaching.losses import warn_if_paired
from workbench.ops.composites import holds, paired, unnamed
from workbench.spec import devices
from workbench.spec.dtypes import HALVES
from workbench.spec.spec import describe
from workbench.tensor import Tensor

_SPECIAL: dict[int, Meaning] = {
    **{id(getattr(PUBLIC_API, name)): Intrinsic(name) for name in GRAD_MODES},
    **{id(getattr(marks, name)): Intrinsic(name) for name in ("annotate", "is_scripting", "fork")},
    id(marks.isinstance): Intrinsic("isinstance"),
    id(marks.wait): Op("aten::wait"),
    id(Tensor): TENSOR,
    id(devices.device): types.DEVICE,
}


def is_library(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] == "workbench"


def is_constant(item: Any) -> bool:
    item = operators.encode(item)
    if isinstance(item, tuple):
        return not hasattr(item, "_fields") and all(map(is_constant, item))
    return type(item) in (bool, int, float, complex, str, type(None), devices.device)


def library_meaning(thing: Any) -> Meaning | None:
    """The meaning of an op, a built-in or a constant: all that source given as text can reach."""
    if id(thing) in _SPECIAL:
        return _SPECIAL[id(thing)]
    if is_constant(thing):
        return Constant(thing)
    name = getattr(thing, "__name__", "") if callable(thing) else ""
    if name and getattr(builtins, name, None) is thing:
        return meanings.builtin(name)
    if name == "is_tracing" and is_library(thing):
        return Intrinsic(name)
    form = operators.script_form(thing)
    if form is None:
        return None
    return Op(form) if isinstance(form, str) else wrap_form(form)


@functools.cache
def wrap_form(function: Any) -> Definition:
    """A function of the library, to be compiled in the place of each call."""
    from workbench.jit.scripting.resolver import LibraryResolver

    return LibraryResolver().definition(function)


def _one_each(value: Any, count: int, argument: str) -> list[int]:
    sizes = [value] if isinstance(value, int) else list(value)
    if len(sizes) not in (1, count):
        raise RuntimeError(f"expected {argument} to be one integer or {count}, but got {sizes}")
    return sizes * (count // len(sizes))


def _holds(condition: Any) -> bool:
    return bool(condition.all())


def _widened(tensor: Tensor) -> Tensor:
    return tensor.float() if tensor.dtype in HALVES else tensor


def _narrowed(result: Tensor, *operands: Tensor) -> Tensor:
    is_half = operands[0].dtype in HALVES
    for each in operands[1:]:
        is_ignored = each.dim() == 0 or not each.is_floating_point()
        is_half = is_half and (is_ignored or each.dtype == operands[0].dtype)
    return result.type_as(operands[0]) if is_half else result


# Helpers that look at what only Python has, such as the properties of a dtype.
_SUBSTITUTES = {one_each: _one_each, holds: _holds, widened: _widened, narrowed: _narrowed}


def helper_meaning(function: Any) -> Meaning:
    """A function that the library's own code calls. A script has no names and gives no advice."""
    if function in (unnamed, with_names, paired, describe):
        return Intrinsic("first_argument")
    if function in (warnings.warn, warn_if_paired):
        return Intrinsic("nothing")
    return wrap_form(_SUBSTITUTES.get(function, function))


def op_space(space: str) -> Namespace:
    return Namespace(f"ops.{space}", lambda name: Op(f"{space}::{name}"))


OPS = Namespace("ops", op_space)
_OPEN_MODULES = {
    *(f"workbench.{name}" for name in ("nn", "linalg", "fft", "special", "jit")),
    *(f"workbench.nn.{name}" for name in ("functional", "utils", "utils.rnn")),
}


def library_space(module: ModuleType) -> Namespace:
    """`torch`, `F` or `math`, for source given as text."""

    def find(name: str) -> Meaning | None:
        if f"{module.__name__}.{name}" in _OPEN_MODULES:
            return library_space(getattr(module, name))
        if module is PUBLIC_API and name == "ops":
            return OPS
        public = module.__all__ if module is PUBLIC_API.jit else vars(module)
        is_there = name in public and not name.startswith("_")
        found = library_meaning(getattr(module, name)) if is_there else None
        is_op = module is PUBLIC_API and operators.exists(f"aten::{name}")
        # A few functions, such as `stft`, do more than the op of their name.
        is_op = is_op and not isinstance(found, Constant | Type) and name not in op_forms.FUNCTIONS
        return Op(f"aten::{name}") if is_op else found

    return Namespace(module.__name__, find)


def text_meaning(name: str) -> Meaning | None:
    """A name that source given as text has not defined."""
    if name in ("torch", "wb", "workbench"):
        return library_space(PUBLIC_API)
    if name in ("F", "math"):
        return library_space(math if name == "math" else functional)
    return OPS if name == "ops" else serialized_meaning(name)


def serialized_meaning(name: str) -> Meaning | None:
    if name in ("annotate", "unchecked_cast", "uninitialized", "fork"):
        return Intrinsic(name)
    return Constant(float(name)) if name in ("inf", "nan") else meanings.builtin(name)
