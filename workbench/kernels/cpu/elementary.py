"""exp, log and their kin as polynomials, within a few units in the last place.

A call into the C library handles one element at a time. These are plain arithmetic, so LLVM runs
them on whole vectors. Each reduces its argument to a small range where a short series is enough.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from workbench.kernels import rows
from workbench.kernels.expression import Expr, cast, constant, where
from workbench.kernels.scalar import copysign, fma, reinterpret, rint
from workbench.spec.dtypes import dtype, float32, float64, int32, int64


class Format(NamedTuple):
    integer: dtype
    fraction_bits: int
    exponent_bias: int
    exp_series: Sequence[float]
    log_terms: int


def _taylor(terms: int) -> list[float]:
    return [1 / math.factorial(k) for k in range(terms + 1)]


# Taylor's series, nudged for the least error in `exp(r) - 1` below ln 2 / 2. That saves a term.
_NARROW_EXP = 1, 1, 0.499999981, 0.166665423, 0.0416672054, 0.00836669354, 0.00138824938
FORMATS = {
    float32: Format(int32, 23, 127, _NARROW_EXP, 4),
    float64: Format(int64, 52, 1023, _taylor(13), 10),
}

# ln 2 in two parts. The first is short, so that an integer times it is exact.
_LN2_HIGH = 45426 / 65536
_LN2_LOW = 1.4286068203094172321e-06


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, with the constant term first."""
    result = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        result = fma(result, x, coefficient)
    return result


def _power_of_two(exponent: Expr, type: dtype) -> Expr:
    form = FORMATS[type]
    return reinterpret((exponent + form.exponent_bias) << form.fraction_bits, type)


def _reduced(x: Expr, bias: int = 0) -> tuple[Expr, Expr]:
    """With `x = n ln 2 + r` for a small r: bits that end in the integer `n + bias`, and r."""
    form = FORMATS[x.dtype]
    # Adding this pushes the fraction out of the float, and leaves the integer in its low bits.
    rounder = constant(1.5 * 2.0**form.fraction_bits + bias, x.dtype)
    shifted = fma(x, 1 / math.log(2), rounder)
    n = shifted - rounder
    return reinterpret(shifted, form.integer), fma(n, -_LN2_LOW, fma(n, -_LN2_HIGH, x))


def _series(r: Expr, first: int = 0, terms: int | None = None) -> Expr:
    """That of `exp(r)` from some term on, over the power of r in that term."""
    return polynomial(r, (_taylor(terms) if terms else FORMATS[r.dtype].exp_series)[first:])


def _split_exp(x: Expr, terms: int | None = None) -> tuple[Expr, Expr]:
    """The integer n and the small q with `exp(x) = 2**n * (1 + q)`."""
    form, (bits, r) = FORMATS[x.dtype], _reduced(x)
    zero = reinterpret(constant(1.5 * 2.0**form.fraction_bits, x.dtype), form.integer)
    return bits - zero, fma(_series(r, 2, terms), r * r, r)


def _at_most(x: Expr, limit: float) -> Expr:
    return where(x > limit, limit, x)  # In this order a NaN passes through.


def _vanishes(x: Expr) -> Expr:
    form = FORMATS[x.dtype]
    return x < -(form.exponent_bias + form.fraction_bits) * math.log(2)


def exp(x: Expr) -> Expr:
    form = FORMATS[x.dtype]
    if x.op == "sub" and x.args[1] is rows.max(x.args[0]):  # As in a softmax.
        return exp_of_negative(x, _vanishes(x), 64)
    # Underflow is very slow on some processors, so the -inf of a mask is kept out of the sums.
    safe = where(_vanishes(x), 0, _at_most(x, (form.exponent_bias + 2) * math.log(2)))
    # In two steps, because 2**n itself may be out of range when the result is not.
    bits, r = _reduced(safe, 2 * form.exponent_bias)
    half = (bits >> 1) << form.fraction_bits
    rest = (bits << form.fraction_bits) - half
    return where(
        _vanishes(x), 0, _series(r) * reinterpret(half, x.dtype) * reinterpret(rest, x.dtype)
    )


