"""A 3 x 3 convolution with 16 multiplications for each 2 x 2 tile of its result, in place of 36.

This is Winograd's F(2 x 2, 3 x 3). Inputs and weights go by additions to a space of 4 x 4 points,
where the sum over channels is a matrix product at each point, and the result comes back the same
way. Larger tiles would save more, but lose digits, and spread a NaN to windows that do not hold it.

Two things would still show. A weight of 0 cancels only up to rounding, so a masked convolution
would faintly see what it must not, and an infinity would meet its opposite. The kernel notices
both, and then multiplies directly.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

from workbench.kernels import rows as folds
from workbench.kernels.backend import Launch
from workbench.kernels.cpu.pipeline import Block, Pipeline
from workbench.kernels.expression import Expr, cast
from workbench.spec.caching import plan_cache
from workbench.spec.dtypes import float32, int32
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec

POINTS = 16
Transform: TypeAlias = Callable[..., Sequence[Expr]]


def _of_input(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    return [a - c, b + c, c - b, b - d]


def _of_weight(a: Expr, b: Expr, c: Expr) -> list[Expr]:
    return [a, (a + c + b) * 0.5, (a + c - b) * 0.5, c]


def _to_output(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    return [a + b + c, b - c - d]


# The transposes of the last two, for the weight's gradient.


def _of_output(a: Expr, b: Expr) -> list[Expr]:
    return [a, a + b, a - b, -b]


def _to_weight(a: Expr, b: Expr, c: Expr, d: Expr) -> list[Expr]:
    return [a + (b + c) * 0.5, (b - c) * 0.5, (b + c) * 0.5 + d]


def _both_ways(transform: Transform, side: int, *values: Expr) -> list[Expr]:
    """Transform a square's columns and then its rows. One more value is a bias."""
    columns = [transform(*values[left : side * side : side]) for left in range(side)]
    square = [each for row in zip(*columns, strict=True) for each in transform(*row)]
    return [each + values[-1] for each in square] if len(values) > side * side else square


def _has_odd_weight(w: Expr) -> list[Expr]:
    return [folds.max(cast((w == 0) | ~(abs(w) < math.inf), int32))]


def _is_finished(result: Expr, is_skipped: Expr) -> list[Expr]:
    return [folds.min(cast(abs(result) < math.inf, int32)) * (1 - is_skipped)]


def _taps(weights: Block, is_flipped: bool) -> list[Block]:
    places = itertools.product(range(3), repeat=2)
    return [weights.at(3, j).at(2, i) for i, j in places][:: -1 if is_flipped else 1]


