"""Cut a contraction into blocks that fit the caches and keep every thread busy."""

from __future__ import annotations

from workbench.kernels.backend import Launch
from workbench.kernels.cpu import abi, pool
from workbench.kernels.geometry import Contraction, at_least, count, round_up
from workbench.spec import dtypes
from workbench.spec.devices import device
from workbench.spec.dtypes import dtype

# The packed part of `b` should stay in a core's second-level cache.
_PANEL_BYTES = 256 << 10
_DEEPEST_SLAB = 640
_MULTIPLY_ADDS_PER_STEP = 6


def multiplies(type: dtype) -> bool:
    return type in (dtypes.float32, dtypes.float64, dtypes.int32, dtypes.int64)


def _even_share(size: int, parts: int, unit: int) -> int:
    return round_up(-(-size // parts), unit)


def _tile_width(columns: int, type: dtype) -> int:
    """The width that wastes least, given that wider tiles do more arithmetic for each load."""
    from workbench.kernels.cpu.host import vector_registers

    registers, register_bytes = vector_registers()
    lanes = register_bytes // type.itemsize
    penalties = {1: 1.3, 2: 1.1, 4: 1.0} if registers >= 32 else {1: 1.3, 2: 1.0}
    widths = {max(8, vectors * lanes): penalty for vectors, penalty in penalties.items()}
    return min(widths, key=lambda width: round_up(columns, width) * widths[width])


def contraction(place: device, work: Contraction) -> Launch:
    from workbench.kernels.cpu import loader

    groups = [at_least(axes, 1, 4) for axes in (work.batch, work.rows, work.columns, work.depth)]
    batch, rows, columns, depth = map(count, groups)
    width = _tile_width(columns, work.dtype)
    # The slabs depend on the shape alone, so the rounding does not change with the thread count.
    slab = _even_share(depth, -(-depth // _DEEPEST_SLAB), 8)
    fitting_columns = max(_PANEL_BYTES // (slab * work.dtype.itemsize) // width, 1) * width
    column_blocks = -(-columns // min(fitting_columns, 2048))

    # Splitting by columns is free; each further block of rows packs the same panels again.
    steps = batch * rows * round_up(columns, width) * depth // _MULTIPLY_ADDS_PER_STEP
    threads = max(1, min(pool.get_num_threads(), steps // pool.WORK_PER_CHUNK))
    row_blocks = 1
    if batch * column_blocks < 4 * threads and batch * column_blocks % threads:
        if rows >= 8 * abi.STRIP_ROWS * threads or columns < 2 * width * threads - width:
            row_blocks = threads * max(1, min(4, rows // (16 * abi.STRIP_ROWS * threads)))
        else:
            column_blocks = round_up(column_blocks, threads)
    block_rows = _even_share(rows, row_blocks, abi.TILE_ROWS * (8 if rows > 512 else 1))
    block_columns = _even_share(columns, column_blocks, width)

    # Steps in depth that are far apart in `a` would each take a cache line, mostly of one set.
    packs_rows = groups[3][0].strides[0] * work.dtype.itemsize >= 512
    tile = loader.handwritten("tiles", "make_tile", work.dtype.name, width)
    layout = [tile, width, block_rows, block_columns, slab, packs_rows, 0, 0, 0, 0]
    for index, axes in enumerate(groups):
        layout[abi.GROUPS + index] = len(layout)
        layout += [count(axes), len(axes)]
        layout += [word for axis in axes for word in (axis.size, *axis.strides)]
    items = batch * -(-rows // block_rows) * -(-columns // block_columns)
    kernel = loader.handwritten("tiles", "make_blocks", work.dtype.name)
    return Launch(pool.bind(kernel, layout, [False] * 4, items, steps))
