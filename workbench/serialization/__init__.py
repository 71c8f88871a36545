"""`save` and `load`: objects to and from the plain records that `workbench.formats` stores."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeAlias

from workbench import system
from workbench.core.host import to_array
from workbench.formats.allowed import find_allowed
from workbench.formats.checkpoint import read_checkpoint, write_checkpoint
from workbench.formats.errors import naming_file
from workbench.formats.files import replacing
from workbench.formats.objects import Inert
from workbench.formats.reader import Reader
from workbench.formats.safetensors_files import write_safetensors
from workbench.kinds.base import CompoundTensor
from workbench.serialization.classes import (
    add_safe_globals,
    clear_safe_globals,
    describe_object,
    find_class,
    get_safe_globals,
    safe_globals,
)
from workbench.serialization.modules import InertModule, adopt_module
from workbench.serialization.tensors import (
    Describer as Describer,
    MapLocation as MapLocation,
    TensorBuilder as TensorBuilder,
)
from workbench.tensor import Tensor

__all__ = [
    "Inert",
    "InertModule",
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "load",
    "safe_globals",
    "save",
]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def save(
    obj: object,
    f: File,
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write tensors, modules and whatever else can be pickled to a path or a binary file object.

    The format is PyTorch's, or safetensors if the path ends in `.safetensors`. If saving to a path
    fails or is interrupted, the file that was there stays whole. The three options are accepted for
    PyTorch's sake: the file is always a zip with protocol 2, which loads as the same object.
    """
    describe_tensor = Describer()

    def describe(value: Any) -> Any:
        return describe_object(value) or describe_tensor(value)

    if not isinstance(f, str | os.PathLike):
        write_checkpoint(checked_file(f, "write"), obj, describe)
        return
    with replacing(f) as draft:
        if Path(f).suffix == ".safetensors":
            _save_safetensors(obj, draft)
        else:
            with draft.open("wb") as file:
                write_checkpoint(file, obj, describe)


def load(
    f: File,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a checkpoint of workbench or PyTorch, or a safetensors file. No code in it is run.

    Tensors and plain data always load. Another object becomes an `Inert` record, or with
    `weights_only=True` is refused. With `weights_only=False`, or a `pickle_module`, modules,
    dataclasses and enums whose classes are already imported are rebuilt from their state.

    `map_location` puts the tensors on a device, or maps saved devices to others:
    `{"cuda:0": "cpu"}`. With `mmap=True`, the values are read from the file as they are used.
    """
    if weights_only is None and pickle_module is not None:
        weights_only = False
    build = TensorBuilder(map_location)
    find_other = partial(find_class, build=build, weights_only=weights_only)
    find = partial(find_allowed, build=build, find_other=find_other)
    reader = Reader(build, find, encoding, adopt_module)
    if isinstance(f, str | os.PathLike):
        with naming_file(f), system.open_to_read(f) as file:
            result = read_checkpoint(file, reader, bool(mmap))
    else:
        result = read_checkpoint(checked_file(f, "seek"), reader, bool(mmap))
    build.restore_subclasses()
    return result


def checked_file(file: Any, method: str) -> Any:
    if isinstance(file, io.TextIOBase):
        raise TypeError('a checkpoint is not text: open the file in binary mode, "rb" or "wb"')
    if not hasattr(file, method):
        raise AttributeError(
            f"expected a path, or a binary file object with {method}(), not {type(file).__name__}"
        )
    return file


def _save_safetensors(tensors: object, path: Path) -> None:
    if not isinstance(tensors, Mapping):
        raise ValueError(f"safetensors holds a dict of tensors, not a {type(tensors).__name__}")
    for name, tensor in tensors.items():
        is_dense = isinstance(tensor, Tensor) and not isinstance(tensor, CompoundTensor)
        if not isinstance(name, str) or name == "__metadata__" or not is_dense:
            raise ValueError(f"safetensors holds only dense tensors by name, and not {name!r}")
    arrays = {key: to_array(x.detach().contiguous()) for key, x in tensors.items()}
    write_safetensors(path, arrays, {key: x.names for key, x in tensors.items() if x.has_names()})
