"""Write out a contraction's layout: every offset and choice that its native kernels need."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.kernels.cpu import abi, loader, processor
from workbench.kernels.cpu.abi import BIAS, OUT, STRIP_ROWS, A, B
from workbench.kernels.cpu.arrangement import (
    Arrangement,
    lanes,
    move_cost,
    packs_along_depth,
    tile_for,
)
from workbench.kernels.geometry import Axes, Axis, count, round_up
from workbench.spec.dtypes import in_registers

Table: TypeAlias = NDArray[np.int64]
# One side of a move: each position's offset in the source, and in the target.
Side: TypeAlias = tuple[Table, Table]


class Cut(NamedTuple):
    """The rows, columns or depth of a contraction, in blocks that all have the same offsets."""

    inner: Axes  # Within a block.
    outer: Axes  # Between blocks. The first may cut an axis in parts, of which the last is short.
    reach: int  # The positions in all those parts together.

    def offsets(self, operand: int, itemsize: int) -> Table:
        table = np.zeros(1, np.int64)
        for size, strides in self.inner:
            table = (np.arange(size)[:, None] * (strides[operand] * itemsize) + table).ravel()
        return table

    def in_pairs(self) -> Cut:
        """Every other position."""
        (size, strides), *others = self.inner
        halved = Axis(size // 2, tuple(2 * stride for stride in strides))
        return Cut((halved, *others), self.outer, self.reach // 2)


def cut(axes: Axes, limit: int, unit: int = 1) -> Cut:
    """Even blocks of up to about `limit` positions; if they lie along one axis, in whole units."""
    inside = 1
    for index, (size, strides) in enumerate(axes):
        if inside * size > limit:
            parts = -(-size // max(limit // inside, 1))
            length = min(size, round_up(-(-size // parts), 1 if index else unit))
            between = Axis(-(-size // length), tuple(length * stride for stride in strides))
            inner = (*axes[:index], Axis(length, strides))
            return Cut(inner, (between, *axes[index + 1 :]), inside * size)
        inside *= size
    return Cut(axes, (), inside)


def _runs(longest: int, *tables: tuple[Table, int]) -> Table:
    """For each position, how many from it on are neighbours in all these tables of such items."""
    positions = np.arange(len(tables[0][0]))
    ends = np.full_like(positions, len(positions))
    for table, itemsize in tables:
        (breaks,) = (table[1:] - table[:-1] != itemsize).nonzero()
        ends[breaks] = breaks + 1
    return np.minimum(np.minimum.accumulate(ends[::-1])[::-1] - positions, longest)


class Layout:
    """The words for `products.py`. See `abi.py` for what each one means."""

    def __init__(self, plan: Arrangement, rows: Cut, columns: Cut, depth: Cut) -> None:
        self.plan, self.rows, self.columns, self.depth = plan, rows, columns, depth
        # Operands are of the stored type, and all that is in scratch memory of the wide one.
        self.stored, self.wide = plan.work.dtype, in_registers(plan.work.dtype)
        self.size, self.lanes = self.stored.itemsize, lanes(plan.work)
        self.words = [0] * abi.CONTRACTION_HEADER
        self.words[abi.ROWS : abi.ITEMSIZE + 1] = [
            *(each.reach for each in (rows, columns, depth)),
            *(count(each.inner) for each in (rows, columns, depth)),
            *(count(depth.outer), self.size),
        ]
        self.words[abi.HAS_BIAS], self.words[abi.IS_SWAPPED] = plan.work.has_bias, plan.is_swapped
        batch = Cut((), plan.work.batch, 1)
        self._add_axes(abi.BLOCK_AXES, (rows, abi.TOP), (columns, abi.LEFT), (batch, None))
        self._add_axes(abi.SLAB_AXES, (depth, abi.FRONT))
        self._place_b()
        self._place_a()
        self._place_out()
        self._place_bias()

    def add(self, field: int, words: Sequence[int] | Table) -> None:
        self.words[field] = len(self.words)
        self.words += words.tolist() if isinstance(words, np.ndarray) else words

    def _reserve(self, field: int | None, elements: int) -> None:
        if field is not None:
            self.words[field] = self.words[abi.SCRATCH_BYTES]
        self.words[abi.SCRATCH_BYTES] += round_up(elements * self.wide.itemsize, 64)

    def _add_axes(self, field: int, *cuts: tuple[Cut, int | None]) -> None:
        entries = []
        for each, position in cuts:
            for index, (size, strides) in enumerate(each.outer):
                steps = [stride * self.size for stride in strides] + [0, 0, 0]
                if position is not None and index == 0:
                    steps[position] = count(each.inner)
                entries.append([size, *steps])
        self.add(field, [len(entries), *(word for entry in entries for word in entry)])

    def _add_move(self, field: int, sides: tuple[Side, Side], along: int, transposes: bool) -> None:
        first, second = sides[along], sides[1 - along]
        types = (self.wide, self.stored) if field == abi.UNPACK else (self.stored, self.wide)
        names, (old, new) = [each.name for each in types], [each.itemsize for each in types]
        partner = 0
        if self.plan.in_pairs and field in (abi.PACK_A, abi.PACK_B):
            partner = self.plan.work.depth[0].strides[A if field == abi.PACK_A else B] * old
            # Neighbours are one word already.
            names, old = (["float32"] * 2, 4) if partner == old else ([names[0], abi.PAIRS], old)
        if transposes:
            runs = _runs(16, (first[0], old)), _runs(16, (second[1], new))
            side = processor.square_side(self.lanes, *(each.max() for each in runs))
            tables = [*first, runs[0].clip(max=side), *second, runs[1].clip(max=side)]
            kernel = loader.handwritten("tiles", "make_transpose", *names, side)
        else:
            lengths = _runs(self.lanes, (first[0], old), (first[1], new))
            tables = [*first, lengths, *second, second[0][:0]]
            width = self.lanes if lengths.max() > 1 else 1
            kernel = loader.handwritten("tiles", "make_copy", *names, width)
        starts = np.cumsum([abi.MOVE_WORDS, *map(len, tables[:-1])])
        self.add(field, np.concatenate([[kernel, along, partner], starts, *tables]))

    def _dense(self, side: Cut, step: int = 1) -> Table:
        return np.arange(count(side.inner)) * (step * self.wide.itemsize)

    def _place_a(self) -> None:
        rows, steps = self.rows.offsets(A, self.size), self.depth.offsets(A, self.size)
        if self.plan.packs_a:
            along = packs_along_depth(self.plan.work)
            pitch = round_up(len(steps), 16) | 16  # Or its rows would compete in the cache.
            strip = (
                self._dense(self.rows) % (STRIP_ROWS * self.wide.itemsize) * (pitch if along else 1)
            )
            packed_steps = self._dense(self.depth, 1 if along else STRIP_ROWS)
            self._add_move(abi.PACK_A, ((rows, strip), (steps, packed_steps)), along, False)
            self._reserve(abi.SCRATCH_A, pitch * STRIP_ROWS)
            rows, steps = strip, packed_steps
        self.add(abi.ROW_OFFSETS_A, rows)
        self.add(abi.STEP_OFFSETS_A, steps)

    def _place_b(self) -> None:
        """A panel is columns that the tile can take as one vector, in `b` and in the result."""
        plan, width, size = self.plan, self.plan.tile.vectors * self.lanes, self.wide.itemsize
        columns, steps = self.columns.offsets(B, self.size), self.depth.offsets(B, self.size)
        out = self._dense(self.columns) if plan.unpacks else self.columns.offsets(OUT, size)
        widths = _runs(width, (out, size), *[(columns, self.size)] * (not plan.packs_b)).tolist()
        lefts = [0]
        while lefts[-1] < len(widths):
            lefts.append(lefts[-1] + widths[lefts[-1]])
        self.add(abi.PANEL_WIDTHS, widths)
        self._add_tiles(lefts)
        if plan.packs_b:
            shifts = (np.arange(len(lefts) - 1) * len(steps) * width - np.array(lefts[:-1])) * size
            panels = self._dense(self.columns) + np.repeat(shifts, np.diff(lefts))
            packed_steps = self._dense(self.depth, width)
            transposes = move_cost(self.columns.inner, self.depth.inner, B, self.lanes)[1]
            if plan.in_pairs:
                transposes = plan.work.depth[0].strides[B] == 1
            sides = (columns, panels), (steps, packed_steps)
            self._add_move(abi.PACK_B, sides, transposes, transposes)
            self._reserve(None, len(shifts) * len(steps) * width)
            columns, steps = panels, packed_steps
        self.add(abi.COLUMN_OFFSETS_B, columns)
        self.add(abi.STEP_OFFSETS_B, steps)

    def _add_tiles(self, lefts: list[int]) -> None:
        end = self.columns.reach % lefts[-1]  # Of the last block, if that is short.
        widths = {right - left for left, right in pairwise(lefts)}
        widths |= {min(end - left for left in lefts if left < end)} if end else set()
        kernels = [0] * (max(widths) + 1)
        for width in widths:
            height, vectors, _ = tile_for(self.plan.tile, -(-width // self.lanes))
            # Where masks cost nothing, one kernel can serve every width. NEON has none, and would
            # branch on each lane, so there each width has a kernel of its own.
            is_narrow = width < vectors * self.lanes
            masks = processor.has_mask_registers() or (is_narrow and processor.masks_lanes())
            known_width = None if masks else width
            b_type = (self.wide if self.plan.packs_b else self.stored).name
            b_type = abi.PAIRS if self.plan.in_pairs else b_type
            variant = self.wide.name, b_type, height, vectors * self.lanes, known_width
            kernels[width] = loader.handwritten("tiles", "make_tile", *variant)
        self.add(abi.TILE_KERNELS, kernels)

    def _place_out(self) -> None:
        rows, columns = self.rows.offsets(OUT, self.size), self.columns.offsets(OUT, self.size)
        if self.plan.unpacks:
            # A strip is unpacked as soon as it is finished, which with one slab is at once.
            held = len(rows) if self.depth.outer else min(len(rows), STRIP_ROWS)
            pitch = round_up(len(columns), self.lanes)
            own_rows = self._dense(self.rows, pitch) % (held * pitch * self.wide.itemsize)
            own_columns = self._dense(self.columns)
            transposes = move_cost(self.columns.inner, self.rows.inner, OUT, self.lanes)[1]
            self._add_move(abi.UNPACK, ((own_rows, rows), (own_columns, columns)), 1, transposes)
            self._reserve(abi.SCRATCH_OUT, held * pitch)
            rows, columns = own_rows, own_columns
        self.add(abi.ROW_OFFSETS_OUT, rows)
        self.add(abi.COLUMN_OFFSETS_OUT, columns)

    def _place_bias(self) -> None:
        if not self.plan.work.has_bias:
            return
        side = self.rows if self.plan.is_swapped else self.columns
        offsets, dense = side.offsets(BIAS, self.size), self._dense(side)
        if self.stored is not self.wide or not np.array_equal(offsets, dense):
            self._add_move(abi.PACK_BIAS, ((offsets, dense), (dense[:1], dense[:1])), 0, False)
            self._reserve(abi.SCRATCH_BIAS, len(dense))
        if self.plan.is_swapped:
            self.add(abi.ROW_OFFSETS_BIAS, dense)
        else:
            self.words[abi.BIAS_STEP] = self.wide.itemsize
