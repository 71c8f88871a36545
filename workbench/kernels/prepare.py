"""The way in for the rest of the library: describe work once, get a `Launch` to call often."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from types import BuiltinFunctionType
from typing import Any

from workbench.kernels import recording, rows
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.expression import operand
from workbench.kernels.geometry import Axis, Contraction, Loop, count, simplify
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.lowering import Body, lower
from workbench.kernels.program import Output, Program
from workbench.kernels.rare_dtypes import check_rare_dtypes
from workbench.kernels.work import LoopWork, ProductWork, Work
from workbench.spec import strides as stride_rules
from workbench.spec.caching import plan_cache, planning
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype
from workbench.spec.shapes import Shape
from workbench.spec.strides import Strides

NOTHING = Launch(lambda *arguments: 0)


def prepare_loop(
    place: device,
    program: Program,
    shape: Shape,
    strides: Sequence[Strides | None],
    reduced: Sequence[int] = (),
) -> Launch:
    """Run `program` at every index of `shape`, with rows along the `reduced` dimensions.

    `strides` and the launch's arguments list the inputs, then the outputs that have memory of
    their own. An input whose strides are None is passed as a Python number.
    """
    work = LoopWork(place, program, shape, tuple(strides), tuple(sorted(reduced)))
    check_rare_dtypes(program)
    _lower(work)  # So that a formula that cannot run is refused now.
    if any(size == 0 for dim, size in enumerate(shape) if dim not in reduced):
        return NOTHING
    return _described(work, partial(bind_loop, work))


def _described(work: Work, bind: Callable[[], Launch]) -> Launch:
    """Under a recorder, compile nothing yet: the launch will probably be fused into another."""
    if recording.current() is None:
        with planning, uninterrupted():  # The first one imports the back end's compiler.
            launch = bind()
        launch.work = None if launch is NOTHING else work
        return launch
    bound = cache(uninterrupted()(bind))

    def run(*arguments: Any) -> int:
        first = bound().run
        status = first(*arguments)
        if bound().run is not first or isinstance(first, BuiltinFunctionType):
            launch.run = bound().run  # The back end has settled, so step out of the way.
        return status

    launch = Launch(run, work)
    return launch


def _lower(work: LoopWork, counters: tuple[int, ...] = ()) -> Body:
    inputs = work.strides[: len(work.program.inputs)]
    return lower(work.program, tuple(each is None for each in inputs), counters)


def counter_strides(shape: Shape, reduced: Sequence[int]) -> dict[str, Strides]:
    """How the two indices that a formula can ask for move along each dimension."""
    row_shape = tuple(size if dim in reduced else 1 for dim, size in enumerate(shape))
    return {
        "element_index": stride_rules.contiguous(shape),
        "position": stride_rules.stretch(row_shape, stride_rules.contiguous(row_shape), shape),
    }


def arrange_loop(work: LoopWork, counters: tuple[int, ...] = (), is_hot: bool = False) -> Loop:
    """The fewest loops that cover `work`. The inputs in `counters` are indices, not memory."""
    _, _, shape, strides, reduced = work
    body, still = _lower(work, counters), (0,) * len(shape)
    kept = [dim for dim in range(len(shape)) if dim not in reduced]
    implicit = counter_strides(shape, reduced) if body.implicit else {}
    per_slot = [implicit.get(name, still) for name in body.implicit]
    per_slot += [each or still for each in strides] + [still] * len(body.complex_values)
    axes = [Axis(size, tuple(each[dim] for each in per_slot)) for dim, size in enumerate(shape)]

    guides = _guides(body)
    row_axes = simplify([axes[dim] for dim in sorted(reduced)], guides)
    if not count(row_axes):
        # No stride is 0 here, so no load can be lifted out of the empty loop and then run.
        row_axes = (Axis(0, (1,) * len(per_slot)),)
    return Loop(body, simplify([axes[dim] for dim in kept], guides), row_axes, is_hot)


def bind_loop(work: LoopWork, counters: tuple[int, ...] = (), is_hot: bool = False) -> Launch:
    loop = arrange_loop(work, counters, is_hot)
    launch, body = backend_for(work.device).loop(work.device, loop), loop.body
    row_length = math.prod(work.shape[dim] for dim in work.reduced)
    leading = [row_length if name == "row_length" else 0 for name in body.implicit]
    if leading or body.complex_values:
        return Launch(partial(_run_with_extras, launch, leading, body.complex_values))
    return launch


def _guides(body: Body) -> list[int]:
    """The slots whose memory order decides the order of the loops."""
    if body.scatters:
        return []  # In index order, so that the last of two writes to one place wins.
    written = [store.slot for store in body.stores if not store.per_row]
    return written + body.memory_slots


def _run_with_extras(
    launch: Launch, leading: list[int], complex_values: tuple[int, ...], *arguments: Any
) -> int:
    if not complex_values:
        return launch.run(*leading, *arguments)
    real_parts = [argument.real for argument in arguments]
    return launch.run(*leading, *real_parts, *(arguments[index].imag for index in complex_values))


def prepare_contraction(place: device, work: Contraction, name: str = "matmul") -> Launch:
    """Run a contraction whose axes are listed outermost first."""
    given, work = work, arrange_contraction(work)
    backend = backend_for(place)
    is_empty = not all(map(count, (work.batch, work.rows, work.columns, work.depth)))
    if not is_empty and backend.multiplies(work.dtype) and backend.suits(work):
        return _described(
            ProductWork(place, given, name), partial(backend.contraction, place, work)
        )
    return prepare_loop(*loop_for(place, work))


def loop_for(place: device, work: Contraction) -> LoopWork:
    """A contraction as a plain loop that sums products."""
    axes = (*work.batch, *work.rows, *work.columns, *work.depth)
    return LoopWork(
        place,
        _sum_of_products(work.dtype, work.has_bias),
        tuple(axis.size for axis in axes),
        tuple(tuple(axis.strides[each] for axis in axes) for each in range(4)),
        tuple(range(len(axes) - len(work.depth), len(axes))),
    )


def arrange_contraction(work: Contraction) -> Contraction:
    a, b, _, out = range(4)
    return work._replace(
        batch=simplify(work.batch, [out]),
        rows=simplify(work.rows, [out]),
        columns=simplify(work.columns, [out]),
        depth=simplify(work.depth, [a, b]),
    )


@plan_cache
def _sum_of_products(type: dtype, has_bias: bool) -> Program:
    total = rows.sum(operand(0, type) * operand(1, type))
    value = total + operand(2, type, per_row=True) if has_bias else total
    return Program("dot", (type, type, type), (Output(value, type, per_row=True),))


def contraction_in(work: LoopWork) -> Contraction | None:
    """The contraction that `prepare_contraction` made this loop of, if it did."""
    program = work.program
    if program.name != "dot" or len(program.inputs) != 3 or not program.outputs[0].per_row:
        return None
    type = program.inputs[0]
    has_bias = program.outputs[0].value is not _sum_of_products(type, False).outputs[0].value
    groups: list[list[Axis]] = [[], [], [], []]
    batch, rows, columns, depth = groups
    for dim, size in enumerate(work.shape):
        a, b, bias, _ = steps = tuple(each[dim] for each in work.strides if each is not None)
        group = (
            depth if dim in work.reduced else rows if not (b or bias) else batch if a else columns
        )
        group.append(Axis(size, steps))
    return Contraction(type, tuple(batch), tuple(rows), tuple(columns), tuple(depth), has_bias)
