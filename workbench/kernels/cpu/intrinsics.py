"""Machine operations that Numba's Python subset lacks, each a few LLVM instructions.

Importing this module imports Numba, so it is loaded only when a kernel must be compiled.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

Word = ir.IntType(64)


def declare(builder: Any, name: str, result: Any, args: list[Any], **options: Any) -> Any:
    """Call a function that the process already has, or one of LLVM's own."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, args, **options)


def external(name: str, result: Any) -> Any:
    """A C function of up to two word-sized arguments, such as `malloc`."""

    @intrinsic
    def function(typing: Any, *args: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return declare(builder, name, context.get_value_type(result), unpacked)

        return result(types.StarArgTuple(args)), generate

    return function


@intrinsic
def pointer(typing: Any, address: Any, element: Any) -> Any:
    """An address as something to index."""
    result = types.CPointer(element.dtype)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(result))

    return result(types.int64, element), generate


@intrinsic
def address_of(typing: Any, array: Any) -> Any:
    return types.int64(array), lambda context, builder, _, values: builder.ptrtoint(values[0], Word)


@intrinsic
def advance(typing: Any, array: Any, count: Any) -> Any:
    """The pointer `count` elements further on."""
    return array(array, types.int64), lambda _, builder, __, args: builder.gep(args[0], [args[1]])


@intrinsic(prefer_literal=True)
def stack(typing: Any, element: Any, count: Any) -> Any:
    """Room on the stack for a fixed number of elements."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        element_type = context.get_data_type(element.dtype)
        return cgutils.alloca_once(builder, element_type, size=count.literal_value)

    return types.CPointer(element.dtype)(element, count), generate


@intrinsic
def call_kernel(typing: Any, address: Any, layout: Any, operands: Any, a: Any, b: Any) -> Any:
    """Call another kernel. They all take two arrays of words and two words."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kernel_type = ir.FunctionType(Word, [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], kernel_type.as_pointer()), values[1:])

    return types.int64(types.int64, layout, operands, types.int64, types.int64), generate


@intrinsic
def where(typing: Any, condition: Any, a: Any, b: Any) -> Any:
    """A choice without a branch, which keeps a loop vectorisable and quick to compile."""
    result = types.unliteral(a)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = builder.select(*values)
        # Or LLVM would turn it back into a branch, which real data mispredicts.
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(types.boolean, result, result), generate


def _choice(comparison: str) -> Any:
    """Python's `min` or `max` of some numbers."""

    @intrinsic
    def function(typing: Any, *args: Any) -> Any:
        result = typing.unify_types(*map(types.unliteral, args))

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            compare = builder.fcmp_ordered
            if isinstance(result, types.Integer):
                compare = builder.icmp_signed if result.signed else builder.icmp_unsigned
            best, *others = cgutils.unpack_tuple(builder, values[0])
            for other in others:
                best = builder.select(compare(comparison, other, best), other, best)
            return best

        return result(types.StarArgTuple([result] * len(args))), generate

    return function


smaller, larger = _choice("<"), _choice(">")


@intrinsic(prefer_literal=True)
def hint(typing: Any, names: Any) -> Any:
    """As the last line of a loop: advice for LLVM, in the words that `compiler.py` lists."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        declare(builder, f"hint {names.literal_value}", ir.VoidType(), [])

    return types.void(names), generate


@intrinsic
def decode_float16(typing: Any, bits: Any) -> Any:
    """Only for a processor that `host.converts_float16`, as is `encode_float16`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(builder.bitcast(values[0], ir.HalfType()), ir.FloatType())

    return types.float32(types.int16), generate


@intrinsic
def encode_float16(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.fptrunc(values[0], ir.HalfType()), ir.IntType(16))

    return types.int16(types.float32), generate


@intrinsic
def reinterpret(typing: Any, value: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(target.dtype))

    return target.dtype(value, target), generate


def _same_type(build: Callable[[Any, Any, list[Any]], Any]) -> Any:
    """A function whose arguments and result share a type; `build` gets that type's name."""

    @intrinsic
    def function(typing: Any, *args: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, args[0], cgutils.unpack_tuple(builder, values[0]))

        return args[0](types.StarArgTuple(args)), generate

    return function


def _instruction(name: str, **options: Any) -> Any:
    return _same_type(
        lambda builder, type, args: declare(
            builder, f"llvm.{name}.f{type.bitwidth}", args[0].type, args, **options
        )
    )


def _c_math(name: str) -> Any:
    return _same_type(
        lambda builder, type, args: declare(
            builder, name + "f" * (type.bitwidth == 32), args[0].type, args
        )
    )


def _extreme(name: str) -> Any:
    def build(builder: Any, type: Any, args: list[Any]) -> Any:
        if isinstance(type, types.Float):  # These propagate NaN, unlike Python's max and min.
            function = f"llvm.{name}imum.f{type.bitwidth}"
            return declare(builder, function, args[0].type, args, fastmath=("nsz",))
        function = f"llvm.{'s' if type.signed else 'u'}{name}.i{type.bitwidth}"
        return declare(builder, function, args[0].type, args)

    return _same_type(build)


_C_MATH = (
    "exp2 expm1 log2 log10 sin cos tan asin acos atan atan2 sinh cosh asinh acosh atanh "
    "erf erfc lgamma pow fmod hypot nextafter"
)

# What generated kernels can call. The `any_order` pair lets a reduction use vector lanes.
FUNCTIONS: dict[str, Any] = {
    **{name: _c_math(name) for name in _C_MATH.split()},
    **{name: _instruction(name) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    "fma": _instruction("fmuladd"),
    "maximum": _extreme("max"),
    "minimum": _extreme("min"),
    "quotient": _same_type(lambda b, type, args: (b.sdiv if type.signed else b.udiv)(*args)),
    "sum_any_order": _same_type(lambda b, _, args: b.fadd(*args, flags=("reassoc", "nsz"))),
    "product_any_order": _same_type(lambda b, _, args: b.fmul(*args, flags=("reassoc", "nsz"))),
    "decode_float16": decode_float16,
    "encode_float16": encode_float16,
    "hint": hint,
    "pointer": pointer,
    "stack": stack,
    "where": where,
    "reinterpret": reinterpret,
}


@intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.gep(values[0], [values[1]]), "seq_cst", 8)

    return types.int64(array, types.int64), generate


def _atomic_update(operation: str) -> Any:
    @intrinsic
    def function(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            place = builder.gep(values[0], [values[1]])
            return builder.atomic_rmw(operation, place, values[2], "seq_cst")

        return types.int64(array, types.int64, types.int64), generate

    return function


# Each returns the value that was there before.
atomic_swap, atomic_add, atomic_or, atomic_max = map(_atomic_update, ("xchg", "add", "or", "max"))
