"""Share a loop among threads and blocks, and bind its kernels to its sizes and strides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.kernels import listing
from workbench.kernels.backend import Launch
from workbench.kernels.cuda import elements, teams
from workbench.kernels.cuda.commands import scratch
from workbench.kernels.cuda.elements import Team, Variant
from workbench.kernels.cuda.gpu import WARP, Gpu, Kernel, Limits, Size2D
from workbench.kernels.cuda.rewrites import for_gpu
from workbench.kernels.cuda.vocabulary import VECTOR, magic_number
from workbench.kernels.geometry import Axes, Axis, Loop, at_least, count, is_across_memory, simplify
from workbench.kernels.lowering import Body
from workbench.kernels.prepare import NOTHING
from workbench.spec.caching import plan_cache

# Half of what 32 bits hold, which leaves room for a loop's last step past its end.
_LONGEST_NARROW = 1 << 30
_UNROLL = VECTOR
_MOST_STEPS_UNROLLED = 64
# A thread should have this many elements to be worth its share of combining the totals.
_LEAST_PER_LANE = 4
_MOST_SPLITS_OF_A_SCAN = 256

_pointwise_kernel = plan_cache(elements.pointwise_kernel)
_row_kernel = plan_cache(teams.row_kernel)


class Teamwork(NamedTuple):
    """How a block's threads make teams, and how many blocks share each row."""

    team: Team
    lanes: int
    teams: int
    splits: int


def loop(gpu: Gpu, work: Loop) -> Launch:
    body = for_gpu(work.body, gpu.capability)
    has_rows = any(step.op in ("fold", "running") for step in body.steps)
    has_rows |= bool(work.reduced) and any(store.per_row for store in body.stores)
    kept, reduced = (at_least(axes, 1, len(body.slots)) for axes in (work.kept, work.reduced))
    if has_rows:
        run = _rows(gpu, Loop(body, kept, reduced))
    elif not count(reduced):
        return NOTHING
    else:  # With nothing to fold, a row's elements are as independent as the rows are.
        axes = (
            simplify((*kept[::-1], *reduced[::-1]), work.body.memory_slots)
            if work.reduced
            else kept
        )
        run = _pointwise(gpu, Loop(body, axes, ()))
    if not any(step.op == "require" for step in body.steps):
        return Launch(run)

    def run_and_remember(*arguments: Any) -> int:
        run(*arguments)
        gpu.may_have_faulted = True
        return 0

    return Launch(run_and_remember)


def _pointwise(gpu: Gpu, work: Loop) -> Callable[..., int]:
    threads, resident, max_blocks, _ = gpu.limits
    variant = _variant(
        work, is_long=count(work.kept) >= _UNROLL * threads * resident and threads > 1
    )
    variant = _with_vectors(variant, work.body, work.kept[0])
    blocks = min(_divide_up(count(work.kept), threads * variant.unroll), max_blocks)
    return _bind(gpu, work, _pointwise_kernel(work.body, variant), (blocks, 1), (threads, 1))


def _rows(gpu: Gpu, work: Loop) -> Callable[..., int]:
    body, rows, length = work.body, count(work.kept), count(work.reduced)
    teamwork = _teamwork(work, gpu.limits)
    is_long = length >= _UNROLL * teamwork.lanes and rows * length >= gpu.limits.threads**2 > 1
    variant = _variant(work, is_long)._replace(team=teamwork.team)
    if teamwork.team is Team.X:
        variant = _with_vectors(variant._replace(warp=gpu.limits.warp), body, work.reduced[0])
    lanes_first = teamwork.lanes, teamwork.teams
    block = lanes_first if teamwork.team is Team.X else lanes_first[::-1]
    blocks = min(_divide_up(rows, teamwork.teams), gpu.limits.max_blocks)
    if teamwork.splits == 1:
        return _bind(gpu, work, _row_kernel(body, variant, None), (blocks, 1), block)

    # Whole tiles, so that only the last split of a scan has threads without an element.
    tile = teamwork.lanes * (VECTOR if variant.has_vectors else 1)
    chunk = _divide_up(length, teamwork.splits * tile) * tile
    splits, stages = _divide_up(length, chunk), teams.stages(body)
    ends_per_row = any(store.per_row for store in body.stores)
    launches = [
        _bind(
            *(gpu, work, _row_kernel(body, variant, stage)),
            *((blocks, 1 if ends_per_row and stage == stages[-1] else splits), block),
            chunk=chunk,
            splits=splits,
        )
        for stage in stages
    ]
    allocate = scratch(gpu.pool, [8 * len(teams.scratch_parts(body)) * splits * rows])

    def run(*arguments: Any) -> int:
        (totals,) = allocate(arguments[-1])
        for launch in launches:
            launch(*arguments, totals.address)
        return 0

    return run


