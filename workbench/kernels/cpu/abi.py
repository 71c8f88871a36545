"""Positions in the arrays of 64-bit words that Python and native code pass each other."""

from typing import Final

# A launch: this header, then the kernel's own layout.
KERNEL: Final = 0
ARGUMENTS: Final = 1
FLOAT_ARGUMENTS: Final = 2  # One bit for each argument.
ITEMS: Final = 3  # The kernel is asked for parts of range(ITEMS)...
CHUNKS: Final = 4  # ...at most this many. 0: so little work that the GIL is kept.
POOL: Final = 5
HEADER: Final = 6

MAX_ARGUMENTS: Final = 62

# The pool. Words that different threads write lie a cache line apart.
LINE: Final = 16
THREADS: Final = 0
BUSY: Final = 1 * LINE
UNFINISHED: Final = 2 * LINE
STATUS: Final = UNFINISHED + 1
JOB_LAUNCH: Final = 3 * LINE
JOB_OPERANDS: Final = JOB_LAUNCH + 1
JOB_CHUNKS: Final = JOB_LAUNCH + 2
JOB_THREADS: Final = JOB_LAUNCH + 3
MAX_THREADS: Final = 256
CHUNKS_PER_THREAD: Final = 4
WORKERS: Final = 4 * LINE
CLAIMS: Final = WORKERS + MAX_THREADS * LINE
POOL_WORDS: Final = CLAIMS + MAX_THREADS * CHUNKS_PER_THREAD * LINE

# One worker's line, and the states it can be in.
STATE: Final = 0
LOCK: Final = 1
INDEX: Final = 2
SPINNING: Final = 0
ASLEEP: Final = 1
CALLED: Final = 2

# A loop's layout: this header, then each axis as its size and each operand's stride in bytes.
BLOCK_KERNEL: Final = 0
SLOTS: Final = 1
REDUCED_AXES: Final = 2
KEPT_AXES: Final = 3
STRIP: Final = 4
UNIT: Final = 5  # An item is this many positions, which must go to one thread.
POSITIONS: Final = 6
AXES: Final = 7

# A contraction's layout: this header, then what it points to, counting in words from its start.
(
    BLOCK_AXES,  # Lists of axes, which lead from the number of a block, or a slab, to its corner.
    SLAB_AXES,
    ROW_OFFSETS_A,  # Tables of byte offsets from a corner, or into a packed copy.
    ROW_OFFSETS_OUT,
    STEP_OFFSETS_A,
    STEP_OFFSETS_B,
    COLUMN_OFFSETS_B,
    COLUMN_OFFSETS_OUT,
    ROW_OFFSETS_BIAS,
    PANEL_WIDTHS,  # For each column, how many from it on make one panel...
    TILE_KERNELS,  # ...and for each such width, its kernel.
    PACK_A,  # Moves, or 0 for an operand that is used where it is.
    PACK_B,
    PACK_BIAS,
    UNPACK,
    EPILOGUE,  # The layout of a loop, or 0.
    # The rest are plain numbers.
    EPILOGUE_KERNEL,
    HAS_BIAS,
    ADDS,  # Whether the product is added to what the result holds.
    IS_SWAPPED,  # Whether this is `out.T = b.T @ a.T`, so that the bias goes by rows.
    ROWS,
    COLUMNS,
    DEPTH,
    BLOCK_ROWS,
    BLOCK_COLUMNS,
    SLAB_DEPTH,
    SLABS,
    ITEMSIZE,
    BIAS_STEP,  # From one column to the next.
    SCRATCH_A,  # Where these start in the scratch memory, after the packed `b`, and its size.
    SCRATCH_OUT,
    SCRATCH_BIAS,
    SCRATCH_BYTES,
    CONTRACTION_HEADER,
) = range(34)
STRIP_ROWS: Final = 48
COLUMNS_AT_ONCE: Final = 4  # For a product of only a few rows.

# A list of axes is their number, then each one's size and what a step along it adds to a corner.
A, B, BIAS, OUT, TOP, LEFT, FRONT = range(7)
CORNER_WORDS: Final = 7

# What a tile kernel is told: the addresses A, B, BIAS and OUT, then these.
FIRST_ROW, WIDTH, ACCUMULATES = range(4, 7)

# A move copies a rectangle. It is a kernel, the side whose neighbours are adjacent in the source,
# then for that side and the other three tables: offsets in source and target, and lengths of runs.
# One that makes pairs finds the second of each `PARTNER` bytes after the first.
MOVE_KERNEL, ALONG, PARTNER, ALONG_TABLES, ACROSS_TABLES, MOVE_WORDS = 0, 1, 2, 3, 6, 9
PAIRS: Final = "bfloat16 pairs"  # In place of a dtype's name: two steps of a sum in each word.
# What it is told: two addresses, then each side's first and last position.
SOURCE, TARGET, RANGES = range(3)

# What an offset in a pipeline counts from, besides one of its operands.
SCRATCH: Final = -1
NOWHERE: Final = -2
