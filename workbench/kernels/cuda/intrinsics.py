"""The kernels' vocabulary for the compiler: calls into NVIDIA's math library, and lines of PTX."""

# mypy: allow-untyped-decorators

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from workbench.kernels.cpu import intrinsics as portable
from workbench.kernels.cuda.vocabulary import MATH, VECTOR

_WIDEST_ACCESS = 16  # Bytes.
# Each type's name in PTX, and the letter that asks for a register of that type.
_PTX_TYPES = {
    types.int32: ("u32", "r"),
    types.int64: ("u64", "l"),
    types.float32: ("f32", "f"),
    types.float64: ("f64", "d"),
}


def _libdevice(name_for: Callable[[bool], str]) -> Any:
    """A libdevice function, whose name depends on whether its arguments are float32."""

    @intrinsic
    def function(typing: Any, *args: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            name = name_for(args[0] == types.float32)
            return portable.declare(builder, name, unpacked[0].type, unpacked)

        return args[0](types.StarArgTuple(args)), generate

    return function


def _math(name: str) -> Any:
    return _libdevice(lambda is_single: f"__nv_{name}f" if is_single else f"__nv_{name}")


def _instruction(signature: Any, text: str, constraints: str) -> Any:
    """What an intrinsic returns to stand for one PTX instruction."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        is_void = signature.return_type == types.void
        result = ir.VoidType() if is_void else context.get_value_type(signature.return_type)
        function_type = ir.FunctionType(result, [value.type for value in values])
        value = builder.asm(function_type, text, constraints, values, "memory" in constraints)
        return context.get_dummy_value() if is_void else value

    return signature, generate


@intrinsic
def decode_float16(typing: Any, bits: Any) -> Any:
    return _instruction(types.float32(types.int16), "cvt.f32.f16 $0, $1;", "=f,h")


@intrinsic
def encode_float16(typing: Any, value: Any) -> Any:
    return _instruction(types.int16(types.float32), "cvt.rn.f16.f32 $0, $1;", "=h,f")


@intrinsic
def encode_bfloat16(typing: Any, value: Any) -> Any:
    return _instruction(types.int16(types.float32), "cvt.rn.bf16.f32 $0, $1;", "=h,f")


def _access(builder: Any, start: Any, bits: int, whole: Any, one: Any) -> None:
    """Move a vector whole if it is aligned, else one by one: a view may start at any element."""
    alignment = min(VECTOR * bits // 8, _WIDEST_ACCESS)
    vector = builder.bitcast(start, ir.VectorType(start.type.pointee, VECTOR).as_pointer())
    excess = builder.and_(builder.ptrtoint(start, portable.Word), portable.Word(alignment - 1))
    is_aligned = builder.icmp_unsigned("==", excess, portable.Word(0))
    with builder.if_else(is_aligned, likely=True) as (aligned, otherwise):
        with aligned:
            whole(vector, alignment)
        with otherwise:
            for index in range(VECTOR):
                one(builder.gep(start, [portable.Word(index)]), index)


@intrinsic
def load_vector(typing: Any, memory: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load_whole(vector: Any, alignment: int) -> None:
            whole = builder.load(vector, align=alignment)
            for number, part in enumerate(parts):
                builder.store(builder.extract_element(whole, portable.Word(number)), part)

        def load_one(element: Any, number: int) -> None:
            builder.store(builder.load(element), parts[number])

        start = builder.gep(values[0], [values[1]])
        parts = [cgutils.alloca_once(builder, start.type.pointee) for _ in range(VECTOR)]
        _access(builder, start, memory.dtype.bitwidth, load_whole, load_one)
        return context.make_tuple(builder, signature.return_type, list(map(builder.load, parts)))

    return types.UniTuple(memory.dtype, VECTOR)(memory, types.int64), generate


@intrinsic
def store_vector(typing: Any, memory: Any, index: Any, elements: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def store_whole(vector: Any, alignment: int) -> None:
            whole = ir.Constant(vector.type.pointee, ir.Undefined)
            for number, part in enumerate(parts):
                whole = builder.insert_element(whole, part, portable.Word(number))
            builder.store(whole, vector, align=alignment)

        def store_one(element: Any, number: int) -> None:
            builder.store(parts[number], element)

        start, parts = builder.gep(values[0], [values[1]]), cgutils.unpack_tuple(builder, values[2])
        _access(builder, start, memory.dtype.bitwidth, store_whole, store_one)
        return context.get_dummy_value()

    return types.void(memory, types.int64, types.UniTuple(memory.dtype, VECTOR)), generate


@intrinsic
def atomic_add(typing: Any, address: Any, value: Any) -> Any:
    name, letter = _PTX_TYPES[value]
    text = f"red.add.{name} [$0], $1;"
    return _instruction(types.void(types.int64, value), text, f"l,{letter},~{{memory}}")


@intrinsic
def compare_and_swap(typing: Any, address: Any, expected: Any, new: Any) -> Any:
    letter = _PTX_TYPES[new][1]
    text = f"atom.cas.b{new.bitwidth} $0, [$1], $2, $3;"
    constraints = f"={letter},l,{letter},{letter},~{{memory}}"
    return _instruction(new(types.int64, new, new), text, constraints)


@intrinsic
def divide(typing: Any, number: Any, magic: Any, shift: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        number, magic, shift = (builder.zext(value, portable.Word) for value in values)
        return builder.trunc(builder.lshr(builder.mul(number, magic), shift), values[0].type)

    return types.int32(types.int32, types.uint32, types.int32), generate


FUNCTIONS: dict[str, Any] = {
    **{name: _math(name) for name in MATH},
    **{name: portable.FUNCTIONS[name] for name in ("where", "reinterpret", "quotient", "pointer")},
    "decode_float16": decode_float16,
    "encode_float16": encode_float16,
    "encode_bfloat16": encode_bfloat16,
    "load_vector": load_vector,
    "store_vector": store_vector,
    "atomic_add": atomic_add,
    "compare_and_swap": compare_and_swap,
    "address_of": portable.address_of,
    "divide": divide,
    "multiply": _libdevice(lambda is_single: "__nv_fmul_rn" if is_single else "__nv_dmul_rn"),
}
