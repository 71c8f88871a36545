"""Launches written down in the order that a program asked for them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from workbench.core.base import Tensor
from workbench.core.call_sites import user_frame
from workbench.ir.graph import Location
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.cuda.late_faults import take_late_fault
from workbench.kernels.faults import fault_error
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.recording import Recorder, recording_with
from workbench.kernels.storage import Storage
from workbench.kernels.work import LoopWork, OpaqueWork, ProductWork
from workbench.spec.caching import plan_cache
from workbench.spec.devices import device
from workbench.spec.spec import Spec


class Buffer:
    """One storage, as a tape knows it.

    A *fresh* one was allocated while recording. The tape does not keep it alive, so if the program
    has let go of it by the end, nobody can ever look at it and the compiler need not fill it.
    """

    __slots__ = ("address", "device", "is_fresh", "is_written", "kept", "nbytes", "number", "ref")

    def __init__(self, storage: Storage, place: device, number: int, is_fresh: bool) -> None:
        self.ref = weakref.ref(storage)
        self.kept = None if is_fresh else storage
        self.address, self.nbytes, self.device = storage.address, storage.nbytes, place
        self.number, self.is_fresh, self.is_written = number, is_fresh, False

    def allocator(self) -> Callable[[], Storage]:
        """What gives other memory of this size."""
        return _allocator(self.device, self.nbytes)


@plan_cache
def _allocator(place: device, nbytes: int) -> Callable[[], Storage]:
    return backend_for(place).allocator(place, nbytes)


class Region(NamedTuple):
    """A tensor operand: `offset` bytes into the buffer with this number."""

    buffer: int
    offset: int
    spec: Spec


class Variable(NamedTuple):
    """An operand that may be another number on each run: entry `index` of the tape's `numbers`."""

    index: int  # type: ignore[assignment]


class Step(NamedTuple):
    launch: Launch
    operands: tuple[Any, ...]  # Regions, variables and constants.
    location: Location | None

    @property
    def name(self) -> str:
        work = self.launch.work
        assert work is not None
        return work.program.name if isinstance(work, LoopWork) else work.name


@plan_cache
def written_operands(launch: Launch) -> tuple[int, ...]:
    work = launch.work
    if isinstance(work, OpaqueWork):
        return work.written
    if isinstance(work, ProductWork):
        return (3,)
    assert work is not None
    in_place = [out.into for out in work.program.outputs if out.into is not None]
    return (*in_place, *range(len(work.program.inputs), len(work.strides)))


@plan_cache
def can_fail(launch: Launch) -> bool:
    work = launch.work
    return work.program.can_fail if isinstance(work, LoopWork) else getattr(work, "can_fail", False)


READ = "a value was read"


class Cut(NamedTuple):
    """A line at which the kernels so far had to run."""

    cause: str
    location: Location

    def __str__(self) -> str:
        return f"{self.cause} at {describe_location(self.location)}"


def user_location() -> Location:
    """The innermost line that is running outside this library."""
    frame = user_frame()
    return Location(frame.f_code.co_filename, frame.f_lineno)


def describe_location(location: Location | None) -> str:
    if location is None:
        return "an unknown line"
    text = location.source().strip()
    return f"line {location.line}" + (f", `{text}`" if text else f" of {location.file}")


def step_failure(status: int, name: str, location: Location | None) -> Exception:
    return fault_error(status, f"{name}, at {describe_location(location)}")


