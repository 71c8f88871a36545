"""Loading symbols, and loading and saving their weights."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from workbench.core.host import share_array
from workbench.formats.errors import naming_file
from workbench.formats.files import replacing
from workbench.formats.mxnet_params import DTYPE_CODES, read_params, write_params
from workbench.sym.conversion import from_json
from workbench.sym.executor import as_input
from workbench.sym.symbol import Symbol
from workbench.tensor import Tensor


def load(fname: str | os.PathLike[str]) -> Symbol:
    """Read a `-symbol.json` file that any MXNet up to 1.9 wrote."""
    with naming_file(fname):
        return load_json(Path(fname).read_bytes())


def load_json(json_str: str | bytes) -> Symbol:
    """The symbol that `tojson` gave this text for."""
    return Symbol(from_json(json_str))


def load_params(path: str | os.PathLike[str]) -> Any:
    """The tensors of a `.params` file, on the CPU and keyed as in the file: `"arg:fc1_weight"`.

    A file without names gives a list.
    """
    with naming_file(path), Path(path).open("rb") as stream:
        arrays, names = read_params(stream)
    tensors = [share_array(array.reshape(-1)).view(array.shape).detach() for array in arrays]
    return tensors if tensors and not names else dict(zip(names, tensors, strict=True))


def save_params(
    path: str | os.PathLike[str], tensors: Mapping[str, Tensor] | Sequence[Tensor]
) -> None:
    """Write a dict or a list of tensors as a `.params` file. A failure leaves an old file whole."""
    if isinstance(tensors, Mapping):
        names, values = list(tensors), list(tensors.values())
    elif isinstance(tensors, list | tuple):
        names, values = [], list(tensors)
    else:
        raise TypeError(f"save_params takes a dict or a list, not a {type(tensors).__name__}")
    if not all(isinstance(name, str) for name in names):
        raise TypeError("the keys of a .params file must be strings")
    arrays = []
    for label, value in zip(names or range(len(values)), values, strict=True):
        tensor = as_input(value, str(label))
        if tensor.dtype not in DTYPE_CODES:
            raise TypeError(f"cannot save {label!r}: MXNet has no {tensor.dtype.name}")
        arrays.append(tensor.numpy(force=True))
    with replacing(path) as draft, draft.open("wb") as stream:
        write_params(stream, arrays, names)
