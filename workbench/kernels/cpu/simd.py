"""Explicit SIMD vectors for Numba code, and blocks: tuples of them that stay in registers.

LLVM splits a vector wider than a register into several. A load or store touches only the first
`count` lanes. If that is a constant it needs no mask, which NEON lacks.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from workbench.kernels.cpu.abi import PAIRS
from workbench.kernels.cpu.intrinsics import Word, declare

_Lane = ir.IntType(32)
int64 = types.int64
_HALVES = ("float16", "bfloat16")


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, type: Vector) -> None:
        element = manager.lookup(type.element).get_value_type()
        super().__init__(manager, type, ir.VectorType(element, type.lanes))


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_Lane, len(lanes)), lanes))


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _Lane(0))
    return _shuffle(builder, one, one, [0] * lanes)


def _mask(builder: Any, count: Any, lanes: int) -> Any:
    numbers = ir.VectorType(_Lane, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, _repeated(builder, builder.trunc(count, _Lane), lanes))


def _suffix(vector: Vector) -> str:
    kind = "f" if isinstance(vector.element, types.Float) else "i"
    return f"v{vector.lanes}{kind}{vector.element.bitwidth}"


def _count_type(count: Any) -> Any:
    """Numba finds an intrinsic's code by its signature, so that must show a constant."""
    return count if isinstance(count, types.Literal) else int64


def _places(builder: Any, address: Any, offsets: Any, type: Any) -> list[Any]:
    start = builder.inttoptr(address, ir.IntType(8).as_pointer())
    places = (builder.gep(start, [offset]) for offset in cgutils.unpack_tuple(builder, offsets))
    return [builder.bitcast(place, type.as_pointer()) for place in places]


@intrinsic(prefer_literal=True)
def known_or(typing: Any, known: Any, other: Any) -> Any:
    """`known or other`, which stays a constant if it is `known`."""
    index = 0 if known.literal_value else 1
    return (known, int64)[index](known, int64), lambda _, __, ___, values: values[index]


@intrinsic(prefer_literal=True)
def look_up(typing: Any, table: Any, first: Any, stop: Any, count: Any) -> Any:
    """A tuple of `count` entries from `first` on. Those from `stop` on repeat the last."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        last, entries = builder.sub(values[2], Word(1)), []
        for step in range(count.literal_value):
            index = builder.add(values[1], Word(step))
            index = declare(builder, "llvm.smin.i64", Word, [index, last]) if step else index
            entries.append(builder.load(builder.gep(values[0], [index])))
        return cgutils.pack_array(builder, entries)

    return types.UniTuple(int64, count.literal_value)(table, int64, int64, count), generate


@intrinsic(prefer_literal=True)
def filled(typing: Any, value: Any, rows: Any, lanes: Any) -> Any:
    """A block of one value."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = _repeated(builder, values[0], lanes.literal_value)
        return cgutils.pack_array(builder, [row] * rows.literal_value)

    block = types.UniTuple(Vector(value, lanes.literal_value), rows.literal_value)
    return block(value, rows, lanes), generate