def tiles_in(output: Shape) -> int:
    return output[0] * -(-output[2] // 2) * -(-output[3] // 2)


def _largest_divisor(number: int, limit: int) -> int:
    return max(each for each in range(1, max(limit, 1) + 1) if number % each == 0)


class _Bands:
    """How the result is cut up: a band is some rows of tiles, in each of a few images."""

    def __init__(self, output: Shape, channels: int) -> None:
        batch, _, height, width = output
        down, self.across = -(-height // 2), -(-width // 2)
        # A band should stay in the cache, yet be worth reading all the weights for.
        wanted = min(max(channels, 48), 192)
        self.images = _largest_divisor(batch, round(wanted / (down * self.across)))
        count = max(round(down * self.across / wanted), 1)
        self.down, self.tallest = down, -(-down // count)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        """Each band's first row of tiles, and their number."""
        tops = range(0, self.down, self.tallest)
        return ((top, min(self.tallest, self.down - top)) for top in tops)

    def operand(
        self, pipeline: Pipeline, spec: Spec, turns: int = 1, writes: bool = False
    ) -> Block:
        """Images as `[image, row, column, channel]`. Each turn takes the next few."""
        between = spec.strides[0] * self.images * turns
        whole = pipeline.operand(float32, spec.shape, (between, *spec.strides), writes)
        return whole.part(0, 0, self.images, self.images).permute(0, 2, 3, 1)


class _Side:
    """Scratch memory for a band of one tensor: as pixels with channels last, and as points."""

    def __init__(self, pipeline: Pipeline, bands: _Bands, channels: int, side: int) -> None:
        self.pipeline, self.bands, self.side, margin = pipeline, bands, side, side - 2
        shape = bands.images, 2 * bands.tallest + margin, 2 * bands.across + margin, channels
        self._pixels = pipeline.scratch(float32, *shape)
        # One row more, so that the 16 matrices do not compete for the same places in the cache.
        tiles = bands.images * bands.tallest * bands.across | 1
        self._points = pipeline.scratch(float32, POINTS, tiles, channels)

    def pixels(self, rows: int) -> Block:
        return self._pixels.part(1, 0, 2 * rows + self.side - 2)

    def squares(self, rows: int) -> list[Block]:
        """For each place in a tile, that pixel of every tile."""
        images, _, _, channels = self._pixels.shape
        image, down, across, channel = self._pixels.strides
        corner = self._pixels._replace(
            shape=(images, rows, self.bands.across, channels),
            strides=(image, 2 * down, 2 * across, channel),
        )
        places = itertools.product(range(self.side), repeat=2)
        return [corner._replace(offset=corner.offset + i * down + j * across) for i, j in places]

    def matrices(self, rows: int) -> Block:
        return self._points.part(1, 0, self.bands.images * rows * self.bands.across)

    def points(self, rows: int) -> list[Block]:
        """The same matrices one by one, shaped like the `squares`."""
        shape, pitch = self.squares(rows)[0].shape, self._points.strides[1]
        strides = rows * shape[2] * pitch, shape[2] * pitch, pitch, 1
        each = (self._points.at(0, point) for point in range(POINTS))
        return [matrix._replace(shape=shape, strides=strides) for matrix in each]

    def read(self, image: Block, top: int, rows: int, padding: Shape) -> None:
        """Copy a band in, with zeros for what lies outside the image."""
        inside = self.pixels(rows)
        for dim, start in ((1, 2 * top - padding[0]), (2, -padding[1])):
            first, stop = max(-start, 0), min(inside.shape[dim], image.shape[dim] - start)
            for at, length in ((0, first), (stop, inside.shape[dim] - stop)):
                if length:
                    self.pipeline.copy(0.0, inside.part(dim, at, length))
            inside, image = (
                inside.part(dim, first, stop - first),
                image.part(dim, start + first, stop - first),
            )
        self.pipeline.copy(image, inside)

    def transform(self, rows: int, transform: Transform) -> None:
        self.pipeline.loop(_both_ways, self.squares(rows), self.points(rows), transform, self.side)


@plan_cache
def weight_transform(
    w: Spec, points: Spec, is_flipped: bool = False, is_back: bool = False
) -> Launch:
    """From `w[in, out, 3, 3]` to `points[16, in, out]` and a flag for odd weights, or only back."""
    pipeline = Pipeline("conv")
    weights = pipeline.operand(float32, w.shape, w.strides, is_written=is_back)
    matrices = pipeline.operand(float32, points.shape, points.strides, is_written=not is_back)
    taps, each = _taps(weights, is_flipped), [matrices.at(0, point) for point in range(POINTS)]
    pipeline.task()
    if is_back:
        pipeline.loop(_both_ways, each, taps, _to_weight, 4)
    else:
        pipeline.loop(_both_ways, taps, each, _of_weight, 3)
        pipeline.loop(_has_odd_weight, [weights], [pipeline.operand(int32, (), (), True)])
    return pipeline.launch()


@plan_cache
def convolution(
    x: Spec, w: Spec, points: Spec, bias: Spec | None, y: Spec, padding: Shape, is_flipped: bool
) -> Launch:
    """The launch takes the flag after `points`, and a bias only if there is one."""
    bands = _Bands(y.shape, min(w.shape[:2]))
    pipeline = Pipeline("conv", (y.shape[0] // bands.images,))
    images = bands.operand(pipeline, x)
    weights, matrices = (pipeline.operand(float32, z.shape, (0, *z.strides)) for z in (w, points))
    is_odd, is_finished = pipeline.operand(int32, (), (0,)), pipeline.scratch(int32, 1).at(0, 0)
    biases = pipeline.operand(float32, bias.shape, (0, *bias.strides)) if bias else None
    results = bands.operand(pipeline, y, writes=True)
    before, after = _Side(pipeline, bands, x.shape[1], 4), _Side(pipeline, bands, y.shape[1], 2)
    for top, rows in bands:
        height, width = min(2 * rows, y.shape[2] - 2 * top), y.shape[3]
        result = after.pixels(rows).part(1, 0, height).part(2, 0, width)
        pipeline.task()
        before.read(images, top, rows, padding)
        with pipeline.repeat(unless=is_odd):
            before.transform(rows, _of_input)
            pipeline.product(before.matrices(rows), matrices, after.matrices(rows))
            sums = after.points(rows)
            if biases:
                sums.append(
                    biases._replace(shape=sums[0].shape, strides=(0, 0, 0, *biases.strides))
                )
            pipeline.loop(_both_ways, sums, after.squares(rows), _to_output, 4)
        # An input that is not finite shows in every channel.
        pipeline.loop(_is_finished, [result.at(3, 0), is_odd], [is_finished])
        with pipeline.repeat(unless=is_finished):
            for number, tap in enumerate(_taps(weights, is_flipped)):
                window = before.pixels(rows).part(1, number // 3, height).part(2, number % 3, width)
                pipeline.product(window, tap, result, number > 0, None if number else biases)
        pipeline.copy(result, results.part(1, 2 * top, height))
    return pipeline.launch()


def parts_for(x: Spec, y: Spec) -> int:
    """Into how many sums, of independent images, the weight's gradient is best split."""
    turns = y.shape[0] // _Bands(y.shape, min(x.shape[1], y.shape[1])).images
    return _largest_divisor(turns, min(8, (1 << 17) // (x.shape[1] * y.shape[1])))


@plan_cache
def weight_gradient(x: Spec, y: Spec, sums: Spec, padding: Shape) -> Launch:
    """From the input and the result's gradient: `sums[part, 16, in, out]`."""
    bands = _Bands(y.shape, min(sums.shape[2:]))
    pipeline, turns = (
        Pipeline("conv_weight_gradient", sums.shape[:1]),
        y.shape[0] // bands.images // sums.shape[0],
    )
    images, grads = bands.operand(pipeline, x, turns), bands.operand(pipeline, y, turns)
    total = pipeline.operand(float32, sums.shape[1:], sums.strides, is_written=True)
    before, after = _Side(pipeline, bands, x.shape[1], 4), _Side(pipeline, bands, y.shape[1], 2)
    pipeline.task()
    pipeline.copy(0.0, total)
    with pipeline.repeat(turns):
        for top, rows in bands:
            before.read(images, top, rows, padding)
            before.transform(rows, _of_input)
            after.read(grads, top, rows, (0, 0))
            after.transform(rows, _of_output)
            tiles_last = before.matrices(rows).permute(0, 2, 1)
            pipeline.product(tiles_last, after.matrices(rows), total, accumulates=True)
    return pipeline.launch()
