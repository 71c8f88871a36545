"""Run a stretch of deferred kernels, compiling it only if none like it has run before."""

from __future__ import annotations

import copy
import itertools
from collections import Counter, OrderedDict, deque
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias

from workbench.compiler.executable import Executable
from workbench.compiler.tape import Buffer, Region, Step, Tape, describe_location
from workbench.core.base import make_tensor
from workbench.core.call_sites import warn_user
from workbench.core.execution import copy_values, duplicate
from workbench.ir.graph import Location
from workbench.kernels.backend import Launch
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.recording import recording_with
from workbench.kernels.storage import Storage
from workbench.spec.dtypes import uint8
from workbench.spec.spec import contiguous_spec

MOST_STRETCHES = 64
FREE_COMPILES = 16
_UNKNOWN: Any = object()
# Past this, saving tensors in case of a fault costs more than running unfused.
_MOST_BYTES_SAVED = 16 << 20
# A buffer's number, and an offset into it.
Part: TypeAlias = tuple[int, int]


class Structure(NamedTuple):
    """All of a trace but its numbers and addresses."""

    steps: tuple[tuple[Any, tuple[Any, ...]], ...]
    # The size of each buffer that is written, whether it is fresh, and whether it is still wanted.
    buffers: tuple[tuple[int, bool, bool] | None, ...]


class CompileWarning(UserWarning):
    """The compiler failed on some kernels, which run one by one instead."""


class Runner:
    """A cache of executables. A thrifty one compiles only its first few at first sight."""

    def __init__(self, name: str, is_thrifty: bool = False) -> None:
        self.name, self.is_thrifty = name, is_thrifty
        self.cache: OrderedDict[Structure, Executable | None] = OrderedDict()
        self.runs = self.hits = 0
        self.reasons: deque[str] = deque(maxlen=MOST_STRETCHES)
        self._sightings: Counter[int] = Counter()  # By hash.

    def run(
        self,
        tape: Tape,
        cause: str,
        on_fault: Callable[[Step, Exception], None] | None = None,
        is_large: bool = False,
    ) -> Executable | None:
        """Run the tape and clear it. After an interrupted compile, it is all still there.

        A large one repays compiling in a single run.
        """
        storages = tape.living()
        if not any(x.is_written and storages[x.number] is not None for x in tape.buffers):
            tape.clear()
            return None
        structure, parts = _structure(tape, storages)
        executable = self._executable(tape, structure, parts, cause, is_large)
        addresses = [tape.buffers[number].address + shift for number, shift in parts]
        # Work that only fills new tensors can start again after an interrupt. Other work must
        # not stop half way, or later writes would be lost.
        overwrites = any(x.is_written and not x.is_fresh for x in tape.buffers)
        with uninterrupted() if overwrites else nullcontext():
            risks = executable.buffers_at_risk if executable else ()
            at_risk = {tape.buffers[parts[number][0]] for number in risks}
            error = None
            if executable and sum(buffer.nbytes for buffer in at_risk) <= _MOST_BYTES_SAVED:
                error = _try(executable, addresses, tape.numbers, at_risk)
            else:
                executable = None
            try:
                if executable is None or error is not None:
                    tape.run_in_order(on_fault)  # To find just which results a fault spoils.
            finally:
                tape.clear()
        # A GPU reports a fault late and only once, so the second run may not have met it. But
        # smaller steps may have found room where the fused ones did not.
        if error is not None and "memory" not in str(error):
            raise error
        return executable

    def _executable(
        self, tape: Tape, structure: Structure, parts: list[Part], cause: str, is_large: bool
    ) -> Executable | None:
        self.runs += 1
        executable = self.cache.pop(structure, _UNKNOWN)
        if executable is not _UNKNOWN:
            self.hits += 1
        elif is_large or self._is_worth_compiling(structure):
            tape = _relocated(tape, structure, parts)
            living = [n for n, buffer in enumerate(structure.buffers) if buffer and buffer[2]]
            self.reasons.append(f"{cause}: {self._difference(tape, structure)}")
            try:
                executable = Executable(tape, living, {}, self.name)
            except Exception as error:  # The kernels are sound, so their results need not be lost.
                warn_user(f"{self.name} could not be compiled: {error!r}", CompileWarning)
                executable = None
            if len(self.cache) >= MOST_STRETCHES:
                self.cache.popitem(last=False)
        else:
            return None
        self.cache[structure] = executable
        return executable

    def _is_worth_compiling(self, structure: Structure) -> bool:
        """Shapes that depend on data may never come again."""
        if not self.is_thrifty or len(self.reasons) < FREE_COMPILES:
            return True
        if len(self._sightings) > 4 * MOST_STRETCHES:
            self._sightings.clear()
        self._sightings[key := hash(structure)] += 1
        return self._sightings[key] > 1

    def _difference(self, tape: Tape, new: Structure) -> str:
        """How a trace departs from the cached one that it follows furthest."""

        def agreement(old: Structure) -> int:
            pairs = zip(old.steps, new.steps, strict=False)
            return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))

        if not self.cache:
            return "it is the first trace"
        old = max(reversed(self.cache), key=agreement)
        at = agreement(old)
        if at == len(new.steps):
            is_shorter = at < len(old.steps)
            return "it ends sooner than before" if is_shorter else "other results are wanted"
        step = tape.steps[at]
        what = f"{step.name} of {_describe(step.operands)} at {describe_location(step.location)}"
        if at == len(old.steps):
            return f"it goes on to {what}"
        before = _step(*old.steps[at], None)
        return f"it has {what}, where another had {before.name} of {_describe(before.operands)}"


