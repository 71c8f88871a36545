"""Merge a loop with the loops that feed it, so that values stay in registers."""

from __future__ import annotations

import dataclasses
import heapq
import math
from collections import Counter as Tally
from collections.abc import Callable, Iterable

from workbench.compiler.axes import in_step, merged_axes
from workbench.compiler.kernel_graph import (
    Access,
    Family,
    Kernel,
    Number,
    Operand,
    Program,
    Role,
    State,
    Write,
    covers,
    dependencies,
)
from workbench.compiler.loop_bodies import Combination, Identical, as_stored, is_same_place
from workbench.kernels import rows
from workbench.kernels.expression import Expr, steps
from workbench.spec import strides as stride_rules
from workbench.spec.caching import plan_cache
from workbench.spec.devices import CPU

# Past these, a kernel runs out of registers and takes long to compile.
MOST_MEMORY_OPERANDS = 14
MOST_OPERANDS = 40
MOST_STEPS = 160

_COSTLY = ("exp", "log", "tanh", "erf", "pow", "sin", "cos", "sigmoid", "call", "shift_right")


def inline_constants(program: Program) -> Program:
    """Compute a filled tensor's one value where it is used, whatever part of it is read."""
    fills: dict[State, Kernel] = {}
    kernels = []
    for kernel in program.kernels:
        if kernel.family is Family.LOOP:
            for state in dict.fromkeys(x.state for x in kernel.accesses() if x.state in fills):
                kernel = _with_constant(kernel, fills[state])
        if _is_fill(kernel):
            fills[kernel.writes[0].target.state] = kernel
        kernels.append(kernel)
    return Program(kernels, program.results)


def _is_fill(kernel: Kernel) -> bool:
    if kernel.family is not Family.LOOP or len(kernel.writes) != 1 or len(kernel.reads) > 4:
        return False
    is_uniform = all(isinstance(read, Number) for read in kernel.reads) and not kernel.has_rows
    return is_uniform and not kernel.can_fail and covers(kernel.writes[0].target, kernel.shape)


def _with_constant(kernel: Kernel, fill: Kernel) -> Kernel:
    target = fill.writes[0].target
    combination = Combination()

    def known(read: Operand) -> Expr | None:
        is_fill = isinstance(read, Access) and read.state is target.state and not read.is_indexed
        if not is_fill or read.dtype is not target.dtype:  # type: ignore[union-attr]
            return None
        return as_stored(combination.adopt(fill, fill.writes, lambda read: None)[0])

    writes = combination.adopt(kernel, kernel.writes, known)
    if len(combination.reads) > MOST_OPERANDS:
        return kernel
    return merged_axes(kernel.but(reads=tuple(combination.reads), writes=tuple(writes)))


# merge(producer, consumer, is_needed) gives one kernel for both, or None. `is_needed(state)` says
# whether anything but the consumer wants one of the producer's results.
Merge = Callable[[Kernel, Kernel, Callable[[State], bool]], Kernel | None]


def merge_greedily(program: Program, merge: Merge) -> Program:
    """Offer each kernel, in order, to the kernels that make its inputs."""
    kernels: dict[int, Kernel] = {}
    before = dependencies(program.kernels)
    readers = Tally(state for kernel in program.kernels for state in kernel.inputs())
    maker: dict[State, int] = {}
    # Sets of kernels are the bits of an integer. A merged kernel goes by its last member's number.
    ancestors: dict[int, int] = {}
    merged_into: dict[int, int] = {}

    def resolve(numbers: Iterable[int]) -> set[int]:
        found = set()
        for number in numbers:
            while number in merged_into:
                number = merged_into[number]
            found.add(number)
        return found

    for index, kernel in enumerate(program.kernels):
        parents, refused = resolve(before[index]), set[int]()
        while choices := {maker[x] for x in kernel.inputs() if x in maker} - refused:
            choice = max(choices)
            refused.add(choice)
            # Whatever lies between the two would have to run both before and after their merger.
            if any(ancestors[other] >> choice & 1 for other in parents):
                continue
            own = kernel.inputs()
            both = merge(
                kernels[choice],
                kernel,
                lambda state, own=own: state in program.results or readers[state] > (state in own),  # type: ignore[misc]
            )
            if both is None:
                continue
            readers.subtract([*own, *kernels.pop(choice).inputs()])
            readers.update(both.inputs())
            kernel, merged_into[choice] = both, index
            for state in both.outputs():
                maker.pop(state, None)
            parents = resolve(parents | before[choice]) - {index}
            inherited = _union(ancestors, parents) | 1 << index
            for other in kernels:
                if ancestors[other] >> choice & 1:
                    ancestors[other] |= inherited
        kernels[index], before[index] = kernel, parents
        ancestors[index] = _union(ancestors, parents)
        maker |= dict.fromkeys(kernel.outputs(), index)
    # A kernel that leaves no scratch result, like a weight's update, can only free memory.
    ends = {i for i, x in kernels.items() if program.results.issuperset(x.outputs())}
    order = _in_order({index: resolve(before[index]) for index in kernels}, ends)
    return Program([kernels[index] for index in order], program.results)


