"""Several loops and products as one kernel, whose intermediate results stay in the cache.

A pipeline is written as ordinary code over `Block`s, which say where values will be. That gives a
table of launches. Threads share out its *tasks*, at each position of a *grid* such as the heads of
attention, and each thread has scratch memory of its own.
"""

from __future__ import annotations

import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import abi, pool
from workbench.kernels.cpu.abi import NOWHERE, SCRATCH
from workbench.kernels.cpu.contraction import contraction, suits
from workbench.kernels.expression import Expr, operand
from workbench.kernels.geometry import Axis, Contraction, round_up
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.prepare import arrange_contraction, bind_loop, loop_for
from workbench.kernels.program import Output, Program
from workbench.kernels.work import LoopWork, OpaqueWork
from workbench.spec import dtypes, strides as stride_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape
from workbench.spec.strides import Strides

Formula: TypeAlias = Callable[..., Sequence[Expr]]


class Block(NamedTuple):
    """A strided view, in elements. One that lies `NOWHERE` holds its own offsets, as integers."""

    base: int
    dtype: dtype
    shape: Shape
    strides: Strides
    offset: int = 0
    move: int = 0  # What each turn of a `repeat` adds to the offset.

    def part(self, dim: int, start: int, length: int, step: int = 0) -> Block:
        """A slice along `dim`, which goes on by `step` positions in each turn."""
        stride, shape = self.strides[dim], (*self.shape[:dim], length, *self.shape[dim + 1 :])
        return Block(
            *self[:2], shape, self.strides, self.offset + start * stride, self.move + step * stride
        )

    def at(self, dim: int, index: int, step: int = 0) -> Block:
        """The same for one position, without that dimension."""
        others = (each for each in range(len(self.shape)) if each != dim)
        return self.part(dim, index, 1, step).permute(*others)

    def permute(self, *dims: int) -> Block:
        shape, strides = (tuple([each[dim] for dim in dims]) for each in self[2:4])
        return self._replace(shape=shape, strides=strides)

    @property
    def T(self) -> Block:
        return self.permute(1, 0)


def counter(shape: Shape, strides: Strides, start: int = 0) -> Block:
    """Integers that go up by `strides`, and take no memory."""
    return Block(NOWHERE, dtypes.int64, shape, strides, start)


class _Call(NamedTuple):
    launch: bytes
    arguments: Sequence[Block | float]


class _Stretch(NamedTuple):
    calls: list[_Call]
    turns: int = 1
    skipped_by: Block | None = None