def exp_of_negative(x: Expr, vanishes: Expr, headroom: int = 0) -> Expr:
    """0 where it `vanishes`. Elsewhere the result times `2**headroom` must not be subnormal."""
    form = FORMATS[x.dtype]
    bits, r = _reduced(where(vanishes, 0, x), form.exponent_bias + headroom)
    result = _series(r) * reinterpret(bits << form.fraction_bits, x.dtype)
    return where(vanishes, 0, result * 2.0**-headroom if headroom else result)


def expm1(x: Expr) -> Expr:
    limit = (FORMATS[x.dtype].exponent_bias + 1.4) * math.log(2)
    n, q = _split_exp(_at_most(where(x < -40, -40, x), limit))
    half = _power_of_two(n - 1, x.dtype)  # 2**n itself may be out of range.
    return where(abs(x) < 2.0**-60, x, 2 * fma(half, q, half - 0.5))


def tanh(x: Expr) -> Expr:
    n, q = _split_exp(2 * _at_most(abs(x), 20))
    scale = _power_of_two(n, x.dtype)
    growth = fma(scale, q, scale - 1)
    return copysign(growth / (growth + 2), x)


def log(x: Expr, terms: int | None = None) -> Expr:
    form = FORMATS[x.dtype]
    is_subnormal = x < 2.0 ** (1 - form.exponent_bias)
    bits = reinterpret(where(is_subnormal, x * 2.0**form.fraction_bits, x), form.integer)
    # x = 2**exponent * (1 + f), with 1 + f between the square roots of 1/2 and 2.
    lowest = reinterpret(constant(math.sqrt(0.5), x.dtype), form.integer)
    exponent = (bits - lowest) >> form.fraction_bits
    f = reinterpret(bits - (exponent << form.fraction_bits), x.dtype) - 1
    n = cast(cast(exponent, int32), x.dtype)
    n = where(is_subnormal, n - form.fraction_bits, n)
    # log(1 + f) = 2 atanh(s), arranged so that the exact f carries most of the result.
    s = f / (2 + f)
    tail = s * s * polynomial(s * s, [2 / (2 * k + 3) for k in range(terms or form.log_terms)])
    result = fma(n, _LN2_HIGH, fma(n, _LN2_LOW, fma(s, tail - f, f)))
    unusual = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), result, unusual)


def log1p(x: Expr) -> Expr:
    # The ratio corrects for what rounding 1 + x lost.
    rounded = 1 + x
    return where((rounded == 1) | (x == math.inf), x, log(rounded) * (x / (rounded - 1)))


# These work in float64 to about 10 digits, so a result that float32 can hold comes out exact.
def _wide_log(x: Expr) -> Expr:
    return log(cast(x, float64), terms=5)


def _narrowed_exp(x: Expr) -> Expr:
    n, q = _split_exp(_at_most(where(x < -110, -110, x), 90), terms=8)
    return cast((1 + q) * _power_of_two(n, float64), float32)


def exp2(x: Expr) -> Expr:
    return _narrowed_exp(cast(x, float64) * math.log(2))


def log2(x: Expr) -> Expr:
    return cast(_wide_log(x) * (1 / math.log(2)), float32)


def log10(x: Expr) -> Expr:
    return cast(_wide_log(x) * (1 / math.log(10)), float32)


def power(x: Expr, y: Expr) -> Expr:
    is_one = (y == 0) | (abs(x) == 1)
    size = _narrowed_exp(where(is_one, 0, cast(y, float64) * _wide_log(abs(x))))
    is_whole = rint(y) == y
    signed = where(is_whole & (rint(y * 0.5) != y * 0.5), copysign(size, x), size)
    return where((x < 0) & (x > -math.inf) & ~is_whole, math.nan, signed)


def fmod(x: Expr, y: Expr) -> Expr:
    """Long division, 28 bits at a time: such a digit times a float32 is an exact float64."""
    rest, divisor = cast(abs(x), float64), cast(abs(y), float64)
    for shift in range(252, -1, -28):
        digit = rint(rest * (1 / divisor * 2.0**-shift))
        rest = fma(digit, divisor * -(2.0**shift), rest)
    size = cast(where(rest < 0, rest + divisor, rest), float32)
    return where(abs(x) < abs(y), x, copysign(size, x))