@intrinsic(prefer_literal=True)
def load(typing: Any, address: Any, offsets: Any, count: Any, element: Any, lanes: Any) -> Any:
    """The block whose rows start at these byte offsets, with 0 in the lanes past `count`."""
    vector = Vector(element.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        type, name = context.get_value_type(vector), f"llvm.masked.load.{_suffix(vector)}.p0"
        if isinstance(count, types.Literal):
            short = ir.VectorType(type.element, count.literal_value)
            places = _places(builder, values[0], values[1], short)
            order = [min(lane, short.count) for lane in range(vector.lanes)]
            rows = [_shuffle(builder, builder.load(p, align=1), short(None), order) for p in places]
            return cgutils.pack_array(builder, rows)
        rest = [_Lane(1), _mask(builder, values[2], vector.lanes), type(None)]
        places = _places(builder, values[0], values[1], type)
        return cgutils.pack_array(
            builder, [declare(builder, name, type, [p, *rest]) for p in places]
        )

    block = types.UniTuple(vector, len(offsets))
    return block(int64, types.unliteral(offsets), _count_type(count), element, lanes), generate


@intrinsic(prefer_literal=True)
def store(typing: Any, address: Any, offsets: Any, count: Any, block: Any) -> Any:
    """The inverse of `load`. Where an offset repeats, the first of its rows is what remains."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows, name = cgutils.unpack_tuple(builder, values[3]), _suffix(block.dtype)
        rest = [_Lane(1), _mask(builder, values[2], block.dtype.lanes)]
        places = _places(builder, values[0], values[1], rows[0].type)
        for row, place in reversed(list(zip(rows, places, strict=True))):
            if isinstance(count, types.Literal):
                short = _shuffle(builder, row, row, list(range(count.literal_value)))
                builder.store(short, builder.bitcast(place, short.type.as_pointer()), align=1)
            else:
                declare(builder, f"llvm.masked.store.{name}.p0", ir.VoidType(), [row, place, *rest])

    return types.void(int64, offsets, _count_type(count), block), generate


@intrinsic
def prefetch(typing: Any, address: Any, offsets: Any) -> Any:
    """Ask for the cache lines at these byte offsets, which need not be valid."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for place in _places(builder, values[0], values[1], ir.IntType(8)):
            # For reading, into every level, as data.
            declare(builder, "llvm.prefetch.p0", ir.VoidType(), [place, *map(_Lane, (0, 3, 1))])

    return types.void(int64, types.unliteral(offsets)), generate


@intrinsic
def add(typing: Any, block: Any, other: Any) -> Any:
    """The sum of two blocks, of which the second may have one row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        plus = builder.fadd if isinstance(block.dtype.element, types.Float) else builder.add
        rows, others = (cgutils.unpack_tuple(builder, value) for value in values)
        sums = [plus(row, others[index % len(others)]) for index, row in enumerate(rows)]
        return cgutils.pack_array(builder, sums)

    return block(block, other), generate


@intrinsic
def multiply_add(typing: Any, address: Any, offsets: Any, row: Any, block: Any) -> Any:
    """`block` plus the outer product of the numbers at these byte offsets and a block's one row."""
    vector = block.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        factor, totals = builder.extract_value(values[2], 0), []
        places = _places(builder, values[0], values[1], factor.type.element)
        for place, total in zip(places, cgutils.unpack_tuple(builder, values[3]), strict=True):
            number = _repeated(builder, builder.load(place), vector.lanes)
            if isinstance(vector.element, types.Float):
                name = f"llvm.fmuladd.{_suffix(vector)}"
                totals.append(declare(builder, name, factor.type, [number, factor, total]))
            else:
                totals.append(builder.add(builder.mul(number, factor), total))
        return cgutils.pack_array(builder, totals)

    return block(int64, offsets, row, block), generate


class _BFloat(ir.Type):  # type: ignore[misc]
    """A type of LLVM's that llvmlite lacks."""

    def _to_string(self) -> str:
        return "bfloat"


_BFLOATS = ir.VectorType(_BFloat(), 32)


@intrinsic
def dot_add(typing: Any, address: Any, offsets: Any, row: Any, block: Any) -> Any:
    """`multiply_add` where each factor is a pair of bfloat16, and both products are added."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def registers(vector: Any) -> list[Any]:
            starts = range(0, vector.type.count, 16)
            return [_shuffle(builder, vector, vector, [*range(at, at + 16)]) for at in starts]

        factors = [
            builder.bitcast(x, _BFLOATS) for x in registers(builder.extract_value(values[2], 0))
        ]
        places, totals = _places(builder, values[0], values[1], ir.FloatType()), []
        for place, total in zip(places, cgutils.unpack_tuple(builder, values[3]), strict=True):
            pair = builder.bitcast(_repeated(builder, builder.load(place, align=1), 16), _BFLOATS)
            sums = [
                declare(
                    builder, "llvm.x86.avx512bf16.dpbf16ps.512", part.type, [part, factor, pair]
                )
                for part, factor in zip(registers(total), factors, strict=True)
            ]
            while len(sums) > 1:
                both = list(range(2 * sums[0].type.count))
                sums = [
                    _shuffle(builder, sums[at], sums[at + 1], both) for at in range(0, len(sums), 2)
                ]
            totals += sums
        return cgutils.pack_array(builder, totals)

    return block(int64, offsets, row, block), generate


@intrinsic
def paired(typing: Any, first: Any, second: Any) -> Any:
    """A block whose words each hold a bfloat16 of both blocks."""
    vector = Vector(types.float32, first.dtype.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        order = [lane + side for lane in range(vector.lanes) for side in (0, vector.lanes)]
        rows = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
        words = context.get_value_type(vector)
        return cgutils.pack_array(
            builder, [builder.bitcast(_shuffle(builder, a, b, order), words) for a, b in rows]
        )

    return types.UniTuple(vector, len(first))(first, second), generate


@intrinsic
def multiply_pairs(typing: Any, left: Any, right: Any, block: Any) -> Any:
    """`block` plus the product of each row of `left` with each row of `right`, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, totals = (cgutils.unpack_tuple(builder, value) for value in values)
        name, pairs = f"llvm.fmuladd.{_suffix(block.dtype)}", itertools.product(a, b)
        sums = [declare(builder, name, t.type, [*x, t]) for x, t in zip(pairs, totals, strict=True)]
        return cgutils.pack_array(builder, sums)

    return block(left, right, block), generate


@intrinsic
def lane_sums(typing: Any, block: Any) -> Any:
    """A block whose rows have one lane: the sum of each row's."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, half = cgutils.unpack_tuple(builder, values[0]), block.dtype.lanes
        while half := half // 2:
            sides = [list(range(half)), list(range(half, 2 * half))]
            rows = [builder.fadd(*(_shuffle(builder, x, x, side) for side in sides)) for x in rows]
        return cgutils.pack_array(builder, rows)

    return types.UniTuple(Vector(block.dtype.element, 1), len(block))(block), generate


def stored_as(type_name: str) -> Any:
    """The type of a lane in memory. Numba has no half types, so they are their bits."""
    if type_name == PAIRS:
        return types.float32
    return types.int16 if type_name in _HALVES else getattr(types, type_name)


def _widened(builder: Any, bits: Any, half: str) -> Any:
    def of(element: Any) -> Any:
        return ir.VectorType(element, bits.type.count)

    if half == "float16":
        return builder.fpext(builder.bitcast(bits, of(ir.HalfType())), of(ir.FloatType()))
    shifted = builder.shl(builder.zext(bits, of(_Lane)), of(_Lane)([16] * bits.type.count))
    return builder.bitcast(shifted, of(ir.FloatType()))


def _narrowed(builder: Any, row: Any, half: str) -> Any:
    lanes = row.type.count
    words, shorts = ir.VectorType(_Lane, lanes), ir.VectorType(ir.IntType(16), lanes)
    if half == "float16":
        return builder.bitcast(builder.fptrunc(row, ir.VectorType(ir.HalfType(), lanes)), shorts)
    # As `halves.encode` does: to the nearest, and from a tie to the even one.
    one, shift, nudge, nan = (words([x] * lanes) for x in (1, 16, 0x7FFF, 0x7FC0))
    bits = builder.bitcast(row, words)
    nudge = builder.add(builder.and_(builder.lshr(bits, shift), one), nudge)
    rounded = builder.lshr(builder.add(bits, nudge), shift)
    return builder.trunc(
        builder.select(builder.fcmp_unordered("uno", row, row), nan, rounded), shorts
    )


@intrinsic(prefer_literal=True)
def converted(typing: Any, block: Any, source: Any, target: Any) -> Any:
    """Between a half type and float32, given by name. If they are the same, the block itself."""
    return _conversion(block, source, target)


def _conversion(block: Any, source: Any, target: Any) -> Any:
    old, new = source.literal_value, target.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.unpack_tuple(builder, values[0])
        if old != new:
            convert, half = (_widened, old) if old in _HALVES else (_narrowed, new)
            rows = [convert(builder, row, half) for row in rows]
        return cgutils.pack_array(builder, rows)

    result = types.UniTuple(Vector(stored_as(new), block.dtype.lanes), len(block))
    return result(block, source, target), generate


@intrinsic(prefer_literal=True)
def widened_in_any_order(typing: Any, block: Any, source: Any, target: Any) -> Any:
    """`converted`, for a sum. Two bfloat16 share a word, and each takes one step to single out."""
    if source.literal_value != "bfloat16":
        return _conversion(block, source, target)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, rows = block.dtype.lanes, []
        words = ir.VectorType(_Lane, lanes // 2)
        for row in cgutils.unpack_tuple(builder, values[0]):
            pairs = builder.bitcast(row, words)
            low = builder.shl(pairs, words([16] * words.count))
            high = builder.and_(pairs, words([-1 << 16] * words.count))
            both = _shuffle(builder, low, high, list(range(lanes)))
            rows.append(builder.bitcast(both, ir.VectorType(ir.FloatType(), lanes)))
        return cgutils.pack_array(builder, rows)

    result = types.UniTuple(Vector(types.float32, block.dtype.lanes), len(block))
    return result(block, source, target), generate


@intrinsic
def transposed(typing: Any, block: Any) -> Any:
    """The transpose of a square block, whose side is a power of two."""
    side = len(block)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, half = cgutils.unpack_tuple(builder, values[0]), side
        # Swap the off-diagonal quarters, then the quarters of each quarter, down to elements.
        while half := half // 2:
            low = [lane + side - half if lane & half else lane for lane in range(side)]
            for i in (index for index in range(side) if not index & half):
                pair = rows[i], rows[i + half]
                rows[i] = _shuffle(builder, *pair, low)
                rows[i + half] = _shuffle(builder, *pair, [lane + half for lane in low])
        return cgutils.pack_array(builder, rows)

    return block(block), generate
