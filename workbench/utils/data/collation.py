"""From a list of samples to one batch of the same structure."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from workbench.core.base import Tensor
from workbench.core.other_libraries import refuse_foreign
from workbench.ops.shapes.concatenation import stack
from workbench.ops.tensors.from_data import as_tensor, tensor
from workbench.spec import dtypes


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, looking inside tuples, lists and dicts.

    `[(x0, 3), (x1, 5)]` becomes `[stack([x0, x1]), tensor([3, 5])]`. Text is left as it is.
    """
    first = batch[0]
    if isinstance(first, Tensor):
        return stack(batch)
    if isinstance(first, str | bytes):
        return batch
    if _is_numeric_array(first):
        # `np.array` would drop a mask, and so turn missing values into numbers.
        if any(map(np.ma.is_masked, batch)):
            raise ValueError("default_collate: a sample has masked values; use .filled()")
        if all(np.shape(each) == first.shape for each in batch):
            return as_tensor(np.array(batch))
        return stack([tensor(each) for each in batch])  # It names the shapes that differ.
    if isinstance(first, int | float):
        return tensor(batch, dtype=dtypes.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([each[key] for each in batch]) for key in first})
    if isinstance(first, Sequence):
        if len(lengths := set(map(len, batch))) > 1:
            raise RuntimeError(
                f"each element in list of batch should be of equal size, but got {sorted(lengths)}"
            )
        return _like(first, [default_collate(column) for column in zip(*batch, strict=True)])
    refuse_foreign(first, "default_collate")
    found = f"an array of {first.dtype}" if isinstance(first, np.ndarray) else type(first)
    raise TypeError(
        "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
        f"found {found}. Convert it in the data set, or pass a collate_fn"
    )


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays in one sample into tensors."""
    if _is_numeric_array(data):
        return as_tensor(data)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like(data, [default_convert(each) for each in data])
    refuse_foreign(data, "default_convert")
    return data


def _is_numeric_array(value: object) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "SUO"


def _like(sample: Any, parts: Any) -> Any:
    """`parts`, a list or a dict, in the sample's kind of container if that can hold them."""
    if isinstance(sample, tuple):
        return type(sample)(*parts) if hasattr(sample, "_fields") else parts
    if isinstance(sample, MutableMapping):
        result = copy.copy(sample)
        result.update(parts)
        return result
    try:
        return type(sample)(parts)
    except TypeError:
        return parts