# Minimax fits: erf(x) / x - 1 in x * x below 1, and log(1 - erf(x)) in x - 1 from 1 to 4.
_ERF_NEAR = (
    *(0.128379166, -0.376126258, 0.112835851, -0.026853811),
    *(0.00518832553, -0.000801017089, 7.85377347e-05),
)
_ERF_FAR = (
    *(-1.84960553, -2.63896555, -0.843135313, -0.041424749),
    *(0.00974965569, -0.00171382217, 0.000154274403),
)
# The same for float64, by least squares, up to 6.
_WIDE_ERF_NEAR = (
    *(0.12837916709551256, -0.37612638903183543, 0.1128379167094513),
    *(-0.026866170643256995, 0.005223977607269946, -0.0008548325982543225),
    *(0.00012055295112667001, -1.4924740785377576e-05, 1.6447471190594618e-06),
    *(-1.6208829856810202e-07, 1.3721520406351094e-08, -7.798543850549947e-10),
)
_WIDE_ERF_FAR = (
    *(-1.8496055099332485, -2.638967514234718, -0.8431072563625377),
    *(-0.04156109796008069, 0.010033824487107112, -0.0019778968635633092),
    *(0.00023729884094834199, 2.6344569140522587e-05, -2.7291927307357773e-05),
    *(9.800141301190635e-06, -2.2618741717055576e-06, 3.00778069622876e-07),
    *(6.333587612819758e-09, -1.3387189060560062e-08, 3.111795251498792e-09),
    *(-3.526630544001113e-10, 1.689635903442928e-11),
)
_ERF_FITS = {float32: (4, _ERF_NEAR, _ERF_FAR), float64: (6, _WIDE_ERF_NEAR, _WIDE_ERF_FAR)}


def erf(x: Expr) -> Expr:
    limit, near_fit, far_fit = _ERF_FITS[x.dtype]
    size = _at_most(abs(x), limit)
    near = fma(size, polynomial(size * size, near_fit), size)
    n, q = _split_exp(polynomial(size - 1, far_fit))
    return copysign(where(size < 1, near, 1 - (1 + q) * _power_of_two(n, x.dtype)), x)


PI = Fraction("3.141592653589793238462643383279502884197169399375105820974944592307816406286")
# 1 / (2 pi) in pieces of 29 bits: a float32 has 24, so its product with one is an exact float64.
_TURN_PIECES: list[float] = [
    int(2 ** (29 * k) / (2 * PI)) % 2**29 / 2 ** (29 * k) for k in range(1, 8)
]


def _turns(x: Expr) -> Expr:
    """The angle as a fraction of a turn in [-1/2, 1/2], exact even for the largest float32."""
    products = [cast(x, float64) * piece for piece in _TURN_PIECES]
    total = products[0] - rint(products[0])
    for product in products[1:]:
        total = total + (product - rint(product))
    return total - rint(total)


def _sine_of_turns(turns: Expr) -> Expr:
    angle = turns * (2 * math.pi)
    series: list[float] = [(-1) ** k / math.factorial(2 * k + 1) for k in range(7)]
    return cast(angle * polynomial(angle * angle, series), float32)


def sin(x: Expr) -> Expr:
    turns = _turns(x)
    mirrored = where(abs(turns) > 0.25, copysign(0.5, turns) - turns, turns)
    return where(x == 0, x, _sine_of_turns(mirrored))


def cos(x: Expr) -> Expr:
    return _sine_of_turns(0.25 - abs(_turns(x)))


_ANY_PRECISION = {"exp": exp, "expm1": expm1, "tanh": tanh, "log": log, "log1p": log1p, "erf": erf}
_THROUGH_FLOAT64 = {"sin": sin, "cos": cos, "exp2": exp2, "log2": log2, "log10": log10}
_POLYNOMIALS: dict[dtype, dict[str, Any]] = {
    float32: {**_ANY_PRECISION, **_THROUGH_FLOAT64, "pow": power, "fmod": fmod},
    float64: _ANY_PRECISION,
}
POLYNOMIAL_STEPS = frozenset(_POLYNOMIALS[float32])


def expand_elementary(step: Expr) -> Expr | None:
    """A rewrite rule. Other functions stay calls into the C library."""
    function = _POLYNOMIALS.get(step.dtype, {}).get(step.op)
    return None if function is None else function(*step.args)
