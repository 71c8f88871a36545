"""Safetensors, a flat table of named arrays: the length of a JSON header, the header, the data.

The `safetensors` package writes them. Reading is done here, because without PyTorch that package
can neither map a file nor give float8.
"""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from workbench.formats.allowed import Build
from workbench.formats.errors import FormatError
from workbench.formats.files import Blocks
from workbench.formats.records import (
    NAMES_ATTRIBUTE,
    AttributesRecord,
    StorageRecord,
    TensorRecord,
    are_extents,
)
from workbench.spec import dtypes, strides

MAX_HEADER_BYTES = 100_000_000

_Entry = tuple[str, int, dtypes.dtype, tuple[int, ...]]  # Name, position, dtype, shape.

_DTYPES = {
    **{
        f"{each.name[0].upper()}{8 * each.itemsize}": each
        for each in (*dtypes.INTEGERS, *dtypes.WIDE_UNSIGNED, dtypes.complex64)
    },
    "F16": dtypes.float16,
    "F32": dtypes.float32,
    "F64": dtypes.float64,
    "BOOL": dtypes.bool,
    "BF16": dtypes.bfloat16,
    "F8_E8M0": dtypes.float8_e8m0fnu,
    "F8_E4M3": dtypes.float8_e4m3fn,
    "F8_E4M3FNUZ": dtypes.float8_e4m3fnuz,
    "F8_E5M2": dtypes.float8_e5m2,
    "F8_E5M2FNUZ": dtypes.float8_e5m2fnuz,
}


def read_safetensors(blocks: Blocks, build: Build) -> dict[str, Any]:
    try:
        entries, names = _entries(blocks)
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"the safetensors file is truncated or damaged: {error}") from error
    tensors = {}
    for name, start, type, shape in entries:
        count = math.prod(shape)
        read = partial(blocks.read, start, count * type.itemsize, type.itemsize)
        storage = build(StorageRecord(type, count, "cpu", read))
        tensors[name] = build(TensorRecord(storage, type, 0, shape, strides.contiguous(shape)))
        if name in names:
            build(AttributesRecord(tensors[name], {NAMES_ATTRIBUTE: names[name]}))
    return tensors


def _entries(blocks: Blocks) -> tuple[list[_Entry], dict[str, Any]]:
    """The tensors, which must follow one another without gaps, and their dimension names."""
    length = int.from_bytes(blocks.file.read(8), "little")
    if length > min(MAX_HEADER_BYTES, blocks.size):
        raise ValueError(f"its header claims {length} bytes")
    header = json.loads(blocks.file.read(length))
    names = json.loads((header.pop("__metadata__", None) or {}).get(NAMES_ATTRIBUTE, "{}"))
    entries, start, position = [], blocks.file.tell(), 0
    for name, entry in sorted(header.items(), key=lambda pair: pair[1]["data_offsets"]):
        if entry["dtype"] not in _DTYPES:
            raise FormatError(f"{name!r} has the dtype {entry['dtype']}, which workbench lacks")
        type, shape = _DTYPES[entry["dtype"]], tuple(entry["shape"])
        size = math.prod(shape) * type.itemsize if are_extents(shape) else -1
        if size < 0 or entry["data_offsets"] != [position, position + size]:
            raise ValueError(f"the shape of {name!r} does not suit its place")
        entries.append((name, start + position, type, shape))
        position += size
    if start + position > blocks.size:
        raise ValueError(f"it has {blocks.size} bytes but needs {start + position}")
    return entries, {name: tuple(each) for name, each in names.items()}


def write_safetensors(
    path: Path, arrays: Mapping[str, NDArray[Any]], names: dict[str, Any]
) -> None:
    """The arrays must be contiguous. `names` has the dimension names of some of them."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    metadata = {"format": "pt"}  # Transformers asks for this.
    if names:
        metadata[NAMES_ATTRIBUTE] = json.dumps(names)
    try:
        save_file(dict(arrays), path, metadata=metadata)
    except SafetensorError as error:
        raise RuntimeError(f"cannot save as safetensors: {error}") from error
