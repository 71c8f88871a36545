"""The first rows of a tensor, copied out and written as text, for tables in text and HTML."""

import math
from dataclasses import dataclass
from itertools import islice, product

import numpy as np

from workbench.display.notation import table_writer
from workbench.display.options import current_options
from workbench.display.snapshot import Array, Index, Snapshot, both_ends

EDGE_COLUMNS = 5


@dataclass(frozen=True)
class Rows:
    """A row runs along the last dimension; a vector has one element per row."""

    indices: list[Index]
    columns: list[int]
    values: Array  # [rows, columns]
    texts: list[list[str]]
    omitted: int
    gap: int | None  # where in `columns` the middle of a wide row was left out


def first_rows(snapshot: Snapshot, limit: int | None, widest: int | None) -> Rows:
    """At most `limit` rows. Of rows wider than `widest`, only both ends are read."""
    leading = snapshot.shape[:-1] if snapshot.ndim > 1 else snapshot.shape
    total = math.prod(leading) if snapshot.has_values else 0
    count = total if limit is None else min(limit, total)
    if count == 0:
        return Rows([], [], np.empty((0, 0)), [], total, None)

    width = snapshot.shape[-1] if snapshot.ndim > 1 else 1
    is_wide = widest is not None and width > max(widest, 2 * EDGE_COLUMNS)
    ends = both_ends(width, EDGE_COLUMNS) if is_wide else [slice(0, width)]
    columns = [column for end in ends for column in range(end.start, end.stop)]

    # The smallest corner that holds the first `count` rows has fewer than twice as many.
    corner = [
        min(size, -(-count // math.prod(leading[axis + 1 :]))) for axis, size in enumerate(leading)
    ]
    pieces = [[slice(0, size)] for size in corner] + ([ends] if snapshot.ndim > 1 else [])
    values = snapshot.gather(pieces).reshape(-1, len(columns))[:count]

    write = table_writer(values, current_options())
    return Rows(
        indices=list(islice(product(*map(range, corner)), count)),
        columns=columns,
        values=values,
        texts=[[write(value) for value in row] for row in values.tolist()],
        omitted=total - count,
        gap=EDGE_COLUMNS if is_wide else None,
    )