class Pipeline:
    def __init__(self, name: str, grid: Shape = ()) -> None:
        self.name, self.grid = name, grid
        self._grid_strides: list[Strides] = []  # For each operand, in bytes.
        self._written: list[int] = []
        self._scratch_bytes = self._work = 0
        self._tasks: list[list[_Stretch]] = []

    def operand(
        self, type: dtype, shape: Shape, strides: Strides, is_written: bool = False
    ) -> Block:
        """The launch's next argument, at one position of the grid, which `strides` begin with."""
        number, leading = len(self._grid_strides), len(self.grid)
        self._grid_strides.append(tuple(each * type.itemsize for each in strides[:leading]))
        self._written += [number] * is_written
        return Block(number, type, shape, strides[leading:])

    def scratch(self, type: dtype, *shape: int) -> Block:
        """Memory that keeps its values for the length of a task."""
        line = 64 // type.itemsize
        # Rows that lie a round number of lines apart would compete for a few places in the cache.
        pitch = round_up(shape[-1], line) + line * (shape[-1] % (8 * line) == 0)
        strides = stride_rules.contiguous((*shape[:-1], pitch))
        block = Block(SCRATCH, type, shape, strides, self._scratch_bytes // type.itemsize)
        self._scratch_bytes += (strides[0] * shape[0] if shape[1:] else pitch) * type.itemsize
        return block

    def task(self) -> None:
        """Begin work that is independent of all other tasks."""
        self._tasks.append([_Stretch([])])

    @contextmanager
    def repeat(self, turns: int = 1, unless: Block | None = None) -> Iterator[None]:
        """Run the block's calls so many times, or none if the int32 `unless` is set. No nesting."""
        self._tasks[-1].append(_Stretch([], turns, unless))
        yield
        self._tasks[-1].append(_Stretch([]))

    def loop(
        self,
        formula: Formula,
        inputs: Sequence[Block | float],
        outputs: Sequence[Block],
        *settings: Any,
    ) -> None:
        """`outputs = formula(*settings, *inputs)`, where an output may be one of the inputs.

        Blocks that lack the last dimensions have one value for each row along those, and the
        formula may then fold the rows.
        """
        own = [each for each in outputs if each not in inputs]
        blocks = [each if isinstance(each, Block) else None for each in (*inputs, *own)]
        shapes = sorted([each.shape for each in blocks if each], key=len)
        shape, reduced = shapes[-1], tuple(range(len(shapes[0]), len(shapes[-1])))
        slots = tuple([x and _Slot(x.dtype, len(x.shape) < len(shape)) for x in blocks])
        places = tuple([[*inputs, *own].index(each) for each in outputs])
        program = _program(self.name, formula, settings, slots, len(inputs), places)
        strides = tuple([x and (*x.strides, *[0] * len(shape))[: len(shape)] for x in blocks])
        counters = tuple([at for at, x in enumerate(blocks) if x and x.base == NOWHERE])
        self._call(_loop(LoopWork(CPU, program, shape, strides, reduced), counters), *inputs, *own)

    def copy(self, source: Block | float, target: Block) -> None:
        self.loop(_same, [source], [target])

    def product(
        self, a: Block, b: Block, out: Block, accumulates: bool = False, bias: Block | None = None
    ) -> None:
        """`out = a @ b`, or `out += a @ b`.

        Dimensions in front are a batch if all have them, and more rows if `b` has none. If only `b`
        has one, it counts panels of columns.
        """
        (depth, columns), left, right, result = b.shape[-2:], a.strides, b.strides, out.strides
        column = (0, right[-1], bias.strides[0] if bias else 0, result[-1])
        panels = (Axis(b.shape[0], (0, right[0], *(columns * x for x in column[2:]))),)
        has_panels = len(right) > len(left)
        sizes, leading = list(enumerate(out.shape[:-1])), len(right) - 2 - has_panels
        work = Contraction(
            out.dtype,
            tuple(Axis(n, (left[d], right[d], 0, result[d])) for d, n in sizes[:leading]),
            tuple(Axis(n, (left[d], 0, 0, result[d])) for d, n in sizes[leading:]),
            (*panels * has_panels, Axis(columns, column)),
            (Axis(depth, (left[-1], right[-2], 0, 0)),),
            has_bias=bias is not None,
        )
        self._call(_product(work, accumulates), a, b, bias or counter((), ()), out)

    def _call(self, launch: bytes, *arguments: Block | float) -> None:
        calls, turns, _ = self._tasks[-1][-1]
        calls.append(_Call(launch, arguments))
        self._work += turns * max(2 * memoryview(launch).cast("q")[abi.CHUNKS], 1)

    @uninterrupted()
    def launch(self) -> Launch:
        """`pipeline_kernel.py` describes the table."""
        from workbench.kernels.cpu import loader

        table = [self._scratch_bytes, len(self._grid_strides), len(self._tasks), len(self.grid)]
        items = len(self._tasks)
        for dim, size in reversed(list(enumerate(self.grid))):
            table += [size, *(each[dim] for each in self._grid_strides)]
            items *= size
        index = len(table)
        table += [0] * len(self._tasks)
        starts: dict[bytes, int] = {}
        for launch in (call.launch for task in self._tasks for x in task for call in x.calls):
            if starts.setdefault(launch, len(table)) == len(table):
                table += memoryview(launch).cast("q").tolist()
        for number, task in enumerate(self._tasks):
            table[index + number] = len(table)
            table.append(len(task))
            for calls, turns, skipped_by in task:
                table += [turns, len(calls), *_words(skipped_by or counter((), ()))[:2]]
                for launch, arguments in calls:
                    table += [starts[launch], *(word for x in arguments for word in _words(x))]
        kernel = loader.handwritten("pipeline_kernel", "make_pipeline")
        work = items * self._work * pool.WORK_PER_CHUNK // (4 * len(self._tasks))
        run = pool.bind(kernel, table, [False] * len(self._grid_strides), items, work)
        return Launch(run, OpaqueWork(self.name, tuple(self._written)))


def _words(argument: Block | float) -> tuple[int, int, int]:
    if not isinstance(argument, Block):
        return NOWHERE, array.array("q", array.array("d", [argument]).tobytes())[0], 0
    size = 1 if argument.base == NOWHERE else argument.dtype.itemsize
    return argument.base, argument.offset * size, argument.move * size


def _same(x: Expr) -> list[Expr]:
    return [x]


class _Slot(NamedTuple):
    dtype: dtype
    per_row: bool


@plan_cache
def _program(
    name: str,
    formula: Formula,
    settings: tuple[Any, ...],
    slots: tuple[_Slot | None, ...],
    inputs: int,
    places: tuple[int, ...],
) -> Program:
    first = slots[places[0]]
    assert first is not None
    known = [slot or _Slot(dtypes.in_registers(first.dtype), True) for slot in slots]
    values = [operand(at, x.dtype, per_row=x.per_row) for at, x in enumerate(known[:inputs])]
    outputs = (
        Output(value, *known[at], into=at if at < inputs else None)
        for value, at in zip(formula(*settings, *values), places, strict=False)
    )
    return Program(name, tuple(slot.dtype for slot in known[:inputs]), tuple(outputs))


def _table(launch: Launch) -> bytes:
    words: bytes = launch.run.__self__  # type: ignore[attr-defined]
    return words


@plan_cache
def _loop(work: LoopWork, counters: tuple[int, ...]) -> bytes:
    return _table(bind_loop(work, counters, is_hot=True))


@plan_cache
def _product(work: Contraction, accumulates: bool) -> bytes:
    work = arrange_contraction(work)
    if accumulates or suits(work):
        return _table(contraction(CPU, work, accumulates))
    return _loop(loop_for(CPU, work), ())
