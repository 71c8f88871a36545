"""The names that a printed kernel may use, which the compiler and the simulator each define.

index32(n), index64(n)            an index of the width that the kernel was printed for
divide(n, magic, shift)           n // d, by the multiplication that `magic_number(d)` gives
multiply(a, b)                    a product that is never fused with a following addition
address_of(p), pointer(a, type)   between pointers and integers
load_vector(p, i)                 p[i], p[i + 1], ..., in one access if they are aligned
store_vector(p, i, values)
atomic_add(address, value)
compare_and_swap(address, expected, new)   returns what was there
decode_float16, encode_float16, encode_bfloat16, where, reinterpret, quotient
the types, and C's math functions
"""

VECTOR = 4  # Elements.
INTEGER_NAMES = ("uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64")
TYPE_NAMES = ("boolean", *INTEGER_NAMES, "float32", "float64")
MATH = (
    *("sqrt", "hypot", "copysign", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh"),
    *("asinh", "acosh", "atanh", "erf", "erfc", "lgamma", "floor", "ceil", "trunc", "rint"),
    *("pow", "fmod", "nextafter", "fma"),
)


def magic_number(divisor: int) -> tuple[int, int]:
    """The factor and shift that divide any `n < 2**31`. A GPU has no instruction for division."""
    shift = 31 + (divisor - 1).bit_length()
    return (1 << shift) // divisor + 1, shift
