"""Run a trace, compiling it only if none of the same structure has run before."""

from __future__ import annotations

import copy
import itertools
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.jit.compiler.executable import Executable
from workbench.jit.compiler.tape import Region, Step, Tape, describe_location, regions
from workbench.kernels.storage import Storage

MOST_TRACES = 64


@dataclass(frozen=True)
class Stats:
    """What lazy mode has done. `reasons` explains the latest compiles, oldest first."""

    runs: int
    cache_hits: int
    compiles: int
    cached_traces: int
    pending_kernels: int
    reasons: tuple[str, ...]

    def __repr__(self) -> str:
        counts = (
            f"runs: {self.runs}, cache hits: {self.cache_hits}, compiles: {self.compiles}, "
            f"pending kernels: {self.pending_kernels}"
        )
        return "\n".join([counts, *(f"  {reason}" for reason in self.reasons)])


class Structure(NamedTuple):
    """All of a trace but its numbers and addresses."""

    steps: tuple[tuple[Any, tuple[Any, ...]], ...]
    # The size of each buffer that is written, whether it is fresh, and whether it is still wanted.
    buffers: tuple[tuple[int, bool, bool] | None, ...]


class Runner:
    def __init__(self) -> None:
        self.cache: OrderedDict[Structure, Executable] = OrderedDict()
        self.runs = self.hits = 0
        self.reasons: deque[str] = deque(maxlen=MOST_TRACES)
        self.is_running = False

    def stats(self, pending: int) -> Stats:
        compiles = self.runs - self.hits
        return Stats(self.runs, self.hits, compiles, len(self.cache), pending, tuple(self.reasons))

    def run(self, tape: Tape, cause: str, on_fault: Callable[[Step, Exception], None]) -> None:
        storages = tape.living()
        if not any(x.is_written and storages[x.number] is not None for x in tape.buffers):
            return tape.clear()
        self.is_running = True
        try:
            moved, structure = _relocated(tape, storages)
            executable = self._executable(moved, structure, cause)
            try:
                if executable.writes_before_checking:  # After a fault, it could not start again.
                    tape.run_in_order(on_fault)
                else:
                    executable.run_on([x.address for x in moved.buffers], tape.numbers)
            except Exception:
                tape.run_in_order(on_fault)
            finally:
                tape.clear()
        finally:
            self.is_running = False
        return None

    def _executable(self, tape: Tape, structure: Structure, cause: str) -> Executable:
        if (executable := self.cache.get(structure)) is not None:
            self.cache.move_to_end(structure)
            self.hits += 1
        else:
            living = [n for n, buffer in enumerate(structure.buffers) if buffer and buffer[2]]
            executable = Executable(tape, living, {}, "a lazy trace")
            self.reasons.append(f"{cause}: {self._difference(tape, structure)}")
            self.cache[structure] = executable
            if len(self.cache) > MOST_TRACES:
                self.cache.popitem(last=False)
        self.runs += 1
        return executable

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
        before = Step(*old.steps[at], None)
        return f"it has {what}, where another had {before.name} of {_describe(before.operands)}"


def _describe(operands: tuple[Any, ...]) -> str:
    specs = [str(each.spec) for each in operands if isinstance(each, Region)]
    return ", ".join(specs[:-1] or specs)


def _relocated(tape: Tape, storages: list[Storage | None]) -> tuple[Tape, Structure]:
    """The tape with offsets moved into its buffers' addresses, so that `data[i]` is one trace."""
    lowest: dict[int, int] = {}
    for step in tape.steps:
        for number, offset, _ in regions(step):
            lowest[number] = min(offset, lowest.get(number, offset))
    moved, described = Tape(), list[Any]()
    numbers: dict[tuple[int, int], int] = {}

    def relocate(region: Region) -> Region:
        buffer = tape.buffers[region.buffer]
        # The parts of a buffer that is only read have nothing to do with one another.
        shift = (
            0 if buffer.is_fresh else lowest[buffer.number] if buffer.is_written else region.offset
        )
        number = numbers.setdefault((buffer.number, shift), len(numbers))
        if number == len(moved.buffers):
            moved.buffers.append(twin := copy.copy(buffer))
            twin.number, twin.address = number, buffer.address + shift
            facts = buffer.nbytes, buffer.is_fresh, storages[buffer.number] is not None
            described.append(facts if buffer.is_written or buffer.is_fresh else None)
        return Region(number, region.offset - shift, region.spec)

    for launch, operands, location in tape.steps:
        relocated = tuple([relocate(x) if type(x) is Region else x for x in operands])
        moved.steps.append(Step(launch, relocated, location))
    return moved, Structure(tuple([step[:2] for step in moved.steps]), tuple(described))
