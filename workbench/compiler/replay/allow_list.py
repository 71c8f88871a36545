"""The code and the objects that have no effects, and read no state, that a trace cannot see."""

from __future__ import annotations

import builtins
import collections
import functools
import itertools
import math
import operator
import types
import typing
from abc import ABCMeta
from enum import EnumType

import numpy as np

from workbench.core.call_sites import LIBRARY_FOLDER

_BUILTINS = """
abs all any bool callable complex dict divmod enumerate filter float frozenset int isinstance
issubclass iter len list map max min next object pow range reversed round set slice sorted str sum
super tuple type zip NotImplemented
"""
_CONTAINERS = (collections.OrderedDict, collections.defaultdict, collections.deque)
# Classes written in C whose instances hold nothing but items and attributes.
TRANSPARENT_BASES = (object, tuple, list, dict, *_CONTAINERS, types.SimpleNamespace, typing.Generic)
_PURE = [
    *(getattr(builtins, name) for name in _BUILTINS.split()),
    *(x for module in (math, itertools) for name, x in vars(module).items() if name[0] != "_"),
    *(getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "matmul", "getitem")),
    *TRANSPARENT_BASES,
    *(functools.partial, functools.reduce, tuple.__new__),
]
_PURE_IDS = set(map(id, _PURE))
_FIELD = type(collections.namedtuple("Record", "field").field)  # type: ignore[attr-defined]
_DESCRIPTORS = (types.MemberDescriptorType, _FIELD)
_WRITTEN_IN_C = (
    *(types.BuiltinFunctionType, types.MethodDescriptorType, types.WrapperDescriptorType),
    *(types.ClassMethodDescriptorType, types.GetSetDescriptorType),
)


def is_pure(value: object) -> bool:
    """Whether it is code written in C whose result follows from its arguments alone."""
    if isinstance(value, type) and issubclass(value, np.number | BaseException):
        return value.__module__ in ("builtins", "numpy")
    if isinstance(value, np.ufunc):  # Not one from `frompyfunc`, which may call anything.
        return vars(np).get(value.__name__) is value
    return id(value) in _PURE_IDS or isinstance(value, _DESCRIPTORS)


def is_written_in_python(kind: type) -> bool:
    """If so, whatever its instances do can be watched, and whatever they hold can be read."""
    # A guard keeps its object alive, which a destructor would show.
    if type(kind) not in (type, ABCMeta, EnumType) or hasattr(kind, "__del__"):
        return False
    members = (
        member
        for base in kind.__mro__
        if base not in TRANSPARENT_BASES
        for name, member in vars(base).items()
        if name not in ("__dict__", "__weakref__", "__hash__", "_new_member_")
    )
    return not any(isinstance(member, _WRITTEN_IN_C) for member in members)


_HARMLESS_DUNDERS = {"__class__", "__init__", "__call__", "__len__", "__getitem__"}
# These show how a tensor is stored or recorded, or lead to objects that no name leads to.
_REVEALING = """
_base _version _storage _address _node _grad _leaf grad_fn retains_grad storage untyped_storage
is_set_to is_shared is_pinned share_memory_ set_ resize_ resize_as_ format format_map mro
"""


def is_harmless_attribute(name: str) -> bool:
    if name.startswith("__") and name.endswith("__"):
        return name in _HARMLESS_DUNDERS
    is_frame = name in ("gi_frame", "cr_frame", "ag_frame", "tb_frame")
    return not is_frame and name not in _REVEALING.split()


# Where a program may call into the library: files and folders, or functions in a file.
_ENTRIES = (
    *("ops/", "linalg/", "fft/", "signal/", "special.py", "distributions/", "tensor.py"),
    *("nn/functional/", "nn/modules/", "nn/init.py", "nn/utils/", "nn/parameter.py", "spec/"),
    *("autograd/function", "core/dispatch.py", "core/differentiation.py", "core/grad_mode.py"),
    *("core/inference.py", "core/pytree.py", "core/constructors.py", "__init__.py"),
    *("func/", "autograd/forward_ad.py", "autograd/tangent", "autograd/batched.py"),
    *("autograd/__init__.py", "modes.py:scope.", "optim/optimizer.py:Optimizer.zero_grad"),
    *("compiler/function.py:CompiledFunction.__", "compiler/control.py:is_compiling"),
    *("compiler/frontend.py:_compiled_module.", "compiler/splitting.py:Carrier."),
    *("amp/autocast_mode.py", "amp/cuda.py", "core/default_device.py", "nn/parallel/data_parallel"),
    "amp/grad_scaler.py:GradScaler.scale",
)
# What else may run below those.
_INTERNALS = ("nn/arguments.py", "nn/teaching/", "optim/", "amp/")
# The machinery beneath the ops, which the compiler is built from too.
_MACHINERY = ("core/", "kernels/", "spec/", "compiler/", "modes.py", "system.py")
_SETTINGS = ("set_default_", "set_autocast_", "state_dict", "register_", "retain_grad")


@functools.cache
def may_run(file: str, function: str, is_entry: bool) -> bool:
    """Whether a function of the library may run, called by the program or else by the library."""
    name = f"{file.removeprefix(LIBRARY_FOLDER)}:{function}".replace("\\", "/")
    if function.endswith(("__del__", "<module>")):
        return True
    if name.startswith("core/generator.py"):
        return not is_entry and function in ("Generator._next_key", "_key")
    if is_entry:
        return name.startswith(_ENTRIES) and not any(word in function for word in _SETTINGS)
    return name.startswith((*_ENTRIES, *_INTERNALS, *_MACHINERY))


def is_patchable(file: str) -> bool:
    """Whether it holds layers, ops or the like, whose callees a program may well replace."""
    return not file.removeprefix(LIBRARY_FOLDER).replace("\\", "/").startswith(_MACHINERY)


def describe(kind: type) -> str:
    is_code = issubclass(kind, (*_WRITTEN_IN_C, types.MethodWrapperType))
    return "code that cannot be watched" if is_code else f"of the class {kind.__name__}"
