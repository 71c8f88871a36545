"""The places that hold a traced function's Python state, and the kinds of value in them."""

from __future__ import annotations

import dataclasses
import enum
import types
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from workbench.core.base import Tensor
from workbench.core.views import node_of
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.kinds import layout
from workbench.spec.shapes import Size

MISSING = object()
CONTAINERS = (list, tuple, dict, deque)
_PLAIN = {type(None), type(...), bool, int, float, complex, str, bytes, range}


def is_plain(value: Any) -> bool:
    """Whether a value is immutable, and as good as any other that equals it."""
    if type(value) is slice:
        return is_plain((value.start, value.stop, value.step))
    if type(value) in (tuple, Size, frozenset):
        return all(map(is_plain, value))
    return type(value) in _PLAIN or isinstance(
        value, np.number | np.bool_ | dtype | device | layout
    )


def is_same_plain(a: Any, b: Any) -> bool:
    """`b` is plain. The text tells 1 from 1.0 and 0.0 from -0.0, and finds NaN equal to itself."""
    return type(a) is type(b) and is_plain(a) and repr(a) == repr(b)


def is_same(a: object, b: object) -> bool:
    return a is b or (is_plain(b) and is_same_plain(a, b))


class Owner(enum.Enum):
    """Whose state a source is, which decides how it is guarded and what a change to it means."""

    CALL, PROGRAM, MODEL, OPTIMIZER = range(4)


@dataclass(eq=False)
class Source:
    """A place that holds a value. Generated code fetches it by `expression`, into `name`."""

    name: str
    expression: str
    label: str
    owner: Owner
    parent: Source | None
    value: Any  # When it was first seen, which is before the call could have changed it.
    read: Callable[[], Any]
    is_assignable: bool = False
    # What was inside the value then: a container's keys, or a tensor's fields.
    keys: list[Any] | None = None
    fields: TensorFields | None = None
    # An earlier source that held the same object.
    first: Source | None = None
    is_checked: bool = True
    is_fixed: bool = False  # Whether it must be the very same container on every call.
    items: dict[Any, Source] = field(default_factory=dict)
    attributes: dict[str, Source] = field(default_factory=dict)
    # Attributes that it lacks, and that would be found first if it gained them.
    absent: set[str] = field(default_factory=set)
    # How many attributes it had, if one of any name could matter.
    attribute_count: int | None = None

    @property
    def then(self) -> TensorFields:
        assert self.fields is not None
        return self.fields

    def lineage(self) -> list[Source]:
        return [self, *(self.parent.lineage() if self.parent else ())]

    def has_new_attribute(self) -> bool:
        if self.attribute_count is not None and len(vars(self.value)) > self.attribute_count:
            return True
        return bool(self.absent) and not self.absent.isdisjoint(vars(self.value))

    def has_other_keys(self) -> bool:
        """Whether it held a container that has since gained or lost an item."""
        if self.keys is None:
            return False
        now = keys_of(self.value)
        return len(now) != len(self.keys) or not all(map(is_same, now, self.keys))


class TensorFields(NamedTuple):
    storage: Any
    address: int
    spec: Any
    node: Any

    @classmethod
    def of(cls, tensor: Tensor) -> TensorFields:
        return cls(tensor._storage, tensor._address, tensor._spec, node_of(tensor))


def is_dense_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and not value._is_compound


def keys_of(container: Any) -> list[Any]:
    return list(container if isinstance(container, dict) else range(len(container)))


def is_record(value: object) -> bool:
    """Whether an object is nothing but its attributes."""
    is_data = dataclasses.is_dataclass(value) and not isinstance(value, (type, *CONTAINERS))
    is_plain_class = hasattr(value, "__dict__") and not callable(value)
    return type(value) is types.SimpleNamespace or (is_data and is_plain_class)