def _try(
    executable: Executable, addresses: list[int], numbers: list[Any], at_risk: set[Buffer]
) -> Exception | None:
    """Run, or else return the error and leave every tensor from before the trace as it was."""
    with recording_with(None):
        tensors = [
            make_tensor(x.kept, x.address, contiguous_spec((x.nbytes,), uint8, x.device))
            for x in at_risk
            if x.kept is not None
        ]
        saved = list(map(duplicate, tensors))
        try:
            executable.run_on(addresses, numbers)
        except Exception as error:
            for tensor, values in zip(tensors, saved, strict=True):
                copy_values(tensor, values)
            return error
    return None


def _describe(operands: tuple[Any, ...]) -> str:
    specs = [str(each.spec) for each in operands if isinstance(each, Region)]
    return ", ".join(specs[:-1] or specs)


def _structure(tape: Tape, storages: list[Storage | None]) -> tuple[Structure, list[Part]]:
    """Offsets move into the addresses of parts, so that `data[i]` is one trace for every `i`."""
    buffers = tape.buffers
    lowest = {x.number: x.nbytes for x in buffers if x.is_written and not x.is_fresh}
    for step in tape.steps if lowest else ():
        for operand in step.operands:
            if type(operand) is Region and operand[0] in lowest:
                lowest[operand[0]] = min(operand[1], lowest[operand[0]])
    parts: dict[Part, int] = {}
    steps = []
    # This runs for every trace, so it makes plain tuples where a compile would need regions.
    for launch, operands, _ in tape.steps:
        moved = []
        for operand in operands:
            if type(operand) is Region:
                number, offset, spec = operand
                # The parts of a buffer that is only read have nothing to do with one another.
                shift = 0 if buffers[number].is_fresh else lowest.get(number, offset)
                operand = parts.setdefault((number, shift), len(parts)), offset - shift, spec
            moved.append(operand)
        steps.append((launch, tuple(moved)))
    described = [
        (x.nbytes, x.is_fresh, storages[number] is not None)
        if (x := buffers[number]).is_written or x.is_fresh
        else None
        for number, _ in parts
    ]
    return Structure(tuple(steps), tuple(described)), list(parts)


def _step(launch: Launch, operands: tuple[Any, ...], location: Location | None) -> Step:
    return Step(launch, tuple([Region(*x) if type(x) is tuple else x for x in operands]), location)


def _relocated(tape: Tape, structure: Structure, parts: list[Part]) -> Tape:
    """The tape that has this structure, with a buffer for each part."""
    moved = Tape()
    for number, shift in parts:
        twin = copy.copy(tape.buffers[number])
        twin.number, twin.address = len(moved.buffers), twin.address + shift
        moved.buffers.append(twin)
    pairs = zip(structure.steps, tape.steps, strict=True)
    moved.steps = [_step(*new, old.location) for new, old in pairs]
    return moved
