"""Twenty tensor puzzles, all to be solved without a loop.

Each first trial is small enough for a verdict to spell out its inputs.
"""

from __future__ import annotations

import functools
from typing import Any

import workbench as wb
import workbench.nn.functional as F
from workbench.course import exercise, size

puzzle = functools.partial(exercise, loops=False)


def _numbers(*shape: int) -> wb.Tensor:
    """Small whole numbers, as floats, so that a learner can redo a wrong result by hand."""
    return wb.randint(1, 10, shape).float()


def _matrix() -> wb.Tensor:
    return _numbers(size(3, 4), size(5, 6))


def _flags(trial: int) -> wb.Tensor:
    """Rows of booleans. From the second trial on, one is all false and one all true."""
    flags = wb.rand(5 if trial else 3, size(7, 8)) < 0.5
    flags[2, :5] = wb.tensor([False, True, False, True, True])
    if trial:
        flags[0], flags[-1] = False, True
    return flags


# Broadcasting


@puzzle(
    inputs=lambda trial: (size(2, 4), 5 + trial),
    hints=[
        "A square's colour depends on its row number plus its column number.",
        "A column `wb.arange(rows)[:, None]` plus a row is a table. `% 2` tells odd from even.",
    ],
)
def chessboard(rows: int, columns: int) -> wb.Tensor:
    return (wb.arange(rows)[:, None] + wb.arange(columns)) % 2


@puzzle(
    inputs=lambda trial: (_numbers(4, 4 + trial),),
    forbid=["normalize"],
    hints=[
        "`x.sum(1)` has one number for each row, but broadcasting lines it up with the columns.",
        "`keepdim=True` keeps the sums as a column.",
    ],
)
def shares(x: wb.Tensor) -> wb.Tensor:
    return x / x.sum(1, keepdim=True)


@puzzle(
    inputs=lambda trial: (_numbers(size(3, 4), 2 + trial), _numbers(size(5, 6), 2 + trial)),
    forbid=["cdist"],
    hints=[
        "`a[:, None] - b` has the shape `[n, m, d]`: the difference of every pair.",
        "Square, add up along the last dimension, and take the root.",
    ],
)
def distances(a: wb.Tensor, b: wb.Tensor) -> wb.Tensor:
    return (a[:, None] - b).square().sum(2).sqrt()


@puzzle(
    inputs=lambda trial: (_numbers(10 + trial),),
    hints=[
        "Your place is 1, plus the number of those who scored more than you.",
        "`scores > scores[:, None]` compares everyone with everyone. A sum counts the `True`s.",
    ],
)
def places(scores: wb.Tensor) -> wb.Tensor:
    return 1 + (scores > scores[:, None]).sum(1)


@puzzle(
    inputs=lambda trial: (_numbers((3, 4, 2, 1, 4)[trial]), _numbers(size(5, 7)) - 4),
    hints=[
        "Make a table of powers, with a row for each `x` and a column for each exponent.",
        "`**` broadcasts too. Then one matrix product weighs the powers and adds them up.",
    ],
)
def polynomial(coefficients: wb.Tensor, x: wb.Tensor) -> wb.Tensor:
    return x[:, None] ** wb.arange(len(coefficients)) @ coefficients


# Indexing


@puzzle(
    inputs=lambda trial: (x := _matrix(), wb.randint(x.shape[1], (len(x),))),
    hints=[
        "`x[:, columns]` takes all of those columns from every row, which is too much.",
        "Two index tensors are paired up: give it `wb.arange(len(x))` for the rows.",
    ],
)
def one_each(x: wb.Tensor, columns: wb.Tensor) -> wb.Tensor:
    return x[wb.arange(len(x)), columns]


@puzzle(
    inputs=lambda trial: (wb.randperm(7 + trial) * 10.0, wb.randperm(7 + trial)),
    hints=[
        "`shuffled[i]` came from position `order[i]`, and must go back there.",
        "An index works on the left of `=` too. Or ask what `order.argsort()` means.",
    ],
    mistakes={"That shuffles it once more.": lambda shuffled, order: shuffled[order]},
)
def unshuffle(shuffled: wb.Tensor, order: wb.Tensor) -> wb.Tensor:
    return shuffled[order.argsort()]


@puzzle(
    inputs=lambda trial: (x := _matrix(), wb.randint(3 + 3 * trial, (len(x),))),
    hints=[
        "Ask where each element of the result comes from: `shift` columns to the left, wrapping.",
        "Build that table of columns with `%`. `x.gather(1, table)` reads it row by row.",
    ],
)
def rotate_rows(x: wb.Tensor, shifts: wb.Tensor) -> wb.Tensor:
    width = x.shape[1]
    return x.gather(1, (wb.arange(width) - shifts[:, None]) % width)


@puzzle(
    # In odd trials the last class never turns up.
    inputs=lambda trial: (*wb.randint(3, (2, size(12, 16))), 3 + trial % 2),
    hints=[
        "`truth * classes + guesses` gives each pair a number of its own.",
        "`bincount` counts numbers, and its `minlength` makes room for those that never occur.",
    ],
)
def confusion(truth: wb.Tensor, guesses: wb.Tensor, classes: int) -> wb.Tensor:
    return (truth * classes + guesses).bincount(minlength=classes**2).view(classes, classes)


# Shapes


@puzzle(
    inputs=lambda trial: tuple(_numbers(2, size(3, 7))),
    hints=[
        "`flatten` reads a matrix row by row. Which matrix would read as the answer?",
        "It has `a` and `b` as its two columns. `wb.stack` takes a `dim`.",
    ],
)
def interleave(a: wb.Tensor, b: wb.Tensor) -> wb.Tensor:
    return wb.stack([a, b], dim=1).flatten()


