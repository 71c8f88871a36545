"""Safetensors, a flat table of named arrays, through the `safetensors` package."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from workbench.formats.errors import FormatError


def read_safetensors(path: str | os.PathLike[str]) -> Iterator[tuple[str, NDArray[Any]]]:
    from safetensors import SafetensorError, safe_open

    try:
        # A mapped file would count towards the process's memory on top of the arrays.
        with safe_open(path, "numpy", backend="pread") as file:
            for name in file.offset_keys():
                yield name, file.get_tensor(name)
    except SafetensorError as error:
        raise FormatError(f"the safetensors file is truncated or damaged: {error}") from error
    except (AttributeError, TypeError, ValueError) as error:
        raise FormatError(
            f"a tensor has a dtype or shape that is not supported: {error}"
        ) from error


def write_safetensors(path: Path, arrays: Mapping[str, NDArray[Any]]) -> None:
    """The arrays must be contiguous."""
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    try:
        save_file(dict(arrays), path, metadata={"format": "pt"})  # Transformers asks for this.
    except SafetensorError as error:
        raise RuntimeError(f"cannot save as safetensors: {error}") from error
