"""Tensors and storages to records, and back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

from workbench.core.base import restride
from workbench.core.host import share_array
from workbench.formats.errors import FormatError
from workbench.formats.objects import expect
from workbench.formats.records import (
    NAMES_ATTRIBUTE,
    AttributesRecord,
    Bytes,
    CompressedRecord,
    ParameterRecord,
    QuantizedRecord,
    Record,
    SparseRecord,
    StorageRecord,
    TensorRecord,
)
from workbench.kernels import recording
from workbench.kernels.backend import backend_for
from workbench.kinds.base import CompoundTensor
from workbench.kinds.compressed import CompressedTensor, sparse_compressed_tensor
from workbench.kinds.per_channel import PerChannelTensor
from workbench.kinds.quantized import QuantizedTensor
from workbench.kinds.sparse_creation import sparse_coo_tensor
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.nn.parameter import Parameter
from workbench.ops.tensors.factories import empty_strided
from workbench.ops.tensors.storages import TypedStorage, UntypedStorage
from workbench.spec import dtypes, kinds
from workbench.spec.devices import META, DeviceLike, as_device
from workbench.tensor import Tensor

MapLocation: TypeAlias = (
    DeviceLike | Mapping[str, DeviceLike] | Callable[[Tensor, str], Tensor | None] | None
)


class Describer:
    """Gives each tensor's record. Tensors over one block of memory get one storage record."""

    def __init__(self) -> None:
        self.storages: dict[object, StorageRecord] = {}

    def __call__(self, value: Any) -> Record | None:
        if isinstance(value, UntypedStorage):
            return self._storage(value._elements, None)
        if isinstance(value, TypedStorage):
            if value.nbytes() < value.untyped().nbytes():  # It is a slice.
                return self._storage(value._elements.clone(), value.dtype)
            return self._storage(value._elements, value.dtype)
        if not isinstance(value, Tensor):
            return None
        attributes = {name: each for name, each in vars(value).items() if _is_own(value, name)}
        if value.has_names():
            attributes[NAMES_ATTRIBUTE] = value.names
        record, kind = self._record(value), type(value)
        if not kind.__module__.startswith("workbench.") and not isinstance(value, Parameter):
            return AttributesRecord(record, attributes, kind)
        return AttributesRecord(record, attributes) if attributes else record

    def _record(self, x: Tensor) -> Record:
        match x:
            case SparseTensor():
                return SparseRecord(x._indices(), _values(x), x._spec.shape, x.is_coalesced())
            case CompressedTensor():
                return CompressedRecord(x.layout, x._starts, x._places, _values(x), x._spec.shape)
            case QuantizedTensor():
                return QuantizedRecord(self._view(x._integers, x.dtype), x._scale, x._zero_point)
            case PerChannelTensor():
                integers = self._view(x._integers, x.dtype)
                return QuantizedRecord(integers, x._scales, x._zero_points, x._axis)
            case Parameter():
                return ParameterRecord(self._view(x, x.dtype), x.requires_grad)
        return self._view(x, x.dtype, x.requires_grad)

    def _view(
        self, tensor: Tensor, type: dtypes.dtype, requires_grad: bool = False
    ) -> TensorRecord:
        if tensor._spec.is_flipped:
            tensor = tensor.detach().clone()
        spec = tensor._spec
        storage = None if spec.device is META else self._storage(tensor, type)
        offset = tensor.storage_offset()
        return TensorRecord(storage, spec.dtype, offset, spec.shape, spec.strides, requires_grad)

    def _storage(self, tensor: Tensor, type: dtypes.dtype | None) -> StorageRecord:
        storage, size, place = tensor._storage, tensor.dtype.itemsize, tensor._spec.device
        # A view of another dtype need not start a whole number of elements into the memory.
        skipped = (tensor._address - storage.address) % size
        count = max(storage.nbytes - skipped, 0) // size

        def read() -> Bytes:
            recording.before_access(storage)
            return backend_for(place).read(storage, storage.address + skipped, count * size)

        if type in dtypes.RARE:  # PyTorch has no class of storage for these.
            record = StorageRecord(None, count * size, str(place), read)
        else:
            record = StorageRecord(type, count, str(place), read)
        known = self.storages.setdefault((place, storage.address, storage.nbytes), record)
        if (known.element, known.count) == (record.element, record.count):
            return known
        if not storage.nbytes:
            return record
        raise RuntimeError(
            "Cannot save multiple tensors that view the same data as different types "
            f"({known.element.name} and {tensor.dtype.name}); clone() one of them"
        )


def _values(sparse: SparseTensor | CompressedTensor) -> Tensor:
    values = sparse._values() if isinstance(sparse, SparseTensor) else sparse.values().detach()
    return values.requires_grad_(sparse.requires_grad)


