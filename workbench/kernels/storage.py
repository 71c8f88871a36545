"""The flat block of memory that a tensor and all its views share."""

from typing import Any


class Storage:
    """`nbytes` bytes at `address`, which stay valid for as long as `owner` is alive.

    `version` counts in-place writes, so autograd can tell that a value it saved has changed.
    """

    __slots__ = ("__weakref__", "address", "is_saved", "nbytes", "overwritten", "owner", "version")
    writable = True
    # Unset until autograd saves these values, and until a line of the program then writes to them.
    is_saved: bool
    overwritten: Any

    def __init__(self, address: int, nbytes: int, owner: Any) -> None:
        self.address = address
        self.nbytes = nbytes
        self.owner = owner
        self.version = 0

    def root(self) -> "Storage":
        """The storage that `with_own_version` made this one from, or else this one."""
        return self.owner if isinstance(self.owner, Storage) else self

    def twin(self, counted_with: "Storage | None" = None) -> "Storage":
        """Another object for the same memory, whose writes count as this one's or as another's."""
        return TwinStorage(self.address, self.nbytes, self.root(), counted_with or self)

    def with_own_version(self) -> "Storage":
        """The same memory, with writes counted apart."""
        # Hold the true owner, so that `p.data = p.data` in a loop builds no chain.
        kind = Storage if self.writable else ReadOnlyStorage
        return kind(self.address, self.nbytes, self.root())


class TwinStorage(Storage):
    """A storage whose writes are counted with those of another, which holds the same values."""

    __slots__ = ("_twin",)

    def __init__(self, address: int, nbytes: int, owner: Any, twin: Storage) -> None:
        self.address, self.nbytes, self.owner = address, nbytes, owner
        self._twin: Storage = twin._twin if isinstance(twin, TwinStorage) else twin

    @property
    def version(self) -> int:
        return self._twin.version

    @version.setter
    def version(self, value: int) -> None:
        self._twin.version = value

    @property
    def writable(self) -> bool:  # type: ignore[override]
        return self._twin.writable


class ReadOnlyStorage(Storage):
    """Someone else's memory that must not be written, such as a `bytes` object."""

    __slots__ = ()
    writable = False
