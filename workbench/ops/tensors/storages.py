"""The memory that a tensor shares with its views, as a sequence of bytes or of elements."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from workbench.core.base import Tensor
from workbench.core.copies import whole_storage
from workbench.core.host import borrow_array
from workbench.ops.tensors.factories import empty
from workbench.ops.tensors.from_data import tensor
from workbench.spec import dtypes
from workbench.spec.devices import DeviceLike, device as Device

__all__ = ["TypedStorage", "UntypedStorage", "is_storage"]

_MOST_SHOWN = 1000


class _Storage:
    dtype: dtypes.dtype

    def __init__(self, source: Any, dtype: dtypes.dtype, device: DeviceLike | None) -> None:
        make = empty if isinstance(source, int) else tensor
        self._elements, self.dtype = make(source, dtype=dtype, device=device).view(-1), dtype

    @classmethod
    def over(cls, elements: Tensor, dtype: dtypes.dtype | None = None) -> Self:
        """The memory of a flat tensor."""
        made = cls.__new__(cls)
        made._elements, made.dtype = elements, dtype or elements.dtype
        return made

    @property
    def device(self) -> Device:
        """Where it is."""
        return self._elements.device

    def data_ptr(self) -> int:
        """The address of the first byte."""
        return self._elements.data_ptr()

    def nbytes(self) -> int:
        """How many bytes there are."""
        return self._elements.nbytes

    def element_size(self) -> int:
        """How many bytes an element takes."""
        return self._elements.itemsize

    def size(self) -> int:
        """How many elements there are."""
        return len(self._elements)

    __len__ = size

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self.over(self._elements[index], self.dtype)
        return self._elements[operator.index(index)].item()

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._elements[index] = value

    def __iter__(self) -> Iterator[Any]:
        yield from self.tolist()

    def tolist(self) -> Any:
        """The elements as numbers."""
        return self._elements.tolist()

    def fill_(self, value: Any) -> Self:
        """Set every element."""
        self._elements.fill_(value)
        return self

    def copy_(self, source: _Storage, non_blocking: bool = False) -> Self:
        """Take the values of a storage of the same size."""
        if len(source) != len(self):
            raise RuntimeError(f"cannot copy a storage of size {len(source)} into {len(self)}")
        self._elements.copy_(source._elements)
        return self

    def clone(self) -> Self:
        """A copy in memory of its own."""
        return self.over(self._elements.clone(), self.dtype)

    def cpu(self) -> Self:
        """Itself, or a copy in main memory."""
        return self if self._elements.is_cpu else self.over(self._elements.cpu(), self.dtype)

    def is_shared(self) -> bool:
        """Whether other processes can see it."""
        return self._elements.is_shared()

    def __repr__(self) -> str:
        shown = [] if self._elements.is_meta else self[:_MOST_SHOWN].tolist()
        lines = [f" {each}" for each in [*shown, *["..."] * (len(shown) < len(self))]]
        facts = f"{type(self).__name__} of {len(self)} {self.dtype.name} on {self.device}"
        return "\n".join([*lines, f"[{facts}]"])


class UntypedStorage(_Storage):
    """A block of bytes, made from a size or from their values."""

    def __init__(self, source: Any = 0, *, device: DeviceLike | None = None) -> None:
        super().__init__(source, dtypes.uint8, device)

    def untyped(self) -> UntypedStorage:
        """Itself."""
        return self

    @staticmethod
    def from_file(filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first `nbytes` of a file, read as they are needed. If `shared`, writes reach it."""
        if not nbytes:
            return UntypedStorage()
        mapped = np.memmap(filename, np.uint8, "r+" if shared else "c", shape=(nbytes,))
        return (UntypedStorage if shared else _PrivateFile).over(borrow_array(np.asarray(mapped)))


class _PrivateFile(UntypedStorage):
    def __getitem__(self, index: int | slice) -> Any:
        # A copy is aligned for any dtype, and outlives a change to the file.
        part = self._elements[index]
        return UntypedStorage.over(part.clone()) if isinstance(index, slice) else part.item()


class TypedStorage(_Storage):
    """A block of elements of one dtype, as older programs and checkpoints have it."""

    def __init__(
        self,
        source: Any = 0,
        *,
        dtype: dtypes.dtype | None = None,
        device: DeviceLike | None = None,
    ) -> None:
        super().__init__(source, dtype or dtypes.get_default_dtype(), device)

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return UntypedStorage.over(whole_storage(self._elements))


def is_storage(obj: object) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _Storage)
