"""Finding the next element that passes a test, in little memory."""

from collections.abc import Callable

import numpy as np

from workbench.display.blocks import split
from workbench.display.snapshot import Array, Block, Index, Snapshot

Test = Callable[[Array], Array]


def find_next(
    snapshot: Snapshot, test: Test, after: Index | None, outside: Block | None = None
) -> Index | None:
    """The first match that follows `after` in row-major order, or failing that the very first.

    Elements inside the block `outside` do not count.
    """
    if not snapshot.has_values:
        return None
    # In this order of dimensions, every block is one unbroken row-major stretch.
    for block in split(snapshot.shape, (1,) * snapshot.ndim, list(range(snapshot.ndim))):
        origin = tuple(part.start for part in block)
        if after is not None and tuple(part.stop - 1 for part in block) <= after:
            continue
        matches = np.array(test(snapshot.values(block)), order="C")
        if outside is not None:
            matches[_relative(outside, origin)] = False
        if after is not None and origin <= after:
            within = [at - start for at, start in zip(after, origin, strict=True)]
            matches.reshape(-1)[: np.ravel_multi_index(within, matches.shape) + 1] = False
        if matches.any():
            found = np.unravel_index(matches.argmax(), matches.shape)
            return tuple(start + int(at) for start, at in zip(origin, found, strict=True))
    return None if after is None else find_next(snapshot, test, None, outside)


def _relative(block: Block, origin: Index) -> Block:
    return tuple(
        slice(max(part.start - start, 0), max(part.stop - start, 0))
        for part, start in zip(block, origin, strict=True)
    )