def _teamwork(work: Loop, limits: Limits) -> Teamwork:
    rows, length = count(work.kept), count(work.reduced)
    warp = min(WARP, max(limits.threads // 2, 1))
    # Enough threads to a row to fill the device, provided that each has something to do.
    wanted = _power_of_two_above(_divide_up(limits.threads * limits.resident_blocks, rows))
    useful = _power_of_two_above(_divide_up(max(length, 1), 2 * _LEAST_PER_LANE))
    if is_across_memory(work.body, work.reduced[0], work.kept[0]):
        team, side_by_side = Team.Y, min(warp, _power_of_two_above(rows))
        lanes = min(wanted, useful, limits.threads // side_by_side)
    else:
        team, lanes = Team.X, min(max(wanted, warp), useful, limits.threads)
    per_block = limits.threads // lanes
    splits = min(
        limits.resident_blocks // _divide_up(rows, per_block),
        length // (4 * _LEAST_PER_LANE * lanes),
    )
    if any(step.op == "running" for step in work.body.steps):
        splits = min(splits, _MOST_SPLITS_OF_A_SCAN) if teams.can_split(work.body) else 1
    return Teamwork(Team.ALONE if lanes == 1 else team, lanes, per_block, max(splits, 1))


def _variant(work: Loop, is_long: bool) -> Variant:
    def known(axes: Axes) -> tuple[int | None, ...]:
        return tuple(each if each in (0, 1) else None for each in axes[0].strides) if axes else ()

    body, axes = work.body, work.kept + work.reduced
    reach = [
        sum(max(axis.size - 1, 1) * abs(axis.strides[slot]) for axis in axes)
        for slot in range(len(body.slots))
    ]
    return Variant(
        *(len(work.kept), len(work.reduced), known(work.kept), known(work.reduced)),
        is_wide=max(count(work.kept), count(work.reduced), *reach) >= _LONGEST_NARROW,
        unroll=_UNROLL if is_long and len(body.steps) <= _MOST_STEPS_UNROLLED else 1,
    )


def _with_vectors(variant: Variant, body: Body, inner: Axis) -> Variant:
    """If a thread takes several elements, let them be neighbours, which one instruction loads."""
    strides = {inner.strides[slot] for slot in body.memory_slots}
    fits = variant.unroll == VECTOR and inner.size % VECTOR == 0 and strides - {0} == {1}
    return variant._replace(has_vectors=fits)


def _bind(
    gpu: Gpu, work: Loop, kernel: Kernel, grid: Size2D, block: Size2D, **values: int
) -> Callable[..., int]:
    """Give each of the kernel's constant parameters its value, by name."""
    listing.note(kernel.source)
    values["fault_word"], values["fault_tag"] = gpu.fault_report(work.body.name)
    for group, axes in (("kept", work.kept), ("reduced", work.reduced)):
        values[f"{group}_count"] = count(axes)
        for number, (size, strides) in enumerate(axes):
            axis = f"{group}{number}"
            values[f"{axis}_size"] = size
            values[f"{axis}_magic"], values[f"{axis}_shift"] = magic_number(max(size, 1))
            values.update({f"{axis}_stride{slot}": each for slot, each in enumerate(strides)})
    constants = [values[each.name] for each in kernel.parameters if each.name in values]
    return gpu.bind(kernel, grid, block, constants)


def _divide_up(size: int, part: int) -> int:
    return -(-size // part)


def _power_of_two_above(size: int) -> int:
    return 1 << (size - 1).bit_length()
