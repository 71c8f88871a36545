"""`copy.deepcopy` and `pickle` of tensors. Deep copies share memory as their originals did."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from workbench.core.base import Tensor, allocate, make_tensor
from workbench.core.execution import copy_values
from workbench.core.host import copy_array, to_array
from workbench.core.subclasses import AnyTensor, leaf_of_class
from workbench.spec import dtypes
from workbench.spec.devices import META, device
from workbench.spec.names import Names
from workbench.spec.spec import contiguous_spec


def whole_storage(tensor: Tensor) -> Tensor:
    """All the bytes of the block that `tensor` shows a part of."""
    storage = tensor._storage
    spec = contiguous_spec((storage.nbytes,), dtypes.uint8, tensor._spec.device)
    return make_tensor(storage, storage.address, spec)


def shallow_copy(tensor: AnyTensor) -> AnyTensor:
    result = leaf_of_class(type(tensor), tensor, tensor.requires_grad)
    vars(result).update(vars(tensor))
    return result


def deep_copy(tensor: AnyTensor, memo: dict[Any, Any]) -> AnyTensor:
    if not tensor.is_leaf:
        raise RuntimeError(
            "Only Tensors created explicitly by the user (graph leaves) support deepcopy; "
            f"this {tensor._spec} is the result of a recorded op. detach() it first."
        )
    storage = tensor._storage
    # By address, because `x.data` has a Storage object of its own. Meta tensors have no address.
    key = tensor._spec.device, storage.address or id(storage), storage.nbytes
    if key not in memo:
        whole = whole_storage(tensor)
        memo[key] = allocate(whole._spec)
        copy_values(memo[key], whole)
        memo.setdefault(id(memo), []).append(storage)  # Alive, so that its key is not reused.
    fresh = memo[key]._storage
    data = make_tensor(fresh, fresh.address + tensor._address - storage.address, tensor._spec)
    result = memo[id(tensor)] = leaf_of_class(type(tensor), data, tensor.requires_grad)
    vars(result).update(copy.deepcopy(vars(tensor), memo))
    if tensor._grad is not None:
        result._grad = copy.deepcopy(tensor._grad.detach(), memo)
    return result


def reduce(tensor: Tensor) -> tuple[Any, ...]:
    """A pickle holds the tensor's own elements only, so a small view of a data set stays small."""
    spec = tensor._spec
    values = None if spec.device is META else to_array(tensor).tobytes()
    description = spec.shape, spec.dtype.name, str(spec.device), spec.names
    arguments = type(tensor), values, *description, tensor.requires_grad
    return rebuild, arguments, vars(tensor) or None


def rebuild(
    kind: type[Tensor],
    values: bytes | None,
    shape: tuple[int, ...],
    dtype_name: str,
    place: str,
    names: Names,
    requires_grad: bool,
) -> Tensor:
    """Pickles refer to this function by name, so its name and arguments must stay as they are."""
    type = dtypes.as_dtype(dtype_name)
    if values is None:
        data = allocate(contiguous_spec(shape, type, META))
    else:
        data = copy_array(np.frombuffer(values, type.numpy).reshape(shape), device(place))
    data._spec = data._spec.with_names(names)
    return leaf_of_class(kind, data, requires_grad)
