"""`save` and `load`: tensors to and from the plain records that `workbench.formats` stores."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

import workbench as wb
from workbench.core.base import restride
from workbench.core.host import share_array, to_array
from workbench.formats.checkpoint import read_checkpoint, write_checkpoint
from workbench.formats.errors import SAFETENSORS_START, FormatError, head_of, naming_file
from workbench.formats.files import replacing
from workbench.formats.records import (
    NAMES_ATTRIBUTE,
    AttributesRecord,
    Bytes,
    ParameterRecord,
    QuantizedRecord,
    Record,
    SparseRecord,
    StorageRecord,
    TensorRecord,
)
from workbench.formats.safetensors_files import read_safetensors, write_safetensors
from workbench.formats.unpickling import expect
from workbench.kernels import recording
from workbench.kernels.backend import backend_for
from workbench.kinds.quantized import QuantizedTensor
from workbench.kinds.sparse_creation import sparse_coo_tensor
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.nn.parameter import Parameter
from workbench.spec.devices import META, DeviceLike, as_device
from workbench.tensor import Tensor

__all__ = ["load", "save"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
MapLocation: TypeAlias = (
    DeviceLike | Mapping[str, DeviceLike] | Callable[[Tensor, str], Tensor | None] | None
)


def save(
    obj: object, f: File, *, pickle_protocol: int = 2, _use_new_zipfile_serialization: bool = True
) -> None:
    """Write tensors and plain data, nested in any way, to a path or a binary file object.

    The format is PyTorch's, or safetensors if the path ends in `.safetensors`. If saving to a path
    fails or is interrupted, the file that was there stays whole. The two options are accepted for
    PyTorch's sake: the file is always a zip with protocol 2, which loads as the same object.
    """
    if not isinstance(f, str | os.PathLike):
        write_checkpoint(checked_file(f, "write"), obj, Describer())
        return
    with replacing(f) as draft:
        if Path(f).suffix == ".safetensors":
            write_safetensors(draft, _as_arrays(obj))
        else:
            with draft.open("wb") as file:
                write_checkpoint(file, obj, Describer())


def load(
    f: File,
    map_location: MapLocation = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a checkpoint of workbench or PyTorch, or a safetensors file. No code in it is run.

    `map_location` puts the tensors on a device, or maps saved devices to others:
    `{"cuda:0": "cpu"}`. Only tensors and plain data load, whatever `weights_only` says, and they
    are read into memory, whatever `mmap` says.
    """
    builder = TensorBuilder(map_location)
    if not isinstance(f, str | os.PathLike):
        return read_checkpoint(checked_file(f, "seek"), builder, encoding)
    with naming_file(f):
        with Path(f).open("rb") as file:
            if not re.match(SAFETENSORS_START, head_of(file)):
                return read_checkpoint(file, builder, encoding)
        return {name: builder.from_array(name, array) for name, array in read_safetensors(f)}


def checked_file(file: Any, method: str) -> Any:
    if isinstance(file, io.TextIOBase):
        raise TypeError('a checkpoint is not text: open the file in binary mode, "rb" or "wb"')
    if not hasattr(file, method):
        raise AttributeError(
            f"expected a path, or a binary file object with {method}(), not {type(file).__name__}"
        )
    return file


