"""The allow-list: every name that a checkpoint may use, and the code of ours that stands for it."""

from __future__ import annotations

import re
import reprlib
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from workbench.formats.errors import FormatError
from workbench.formats.records import (
    QUANTIZED_STORAGE_TYPES,
    STORAGE_TYPES,
    AttributesRecord,
    ParameterRecord,
    QuantizedRecord,
    Record,
    SparseRecord,
    StorageRecord,
    TensorRecord,
    are_extents,
)
from workbench.formats.unpickling import Global, Unfinished, as_keys, call, expect
from workbench.spec import dtypes, kinds
from workbench.spec.devices import device
from workbench.spec.shapes import Size

Build: TypeAlias = Callable[[Record], Any]


def _ordered_dict(pairs: Any = ()) -> OrderedDict[Any, Any]:
    keys = as_keys([expect(pair, list, tuple)[0] for pair in expect(pairs, list, tuple)])
    return OrderedDict(zip(keys, [pair[1] for pair in pairs], strict=True))


def _encode(text: Any, encoding: Any) -> bytes:
    if encoding != "latin1":
        raise ValueError("bytes must be stored as latin1")
    return bytes(expect(text, str), "latin1")


def _size(sizes: Any) -> Size:
    return Size(expect(size, int) for size in expect(sizes, tuple, list))


def _layout(name: Any) -> kinds.layout:
    if expect(name, str) not in ("torch.strided", "torch.sparse_coo"):
        raise FormatError(f"a tensor has the layout {name}; only sparse_coo is supported")
    return kinds.layout[name.removeprefix("torch.")]


def _numpy_dtype(code: Any, *flags: Any) -> Unfinished:
    if not re.fullmatch(r"[biufc]\d{1,2}", expect(code, str)):
        raise FormatError(f"NumPy values must be numbers, but these have the type code {code!r}")
    return Unfinished(lambda state: np.dtype(code).newbyteorder(expect(state[1], str)))


def _numpy_array(data: Any, type: Any, shape: Any, order: Any = "C") -> Any:
    if not isinstance(type, np.dtype) or not are_extents(shape):
        raise ValueError("a NumPy array lacks its dtype or shape")
    flat = np.frombuffer(expect(data, bytes, bytearray), type)
    return flat.reshape(shape, order=order).copy("K")


def _numpy_array_from_state(state: Any) -> Any:
    _, shape, type, is_fortran, data = expect(state, tuple)
    return _numpy_array(data, type, shape, "F" if is_fortran else "C")


_CALLS: dict[str, Callable[..., Any]] = {
    "builtins.set": lambda items=(): set(as_keys(expect(items, list, tuple))),
    "builtins.frozenset": lambda items=(): frozenset(as_keys(expect(items, list, tuple))),
    "builtins.complex": lambda real, imag: complex(expect(real, float), expect(imag, float)),
    "builtins.bytes": lambda: b"",
    "builtins.bytearray": lambda data=b"": bytearray(expect(data, bytes)),
    "_codecs.encode": _encode,
    "collections.OrderedDict": _ordered_dict,
    "collections.Counter": lambda counts: Counter(expect(counts, dict)),
    "torch.Size": _size,
    "torch.device": lambda type, index=None: device(
        expect(type, str), index and expect(index, int)
    ),
    "torch.serialization._get_layout": _layout,
    "numpy.dtype": _numpy_dtype,
    "numpy._core.multiarray.scalar": lambda type, data: _numpy_array(data, type, ())[()],
    "numpy._core.multiarray._reconstruct": lambda *_: Unfinished(_numpy_array_from_state),
    "numpy._core.numeric._frombuffer": _numpy_array,
}
# These are only ever passed as arguments.
_TAGS = [
    *(f"torch.{name}" for name in (*STORAGE_TYPES, *QUANTIZED_STORAGE_TYPES)),
    *("torch.Tensor", "torch.per_tensor_affine", "torch.per_channel_affine", "numpy.ndarray"),
]
_PLAIN = {
    **{name: Global(name, function) for name, function in _CALLS.items()},
    **{name: Global(name) for name in _TAGS},
    **{f"torch.{type.name}": type for type in (*dtypes.ALL, *kinds.QUANTIZED.values())},
}
_FORMER_NAMES = {
    "__builtin__.": "builtins.",
    "numpy.core.": "numpy._core.",
    "torch.cuda.": "torch.",
}


