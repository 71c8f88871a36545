"""The places that hold a traced function's Python state, and the kinds of value in them."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.core.base import Tensor
from workbench.core.views import node_of
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype

MISSING = object()
LARGEST_COMPARED_ARRAY = 1 << 20
_PLAIN = (type(None), int, float, complex, str, bytes, range, frozenset, enum.Enum, np.generic)


def is_plain(value: object) -> bool:
    """Whether a value is immutable, and as good as any other that equals it."""
    if isinstance(value, slice):
        return is_plain((value.start, value.stop, value.step))
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return isinstance(value, (*_PLAIN, dtype, device))


def is_same_plain(a: object, b: object) -> bool:
    if isinstance(a, tuple) and isinstance(b, tuple) and type(a) is type(b):
        return len(a) == len(b) and all(map(is_same_plain, a, b))
    return type(a) is type(b) and (repr(a) == repr(b) if isinstance(a, float) else bool(a == b))


def is_same_key(a: object, b: object) -> bool:
    return a is b or (is_plain(b) and is_same_plain(a, b))


class Owner(enum.Enum):
    """Whose state a spot is, which decides how it is checked and what a change to it means."""

    CALL, PROGRAM, MODEL, OPTIMIZER = range(4)


@dataclass(eq=False)
class Spot:
    """A place that holds a value. Generated code fetches it by `expression`, into `name`."""

    name: str
    expression: str
    label: str
    owner: Owner
    parent: Spot | None
    value: Any  # When it was first seen.
    read: Callable[[], Any]
    write: Callable[[Any], None] | None = None
    # What was inside the value when it was first seen. Each suits one kind of value.
    keys: list[Any] | None = None
    fields: TensorFields | None = None
    fingerprint: Any = None
    attributes: set[str] | None = None
    # An earlier spot that held the same object.
    first: Spot | None = None
    is_checked: bool = True
    # Whether it is a list that the function only appends to, so that its length does not matter.
    is_log: bool = False
    children: dict[Any, Spot] = field(default_factory=dict)

    @property
    def then(self) -> TensorFields:
        assert self.fields is not None
        return self.fields

    def lineage(self) -> list[Spot]:
        return [self, *(self.parent.lineage() if self.parent else ())]

    def has_other_keys(self) -> bool:
        """Whether it held a container that has since gained or lost an item."""
        if self.keys is None:
            return False
        now = keys_of(self.value)
        return len(now) != len(self.keys) or not all(map(is_same_key, now, self.keys))


class TensorFields(NamedTuple):
    storage: Any
    address: int
    spec: Any
    node: Any

    @classmethod
    def of(cls, tensor: Tensor) -> TensorFields:
        return cls(tensor._storage, tensor._address, tensor._spec, node_of(tensor))


def is_dense_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not (value.is_sparse or value.is_quantized)


def keys_of(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def fingerprint_of(value: Any) -> Any:
    """The contents of a set, or of a NumPy array that is small enough to compare on each call."""
    if isinstance(value, np.ndarray):
        is_small = value.nbytes <= LARGEST_COMPARED_ARRAY
        return (value.shape, value.dtype, value.tobytes()) if is_small else None
    return frozenset(value) if isinstance(value, set) else None


def is_record(value: object) -> bool:
    """Whether an object is nothing but its attributes."""
    is_data = dataclasses.is_dataclass(value) and not isinstance(value, type | dict)
    is_plain_class = hasattr(value, "__dict__") and not callable(value)
    return isinstance(value, types.SimpleNamespace) or (is_data and is_plain_class)


def own_attributes(value: object) -> set[str]:
    """The names in an object's `__dict__`, apart from autograd's own."""
    return set(getattr(value, "__dict__", ())) - {"_grad", "_leaf"}