@puzzle(
    inputs=lambda trial: (_numbers(2, size(3, 4)), (2, 3, 1, 2, 4)[trial]),
    forbid=["repeat_interleave", "kron", "interpolate"],
    hints=[
        "Row `i` of the result comes from row `i // k` of the image, and so do the columns.",
        "Index with a column of row numbers and a row of column numbers: indices broadcast too.",
    ],
    mistakes={"That tiles the whole image.": lambda image, k: image.repeat(k, k)},
)
def enlarge(image: wb.Tensor, k: int) -> wb.Tensor:
    rows, columns = wb.arange(image.shape[0] * k), wb.arange(image.shape[1] * k)
    return image[rows[:, None] // k, columns // k]


@puzzle(
    inputs=lambda trial: (_numbers(2 * (k := 2 + trial % 2), (3 + trial // 2) * k), k),
    hints=[
        "Reshape to four dimensions: row of tiles, row in the tile, column of tiles, column in it.",
        "Swap the middle two, so that both that choose a tile come first. Then reshape again.",
    ],
    mistakes={"A reshape alone keeps the reading order.": lambda x, k: x.reshape(-1, k, k)},
)
def tiles(image: wb.Tensor, k: int) -> wb.Tensor:
    height, width = image.shape
    return image.reshape(height // k, k, width // k, k).transpose(1, 2).reshape(-1, k, k)


@puzzle(
    inputs=lambda trial: (_numbers(8), (3, 2, 4, 1, 8)[trial]),
    hints=[
        "First make a matrix with one window in each row.",
        "`x.unfold(0, k, 1)` does that, and so does indexing with a table of start plus offset.",
    ],
)
def moving_average(x: wb.Tensor, k: int) -> wb.Tensor:
    return x.unfold(0, k, 1).mean(1)


# Masks


@puzzle(
    inputs=lambda trial: (_numbers(*(keep := _flags(trial)).shape), keep),
    hints=[
        "Multiplying by the mask turns the rest into zeros. Then divide by how many were kept.",
        "For an empty row that is 0 / 0. `clamp` the count.",
    ],
)
def masked_mean(x: wb.Tensor, keep: wb.Tensor) -> wb.Tensor:
    return (x * keep).sum(1) / keep.sum(1).clamp(min=1)


@puzzle(
    inputs=lambda trial: (_flags(trial),),
    hints=[
        "Among equal values, `argmax` gives the first. It wants numbers, so use `flags.int()`.",
        "A row with no `True` gives 0 too. Mend those rows with `wb.where` and `any`.",
    ],
)
def first_true(flags: wb.Tensor) -> wb.Tensor:
    return wb.where(flags.any(1), flags.int().argmax(1), -1)


@puzzle(
    inputs=lambda trial: (_numbers(8, 2), wb.randperm(8) % (3, 5)[trial % 2], (3, 5)[trial % 2]),
    hints=[
        "Make a table `[count, n]` of ones and zeros that says who belongs to which group.",
        "That table times `x` holds the sums of the groups, and its own row sums are their sizes.",
    ],
)
def group_means(x: wb.Tensor, groups: wb.Tensor, count: int) -> wb.Tensor:
    belongs = (groups == wb.arange(count)[:, None]).float()
    return belongs @ x / belongs.sum(1, keepdim=True)


# Running totals, and all together


@puzzle(
    inputs=lambda trial: (_numbers(8).sort(descending=True)[0] if trial == 4 else _numbers(9),),
    hints=[
        "If you sell on some day, you would wish to have bought at the lowest price up to then.",
        "`prices.cummin(0).values` is that lowest price, for every day.",
    ],
    mistakes={"You cannot sell before you buy.": lambda prices: prices.max() - prices.min()},
)
def best_trade(prices: wb.Tensor) -> wb.Tensor:
    return (prices - prices.cummin(0).values).max()


def _readings(trial: int) -> tuple[Any, ...]:
    x = _numbers(size(9, 12))
    x[1:][wb.rand(len(x) - 1) < 0.3] = wb.nan
    x[4:7] = wb.nan
    return (x,)


@puzzle(
    inputs=_readings,
    hints=[
        "Work with positions, not values: for each place, where was the latest real reading?",
        "Take `wb.arange(len(x))`, put 0 wherever `x.isnan()`, and then take the running maximum.",
    ],
)
def fill_gaps(x: wb.Tensor) -> wb.Tensor:
    positions = wb.arange(len(x)).masked_fill(x.isnan(), 0)
    return x[positions.cummax(0).values]


@puzzle(
    inputs=lambda trial: (_flags(trial),),
    hints=[
        "The run that ends here is as long as the distance back to the latest `False`.",
        "Find that `False` as in `fill_gaps`. Count positions from 1, so that 0 means none yet.",
    ],
    mistakes={"That counts every `True`, in a row or not.": lambda flags: flags.sum(1)},
)
def longest_run(flags: wb.Tensor) -> wb.Tensor:
    positions = wb.arange(1, flags.shape[1] + 1)
    latest_false = (positions * ~flags).cummax(1).values
    return (positions - latest_false).amax(1)


@puzzle(
    inputs=lambda trial: (wb.rand(4 + trial, 5 + trial) < 0.4,),
    hints=[
        "Counting the neighbours of every cell is a convolution, or a sum over 3 × 3 windows.",
        "Pad with one ring of zeros. A window's sum includes the cell itself, so take that off.",
        "Join the rules with `&` and `|`, and put each comparison in brackets.",
    ],
)
def life(board: wb.Tensor) -> wb.Tensor:
    windows = F.pad(board.int(), (1, 1, 1, 1)).unfold(0, 3, 1).unfold(1, 3, 1)
    neighbours = windows.sum((2, 3)) - board.int()
    return (neighbours == 3) | (board & (neighbours == 2))