class Tape(Recorder):
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.steps: list[Step] = []
        self.buffers: list[Buffer] = []
        self.numbers: list[Any] = []
        # Both by the `id` of a storage, which another may take once it has died.
        self._buffers: dict[int, Buffer] = {}
        self._allocated: dict[int, weakref.ref[Storage]] = {}

    def allocated(self, storage: Storage) -> None:
        self._allocated[id(storage)] = weakref.ref(storage)

    def is_fresh(self, storage: Storage) -> bool:
        root = storage.root()
        known = self._allocated.get(id(root))
        return known is not None and known() is root

    def find(self, storage: Storage) -> Buffer | None:
        root = storage.root()
        buffer = self._buffers.get(id(root))
        return buffer if buffer is not None and buffer.ref() is root else None

    def buffer_of(self, tensor: Tensor) -> Buffer:
        return self.buffer_for(tensor._storage, tensor._spec.device)

    def buffer_for(self, storage: Storage, place: device) -> Buffer:
        if buffer := self.find(storage):
            return buffer
        root = storage.root()
        buffer = Buffer(root, place, len(self.buffers), self.is_fresh(root))
        self.buffers.append(buffer)
        self._buffers[id(root)] = buffer
        return buffer

    def region_of(self, tensor: Tensor) -> Region:
        buffer = self.buffer_of(tensor)
        return Region(buffer.number, tensor._address - buffer.address, tensor._spec)

    def variable(self, number: Any) -> Variable:
        self.numbers.append(number)
        return Variable(len(self.numbers) - 1)

    def launch(self, kernel: Launch, operands: Sequence[Any]) -> bool:
        noted = tuple([self.region_of(x) if isinstance(x, Tensor) else x for x in operands])
        for index in written_operands(kernel):
            self.buffers[noted[index].buffer].is_written = True
        self.steps.append(Step(kernel, noted, user_location()))
        return True

    def living(self) -> list[Storage | None]:
        """Each buffer's storage, unless the program has let go of it."""
        return [buffer.ref() for buffer in self.buffers]

    def living_buffers(self) -> list[int]:
        return [buffer.number for buffer in self.buffers if buffer.ref() is not None]

    def run_in_order(self, on_fault: Callable[[Step, Exception], None] | None = None) -> None:
        """Run each step as eager code would have. With `on_fault`, skip what a fault spoils."""
        storages = self.living()
        last_use = {x.buffer: at for at, step in enumerate(self.steps) for x in regions(step)}
        spoiled: dict[int, Exception] = {}
        with recording_with(None):
            for position, step in enumerate(self.steps):
                used = [region.buffer for region in regions(step)]
                error = next((spoiled[number] for number in used if number in spoiled), None)
                try:
                    if error is None:
                        self._run(step, storages)
                except Exception as failure:
                    if on_fault is None:
                        raise
                    error = failure
                if error is not None and on_fault is not None:
                    on_fault(step, error)
                    for index in written_operands(step.launch):
                        spoiled[step.operands[index].buffer] = error
                for number in used:
                    if last_use[number] == position:
                        storages[number] = None

    def run_rest(self) -> None:
        """Run what is pending without compiling, so that not even an interrupt loses any of it."""
        with uninterrupted():
            try:
                self.run_in_order()
            finally:
                self.clear()

    def cut(self, cause: str) -> None:
        """The program needs the values of all that has been recorded."""
        raise NotImplementedError

    def _run(self, step: Step, storages: list[Storage | None]) -> None:
        def argument(operand: Any) -> Any:
            if not isinstance(operand, Region):
                return self.numbers[operand.index] if isinstance(operand, Variable) else operand
            buffer, storage = self.buffers[operand.buffer], storages[operand.buffer]
            if storage is None:  # Its memory has gone back to the allocator, so take other memory.
                storage = storages[operand.buffer] = buffer.allocator()()
            return storage.address + operand.offset

        if status := step.launch.run(*map(argument, step.operands)):
            raise step_failure(status, step.name, step.location)
        if error := take_late_fault():
            raise error


def regions(step: Step) -> Iterator[Region]:
    return (operand for operand in step.operands if isinstance(operand, Region))


def spans_collide(spans: Iterable[tuple[int, int, bool]]) -> bool:
    """Whether any `(address, nbytes, is_written)` that is written meets another."""
    end = written_end = 0
    for address, nbytes, is_written in sorted(spans):
        if nbytes and address < (end if is_written else written_end):
            return True
        end = max(end, address + nbytes)
        written_end = max(written_end, address + nbytes) if is_written else written_end
    return False
