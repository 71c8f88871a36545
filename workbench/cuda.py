"""GPUs: whether there are any, waiting for them, timing them, and their memory.

Ops on CUDA tensors are queued and return at once. Reading a value waits for the queue, and so does
`synchronize`; an error that a queued kernel met, such as an index out of range, is raised then.
"""

from __future__ import annotations

from workbench.amp import cuda as amp
from workbench.core.generator import default_generator
from workbench.core.namespaces import add_submodules
from workbench.kernels import recording
from workbench.kernels.cuda import devices
from workbench.kernels.cuda.gpu import Gpu, Marker
from workbench.kernels.cuda.memory import OutOfMemoryError, Pool
from workbench.spec.devices import DeviceLike, as_device

__all__ = [
    "Event",
    "OutOfMemoryError",
    "amp",
    "current_device",
    "device_count",
    "empty_cache",
    "get_device_capability",
    "get_device_name",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_peak_memory_stats",
    "synchronize",
]

add_submodules(__name__, amp=amp)


def _index(device: DeviceLike | None) -> int:
    place = as_device("cuda" if device is None else device)
    if place.type != "cuda":
        raise ValueError(f"Expected a cuda device, but got: {place}")
    return place.index or 0


def _gpu(device: DeviceLike | None) -> Gpu:
    return devices.open_gpu(_index(device))


def _pool(device: DeviceLike | None) -> Pool | None:
    """None for a device that has not been used: asking about its memory should not start it."""
    gpu = devices.opened.get(_index(device))
    return gpu.pool if gpu else None


def is_available() -> bool:
    """Whether `device="cuda"` works, on a GPU or on the simulator."""
    return device_count() > 0


def device_count() -> int:
    """The number of GPUs. The simulator counts as one."""
    return devices.device_count()


def current_device() -> int:
    """The number of the GPU that a plain `"cuda"` means, which is always 0."""
    return _gpu(None).index


def get_device_name(device: DeviceLike | None = None) -> str:
    """A GPU's model name."""
    return _gpu(device).name


def get_device_capability(device: DeviceLike | None = None) -> tuple[int, int]:
    """A GPU's compute capability, as its major and minor number."""
    return _gpu(device).capability


def synchronize(device: DeviceLike | None = None) -> None:
    """Wait for everything that is queued on a GPU, and raise any error that it met."""
    gpu = _gpu(device)
    recording.before_access(None)  # Lazy work counts as queued.
    gpu.synchronize()
    gpu.raise_faults()


def memory_allocated(device: DeviceLike | None = None) -> int:
    """The bytes that tensors occupy, each rounded up to a multiple of 512."""
    return pool.allocated if (pool := _pool(device)) else 0


def max_memory_allocated(device: DeviceLike | None = None) -> int:
    """The most that `memory_allocated` has been, since the start or `reset_peak_memory_stats`."""
    return pool.peak if (pool := _pool(device)) else 0


def reset_peak_memory_stats(device: DeviceLike | None = None) -> None:
    """Measure `max_memory_allocated` from now on."""
    if pool := _pool(device):
        pool.reset_peak()


def memory_reserved(device: DeviceLike | None = None) -> int:
    """The bytes that tensors occupy, and those that are being kept for later tensors."""
    return pool.reserved if (pool := _pool(device)) else 0


def mem_get_info(device: DeviceLike | None = None) -> tuple[int, int]:
    """A GPU's free and total bytes, counting what every process uses."""
    return _gpu(device).memory_info()


def empty_cache() -> None:
    """Give back the memory that is being kept for later tensors, so that others can use it."""
    for gpu in list(devices.opened.values()):
        gpu.pool.release_spare_blocks()


def manual_seed(seed: int) -> None:
    """Seed random numbers on a GPU. One generator serves every device, so this seeds them all.

    Without a GPU it does nothing.
    """
    if is_available():
        default_generator.manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """The same as `manual_seed`."""
    manual_seed(seed)


class Event:
    """A point in the first GPU's queue of work. Two of them time what was queued in between.

    start, end = Event(enable_timing=True), Event(enable_timing=True)
    start.record(); y = x @ x; end.record(); end.synchronize()
    start.elapsed_time(end)
    """

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self.enable_timing = enable_timing
        self._marker: Marker | None = None

    def record(self, stream: None = None) -> None:
        """Mark the end of what has been queued so far."""
        if stream is not None:
            raise NotImplementedError("all work runs on the default stream, so pass no stream")
        recording.before_access(None)
        self._marker = _gpu(None).record_event()

    def query(self) -> bool:
        """Whether the GPU has reached the mark."""
        return self._marker is None or self._marker.is_reached()

    def synchronize(self) -> None:
        """Wait until the GPU reaches the mark, and raise any error that it met."""
        if self._marker is not None:
            self._marker.wait()
            _gpu(None).raise_faults()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._marker is None or end_event._marker is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return end_event._marker.milliseconds_since(self._marker)
