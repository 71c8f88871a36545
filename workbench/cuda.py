"""GPUs: whether there are any, waiting for them, timing them, and their memory.

Ops on CUDA tensors are queued and return at once. Reading a value waits for the queue, and so does
`synchronize`; an error that a queued kernel met, such as an index out of range, is raised then.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from workbench.amp import cuda as amp
from workbench.core import namespaces
from workbench.core.generator import default_generator
from workbench.core.namespaces import add_submodules
from workbench.kernels import recording
from workbench.kernels.cuda import devices, pinned
from workbench.kernels.cuda.gpu import STREAM, Gpu, Marker
from workbench.kernels.cuda.memory import OutOfMemoryError, Pool
from workbench.spec.devices import DeviceLike, as_device, current_gpu, device as Device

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
    """The number of the GPU that a plain `"cuda"` means in this thread."""
    return _gpu(None).index


def set_device(device: DeviceLike) -> None:
    """Choose the GPU that a plain `"cuda"` means in this thread. A negative number does nothing."""
    if not (isinstance(device, int) and device < 0):
        current_gpu.index = _gpu(device).index


@contextlib.contextmanager
def device(device: DeviceLike | None) -> Iterator[None]:
    """`set_device` for the length of a `with` block."""
    outer = current_gpu.index
    try:
        if device is not None:
            set_device(device)
        yield
    finally:
        current_gpu.index = outer


def is_bf16_supported(including_emulation: bool = True) -> bool:
    """Whether the GPU takes bfloat16. Before compute capability 8.0, it multiplies as float32."""
    return is_available() and (including_emulation or get_device_capability() >= (8, 0))


def get_device_properties(device: DeviceLike | None = None) -> SimpleNamespace:
    """A GPU's `name`, `total_memory`, and the `major` and `minor` of its compute capability."""
    gpu = _gpu(device)
    (major, minor), (_, total) = gpu.capability, gpu.memory_info()
    return SimpleNamespace(name=gpu.name, major=major, minor=minor, total_memory=total)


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
        pinned.release_spare_blocks(gpu)


def manual_seed(seed: int) -> None:
    """Seed random numbers on a GPU. One generator serves every device, so this seeds them all.

    Without a GPU it does nothing.
    """
    if is_available():
        default_generator.manual_seed(seed)


def manual_seed_all(seed: int) -> None:
    """The same as `manual_seed`."""
    manual_seed(seed)


def get_rng_state_all() -> list[Any]:
    """The state of each GPU's generator, which is the default one."""
    return [default_generator.get_state() for _ in range(device_count())]


def set_rng_state_all(new_states: list[Any]) -> None:
    """Go back to what `get_rng_state_all` gave. Without a GPU it does nothing."""
    for state in new_states[: device_count()]:
        default_generator.set_state(state)


class Event:
    """A point in a GPU's queue of work. Two of them time what was queued in between.

    start, end = Event(enable_timing=True), Event(enable_timing=True)
    start.record(); y = x @ x; end.record(); end.synchronize()
    start.elapsed_time(end)
    """

    def __init__(self, enable_timing: bool = False, blocking: bool = False) -> None:
        self.enable_timing = enable_timing
        self._marker: Marker | None = None
        self.device: Device | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Mark the end of what has been queued so far."""
        recording.before_access(None)
        self.device = (stream or current_stream()).device
        self._marker = _gpu(self.device).record_event()

    def wait(self, stream: Stream | None = None) -> None:
        """Make a stream's later work wait for the mark. The host does not wait."""
        place = (stream or current_stream()).device
        if self._marker is not None and place is not self.device:
            _gpu(place).wait_for(self._marker)

    def query(self) -> bool:
        """Whether the GPU has reached the mark."""
        return self._marker is None or self._marker.is_reached()

    def synchronize(self) -> None:
        """Wait until the GPU reaches the mark, and raise any error that it met."""
        if self._marker is not None:
            self._marker.wait()
            _gpu(self.device).raise_faults()

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to a later one."""
        if not (self.enable_timing and end_event.enable_timing):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if self._marker is None or end_event._marker is None:
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if not (self.query() and end_event.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return end_event._marker.milliseconds_since(self._marker)


class Stream:
    """A handle on a GPU's queue of work, for programs that are written for several streams.

    All the streams of a GPU share its one queue. So work runs in the order that it was asked for,
    which gives the results that the waits between streams are for, and it never overlaps.
    """

    def __init__(self, device: DeviceLike | None = None, priority: int = 0) -> None:
        self.device, self.priority = Device("cuda", _gpu(device).index), priority

    @property
    def cuda_stream(self) -> int:
        """The queue's handle, for other libraries: CUDA's legacy default stream."""
        return STREAM

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, or a new one, at the end of what has been queued so far."""
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make later work wait for an event."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Make later work wait for what another stream has queued so far."""
        if stream.device is not self.device:
            self.wait_event(stream.record_event())

    def query(self) -> bool:
        """Whether all queued work is done."""
        return self.record_event().query()

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any error that it met."""
        self.record_event().synchronize()

    def __enter__(self) -> Stream:
        _streams.entered.append(stream(self))
        _streams.entered[-1].__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        _streams.entered.pop().__exit__(*exception)


class _Streams(threading.local):
    def __init__(self) -> None:
        self.current: dict[int, Stream] = {}
        self.entered: list[contextlib.AbstractContextManager[None]] = []


_streams = _Streams()
_default_streams: dict[int, Stream] = {}


def default_stream(device: DeviceLike | None = None) -> Stream:
    """The stream that is current until another is chosen."""
    return _default_streams.setdefault(_index(device), Stream(device))


def current_stream(device: DeviceLike | None = None) -> Stream:
    """The stream that this thread last chose for a GPU."""
    return _streams.current.get(_index(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    """Make a stream, and its GPU, the current ones."""
    if stream is not None:
        set_device(stream.device)
        _streams.current[current_gpu.index] = stream


@contextlib.contextmanager
def stream(stream: Stream | None) -> Iterator[None]:
    """`set_stream` for the length of a `with` block."""
    outer = dict(_streams.current)
    with device(None):
        try:
            set_stream(stream)
            yield
        finally:
            _streams.current = outer


__all__ = ["OutOfMemoryError", "amp"]
__all__ += namespaces.defined_in(globals())