def find_allowed(name: str, build: Build) -> Any:
    """What a name in a pickle stands for. Each tensor's record will go through `build`."""
    for old, new in _FORMER_NAMES.items():
        name = new + name.removeprefix(old) if name.startswith(old) else name
    if name in _PLAIN:
        return _PLAIN[name]
    if name in _REBUILDERS:
        return Global(name, partial(_REBUILDERS[name], build))
    if name == "torch._utils._rebuild_tensor_v3":
        raise FormatError("a tensor has a dtype that workbench lacks, such as uint16 or float8")
    raise FormatError(
        f"the file refers to {name[:200]}, which is not on the allow-list. Loading never runs "
        "code from a file, so a checkpoint may hold only tensors and plain data: where it was "
        "made, save `model.state_dict()` and not the model"
    )


def _view(storage: Any, offset: Any, shape: Any, strides: Any, **flags: bool) -> TensorRecord:
    expect(storage, StorageRecord)
    return TensorRecord(storage, storage.dtype, offset, shape, strides, **flags)


def _tensor(build: Build, *arguments: Any) -> Any:
    """The arguments are a view's four, then in newer files `requires_grad`, hooks and flags."""
    view, (requires_grad, _, flags, *_) = arguments[:4], (*arguments[4:], None, None, None)
    flags = expect(flags or {}, dict)
    record = _view(
        *view,
        requires_grad=bool(requires_grad),
        is_conjugated=bool(flags.get("conj")),
        is_negated=bool(flags.get("neg")),
    )
    return build(record)


def _meta_tensor(build: Build, type: Any, shape: Any, strides: Any, requires_grad: Any) -> Any:
    type = expect(type, dtypes.dtype)
    return build(TensorRecord(None, type, 0, shape, strides, bool(requires_grad)))


def _quantized(build: Build, *arguments: Any) -> Any:
    scheme, *parameters = expect(arguments[4], tuple)
    if expect(scheme, Global).name != "torch.per_tensor_affine":
        raise FormatError("a tensor is quantized per channel; only one scale for all is supported")
    scale, zero_point = parameters
    integers = _view(*arguments[:4])
    return build(QuantizedRecord(integers, expect(scale, float), expect(zero_point, int)))


def _sparse(build: Build, layout: Any, parts: Any) -> Any:
    if layout is not kinds.sparse_coo:
        raise ValueError("a sparse tensor lacks its layout")
    indices, values, shape, *is_coalesced = expect(parts, tuple)
    if not are_extents(shape):
        raise FormatError(f"a sparse tensor has the impossible shape {reprlib.repr(shape)}")
    return build(SparseRecord(indices, values, tuple(shape), any(is_coalesced)))


def _parameter(build: Build, data: Any, requires_grad: Any, hooks: Any, state: Any = None) -> Any:
    return _with_attributes(build, build(ParameterRecord(data, bool(requires_grad))), state)


def _from_type(build: Build, rebuild: Any, type: Any, arguments: Any, state: Any) -> Any:
    if expect(rebuild, Global).name == "torch._tensor._rebuild_from_type_v2":
        raise ValueError("a tensor is wrapped twice")
    return _with_attributes(build, call(rebuild, arguments), state)


def _with_attributes(build: Build, owner: Any, state: Any) -> Any:
    return build(AttributesRecord(owner, expect(state, dict))) if state else owner


_REBUILDERS: dict[str, Callable[..., Any]] = {
    "torch._utils._rebuild_tensor": _tensor,
    "torch._utils._rebuild_tensor_v2": _tensor,
    "torch._utils._rebuild_meta_tensor_no_storage": _meta_tensor,
    "torch._utils._rebuild_qtensor": _quantized,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._tensor._rebuild_from_type_v2": _from_type,
}
