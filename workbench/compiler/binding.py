"""From a pure graph's kernels back to launches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from workbench.compiler.kernel_graph import Access, Family, Kernel, Operand, Role
from workbench.compiler.loop_bodies import launchable
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.geometry import Axis, Contraction
from workbench.kernels.interrupts import uninterrupted
from workbench.kernels.prepare import arrange_contraction, arrange_loop, bind_loop
from workbench.kernels.work import OpaqueWork

# A launch and what it takes. None stands for a missing bias.
Bound: TypeAlias = tuple[Launch, Sequence[Operand | None]]


@uninterrupted()  # It may be the first to import the compiler.
def bind(kernel: Kernel) -> list[Bound]:
    """Compile a kernel. That gives one launch, unless an epilogue has to run on its own."""
    if kernel.family is Family.LOOP:
        work, counters, operands = launchable(kernel)
        return [(bind_loop(work, counters, is_hot=True), operands)]
    if kernel.family is Family.PRODUCT:
        if kernel.epilogue is not None and (both := _with_epilogue(kernel, kernel.epilogue)):
            return [both]
        launch = backend_for(kernel.device).contraction(kernel.device, contraction_of(kernel))
        return [(launch, _factors(kernel)), *(bind(kernel.epilogue) if kernel.epilogue else ())]
    assert kernel.launch is not None and isinstance(kernel.launch.work, OpaqueWork)
    arguments = list(kernel.reads)
    for index, write in zip(kernel.launch.work.written, kernel.writes, strict=True):
        arguments[index] = write.target
    return [(kernel.launch, arguments)]


def _with_epilogue(product: Kernel, epilogue: Kernel) -> Bound | None:
    from workbench.kernels.cpu.contraction import with_epilogue

    work, counters, operands = launchable(epilogue)
    loop, result = arrange_loop(work, counters, is_hot=True), product.writes[0].target.state
    slot = next(i for i, x in enumerate(operands) if isinstance(x, Access) and x.state is result)
    step = 1
    for axis in loop.kept:  # The loop must visit the result in the order of its memory.
        if axis.strides[slot] != step or loop.body.complex_values:
            return None
        step *= axis.size
    launch = with_epilogue(contraction_of(product), loop)
    return None if launch is None else (launch, [*_factors(product), *operands])


def _factors(kernel: Kernel) -> list[Access | None]:
    a, b, *bias = kernel.accesses()
    return [a, b, bias[0] if bias else None, kernel.writes[0].target]


def contraction_of(kernel: Kernel) -> Contraction:
    factors = _factors(kernel)

    def axes(role: Role) -> tuple[Axis, ...]:
        return tuple(
            Axis(size, tuple(0 if each is None else each.strides[axis] for each in factors))
            for axis, size in enumerate(kernel.shape)
            if kernel.roles[axis] is role
        )

    batch, rows, columns, depth = map(axes, (Role.BATCH, Role.ROW, Role.COLUMN, Role.DEPTH))
    type, has_bias = kernel.writes[0].target.dtype, factors[2] is not None
    return arrange_contraction(Contraction(type, batch, rows, columns, depth, has_bias))
