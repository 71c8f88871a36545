"""Write the pickle that PyTorch would, in protocol 2.

Python's pickler imports every name that it writes, and `torch` need not be installed. Writing the
instructions here also means that whatever is saved can be loaded: nothing else is accepted.
"""

from __future__ import annotations

import pickle
import struct
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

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
)
from workbench.formats.unpickling import Global
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.kinds import layout, sparse_coo
from workbench.spec.shapes import Size


class _Call(NamedTuple):
    name: str
    arguments: tuple[Any, ...] = ()
    state: Any = None


class Pickler:
    """`describe` gives the record of a tensor, and None for anything else."""

    def __init__(self, describe: Callable[[Any], Record | None]) -> None:
        self.describe = describe
        # Each storage that was met, with its key. Its bytes are the caller's to write.
        self.storages: dict[StorageRecord, str] = {}
        self._out = bytearray(pickle.PROTO + b"\x02")
        # An object is held here so that its id cannot pass to another.
        self._memo: dict[object, tuple[int, Any]] = {}
        self._path: list[Any] = []

    def dumps(self, value: Any) -> bytes:
        self._write(value)
        return bytes(self._out + pickle.STOP)

    def _write(self, value: Any) -> None:
        kind = type(value)
        if value is None:
            self._out += pickle.NONE
        elif kind is bool:
            self._out += pickle.NEWTRUE if value else pickle.NEWFALSE
        elif kind is int and -(1 << 31) <= value < 1 << 31:
            self._out += pickle.BININT + struct.pack("<i", value)
        elif kind is int:
            # TorchScript's reader takes no fewer than 8 bytes.
            digits = value.to_bytes(max(8, value.bit_length() // 8 + 1), "little", signed=True)
            short = len(digits) < 256
            self._out += pickle.LONG1 if short else pickle.LONG4
            self._out += struct.pack("<B" if short else "<i", len(digits)) + digits
        elif kind is float:
            self._out += pickle.BINFLOAT + struct.pack(">d", value)
        elif kind is str:
            text = value.encode("utf-8", "surrogatepass")
            self._out += pickle.BINUNICODE + struct.pack("<I", len(text)) + text
        elif isinstance(value, np.number | np.bool_ | np.str_) and type(value.item()) is not kind:
            self._write(value.item())  # PyTorch refuses NumPy's types unless it is told otherwise.
        elif (known := self._memo.get(_identity(value))) is not None:
            self._out += pickle.LONG_BINGET + struct.pack("<I", known[0])
        else:
            self._write_object(value)

    def _write_object(self, value: Any) -> None:
        kind = type(value)
        if kind is tuple:
            self._out += pickle.MARK
            self._write_items(value)
            self._out += pickle.TUPLE
        elif kind is list:
            self._out += pickle.EMPTY_LIST
        elif kind is dict:
            self._out += pickle.EMPTY_DICT
        elif kind is Global:
            module, _, name = value.name.rpartition(".")
            self._out += pickle.GLOBAL + f"{module}\n{name}\n".encode()
        elif isinstance(value, dtype):
            self._write(Global(f"torch.{value.name}"))
        elif kind is StorageRecord:
            key = self.storages.setdefault(value, str(len(self.storages)))
            self._write(("storage", _storage_class(value), key, value.location, value.count))
            self._out += pickle.BINPERSID
        else:
            call = self._as_call(value)
            self._write(Global(call.name))
            self._write(call.arguments)
            self._out += pickle.REDUCE
            if call.state is not None:
                self._write(call.state)
                self._out += pickle.BUILD

        # A container is remembered before it is filled, since it may hold itself.
        self._remember(value)
        if kind in (list, dict, OrderedDict) and value:
            self._out += pickle.MARK
            self._write_items(value)
            self._out += pickle.APPENDS if kind is list else pickle.SETITEMS

    def _remember(self, value: Any) -> None:
        number, _ = self._memo.setdefault(_identity(value), (len(self._memo), value))
        self._out += pickle.LONG_BINPUT + struct.pack("<I", number)

    def _write_items(self, container: Any) -> None:
        is_mapping = isinstance(container, dict)
        for key, item in container.items() if is_mapping else enumerate(container):
            if is_mapping:
                self._write(key)
            self._path.append(key)
            self._write(item)
            self._path.pop()

    def _as_call(self, value: Any) -> _Call:
        if isinstance(value, Record):
            return self._rebuilding(value)
        if (record := self.describe(value)) is not None:
            return self._rebuilding(record)
        if type(value) in _PLAIN_CALLS:
            return _PLAIN_CALLS[type(value)](value)
        if isinstance(value, np.dtype) and value.kind in "biufc":
            return _Call("numpy.dtype", *value.__reduce__()[1:])
        if type(value) is np.ndarray and value.dtype.kind in "biufc":
            state = (1, value.shape, value.dtype, False, value.tobytes())
            empty = (Global("numpy.ndarray"), (0,), b"b")
            return _Call("numpy._core.multiarray._reconstruct", empty, state)
        place = "obj" + "".join(f"[{key!r}]" for key in self._path)
        is_module = hasattr(value, "state_dict")
        advice = "Save its state_dict()" if is_module else "Convert it to one of those"
        raise TypeError(
            f"cannot save {place}, a {type(value).__name__}: loading never runs code, so a "
            f"checkpoint holds only tensors, numbers, text, lists, tuples, sets and dicts. {advice}"
        )

    def _rebuilding(self, record: Record) -> _Call:
        hooks: OrderedDict[int, Any] = OrderedDict()
        arguments: tuple[Any, ...]
        match record:
            case TensorRecord(storage=None):
                arguments = (record.dtype, record.shape, record.strides, record.requires_grad)
                return _Call("torch._utils._rebuild_meta_tensor_no_storage", arguments)
            case TensorRecord():
                arguments = (*_view(record), record.requires_grad, hooks)
                return _Call("torch._utils._rebuild_tensor_v2", arguments)
            case QuantizedRecord():
                scheme = (Global("torch.per_tensor_affine"), record.scale, record.zero_point)
                arguments = (*_view(record.integers), scheme, False, hooks)
                return _Call("torch._utils._rebuild_qtensor", arguments)
            case SparseRecord():
                parts = (record.indices, record.values, Size(record.shape), record.is_coalesced)
                return _Call("torch._utils._rebuild_sparse_tensor", (sparse_coo, parts))
            case ParameterRecord():
                arguments = (record.data, record.requires_grad, hooks)
                return _Call("torch._utils._rebuild_parameter", arguments)
            case AttributesRecord():
                name, inner, _ = self._rebuilding(record.owner)
                if isinstance(record.owner, ParameterRecord):
                    return _Call(f"{name}_with_state", (*inner, record.attributes))
                arguments = (Global(name), Global("torch.Tensor"), inner, record.attributes)
                return _Call("torch._tensor._rebuild_from_type_v2", arguments)


_PLAIN_CALLS: dict[type, Callable[[Any], _Call]] = {
    _Call: lambda call: call,
    OrderedDict: lambda value: _Call("collections.OrderedDict", (), vars(value) or None),
    Counter: lambda value: _Call("collections.Counter", (dict(value),)),
    set: lambda value: _Call("__builtin__.set", (list(value),)),
    frozenset: lambda value: _Call("__builtin__.frozenset", (list(value),)),
    complex: lambda value: _Call("__builtin__.complex", (value.real, value.imag)),
    bytes: lambda value: _Call("_codecs.encode", (value.decode("latin1"), "latin1")),
    bytearray: lambda value: _Call("__builtin__.bytearray", (bytes(value),)),
    layout: lambda value: _Call("torch.serialization._get_layout", (str(value),)),
    Size: lambda value: _Call("torch.Size", (tuple(value),)),
    device: lambda value: _Call("torch.device", (str(value),)),
}


def _identity(value: Any) -> object:
    return value.name if type(value) is Global else id(value)


def _view(record: TensorRecord) -> tuple[Any, ...]:
    return record.storage, record.offset, record.shape, record.strides


def _storage_class(storage: StorageRecord) -> Global:
    classes = QUANTIZED_STORAGE_TYPES if storage.is_quantized else STORAGE_TYPES
    return next(Global(f"torch.{name}") for name, type in classes.items() if type is storage.dtype)
