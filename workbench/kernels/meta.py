"""The meta device: tensors with a shape and a dtype but no values, so kernels do nothing."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from workbench.kernels.backend import Launch
from workbench.kernels.geometry import Contraction, Loop
from workbench.kernels.storage import Storage
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype


def allocator(place: device, nbytes: int) -> Callable[[], Storage]:
    return lambda: Storage(0, nbytes, None)


def loop(place: device, loop: Loop) -> Launch:
    return Launch(lambda *arguments: 0)


def multiplies(type: dtype) -> bool:
    return True


def suits(contraction: Contraction) -> bool:
    return True


def contraction(place: device, contraction: Contraction) -> Launch:
    return Launch(lambda *arguments: 0)


def sort(place: device, rows: int, length: int) -> Launch:
    return Launch(lambda *arguments: 0)


def read(storage: Storage, address: int, nbytes: int) -> NDArray[Any]:
    raise NotImplementedError("Cannot copy out of meta tensor; no data!")


def write(storage: Storage, address: int, data: NDArray[Any]) -> None:
    """Values sent to the meta device are dropped."""


def can_chain(launch: Launch) -> bool:
    return False
