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
AXES: Final = 5

# A contraction's layout: this header, then four groups of axes.
TILE_KERNEL: Final = 0
TILE_COLUMNS: Final = 1
BLOCK_ROWS: Final = 2
BLOCK_COLUMNS: Final = 3
BLOCK_DEPTH: Final = 4
PACKS_ROWS: Final = 5
GROUPS: Final = 6  # Where the batch, row, column and depth groups start.
# A group: the number of positions, the number of axes, then each axis's size and four strides.
AXIS_WORDS: Final = 5
TILE_ROWS: Final = 6
STRIP_ROWS: Final = 48
