"""The nodes and values of a pure graph.

A value is one *state* of a block of memory: a write makes a new state and leaves the old one as it
was, so there is no mutation. A node is a *kernel*, which visits every index of its `shape` and
finds its operands by strides, so there are no views either.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from workbench.ir.graph import Graph, Location, Node, Value
from workbench.kernels.backend import Launch
from workbench.kernels.expression import Expr
from workbench.kernels.rows import Fold
from workbench.kernels.work import OpaqueWork
from workbench.spec import strides as stride_rules
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape
from workbench.spec.strides import Strides


@dataclass(eq=False, slots=True)
class Memory:
    """Where states are kept: in a buffer of the tape, or if that is None wherever there is room."""

    nbytes: int
    device: device
    buffer: int | None = None
    states: list[State] = field(default_factory=list, repr=False)
    # Whether it held a tensor before the tape began, and the tape writes to it.
    is_overwritten: bool = False


@dataclass(eq=False, slots=True, kw_only=True)
class State(Value):
    memory: Memory

    @property
    def is_last(self) -> bool:
        """Whether nothing ever overwrites it."""
        return self is self.memory.states[-1]


class Access(NamedTuple):
    """Elements of a state, from `offset` bytes on. An indexed access may reach any others too."""

    state: State
    offset: int
    strides: Strides
    dtype: dtype
    is_indexed: bool = False


class Counter(NamedTuple):
    """An integer that grows by a stride along each axis, such as an element's position."""

    strides: Strides


class Number(NamedTuple):
    """One of the tape's variables, or else a constant."""

    variable: int | None
    constant: Any
    dtype: dtype
    text: str = ""  # Tells constants such as 0, 0.0 and -0.0 apart.


Operand: TypeAlias = Access | Counter | Number


@dataclass(frozen=True, eq=False, slots=True)
class Write:
    """A new state. Elements that `target` does not reach keep the values they have in `before`."""

    target: Access
    before: State | None = None
    # In a loop, as in a program's `Output`.
    value: Expr | None = None
    per_row: bool = False
    offset: Expr | None = None
    combine: Fold | None = None

    def formulas(self) -> list[Expr]:
        return [each for each in (self.value, self.offset) if each is not None]


class Role(Enum):
    """What an axis is for. A loop has the first two kinds, and a matrix product the others."""

    KEPT, REDUCED, BATCH, ROW, COLUMN, DEPTH = range(6)


class Family(Enum):
    LOOP, PRODUCT, OPAQUE = range(3)


@dataclass(frozen=True, eq=False)
class Kernel:
    """In a loop's formulas, `operand(i)` is `reads[i]`. A product reads a, b and a bias."""

    family: Family
    names: tuple[str, ...]  # The ops that went into it.
    locations: tuple[Location | None, ...]
    position: int  # Where on the tape the last of them is.
    device: device
    shape: Shape
    roles: tuple[Role, ...]
    reads: tuple[Operand, ...]
    writes: tuple[Write, ...]
    launch: Launch | None = None  # Of an opaque kernel, whose arguments are its reads.
    # Of a product: a loop to run on each block of the result while that is still in the cache.
    epilogue: Kernel | None = None

    def but(self, **changes: Any) -> Kernel:
        return dataclasses.replace(self, **changes)

    @property
    def name(self) -> str:
        return "+".join(dict.fromkeys(self.names))

    def accesses(self) -> Iterator[Access]:
        return (read for read in self.reads if isinstance(read, Access))

    def inputs(self) -> list[State]:
        kept = [write.before for write in self.writes if write.before is not None]
        found = [*(access.state for access in self.accesses()), *kept]
        if self.epilogue is not None:
            found += [x for x in self.epilogue.inputs() if x is not self.writes[0].target.state]
        return list(dict.fromkeys(found))

    def outputs(self) -> list[State]:
        own = [write.target.state for write in self.writes]
        return own if self.epilogue is None else own + self.epilogue.outputs()

    def formulas(self) -> list[Expr]:
        return [formula for write in self.writes for formula in write.formulas()]

    def uses(self, *ops: str) -> bool:
        """Whether any step of the formulas is one of these."""
        return any(not formula.ops.isdisjoint(ops) for formula in self.formulas())

    @property
    def can_fail(self) -> bool:
        work = self.launch and self.launch.work
        return work.can_fail if isinstance(work, OpaqueWork) else self.uses("require")

    @property
    def has_rows(self) -> bool:
        return self.uses("fold", "running") or any(write.per_row for write in self.writes)

    @property
    def is_ordered(self) -> bool:
        """Whether its result depends on the order of its axes, as a scan's or a scatter's does."""
        return self.uses("running") or any(write.offset is not None for write in self.writes)

    def size(self, role: Role) -> int:
        return math.prod(n for n, each in zip(self.shape, self.roles, strict=True) if each is role)

    def with_operands(self, change: Callable[[Any], Any], **changes: Any) -> Kernel:
        """The kernel with `change` applied to everything that has strides."""
        reads = tuple(each if isinstance(each, Number) else change(each) for each in self.reads)
        writes = tuple(dataclasses.replace(w, target=change(w.target)) for w in self.writes)
        return self.but(reads=reads, writes=writes, **changes)

    def strided(self) -> list[Access | Counter]:
        reads = [each for each in self.reads if not isinstance(each, Number)]
        return [*reads, *(write.target for write in self.writes)]


