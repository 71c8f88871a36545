"""MXNet's `.params` files: a list of arrays, then their names. Little-endian, with no padding.

    file:   u64 0x112, u64 0, u64 count, arrays, u64 count of names (or 0), names
    array:  shape, i32 device type, i32 device number, i32 dtype, row-major values
    name:   u64 length, bytes

Only the shape has changed over the years. It starts with a number that tells the version.
A sparse array also has the shape of its stored values, before its own, and arrays of indices.
"""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from workbench.formats.errors import FormatError, foreign_format, head_of
from workbench.formats.files import read_block
from workbench.spec import dtypes

_FILE_MAGIC = 0x112
# Version 0 has no such number, and starts with the count of dimensions.
_V1, _V2, _V3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_CPU, _DENSE, _ROW_SPARSE, _CSR = 1, 0, 1, 2
MAX_DIMENSIONS = 32
MAX_EXPANDED_BYTES = 16 << 30  # A sparse array can claim any size in a few bytes.

DTYPES = {
    0: dtypes.float32,
    1: dtypes.float64,
    2: dtypes.float16,
    3: dtypes.uint8,
    4: dtypes.int32,
    5: dtypes.int8,
    6: dtypes.int64,
    7: dtypes.as_dtype("bool"),
    12: dtypes.bfloat16,
}
DTYPE_CODES = {type: code for code, type in DTYPES.items()}


class _Reader:
    """Checks every size against what is left of the file, before any memory is taken for it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, start = stream, stream.tell()
        self.left = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)

    def claim(self, size: int, what: str) -> int:
        if size > self.left:
            raise FormatError(
                f"the file is truncated: {what} needs {size} bytes, and {self.left} are left"
            )
        self.left -= size
        return size

    def numbers(self, layout: str, what: str) -> tuple[int, ...]:
        size = self.claim(struct.calcsize("<" + layout), what)
        return struct.unpack("<" + layout, self.stream.read(size))

    def shape(self, version: int, what: str) -> tuple[int, ...] | None:
        """None for a placeholder, whose record ends here."""
        is_wide = version in (_V1, _V2, _V3)
        count = self.numbers("i", what)[0] if is_wide else version
        if count == (-1 if version == _V3 else 0):
            return None
        if not 0 <= count <= MAX_DIMENSIONS:
            raise FormatError(f"the file is damaged: {what} claims {count} dimensions")
        shape = self.numbers(f"{count}{'q' if is_wide else 'I'}", what)
        if any(size < 0 for size in shape) or math.prod(filter(None, shape)) >= 2**59:
            raise FormatError(f"the file is damaged: {what} claims the shape {shape}")
        return shape

    def array(self, what: str) -> NDArray[Any]:
        (version,) = self.numbers("I", what)
        storage = self.numbers("i", what)[0] if version in (_V2, _V3) else _DENSE
        if storage not in (-1, _DENSE, _ROW_SPARSE, _CSR):
            raise FormatError(f"{what} has the unknown storage type {storage}")
        if storage > _DENSE:  # MXNet writes the values' shape too early, so it may be wrong.
            self.shape(version, what)
        shape = self.shape(version, what)
        if shape is None:
            return np.empty(0, np.float32)
        *_, code = self.numbers("3i", what)  # The device that it was saved from does not matter.
        if storage <= _DENSE:
            return self.values(code, shape, what)
        count = 2 if storage == _CSR else 1
        headers = [(self.numbers("i", what)[0], self.shape(version, what)) for _ in range(count)]
        stored = (math.prod(headers[-1][1] or (0,)), *shape[count:])
        values, *indices = (self.values(x, y or (0,), what) for x, y in [(code, stored), *headers])
        return _expanded(shape, values, indices, what)

    def values(self, code: int, shape: tuple[int, ...], what: str) -> NDArray[Any]:
        if code not in DTYPES:
            raise FormatError(f"{what} has the unknown dtype number {code}")
        type = DTYPES[code].numpy
        size = self.claim(math.prod(shape) * type.itemsize, f"{what}, of shape {shape},")
        block = read_block(self.stream, size)
        values: NDArray[Any] = block != 0 if type == np.bool_ else block.view(type)
        return values.reshape(shape)

    def name(self, what: str) -> str:
        size = self.claim(self.numbers("Q", what)[0], what)
        try:
            return self.stream.read(size).decode()
        except UnicodeDecodeError as error:
            raise FormatError(f"the file is damaged: {what} is not UTF-8") from error


def _expanded(
    shape: tuple[int, ...], values: NDArray[Any], indices: list[NDArray[Any]], what: str
) -> NDArray[Any]:
    """From the numbers of the stored rows, or from CSR's starts of rows and columns of values."""
    if math.prod(shape) * values.itemsize > MAX_EXPANDED_BYTES:
        raise FormatError(f"{what} is sparse, and its shape {shape} would take over 16 GiB")
    dense = np.zeros(shape, values.dtype)
    if not values.size:
        return dense
    try:
        if any(each.dtype.kind != "i" or each.min() < 0 for each in indices):
            raise ValueError
        if len(indices) == 2:
            starts, columns = indices
            if starts.max() != columns.size:
                raise ValueError
            indices = [np.repeat(np.arange(starts.size - 1), np.diff(starts)), columns]
        dense[tuple(indices)] = values
    except (IndexError, ValueError):
        raise FormatError(f"the file is damaged: the indices of {what} do not fit it") from None
    return dense


def read_params(stream: IO[bytes]) -> tuple[list[NDArray[Any]], list[str]]:
    """The arrays, and either a name for each or none at all."""
    reader = _Reader(stream)
    head = head_of(stream)
    if not struct.pack("<Q", _FILE_MAGIC).startswith(head[:8]):
        if head.startswith(b"PK"):
            raise FormatError("this is a zip archive, as PyTorch and MXNet 2 write, not .params")
        raise foreign_format(head)
    *_, count = reader.numbers("3Q", "the header")
    arrays = [reader.array(f"array {index + 1} of {count}") for index in range(count)]
    (named,) = reader.numbers("Q", "the list of names")
    if named not in (0, count):
        raise FormatError(f"the file is damaged: it has {named} names for {count} arrays")
    names = [reader.name(f"name {index + 1} of {count}") for index in range(named)]
    if len(set(names)) < named:
        raise FormatError("the file is damaged: two arrays have the same name")
    return arrays, names


def write_params(stream: IO[bytes], arrays: Sequence[NDArray[Any]], names: Sequence[str]) -> None:
    """Write version 2, or version 3 if there is a 0-d or an empty array, which only it can hold."""
    version = _V2 if all(array.ndim and array.size for array in arrays) else _V3
    stream.write(struct.pack("<3Q", _FILE_MAGIC, 0, len(arrays)))
    for array in arrays:
        code = DTYPE_CODES[dtypes.as_dtype(array.dtype)]
        header = version, _DENSE, array.ndim, *array.shape, _CPU, 0, code
        stream.write(struct.pack(f"<Iii{array.ndim}q3i", *header))
        stream.write(array.tobytes())
    stream.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        stream.write(struct.pack("<Q", len(name)) + name)
