"""The flat block of memory that a tensor and all its views share."""

from typing import Any


class Storage:
    """`nbytes` bytes at `address`, which stay valid for as long as `owner` is alive.

    `version` counts in-place writes, so autograd can tell that a value it saved has changed.
    """

    __slots__ = ("__weakref__", "address", "nbytes", "owner", "version")
    writable = True

    def __init__(self, address: int, nbytes: int, owner: Any) -> None:
        self.address = address
        self.nbytes = nbytes
        self.owner = owner
        self.version = 0

    def with_own_version(self) -> "Storage":
        """The same memory, with writes counted apart."""
        # Hold the true owner, so that `p.data = p.data` in a loop builds no chain.
        owner = self.owner if isinstance(self.owner, Storage) else self
        return (Storage if self.writable else ReadOnlyStorage)(self.address, self.nbytes, owner)


class ReadOnlyStorage(Storage):
    """Someone else's memory that must not be written, such as a `bytes` object."""

    __slots__ = ()
    writable = False
