"""Passes that remove work: kernels that nobody needs, repeats, and copies that change nothing."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial

from workbench.compiler.kernel_graph import Access, Family, Kernel, Program, State, covers
from workbench.compiler.loop_bodies import with_writes


def remove_dead(program: Program) -> Program:
    """A kernel that can fail stays, so that its error is raised as it is in eager code."""
    needed, kernels = set(program.results), []
    for kernel in reversed(program.kernels):
        writes = [write for write in kernel.writes if write.target.state in needed]
        if len(writes) < len(kernel.writes) and not kernel.can_fail:
            if not writes:
                continue
            kernel = with_writes(kernel, writes) if kernel.family is Family.LOOP else kernel
        needed.update(kernel.inputs())
        kernels.append(kernel)
    return Program(kernels[::-1], program.results)


def remove_repeats(program: Program) -> Program:
    """Have the readers of a repeated result, or of an exact copy, read the original."""
    originals: dict[State, State] = {}
    seen: dict[Hashable, Kernel] = {}
    kernels = []
    for kernel in program.kernels:
        if any(access.state in originals for access in kernel.accesses()):
            kernel = kernel.with_operands(partial(_redirected, originals))
        outputs = kernel.outputs()
        if kernel.family is not Family.OPAQUE and all(len(x.memory.states) == 1 for x in outputs):
            first = seen.setdefault(_fingerprint(kernel), kernel)
            source = copied(kernel)
            if source is not None and source.strides == kernel.writes[0].target.strides:
                sources = [source.state]
            else:
                sources = [] if first is kernel else first.outputs()
            if sources and all(is_scratch(state) for state in outputs):
                originals.update(zip(outputs, sources, strict=True))
                originals |= {x: originals.get(originals[x], originals[x]) for x in outputs}
                continue
        kernels.append(kernel)
    return Program(kernels, program.results)


def is_scratch(state: State) -> bool:
    """Whether only kernels see it, and it has its memory to itself."""
    return state.memory.buffer is None and len(state.memory.states) == 1


def copied(kernel: Kernel) -> Access | None:
    """What a loop reads, if all it does is copy one lasting state, whole, to another."""
    if kernel.family is not Family.LOOP or len(kernel.reads) != 1 or len(kernel.writes) != 1:
        return None
    (read,), (write,) = kernel.reads, kernel.writes
    if not isinstance(read, Access) or write.value is None or write.value.op != "operand":
        return None
    is_whole = all(covers(x, kernel.shape) and 0 not in x.strides for x in (read, write.target))
    is_plain = read.dtype is write.target.dtype and write.before is None
    return read if is_whole and is_plain and read.state.is_last else None


def _redirected(originals: dict[State, State], access: Access) -> Access:
    if isinstance(access, Access) and access.state in originals:
        return access._replace(state=originals[access.state])
    return access


def _fingerprint(kernel: Kernel) -> Hashable:
    writes = [
        (id(write.value), id(write.offset), write.target.state.memory.nbytes, *write.target[1:])
        for write in kernel.writes
    ]
    return kernel.family, kernel.device, kernel.shape, kernel.roles, kernel.reads, tuple(writes)