def _union(ancestors: dict[int, int], parents: Iterable[int]) -> int:
    bits = 0
    for parent in parents:
        bits |= ancestors[parent] | 1 << parent
    return bits


def _in_order(before: dict[int, set[int]], urgent: set[int]) -> list[int]:
    """Urgent kernels as soon as they can run, and the others as near to the tape's order."""
    after: dict[int, list[int]] = {index: [] for index in before}
    for index, parents in before.items():
        for parent in parents:
            after[parent].append(index)
    ready = sorted((index not in urgent, index) for index, parents in before.items() if not parents)
    order = []
    while ready:
        order.append(heapq.heappop(ready)[1])
        for child in after[order[-1]]:
            before[child].remove(order[-1])
            if not before[child]:
                heapq.heappush(ready, (child not in urgent, child))
    assert len(order) == len(before), "fusion has made a cycle"
    return order


def can_merge(kernel: Kernel) -> bool:
    if kernel.family is not Family.LOOP or kernel.is_ordered or kernel.can_fail:
        return False
    return 0 not in kernel.shape and (Role.REDUCED in kernel.roles or not kernel.has_rows)


def merge_loops(first: Kernel, second: Kernel, is_needed: Callable[[State], bool]) -> Kernel | None:
    if not (can_merge(first) and can_merge(second)) or first.device is not second.device:
        return None
    made = {write.target.state: write for write in first.writes}
    links = [access for access in second.accesses() if access.state in made]
    if not links or any(write.before in made for write in second.writes):
        return None
    for link in links:
        written = made[link.state].target
        is_whole = covers(written, first.shape) and covers(link, second.shape)
        if not is_whole or link.dtype is not written.dtype:
            return None
    link = max(links, key=lambda access: access.state.memory.nbytes // access.dtype.itemsize)
    pair = in_step(first, made[link.state].target, second, link)
    if pair is None or (roles := _common_roles((first, second), pair)) is None:
        return None
    kernel = _joined(*pair, roles, is_needed)
    if kernel is None or not _is_safe(kernel) or not _pays(kernel, first, second):
        return None
    return merged_axes(kernel)


def merge_epilogue(
    product: Kernel, loop: Kernel, is_needed: Callable[[State], bool]
) -> Kernel | None:
    """Let a product run a pointwise loop on each block of its result while that is cached."""
    if product.family is not Family.PRODUCT or product.epilogue or product.device is not CPU:
        return None
    if not can_merge(loop) or loop.has_rows:
        return None
    (write,) = product.writes
    links = {access for access in loop.accesses() if access.state is write.target.state}
    if len(links) != 1 or write.before or not covers(write.target, product.shape):
        return None
    (link,) = links
    if link.dtype is not write.target.dtype or 0 in link.strides or not covers(link, loop.shape):
        return None
    busy = {state.memory for state in (*product.inputs(), write.target.state)}
    if any(state.memory in busy for state in loop.outputs()):
        return None
    names, locations = product.names + loop.names, product.locations + loop.locations
    return product.but(names=names, locations=locations, position=loop.position, epilogue=loop)


def _common_roles(
    given: tuple[Kernel, Kernel], pair: tuple[Kernel, Kernel]
) -> tuple[Role, ...] | None:
    """A loop that has gained axes runs once for each row of the other, or not at all."""
    gained = [math.prod(old.shape) != math.prod(pair[0].shape) for old in given]
    if any(old.has_rows and grew for old, grew in zip(given, gained, strict=True)):
        return None
    if any(gained) and not any(old.has_rows for old in given):
        return None
    fixed = {
        new.roles
        for old, new, grew in zip(given, pair, gained, strict=True)
        if old.has_rows or grew
    }
    return None if len(fixed) > 1 else next(iter(fixed), pair[0].roles)


def _joined(
    first: Kernel,
    second: Kernel,
    roles: tuple[Role, ...],
    is_needed: Callable[[State], bool],
) -> Kernel | None:
    made = {write.target.state: write for write in first.writes}
    if any(x.state in made and x != made[x.state].target for x in second.accesses()):
        return None
    combination = Combination([axis for axis, role in enumerate(roles) if role is Role.REDUCED])
    used = {access.state for access in second.accesses()}
    early = [w for state, w in made.items() if state in used or is_needed(state)]
    early = combination.adopt(first, early, lambda read: None)
    values: dict[Operand, Expr] = {write.target: as_stored(write) for write in early}
    late = combination.adopt(second, second.writes, values.get)

    def placed(write: Write) -> Write:
        moves = any(write.target.strides[axis] for axis in combination.along_row)
        return dataclasses.replace(write, per_row=Role.REDUCED in roles and not moves)

    writes = [*(write for write in early if is_needed(write.target.state)), *late]
    return second.but(
        names=first.names + second.names,
        locations=first.locations + second.locations,
        roles=roles,
        reads=tuple(combination.reads),
        writes=tuple(map(placed, writes)),
    )


def _is_safe(kernel: Kernel) -> bool:
    """Whether no write can change what the kernel has yet to read, or what it writes elsewhere."""
    targets = {write.target.state.memory: write.target for write in kernel.writes}
    if len(targets) < len(kernel.writes):
        return False
    if any(w.per_row and w.value is not None and w.value.varies for w in kernel.writes):
        return False
    for read in kernel.accesses():
        if (target := targets.get(read.state.memory)) is not None:
            is_one_to_one = not stride_rules.may_overlap(kernel.shape, target.strides)
            if kernel.has_rows or not (is_same_place(read, target) and is_one_to_one):
                return False
    return True


def _pays(kernel: Kernel, first: Kernel, second: Kernel) -> bool:
    memory = sum(isinstance(each, Access) for each in kernel.strided())
    if memory > MOST_MEMORY_OPERANDS or len(kernel.reads) + len(kernel.writes) > MOST_OPERANDS:
        return False
    if _costs(kernel)[0] > MOST_STEPS:
        return False
    if not kernel.has_rows:
        return True
    # Threads share out rows, so a large pointwise loop must not become a few long rows.
    is_serial = kernel.size(Role.KEPT) < 4 and kernel.size(Role.REDUCED) > 1 << 16
    if is_serial and not all(write.per_row for write in kernel.writes):
        return False
    return _costs(kernel)[1] <= _costs(first)[1] + _costs(second)[1]


def _costs(kernel: Kernel) -> tuple[int, int]:
    return _count_steps(tuple([Identical((w.value, w.per_row)) for w in kernel.writes]))


@plan_cache
def _count_steps(writes: tuple[Identical, ...]) -> tuple[int, int]:
    """A loop's steps, and the costly ones that each element takes in all the passes over a row."""
    known: dict[Expr, int] = {}
    passes: dict[int, list[Expr]] = {}
    every = list(steps(write.parts[0] for write in writes))
    for step in every:
        if step.op == "fold":
            passes.setdefault(rows.passes_before(step, known) - 1, []).extend(step.args)
    for value, per_row in (write.parts for write in writes):
        if not per_row:
            passes.setdefault(rows.passes_before(value, known), []).append(value)
    return len(every), sum(
        step.op in _COSTLY and step.varies
        for roots in passes.values()
        for step in steps(roots, stop=lambda step: step.op == "fold")
    )
