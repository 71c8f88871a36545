"""What a device must provide, and where to find each device's implementation."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol, cast

from numpy.typing import NDArray

from workbench.kernels.geometry import Contraction, Loop
from workbench.kernels.storage import Storage
from workbench.kernels.work import Work
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype


class Launch:
    """A kernel bound to sizes and strides. `run(*addresses_and_numbers)` returns `Fault` bits.

    Look `run` up for every call: a back end may replace it by a faster one.
    """

    __slots__ = ("run", "work")

    def __init__(self, run: Callable[..., int], work: Work | None = None) -> None:
        self.run = run
        self.work = work  # For recorders. None if there is nothing to do.


class Argument(NamedTuple):
    """`constant` alone, or added to one of the words that a chain is run on."""

    word: int | None
    constant: Any = 0


class Call(NamedTuple):
    """One link of a chain. Its `position` is reported with a fault."""

    position: int
    device: device
    launch: Launch
    arguments: tuple[Argument, ...]


# A chain's status holds the position of the call that failed above its `Fault` bits.
FAULT_BITS = 8


class Backend(Protocol):
    """A module that runs kernels on one type of device. No kernel is asked for empty work."""

    def allocator(self, place: device, nbytes: int) -> Callable[[], Storage]:
        """A function that returns uninitialised memory of this size each time it is called."""

    def loop(self, place: device, loop: Loop) -> Launch: ...

    def multiplies(self, type: dtype) -> bool:
        """Whether `contraction` handles this dtype."""

    def suits(self, contraction: Contraction) -> bool:
        """Whether `contraction` is quicker for this work than a loop that sums products."""

    def contraction(self, place: device, contraction: Contraction) -> Launch: ...

    def sort(self, place: device, rows: int, length: int) -> Launch:
        """`run(keys, order)` fills `order` with the stable argsort of each row of `keys`.

        Both are contiguous int64 matrices, and `keys` may be overwritten.
        """

    def can_chain(self, launch: Launch) -> bool:
        """Whether `chain` takes this launch."""

    def chain(self, place: device, calls: Sequence[Call]) -> Callable[..., int]:
        """`kernels.chain.chain` for these calls, with no Python between one and the next."""

    def read(self, storage: Storage, address: int, nbytes: int) -> NDArray[Any]:
        """Some of a storage's bytes on the host: the memory itself if it is there, else a copy."""

    def write(self, storage: Storage, address: int, data: NDArray[Any]) -> None:
        """Copy a contiguous host array into a storage."""


@cache
def backend_for(place: device) -> Backend:
    name = f"workbench.kernels.{place.type}"
    if importlib.util.find_spec(name) is None:
        raise RuntimeError(f"workbench has no kernels for {place.type} devices")
    return cast(Backend, importlib.import_module(name))
