"""The way in for the rest of the library: describe work once, get a `Launch` to call often."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from workbench.kernels import rows
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.expression import operand
from workbench.kernels.geometry import Axis, Contraction, Loop, count, simplify
from workbench.kernels.lowering import Body, lower
from workbench.kernels.program import Output, Program
from workbench.spec import strides as stride_rules
from workbench.spec.caching import plan_cache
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
    kept = [dim for dim in range(len(shape)) if dim not in reduced]
    body = lower(program, tuple(each is None for each in strides[: len(program.inputs)]))
    if any(shape[dim] == 0 for dim in kept):
        return NOTHING

    still = (0,) * len(shape)
    row_shape = tuple(size if dim in reduced else 1 for dim, size in enumerate(shape))
    counters = {
        "element_index": stride_rules.contiguous(shape),
        "position": stride_rules.stretch(row_shape, stride_rules.contiguous(row_shape), shape),
    }
    per_slot = [counters.get(name, still) for name in body.implicit]
    per_slot += [each or still for each in strides] + [still] * len(body.complex_values)
    axes = [Axis(size, tuple(each[dim] for each in per_slot)) for dim, size in enumerate(shape)]

    guides = _guides(body)
    row_axes = simplify([axes[dim] for dim in sorted(reduced)], guides)
    if not count(row_axes):
        # No stride is 0 here, so no load can be lifted out of the empty loop and then run.
        row_axes = (Axis(0, (1,) * len(per_slot)),)
    loop = Loop(body, simplify([axes[dim] for dim in kept], guides), row_axes)
    launch = backend_for(place).loop(place, loop)
    leading = [math.prod(row_shape) if name == "row_length" else 0 for name in body.implicit]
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


def prepare_contraction(place: device, work: Contraction) -> Launch:
    """Run a contraction whose axes are listed outermost first."""
    a, b, _, out = range(4)
    work = work._replace(
        batch=simplify(work.batch, [out]),
        rows=simplify(work.rows, [out]),
        columns=simplify(work.columns, [out]),
        depth=simplify(work.depth, [a, b]),
    )
    backend = backend_for(place)
    # A matrix kernel gains by reusing each value; a matrix times a vector has nothing to reuse.
    is_matrix_product = min(count(work.rows), count(work.columns)) > 1 and count(work.depth) > 0
    if is_matrix_product and count(work.batch) and backend.multiplies(work.dtype):
        return backend.contraction(place, work)
    axes = (*work.batch, *work.rows, *work.columns, *work.depth)
    return prepare_loop(
        place,
        _sum_of_products(work.dtype, work.has_bias),
        tuple(axis.size for axis in axes),
        [tuple(axis.strides[each] for axis in axes) for each in range(4)],
        range(len(axes) - len(work.depth), len(axes)),
    )


@plan_cache
def _sum_of_products(type: dtype, has_bias: bool) -> Program:
    total = rows.sum(operand(0, type) * operand(1, type))
    value = total + operand(2, type, per_row=True) if has_bias else total
    return Program("dot", (type, type, type), (Output(value, type, per_row=True),))
