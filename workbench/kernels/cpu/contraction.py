"""Cut a contraction into blocks that fit the caches and keep every thread busy."""

from __future__ import annotations

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import abi, dots, pool
from workbench.kernels.cpu.arrangement import (
    DEEPEST_SLAB,
    Arrangement,
    arrangements,
    lanes,
    panel_bytes,
    run_length,
)
from workbench.kernels.geometry import Axes, Axis, Contraction, Loop, count, round_up
from workbench.spec import dtypes
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype

# Tables grow with a block. It must be tall only if each one packs its panels anew.
_WIDEST_BLOCK, _USUAL_BLOCK, _TALLEST_BLOCK = 1024, 5 * abi.STRIP_ROWS, 22 * abi.STRIP_ROWS
_STEPS_PER_COST = 2.5


def multiplies(type: dtype) -> bool:
    from workbench.kernels.cpu.processor import converts_float16

    if type is dtypes.float16:
        return converts_float16()
    return type in (dtypes.bfloat16, dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)


def suits(work: Contraction) -> bool:
    """Tiles gain by reusing values, or failing that by having their vectors along the result."""
    if not work.depth:  # Nothing is summed.
        return False
    if dots.suits(work):
        return True
    is_along_depth = (
        min(run_length(work.depth, abi.A), run_length(work.depth, abi.B)) > DEEPEST_SLAB
    )
    if is_along_depth and count(work.rows) * count(work.columns) <= 16:  # A few dot products.
        return False
    if min(count(work.rows), count(work.columns)) > 1:
        return True
    if work.depth[0].size > DEEPEST_SLAB:  # A loop is as quick then, and sums in float64.
        return False
    side, matrix = (work.rows, abi.A) if work.rows else (work.columns, abi.B)
    return run_length(side, matrix) > max(run_length(work.depth, matrix), 3)


def contraction(place: device, work: Contraction, accumulates: bool = False) -> Launch:
    """If it `accumulates`, the result's rows or columns must be dense."""
    if not accumulates and dots.suits(work):
        return dots.bind(work)
    plan = next(each for each in arrangements(work) if not (accumulates and each.unpacks))
    return bind(plan, accumulates=accumulates)


def with_epilogue(work: Contraction, loop: Loop) -> Launch | None:
    """A product, and then `loop` on each part of its result while that is still in the cache.

    `work` is simplified, and `loop` has one position for each element of the result. It must not
    write to the product's operands. The launch takes the contraction's arguments, then the loop's.
    None if the result is not one dense matrix whose rows and columns the loop can follow.
    """
    from workbench.kernels.cpu import variants

    result = (*work.columns, *work.rows, *work.batch)
    is_product = multiplies(work.dtype) and count(result) and count(work.depth) and suits(work)
    if not is_product or dots.suits(work) or run_length(result, abi.OUT) != count(result):
        return None
    if loop.reduced or loop.body.scatters or len(loop.body.slots) + 4 > abi.MAX_ARGUMENTS:
        return None
    columns, kept = count(work.columns), loop.kept
    if len(kept) == 1:
        kept = _as_rows(kept[0], columns)
    if [axis.size for axis in kept] != [columns, count(result) // columns]:
        return None
    # One of the slots is the result. If the loop went down its columns, that slot would show it.
    if any(kept[1].strides[slot] == 1 < kept[0].strides[slot] for slot in loop.body.memory_slots):
        return None
    plans = arrangements(work)
    plan = next(each for each in plans if not each.is_swapped)
    if plan.cost > 1.1 * plans[0].cost:
        return None
    layout = variants.layout_of(variants.choose(loop._replace(kept=kept)))
    layout[abi.KEPT_AXES] = len(loop.kept)
    return bind(plan, (loop, layout))


def _as_rows(axis: Axis, columns: int) -> Axes:
    between = tuple(stride * columns for stride in axis.strides)
    return Axis(columns, axis.strides), Axis(axis.size // columns, between)


def bind(
    plan: Arrangement, epilogue: tuple[Loop, list[int]] | None = None, accumulates: bool = False
) -> Launch:
    """A launch that follows this plan, and then a loop that has this layout."""
    from workbench.kernels.cpu import loader
    from workbench.kernels.cpu.tables import Layout, cut

    work = plan.work
    batch, rows, columns = count(work.batch), count(work.rows), count(work.columns)
    width = plan.tile.vectors * lanes(work)
    # The slabs depend on the shape alone, so the rounding does not change with the thread count.
    slabs = cut(work.depth, plan.slab, 8)
    slabs = slabs.in_pairs() if plan.in_pairs else slabs
    column_bytes = count(slabs.inner) * dtypes.in_registers(work.dtype).itemsize
    fitting = max(panel_bytes() // column_bytes // width, 1) * width
    column_blocks = -(-columns // min(fitting, _WIDEST_BLOCK))

    # Splitting by columns is free; each further share of the rows packs the same panels again.
    steps = int(batch * plan.cost * _STEPS_PER_COST)
    threads = max(1, min(pool.get_num_threads(), steps // pool.WORK_PER_CHUNK))
    shares = 1
    if batch * column_blocks < 4 * threads and batch * column_blocks % threads:
        if rows >= 8 * abi.STRIP_ROWS * threads or columns <= width * (2 * threads - 2):
            shares = threads * max(1, min(4, rows // (16 * abi.STRIP_ROWS * threads)))
        else:
            column_blocks = round_up(column_blocks, threads)
    tallest = _TALLEST_BLOCK if slabs.outer and plan.packs_b else _USUAL_BLOCK
    row_blocks = round_up(-(-rows // tallest), shares)
    down = cut(work.rows, -(-rows // row_blocks), 24 if rows > 96 else plan.tile.height)
    across = cut(work.columns, round_up(-(-columns // column_blocks), width), width)

    layout, is_float = Layout(plan, down, across, slabs), [False] * 4
    layout.words[abi.ADDS] = accumulates
    if epilogue is not None:
        layout.add(abi.EPILOGUE, epilogue[1])
        layout.words[abi.EPILOGUE_KERNEL] = loader.handwritten("products", "make_epilogue")
        is_float += epilogue[0].body.float_slots
    if plan.packs_b:
        steps = min(steps, pool.WORK_PER_CHUNK * batch * count(across.outer) * shares)
    items = batch * count(down.outer) * count(across.outer)
    kernel = loader.handwritten("products", "make_blocks")
    return Launch(pool.bind(kernel, layout.words, is_float, items, steps))
