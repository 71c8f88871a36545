"""Write the pickle that PyTorch would, in protocol 2.

Python's pickler imports every name that it writes, and `torch` need not be installed.
"""

from __future__ import annotations

import copyreg
import pickle
import struct
from collections import OrderedDict
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from workbench.formats.instances import find_imported
from workbench.formats.objects import Call, Global, Inert
from workbench.formats.records import (
    STORAGE_TYPES,
    AttributesRecord,
    CompressedRecord,
    ParameterRecord,
    QuantizedRecord,
    Record,
    SparseRecord,
    StorageRecord,
    TensorRecord,
)
from workbench.formats.standard import module_of
from workbench.spec import kinds
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Size


class Pickler:
    """`describe` gives a record, name or call to write in place of a value, or else None."""

    def __init__(self, describe: Callable[[Any], Record | Global | Call | None]) -> None:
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
        elif _has_python_twin(value):
            self._write(value.item())  # PyTorch refuses NumPy's types unless it is told otherwise.
        elif (known := self._memo.get(_identity(value))) is not None:
            self._out += pickle.LONG_BINGET + struct.pack("<I", known[0])
        else:
            self._write_object(value)

    def _write_object(self, value: Any) -> None:
        kind, state, contents = type(value), None, None
        if kind is tuple:
            self._out += pickle.MARK
            self._write_items(value)
            self._out += pickle.TUPLE
        elif kind in (list, dict):
            self._out += pickle.EMPTY_LIST if kind is list else pickle.EMPTY_DICT
            contents = value
        elif isinstance(form := self._form(value), Global):
            module, _, name = form.name.rpartition(".")
            self._out += pickle.GLOBAL + f"{module}\n{name}\n".encode()
        elif isinstance(form, StorageRecord):
            key = self.storages.setdefault(form, str(len(self.storages)))
            self._write(("storage", _storage_class(form), key, form.location, form.count))
            self._out += pickle.BINPERSID
        else:
            function, arguments, state, contents, is_new = form
            self._write(Global(function) if type(function) is str else function)
            self._write(arguments)
            self._out += pickle.NEWOBJ if is_new else pickle.REDUCE

        # An object is remembered before it is filled, since it may hold itself.
        self._remember(value)
        if contents:
            self._out += pickle.MARK
            self._write_items(contents)
            self._out += pickle.APPENDS if type(contents) is list else pickle.SETITEMS
        if state is not None:
            self._write(state)
            self._out += pickle.BUILD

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

    def _form(self, value: Any) -> Global | StorageRecord | Call:
        try:
            form = value if isinstance(value, Global | Call | Record) else None
            form = form or _own_form(value) or self.describe(value) or reduced(value)
        except (TypeError, pickle.PicklingError) as error:
            place = "obj" + "".join(f"[{key!r}]" for key in self._path)
            raise TypeError(f"cannot save {place}, a {type(value).__name__}: {error}") from None
        return form if isinstance(form, Global | StorageRecord | Call) else _rebuilding(form)


def _has_python_twin(value: Any) -> bool:
    is_scalar = isinstance(value, np.number | np.bool_ | np.str_)
    return is_scalar and value.dtype.kind != "m" and type(value.item()) is not type(value)


def _identity(value: Any) -> object:
    return value.name if type(value) is Global else id(value)


def _own_form(value: Any) -> Global | Call | None:
    if isinstance(value, dtype | kinds.qscheme):
        return Global(f"torch.{value.name}")
    form = FORMS.get(type(value))
    return form(value) if form else None


FORMS: dict[type, Callable[[Any], Global | Call]] = {
    bytes: lambda value: Call("_codecs.encode", (value.decode("latin1"), "latin1")),
    bytearray: lambda value: Call("builtins.bytearray", (bytes(value),)),
    kinds.layout: lambda value: Call("torch.serialization._get_layout", (str(value),)),
    Size: lambda value: Call("torch.Size", (tuple(value),)),
    device: lambda value: Call("torch.device", (str(value),)),
    Inert: lambda value: (
        _named(value._module, value._qualname) if value.args is None else value._as_call()
    ),
}


def _named(module: str, qualname: str) -> Global | Call:
    outer, _, name = qualname.rpartition(".")
    return Call(getattr, (_named(module, outer), name)) if outer else Global(f"{module}.{name}")


def reduced(value: Any) -> Global | Call:
    """What Python's pickler would write."""
    if isinstance(value, type | FunctionType):
        module, qualname = module_of(value), value.__qualname__
        if find_imported(f"{value.__module__}.{qualname}") is None:
            raise TypeError(f"{qualname} is saved by its name, so define it at a file's top level")
        return _named(module, qualname)
    reduce = copyreg.dispatch_table.get(type(value))
    parts: Any = reduce(value) if reduce else value.__reduce_ex__(2)
    if isinstance(parts, str):
        return _named(pickle.whichmodule(value, parts), parts)  # type: ignore[attr-defined]
    function, arguments, state, items, pairs, setter, *_ = parts + (None,) * 4
    if setter is not None:
        raise TypeError("its __reduce__ gives a function to set its state with")
    contents = list(items) if items is not None else None if pairs is None else dict(pairs)
    if function is copyreg.__newobj__:  # type: ignore[attr-defined]
        return Call(arguments[0], arguments[1:], state, contents, is_new=True)
    return Call(function, arguments, state, contents)


def _rebuilding(record: Record) -> Call:
    hooks: OrderedDict[int, Any] = OrderedDict()
    arguments: tuple[Any, ...]
    match record:
        case TensorRecord(storage=None):
            arguments = (record.dtype, record.shape, record.strides, record.requires_grad)
            return Call("torch._utils._rebuild_meta_tensor_no_storage", arguments)
        case TensorRecord():
            arguments = (*_view(record), record.requires_grad, hooks)
            if record.dtype is record.storage.element:
                return Call("torch._utils._rebuild_tensor_v2", arguments)
            return Call("torch._utils._rebuild_tensor_v3", (*arguments, record.dtype))
        case QuantizedRecord():
            grid: tuple[Any, ...] = (kinds.per_tensor_affine, record.scale, record.zero_point)
            if record.axis is not None:
                grid = (kinds.per_channel_affine, *grid[1:], record.axis)
            return Call(
                "torch._utils._rebuild_qtensor", (*_view(record.integers), grid, False, hooks)
            )
        case SparseRecord():
            arguments = (record.indices, record.values, Size(record.shape), record.is_coalesced)
            return Call("torch._utils._rebuild_sparse_tensor", (kinds.sparse_coo, arguments))
        case CompressedRecord():
            arguments = (record.starts, record.places, record.values, Size(record.shape))
            return Call("torch._utils._rebuild_sparse_tensor", (record.layout, arguments))
        case ParameterRecord():
            return Call(
                "torch._utils._rebuild_parameter", (record.data, record.requires_grad, hooks)
            )
    assert isinstance(record, AttributesRecord)
    name, inner, *_ = _rebuilding(record.owner)
    if isinstance(record.owner, ParameterRecord):
        return Call(f"{name}_with_state", (*inner, record.attributes))
    arguments = (Global(name), record.kind or Global("torch.Tensor"), inner, record.attributes)
    return Call("torch._tensor._rebuild_from_type_v2", arguments)


def _view(record: TensorRecord) -> tuple[Any, ...]:
    return record.storage, record.offset, record.shape, record.strides


def _storage_class(storage: StorageRecord) -> Global:
    names = (name for name, type in STORAGE_TYPES.items() if type is storage.dtype)
    return Global(f"torch.{next(names)}")
