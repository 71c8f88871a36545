"""The allow-list: the names that any checkpoint may use, and the code of ours that stands for them.

Here are PyTorch's. `standard.py` has Python's, and `arrays.py` NumPy's.
"""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any, TypeAlias

from workbench.formats.arrays import NUMPY
from workbench.formats.errors import FormatError
from workbench.formats.objects import Global, Inert, StaysInert, attributes_in, expect, refuse_inert
from workbench.formats.records import (
    STORAGE_TYPES,
    AttributesRecord,
    CompressedRecord,
    ParameterRecord,
    QuantizedRecord,
    Record,
    SparseRecord,
    TensorRecord,
    are_extents,
)
from workbench.formats.standard import STANDARD
from workbench.spec import dtypes, kinds
from workbench.spec.devices import device
from workbench.spec.shapes import Size

Build: TypeAlias = Callable[[Record], Any]


def _size(sizes: Any) -> Size:
    return Size(expect(size, int) for size in expect(sizes, tuple, list))


def _device(type: Any, index: Any = None) -> device:
    try:
        return device(expect(type, str), expect(index, int, NoneType))
    except RuntimeError as error:
        raise StaysInert(str(error)) from None


def _layout(name: Any) -> kinds.layout:
    if expect(name, str).removeprefix("torch.") not in kinds.layout.__members__:
        raise StaysInert("workbench has no such layout")
    return kinds.layout[name.removeprefix("torch.")]


_GLOBALS = [
    Global("torch.Size", _size, value=Size),
    Global("torch.device", _device, value=device),
    Global("torch.serialization._get_layout", _layout),
    Global("torch.torch_version.TorchVersion", lambda text: expect(text, str)),
    *(Global(f"torch.{name}") for name in STORAGE_TYPES),
]
_WORDS = (*dtypes.ALL, *dtypes.RARE, *kinds.QUANTIZED.values(), *kinds.qscheme)
_PLAIN = {
    **STANDARD,
    **NUMPY,
    **{each.name: each for each in _GLOBALS},
    **{f"torch.{word.name}": word for word in _WORDS},
}
_OTHER_SPELLINGS = {
    "numpy.core.": "numpy._core.",
    "pathlib._local.": "pathlib.",
    "torch.cuda.": "torch.",
}


def usual_spelling(name: str) -> str:
    for other, usual in _OTHER_SPELLINGS.items():
        name = usual + name.removeprefix(other) if name.startswith(other) else name
    return name


def refuse(name: str) -> Any:
    raise FormatError(f"the file refers to {name[:200]}, which is not on the allow-list")


def find_allowed(name: str, build: Build, find_other: Callable[[str], Any] = refuse) -> Any:
    """What a name in a pickle stands for. Each tensor's record will go through `build`."""
    name = usual_spelling(name)
    if name in _REBUILDERS:
        return Global(name, partial(_REBUILDERS[name], build))
    return _PLAIN[name] if name in _PLAIN else find_other(name)


def _flag(value: Any) -> bool:
    return bool(expect(value, bool, int, NoneType))


def _view(
    type: Any, storage: Any, offset: Any, shape: Any, strides: Any, *more: Any
) -> TensorRecord:
    """In newer files there is `more`: `requires_grad`, hooks and flags."""
    requires_grad, _, flags, *_ = *more, None, None, None
    flags = expect(flags, dict, NoneType) or {}
    if storage is None:
        raise ValueError("a tensor lacks its storage")
    facts = map(_flag, (requires_grad, flags.get("conj"), flags.get("neg")))
    return TensorRecord(storage, type, offset, shape, strides, *facts)


def rebuild_tensor(build: Build, *arguments: Any) -> Any:
    """A tensor of its storage's dtype."""
    return build(_view(None, *arguments))


def _untyped_tensor(build: Build, *arguments: Any) -> Any:
    """The newer dtypes have no class of storage, so they come as an argument."""
    return build(_view(expect(arguments[6], dtypes.dtype), *arguments[:6], *arguments[7:]))


def _meta_tensor(build: Build, type: Any, shape: Any, strides: Any, requires_grad: Any) -> Any:
    type = expect(type, dtypes.dtype)
    return build(TensorRecord(None, type, 0, shape, strides, _flag(requires_grad)))


def _quantized(build: Build, *arguments: Any) -> Any:
    scheme, scale, zero_point, *axis = expect(arguments[4], tuple)
    if expect(scheme, kinds.qscheme) is kinds.per_tensor_affine:
        grid = expect(scale, float), expect(zero_point, int), None
    else:
        grid = scale, zero_point, expect(axis[0], int)
    return build(QuantizedRecord(_view(None, *arguments[:4]), *grid))


def _sparse(build: Build, layout: Any, parts: Any) -> Any:
    for part in expect(parts, tuple):
        refuse_inert(part)
    is_compressed = expect(layout, kinds.layout) is not kinds.sparse_coo
    shape = expect(parts[2 + is_compressed], Size, tuple)
    if not are_extents(shape):
        raise FormatError(f"a sparse tensor has the impossible shape {reprlib.repr(shape)}")
    if is_compressed:
        return build(CompressedRecord(layout, parts[0], parts[1], parts[2], tuple(shape)))
    return build(SparseRecord(parts[0], parts[1], tuple(shape), any(map(_flag, parts[3:]))))


def _parameter(build: Build, data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Any:
    refuse_inert(data)
    parameter = build(ParameterRecord(data, _flag(requires_grad)))
    return build(AttributesRecord(parameter, attributes_in(state)))


def _from_type(build: Build, rebuild: Any, kind: Any, arguments: Any, state: Any) -> Any:
    """A tensor with attributes, or of a subclass."""
    name = expect(rebuild, Inert).class_name
    if name == "torch._tensor._rebuild_from_type_v2":
        raise ValueError("a tensor is wrapped twice")
    if name not in _REBUILDERS:
        refuse_inert(rebuild)
    tensor = _REBUILDERS[name](build, *expect(arguments, tuple))
    return build(AttributesRecord(tensor, attributes_in(state), kind))


_REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": rebuild_tensor,
    "torch._utils._rebuild_tensor_v2": rebuild_tensor,
    "torch._utils._rebuild_tensor_v3": _untyped_tensor,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_qtensor": _quantized,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _from_type,
}