def _as_arrays(tensors: object) -> dict[str, Any]:
    if not isinstance(tensors, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        is_dense = isinstance(tensor, Tensor) and not (tensor.is_sparse or tensor.is_quantized)
        if not isinstance(name, str) or name == "__metadata__" or not is_dense:
            raise ValueError(f"safetensors holds only dense tensors by name, and not {name!r}")
    return {name: to_array(tensor.detach().contiguous()) for name, tensor in tensors.items()}


class Describer:
    """Gives each tensor's record. Tensors over one block of memory get one storage record."""

    def __init__(self) -> None:
        self.storages: dict[object, StorageRecord] = {}

    def __call__(self, value: Any) -> Record | None:
        if not isinstance(value, Tensor):
            return None
        record: Record
        attributes = {name: each for name, each in vars(value).items() if _is_own(value, name)}
        if value.has_names():
            attributes[NAMES_ATTRIBUTE] = value.names
        if isinstance(value, SparseTensor):
            parts = value._indices(), value._values()
            record = SparseRecord(*parts, value._spec.shape, value.is_coalesced())
        elif isinstance(value, QuantizedTensor):
            integers = self._view(value._integers, False, is_quantized=True)
            record = QuantizedRecord(integers, value.q_scale(), value.q_zero_point())
        elif isinstance(value, Parameter):
            record = ParameterRecord(self._view(value, False), value.requires_grad)
        else:
            record = self._view(value, value.requires_grad)
        return AttributesRecord(record, attributes) if attributes else record

    def _view(
        self, tensor: Tensor, requires_grad: bool, is_quantized: bool = False
    ) -> TensorRecord:
        spec = tensor._spec
        storage = None if spec.device is META else self._storage(tensor, is_quantized)
        offset = tensor.storage_offset()
        return TensorRecord(storage, spec.dtype, offset, spec.shape, spec.strides, requires_grad)

    def _storage(self, tensor: Tensor, is_quantized: bool) -> StorageRecord:
        storage, type, place = tensor._storage, tensor._spec.dtype, tensor._spec.device
        # A view of another dtype need not start a whole number of elements into the memory.
        skipped = (tensor._address - storage.address) % type.itemsize
        address = storage.address + skipped
        count = max(storage.nbytes - skipped, 0) // type.itemsize

        def read() -> Bytes:
            recording.before_access(storage)
            return backend_for(place).read(storage, address, count * type.itemsize)

        record = StorageRecord(type, count, str(place), read, is_quantized)
        known = self.storages.setdefault((place, storage.address, storage.nbytes), record)
        if (known.dtype, known.is_quantized) == (type, is_quantized):
            return known
        if not storage.nbytes:
            return record
        raise RuntimeError(
            "Cannot save multiple tensors that view the same data as different types "
            f"({known.dtype.name} and {type.name}); clone() one of them"
        )


def _is_own(tensor: Tensor, attribute: object) -> bool:
    """Whether a user set it. A file must not reach the fields that say where memory is."""
    if not isinstance(attribute, str):
        return False
    return not attribute.startswith("_") and not hasattr(type(tensor), attribute)


class TensorBuilder:
    """Makes the tensor of each record. A storage is read once, and its views share it."""

    def __init__(self, map_location: MapLocation) -> None:
        self.map_location = map_location
        self.storages: dict[tuple[StorageRecord, bool, bool], Tensor] = {}

    def __call__(self, record: Record) -> Any:
        match record:
            case TensorRecord():
                return self._view(record).requires_grad_(record.requires_grad)
            case ParameterRecord():
                return Parameter(record.data, record.requires_grad)
            case QuantizedRecord():
                return QuantizedTensor(self._view(record.integers), record.scale, record.zero_point)
            case SparseRecord(indices=Tensor() as indices, values=Tensor() as values):
                # They are copied, so a few bytes must not be able to pose as many by repeating.
                if indices.dtype is wb.int64 and indices.nbytes <= indices._storage.nbytes:
                    parts = indices, values, record.shape
                    return sparse_coo_tensor(*parts, is_coalesced=record.is_coalesced)
            case AttributesRecord(owner=Tensor() as tensor):
                return _with_attributes(tensor, record.attributes)
        raise FormatError("the file is damaged: a tensor's parts are not what they should be")

    def from_array(self, name: str, array: Any) -> Tensor:
        try:
            flat = share_array(np.require(array, requirements=["ALIGNED", "WRITEABLE"]).reshape(-1))
        except TypeError as error:
            raise FormatError(f"cannot make a tensor of {name!r}: {error}") from error
        return self._placed(flat, "cpu").view(array.shape).detach()

    def _view(self, record: TensorRecord) -> Tensor:
        if record.storage is None:
            return wb.empty_strided(record.shape, record.strides, dtype=record.dtype, device=META)
        flat = self._flat(record.storage, record.is_conjugated, record.is_negated)
        return restride(flat, record.shape, record.strides, min(record.offset, flat.numel()))

    def _flat(self, storage: StorageRecord, is_conjugated: bool, is_negated: bool) -> Tensor:
        key = storage, is_conjugated, is_negated
        if key not in self.storages:
            flat = self._placed(
                share_array(storage.read().view(storage.dtype.numpy)), storage.location
            )
            flat = flat.conj() if is_conjugated else flat
            self.storages[key] = -flat if is_negated else flat
        return self.storages[key]

    def _placed(self, tensor: Tensor, location: str) -> Tensor:
        where: Any = self.map_location
        if callable(where):
            moved = where(tensor, location)
            where = None if moved is None else moved.device
            if where is not None and (moved.shape, moved.dtype) == (tensor.shape, tensor.dtype):
                tensor = moved.contiguous()
        elif isinstance(where, Mapping):
            where = where.get(location)
        if where is not None:
            return tensor.to(as_device(where))
        try:
            return tensor.to(as_device(location))
        except RuntimeError as error:
            raise RuntimeError(
                f"a tensor was saved on the device {location!r}, and cannot be put there: {error}. "
                'Pass map_location="cpu" to load it into main memory'
            ) from error


def _with_attributes(tensor: Tensor, attributes: dict[str, Any]) -> Tensor:
    for name, value in attributes.items():
        if name == NAMES_ATTRIBUTE:
            tensor.rename_(*(expect(each, str, type(None)) for each in expect(value, tuple)))
        elif _is_own(tensor, name):
            vars(tensor)[name] = value
    return tensor
