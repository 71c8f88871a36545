"""Explicit SIMD vectors for Numba code. LLVM splits a vector wider than a register into several."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from workbench.kernels.cpu.intrinsics import Word, declare

_Lane = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, type: Vector) -> None:
        element = manager.lookup(type.element).get_value_type()
        super().__init__(manager, type, ir.VectorType(element, type.lanes))


def _place(builder: Any, array: Any, index: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), vector_type.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_Lane, len(lanes)), lanes))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    result = Vector(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _place(builder, values[0], values[1], context.get_value_type(result)), align=1
        )

    return result(array, types.int64, lanes), generate


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _place(builder, values[0], values[1], values[2].type), align=1)

    return types.void(array, types.int64, vector), generate


@intrinsic
def zeros_like(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, _, values: ir.Constant(values[0].type, None)


@intrinsic
def add(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return (builder.fadd if isinstance(a.element, types.Float) else builder.add)(*values)

    return a(a, b), generate


@intrinsic
def multiply_add(typing: Any, factor: Any, vector: Any, total: Any) -> Any:
    """`factor * vector + total` for a scalar factor."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector_type = values[1].type
        one = builder.insert_element(ir.Constant(vector_type, None), values[0], _Lane(0))
        repeated = _shuffle(builder, one, one, [0] * vector.lanes)
        if not isinstance(factor, types.Float):
            return builder.add(builder.mul(repeated, values[1]), values[2])
        name = f"llvm.fmuladd.v{vector.lanes}f{factor.bitwidth}"
        return declare(builder, name, vector_type, [repeated, values[1], values[2]])

    return vector(factor, vector, total), generate


@intrinsic
def transpose_8x8(typing: Any, target: Any, to_rows: Any, source: Any, from_rows: Any) -> Any:
    """`target[to_rows[j] + i] = source[from_rows[i] + j]` for i and j below 8, in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        row_type = ir.VectorType(context.get_value_type(source.dtype), 8)

        def row(array: Any, offsets: Any, index: int) -> Any:
            offset = builder.load(builder.gep(offsets, [Word(index)]))
            return _place(builder, array, offset, row_type)

        rows = [builder.load(row(values[2], values[3], index), align=1) for index in range(8)]
        # Swap the off-diagonal 4 x 4 blocks, then the 2 x 2 blocks within those, then elements.
        for half in (4, 2, 1):
            low = [lane + 8 - half if lane & half else lane for lane in range(8)]
            for i in (index for index in range(8) if not index & half):
                pair = rows[i], rows[i + half]
                rows[i] = _shuffle(builder, *pair, low)
                rows[i + half] = _shuffle(builder, *pair, [lane + half for lane in low])
        for place, vector in zip(
            [row(values[0], values[1], j) for j in range(8)], rows, strict=True
        ):
            builder.store(vector, place, align=1)

    return types.void(target, to_rows, source, from_rows), generate
