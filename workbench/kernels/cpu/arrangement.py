"""Choose how to run a contraction: which way round, with which tile, and what to copy first.

Each possibility gets an estimate of its time, in units of one multiply-add of whole registers.
Only shapes and strides enter into it, so a product's rounding is the same on any number of threads.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from workbench.kernels.cpu.abi import OUT, STRIP_ROWS, A, B
from workbench.kernels.geometry import Axes, Axis, Contraction, count, simplify
from workbench.spec.dtypes import HALVES, bfloat16, dtype, in_registers

DEEPEST_SLAB = 640
# A matrix that is read once, in place, is read a few rows at a time, as prefetchers expect.
_STREAMING_SLAB = 16
# A packed strip of `a` should stay in the first-level cache.
_PACKED_SLAB = 128


class Tile(NamedTuple):
    """The part of the result that stays in registers."""

    height: int
    vectors: int
    step_cost: float  # Narrow tiles do less arithmetic for each load.


class Arrangement(NamedTuple):
    cost: float
    work: Contraction  # With `a` and `b` exchanged, if it `is_swapped`.
    is_swapped: bool
    tile: Tile
    slab: int
    packs_a: bool
    packs_b: bool
    unpacks: bool
    in_pairs: bool  # Whether a step of a tile takes two of the depth.


def lanes(work: Contraction) -> int:
    from workbench.kernels.cpu.processor import vector_registers

    return vector_registers()[1] // in_registers(work.dtype).itemsize


def panel_bytes() -> int:
    """The packed part of `b` should stay in a core's second-level cache."""
    from workbench.kernels.cpu.processor import cache_sizes

    return min(max(cache_sizes()[1] // 2, 128 << 10), 1 << 20)


@cache
def _tiles() -> tuple[Tile, ...]:
    from workbench.kernels.cpu.processor import vector_registers

    if vector_registers() == (32, 16):
        # NEON. A laptop's core has four multipliers that each take four cycles, so a step with
        # under 16 totals only waits. These costs come from that, and were not measured.
        return Tile(8, 1, 15), Tile(8, 2, 16.5), Tile(6, 4, 24), Tile(1, 8, 15)
    if vector_registers()[0] >= 32:
        return Tile(8, 1, 10), Tile(8, 2, 16.5), Tile(6, 4, 24), Tile(1, 4, 5)
    return Tile(8, 1, 11), Tile(6, 2, 12), Tile(4, 2, 8.7), Tile(1, 4, 8)


def widest_tile(type: dtype) -> int:
    """How many columns the most efficient tile takes at once."""
    from workbench.kernels.cpu.processor import vector_registers

    return max(x.vectors for x in _tiles() if x.height > 1) * vector_registers()[1] // type.itemsize


def tile_for(main: Tile, vectors: int) -> Tile:
    """The tile for a panel that may be narrower than the rest."""
    if main.height == 1 or main.vectors == vectors:
        return main
    return next(t for t in _tiles() if t.vectors >= vectors)


def run_length(axes: Axes, operand: int) -> int:
    """How many positions in a row lie side by side in an operand's memory."""
    length = 1
    for axis in axes:
        if axis.strides[operand] != length:
            break
        length *= axis.size
    return length


def packs_along_depth(work: Contraction) -> bool:
    """A packed strip of `a` keeps the order that its elements have in memory."""
    return run_length(work.depth, A) > run_length(work.rows, A)


def _parts(size: int, unit: int) -> int:
    return -(-size // unit)


def move_cost(columns: Axes, others: Axes, operand: int, lanes: int) -> tuple[float, bool]:
    """The time to copy between an operand and dense rows, and whether to do it by transposing."""
    width, height = count(columns), count(others)
    along, across = run_length(columns, operand), run_length(others, operand)
    copying = height * (width // along) * (3 * _parts(along, lanes) if along > 1 else 1.5)
    transposing = 24 * _parts(width, 8) * (height // across) * _parts(across, 8)
    return 30 + min(copying, transposing), transposing < copying


def swapped(work: Contraction) -> Contraction:
    def exchange(axes: Axes) -> Axes:
        return tuple(Axis(size, (b, a, bias, out)) for size, (a, b, bias, out) in axes)

    batch, rows, columns, depth = map(exchange, (work.batch, work.columns, work.rows, work.depth))
    return Contraction(work.dtype, batch, rows, columns, depth, work.has_bias)


def _arrangements(work: Contraction, is_swapped: bool, in_pairs: bool) -> Iterator[Arrangement]:
    from workbench.kernels.cpu.processor import cache_sizes

    if run_length(work.columns, B) == 1 and any(axis.strides[B] == 1 for axis in work.depth[1:]):
        # Packing reads `b` fastest in the order of its memory; tiles read `a` in any order.
        work = work._replace(depth=simplify(work.depth[::-1], [B]))
    rows, columns, depth = count(work.rows), count(work.columns), count(work.depth)
    vector, size, is_half = lanes(work), work.dtype.itemsize, work.dtype in HALVES
    first_level, second_level = cache_sizes()
    a_step, b_step = (abs(work.depth[0].strides[x]) * size if work.depth else 0 for x in (A, B))
    if in_pairs and (not work.depth or work.depth[0].size % 2):
        return
    share = 0.5 if in_pairs else 1  # Of a step, and of a packed word, that each element takes.
    slab = min(depth, int(DEEPEST_SLAB / share))

    # Steps that are far apart would each take a cache line, mostly of one set.
    packs_a = a_step >= 512 and a_step * slab > first_level and run_length(work.rows, A) >= 8
    if packs_a:  # It is packed again for each block of columns, and shallow blocks can be wider.
        slab = min(slab, int(_PACKED_SLAB / share))
    # Tiles take only `b` in a half type, unless `a` has its pairs side by side.
    packs_a |= is_half and not (in_pairs and a_step == size)
    unpacks = is_half or run_length(work.columns, OUT) < min(columns, 4)
    column_blocks = _parts(
        int(columns * slab * share) * in_registers(work.dtype).itemsize, panel_bytes()
    )
    sides = (work.depth, work.rows) if packs_along_depth(work) else (work.rows, work.depth)
    fixed = packs_a * column_blocks * share * move_cost(*sides, A, vector)[0]
    # That writes to many places at once, which are seldom in the cache.
    fixed += unpacks * 4 * move_cost(work.columns, work.rows, OUT, vector)[0]

    for packs_b in (True,) if in_pairs else (False, True):
        run = columns if unpacks else run_length(work.columns, OUT)
        cost, slowdown, chosen_slab = fixed, 1.0, slab
        if packs_b:
            cost += share * move_cost(work.columns, work.depth, B, vector)[0]
        else:
            run = min(run, run_length(work.columns, B))
            # More slabs than a slab has steps would cost accuracy.
            may_stream = rows <= 16 and depth <= _STREAMING_SLAB * DEEPEST_SLAB
            if may_stream and b_step * slab > second_level:
                chosen_slab = _STREAMING_SLAB
            elif b_step * slab > first_level:
                slowdown = 2 if b_step % 1024 == 0 and rows > 8 else 1.15
            elif b_step % 64:  # Each vector straddles two cache lines.
                slowdown = 1.05
            slowdown *= 1.25 if is_half else 1  # Each load is converted.
        slabs = _parts(depth, chosen_slab)
        for main in _tiles():
            whole, rest = divmod(run, main.vectors * vector)
            panels = [(main, whole), (tile_for(main, _parts(rest, vector)), rest > 0)]
            each_run = 0.0
            for (height, vectors, step_cost), number in panels:
                one_tile = share * depth * step_cost * slowdown
                one_tile += slabs * (10 + (3 + 2 * vectors) * height)
                calls = 25 * slabs * _parts(rows, STRIP_ROWS)
                each_run += number * (_parts(rows, height) * one_tile + calls)
            total = cost + each_run * columns / run
            moves = packs_a, packs_b, unpacks
            yield Arrangement(total, work, is_swapped, main, chosen_slab, *moves, in_pairs)


def arrangements(work: Contraction) -> list[Arrangement]:
    """The quickest first. A tile's vectors lie along the columns, so the transpose may be best."""
    from workbench.kernels.cpu.processor import multiplies_pairs

    found = []
    for in_pairs in (False, True) if work.dtype is bfloat16 and multiplies_pairs() else (False,):
        found += [
            *_arrangements(work, False, in_pairs),
            *_arrangements(swapped(work), True, in_pairs),
        ]
    return sorted(found, key=lambda each: each.cost)