def covers(access: Access, shape: Shape) -> bool:
    """Whether an access reaches all its memory, and no element twice except by broadcasting."""
    axes = [(size, stride) for size, stride in zip(shape, access.strides, strict=True) if stride]
    sizes, strides = tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes)
    is_all = math.prod(sizes) * access.dtype.itemsize == access.state.memory.nbytes
    is_plain = not access.is_indexed and not access.offset and min(strides, default=1) > 0
    return is_all and is_plain and stride_rules.is_dense(sizes, strides)


@dataclass
class Program:
    """Kernels in an order in which they can run, and the states that must exist afterwards."""

    kernels: list[Kernel]
    results: set[State]

    def readers(self) -> dict[State, list[Kernel]]:
        found: dict[State, list[Kernel]] = {}
        for kernel in self.kernels:
            for state in kernel.inputs():
                found.setdefault(state, []).append(kernel)
        return found

    def graph(self, name: str, labels: dict[int, str] | None = None) -> Graph:
        """The same thing in the shared IR, to print or draw. `labels` names the buffers."""
        graph, labels = Graph(name=name), labels or {}
        values: dict[State, Value] = {}

        def value(state: State) -> Value:
            buffer = state.memory.buffer
            return Value(state.type, "" if buffer is None else labels.get(buffer, ""))

        for kernel in self.kernels:
            for state in kernel.inputs():
                if state not in values:
                    values[state] = value(state)
                    graph.inputs.append(values[state])
            values |= {state: value(state) for state in kernel.outputs()}
            inputs, outputs = (_pick(values, x) for x in (kernel.inputs(), kernel.outputs()))
            graph.nodes.append(Node(kernel.name, inputs, outputs, location=kernel.locations[-1]))
        graph.outputs = _pick(values, [state for state in values if state in self.results])
        return graph


def _pick(values: dict[State, Value], states: Iterable[State]) -> list[Value]:
    return [values[state] for state in states]


def dependencies(kernels: Sequence[Kernel]) -> list[set[int]]:
    """For each kernel, the earlier ones that must finish first."""
    writer: dict[Memory, int] = {}
    readers: dict[Memory, list[int]] = {}
    # As in eager code, a fault comes after all earlier writes to the program's tensors, and stops
    # all later ones.
    checks: list[int] = []
    overwrites: list[int] = []
    found = []
    for index, kernel in enumerate(kernels):
        read, written = ([state.memory for state in x] for x in (kernel.inputs(), kernel.outputs()))
        before = {writer[memory] for memory in read + written if memory in writer}
        for memory in written:
            before.update(readers.pop(memory, ()))
            if memory.is_overwritten:
                before.update(checks)
                overwrites.append(index)
        for memory in read:
            readers.setdefault(memory, []).append(index)
        writer |= dict.fromkeys(written, index)
        if kernel.can_fail:
            before.update(checks, overwrites)
            checks, overwrites = [index], []
        found.append(before - {index})
    return found