def _is_own(tensor: Tensor, attribute: object) -> bool:
    """Whether a user set it. A file must not reach the fields that say where memory is."""
    if not isinstance(attribute, str) or hasattr(type(tensor), attribute):
        return False
    return not (isinstance(tensor, CompoundTensor) and attribute.startswith("_"))


class TensorBuilder:
    """Makes the tensor or storage of each record. A storage is read once, for all its views."""

    def __init__(self, map_location: MapLocation) -> None:
        self.map_location = map_location
        self.storages: dict[StorageRecord, TypedStorage | UntypedStorage] = {}
        self.elements: dict[tuple[object, ...], Tensor] = {}
        self.subclasses: list[tuple[Tensor, Any]] = []

    def __call__(self, record: Record) -> Any:
        match record:
            case StorageRecord():
                if record not in self.storages:
                    self.storages[record] = self._storage(record)
                return self.storages[record]
            case TensorRecord():
                return self._view(record).requires_grad_(record.requires_grad)
            case ParameterRecord(data=Tensor() as data):
                return Parameter(data, record.requires_grad)
            case QuantizedRecord(axis=None):
                return QuantizedTensor(self._view(record.integers), record.scale, record.zero_point)
            case QuantizedRecord(scale=Tensor() as scales, zero_point=Tensor() as zero_points):
                integers = self._view(record.integers)
                return PerChannelTensor(integers, scales, zero_points, record.axis or 0)
            case SparseRecord(values=Tensor() as values) if _are_indices(record.indices):
                parts = record.indices, values.detach(), record.shape
                with values.device:  # Whatever the default is.
                    made = sparse_coo_tensor(*parts, is_coalesced=record.is_coalesced)
                return made.requires_grad_(values.requires_grad)
            case CompressedRecord(starts=starts, places=places, values=Tensor() as values):
                if _are_indices(starts) and _are_indices(places) and _is_stored_in_full(values):
                    with values.device:
                        return sparse_compressed_tensor(
                            *(starts, places, values.detach(), record.shape), layout=record.layout
                        ).requires_grad_(values.requires_grad)
            case AttributesRecord(owner=Tensor() as tensor):
                self.subclasses.append((tensor, record.kind))
                return _with_attributes(tensor, record.attributes)
        raise FormatError("the file is damaged: a tensor's parts are not what they should be")

    def restore_subclasses(self) -> None:
        """Only once the file is read, or an op on such a tensor could run its class's code."""
        for tensor, kind in self.subclasses:
            is_subclass = isinstance(kind, type) and issubclass(kind, Tensor)
            if type(tensor) is Tensor and is_subclass and not issubclass(kind, CompoundTensor):
                with suppress(TypeError):  # With slots of its own it has another layout in memory.
                    tensor.__class__ = kind

    def _storage(self, record: StorageRecord) -> TypedStorage | UntypedStorage:
        type = record.element
        stored = type.stored if isinstance(type, kinds.QuantizedDType) else type
        flat = self._placed(share_array(record.read().view(stored.numpy)), record.location)
        return UntypedStorage.over(flat) if record.dtype is None else TypedStorage.over(flat, type)

    def _view(self, record: TensorRecord) -> Tensor:
        if record.storage is None:
            return empty_strided(record.shape, record.strides, dtype=record.dtype, device=META)
        storage = expect(record.storage, TypedStorage, UntypedStorage)
        key = storage, record.dtype, record.is_conjugated, record.is_negated
        if key not in self.elements:
            flat = storage._elements
            if record.dtype not in (None, flat.dtype):
                whole = flat.view(dtypes.uint8)
                flat = whole[: len(whole) - len(whole) % record.dtype.itemsize].view(record.dtype)
            flat = flat.conj_physical() if record.is_conjugated else flat
            self.elements[key] = -flat if record.is_negated else flat
        flat = self.elements[key]
        record.check_within(len(flat))
        return restride(flat, record.shape, record.strides, min(record.offset, len(flat)))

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


def _is_stored_in_full(tensor: Tensor) -> bool:
    """It will be copied, so a few bytes must not be able to pose as many by repeating."""
    return tensor.nbytes <= tensor._storage.nbytes


def _are_indices(value: object) -> bool:
    is_integer = isinstance(value, Tensor) and value.dtype in (dtypes.int32, dtypes.int64)
    return is_integer and _is_stored_in_full(value)  # type: ignore[arg-type]


def _with_attributes(tensor: Tensor, attributes: dict[str, Any]) -> Tensor:
    for name, value in attributes.items():
        if name == NAMES_ATTRIBUTE:
            tensor.rename_(*(expect(each, str, type(None)) for each in expect(value, tuple)))
        elif _is_own(tensor, name):
            vars(tensor)[name] = value
    return tensor
