"""What the rest of the back end needs from a GPU, whether it is real or simulated."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.kernels.backend import Launch
from workbench.kernels.cuda.memory import DeviceStorage, Pool
from workbench.kernels.faults import fault_error
from workbench.spec import dtypes

# The most threads in a block, and so the length of every array in shared memory.
MAX_THREADS = 256
# The threads that execute together. Their loads are quickest when they are adjacent in memory.
WARP = 32
# CUDA's handle for the legacy default stream, on which all our work is queued.
STREAM = 1
# A fault is recorded as one word: the kernel's number, then this many `Fault` bits.
_FAULT_BITS = 8

Size2D: TypeAlias = tuple[int, int]


class Parameter(NamedTuple):
    """A kernel's parameter: a number of the named Numba type, or a pointer to such numbers."""

    name: str
    type: str
    is_pointer: bool = False


class Kernel(NamedTuple):
    """Python source that defines the function `kernel`, and the types of its parameters."""

    source: str
    parameters: tuple[Parameter, ...]


class Limits(NamedTuple):
    """The sizes that launches are shaped by."""

    threads: int  # In a block; a power of two.
    resident_blocks: int  # This many keep the whole device busy.
    max_blocks: int  # Beyond this, each block loops over more of the work.
    warp: int = 1  # This many neighbouring threads can read each other's registers.


class Matrix(NamedTuple):
    """A batch of column-major matrices, as BLAS describes one. Strides count elements."""

    is_transposed: bool
    leading: int
    batch_stride: int


class Gemm(NamedTuple):
    """`c = a @ b`, or `c += a @ b`, for `batch` matrices of shapes [m, k] and [k, n]."""

    dtype: dtypes.dtype
    m: int
    n: int
    k: int
    batch: int
    a: Matrix
    b: Matrix
    c: Matrix
    accumulates: bool
    # That of `a` and `b`; or float32, if they are of a half type.
    result_dtype: dtypes.dtype


class Gpu(ABC):
    """One device. Work is queued in order, and only `synchronize` and `download` wait for it."""

    # Python is slow, so the simulator leaves loops of more elements to the CPU's compiled kernels.
    largest_loop = math.inf

    def __init__(self, index: int, name: str, capability: Size2D, limits: Limits) -> None:
        self.index, self.name, self.capability, self.limits = index, name, capability, limits
        self.pool = Pool(self)
        self.may_have_faulted = False
        self._kernel_numbers: dict[str, int] = {}
        if (address := self.malloc(4)) is None:
            raise self.pool.out_of_memory("Tried to start")
        self._fault_word = address
        self.upload(self._fault_word, np.zeros(1, np.int32))

    @abstractmethod
    def malloc(self, nbytes: int) -> int | None:
        """The address of new memory, or None if there is not enough."""

    @abstractmethod
    def free(self, address: int) -> None: ...

    @abstractmethod
    def malloc_host(self, nbytes: int) -> int:
        """The address of new page-locked memory."""

    @abstractmethod
    def free_host(self, address: int) -> None: ...

    @abstractmethod
    def upload_pinned(self, address: int, source: int, nbytes: int) -> None:
        """Queue a copy from page-locked memory, which is read when its turn comes."""

    @abstractmethod
    def memory_info(self) -> tuple[int, int]:
        """The free and the total bytes."""

    @abstractmethod
    def upload(self, address: int, data: NDArray[Any]) -> None: ...

    @abstractmethod
    def download(self, address: int, nbytes: int) -> NDArray[np.uint8]: ...

    @abstractmethod
    def synchronize(self) -> None: ...

    @abstractmethod
    def bind(
        self, kernel: Kernel, grid: Size2D, block: Size2D, constants: Sequence[int]
    ) -> Callable[..., int]:
        """A function of the kernel's first parameters that queues it; `constants` are the rest."""

    @abstractmethod
    def bind_gemm(self, gemm: Gemm) -> Callable[[int, int, int], None]:
        """A function of the addresses of a, b and c that queues their product."""

    def bind_biased_gemm(self, gemm: Gemm) -> Callable[[int, int, int, int], None] | None:
        """If one kernel can, a function of a, b, bias and c for `c = a @ b + bias[:, None]`."""
        return None

    @abstractmethod
    def record_event(self, stream: int = STREAM) -> Marker: ...

    def wait_for(self, marker: Marker) -> None:
        """Make later work wait for a mark in another GPU's queue."""
        return

    def borrow(self, storage: DeviceStorage, stream: int | None) -> None:
        """Keep in order with another library that owns `storage`, and works on it in `stream`."""
        return

    def lend(self, loan: object, stream: int) -> None:
        """Keep in order with a library that uses our memory in `stream` while `loan` lives."""
        return

    def release_graphs(self) -> None:
        """Destroy the CUDA graphs, which are built again when they are next needed."""
        return

    def fault_report(self, kernel_name: str) -> tuple[int, int]:
        """The address at which a kernel reports a fault, and the tag that it adds its bits to.

        A device-side assertion would end the CUDA context. A word of memory harms nothing.
        """
        number = self._kernel_numbers.setdefault(kernel_name, len(self._kernel_numbers))
        return self._fault_word, number << _FAULT_BITS

    def with_deferred_faults(self, launch: Launch, kernel_name: str) -> Launch:
        """A CPU launch that keeps its faults for the next synchronisation, as a GPU's does."""
        address, tag = self.fault_report(kernel_name)

        def run(*arguments: Any) -> int:
            if (status := launch.run(*arguments)) and not self.download(address, 4).any():
                self.upload(address, np.array([tag | status], np.int32))
                self.may_have_faulted = True
            return 0

        return Launch(run)

    def fault_status(self) -> int:
        """The `Fault` bits of a fault that is still to be raised. Waits, if there can be one."""
        if not self.may_have_faulted:
            return 0
        return self._read_fault_word() % (1 << _FAULT_BITS)

    def _read_fault_word(self) -> int:
        # Cleared first, so that another thread's later kernel sets it again.
        self.may_have_faulted, word = False, -1
        try:
            word = int(self.download(self._fault_word, 4).view(np.int32)[0])
        finally:
            self.may_have_faulted |= word != 0
        return word

    def take_fault(self) -> Exception | None:
        """The error for the first fault since the last call. Waits, if there can be one."""
        if not self.may_have_faulted or not (word := self._read_fault_word()):
            return None
        self.upload(self._fault_word, np.zeros(1, np.int32))
        number, status = divmod(word, 1 << _FAULT_BITS)
        name = list(self._kernel_numbers)[number]
        return fault_error(status, f"{name}, which was queued earlier on cuda:{self.index}")

    def raise_faults(self) -> None:
        if error := self.take_fault():
            raise error


class Marker(ABC):
    """A point in a stream's queue of work: a CUDA event that has been recorded."""

    @abstractmethod
    def is_reached(self) -> bool: ...

    @abstractmethod
    def wait(self) -> None: ...

    @abstractmethod
    def hold_back(self, stream: int) -> None:
        """Make another stream's later work wait for this point. The host does not wait."""

    @abstractmethod
    def milliseconds_since(self, start: Any) -> float: ...
