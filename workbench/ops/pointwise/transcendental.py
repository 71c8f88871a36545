"""Exponentials, logarithms, roots and trigonometry."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where
from workbench.ops.pointwise.function_pairs import binary, unary

EXP = Pointwise("exp", promotion.int_to_float, lambda x: scalar.exp(x))
exp, exp_ = unary(EXP, "`e` to the power of each element.")


EXP2 = Pointwise("exp2", promotion.int_to_float, lambda x: scalar.exp2(x))
exp2, exp2_ = unary(EXP2, "2 to the power of each element.")


EXPM1 = Pointwise("expm1", promotion.int_to_float, lambda x: scalar.expm1(x))
expm1, expm1_ = unary(EXPM1, "`exp(x) - 1`, accurate near 0.")


LOG = Pointwise("log", promotion.int_to_float, lambda x: scalar.log(x))
log, log_ = unary(LOG, "Natural logarithm of each element.")


LOG2 = Pointwise("log2", promotion.int_to_float, lambda x: scalar.log2(x))
log2, log2_ = unary(LOG2, "Base-2 logarithm of each element.")


LOG10 = Pointwise("log10", promotion.int_to_float, lambda x: scalar.log10(x))
log10, log10_ = unary(LOG10, "Base-10 logarithm of each element.")


LOG1P = Pointwise("log1p", promotion.int_to_float, lambda x: scalar.log1p(x))
log1p, log1p_ = unary(LOG1P, "`log(1 + x)`, accurate near 0.")


SQRT = Pointwise("sqrt", promotion.int_to_float, lambda x: scalar.sqrt(x))
sqrt, sqrt_ = unary(SQRT, "Square root of each element.")


SIN = Pointwise("sin", promotion.int_to_float, lambda x: scalar.sin(x))
sin, sin_ = unary(SIN, "Sine of each element.")


COS = Pointwise("cos", promotion.int_to_float, lambda x: scalar.cos(x))
cos, cos_ = unary(COS, "Cosine of each element.")


TAN = Pointwise("tan", promotion.int_to_float, lambda x: scalar.tan(x))
tan, tan_ = unary(TAN, "Tangent of each element.")


ASIN = Pointwise("asin", promotion.int_to_float, lambda x: scalar.asin(x))
asin, asin_ = unary(ASIN, "Inverse sine of each element.")


ACOS = Pointwise("acos", promotion.int_to_float, lambda x: scalar.acos(x))
acos, acos_ = unary(ACOS, "Inverse cosine of each element.")


ATAN = Pointwise("atan", promotion.int_to_float, lambda x: scalar.atan(x))
atan, atan_ = unary(ATAN, "Inverse tangent of each element.")


SINH = Pointwise("sinh", promotion.int_to_float, lambda x: scalar.sinh(x))
sinh, sinh_ = unary(SINH, "Hyperbolic sine of each element.")


COSH = Pointwise("cosh", promotion.int_to_float, lambda x: scalar.cosh(x))
cosh, cosh_ = unary(COSH, "Hyperbolic cosine of each element.")


TANH = Pointwise("tanh", promotion.int_to_float, lambda x: scalar.tanh(x))
tanh, tanh_ = unary(TANH, "Hyperbolic tangent of each element.")


def _asinh_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    if x.dtype.is_complex:
        return grad / scalar.conj(scalar.sqrt(x * x + 1))
    return grad / scalar.hypot(x, 1)


ASINH = Pointwise("asinh", promotion.int_to_float, lambda x: scalar.asinh(x), _asinh_gradient)
asinh, asinh_ = unary(ASINH, "Inverse hyperbolic sine of each element.")


ACOSH = Pointwise("acosh", promotion.int_to_float, lambda x: scalar.acosh(x))
acosh, acosh_ = unary(ACOSH, "Inverse hyperbolic cosine of each element.")


ATANH = Pointwise("atanh", promotion.int_to_float, lambda x: scalar.atanh(x))
atanh, atanh_ = unary(ATANH, "Inverse hyperbolic tangent of each element.")


RSQRT = Pointwise(
    "rsqrt",
    promotion.int_to_float,
    lambda x: 1 / scalar.sqrt(x),
    gradient=lambda grad, out, x: -0.5 * grad * scalar.conj(out * out * out),
)
rsqrt, rsqrt_ = unary(RSQRT, "`1 / sqrt(x)` of each element.")


SIGMOID = Pointwise(
    "sigmoid",
    promotion.int_to_float,
    scalar.sigmoid,
    gradient=lambda grad, out, x: grad * scalar.conj((1 - out) * out),
)
sigmoid, sigmoid_ = unary(SIGMOID, "`1 / (1 + exp(-x))` of each element.")


ERF = Pointwise("erf", promotion.int_to_real_float, lambda x: scalar.erf(x))
erf, erf_ = unary(ERF, "The error function of each element.")


ERFC = Pointwise("erfc", promotion.int_to_real_float, lambda x: scalar.erfc(x))
erfc, erfc_ = unary(ERFC, "`1 - erf(x)`, accurate for large `x`.")


def _atan2_gradient(grad: Expr, out: Expr, y: Expr, x: Expr) -> tuple[Expr, Expr]:
    """Dividing by the radius twice, since its square may be out of range."""
    radius = scalar.hypot(x, y)
    by_y, by_x = (where(radius == 0, 0, grad * (side / radius) / radius) for side in (x, -y))
    return by_y, by_x


ATAN2 = Pointwise(
    "atan2", promotion.int_to_real_float, lambda y, x: scalar.atan2(y, x), _atan2_gradient
)
atan2, atan2_ = binary(ATAN2, "The angle of the point whose y is `input` and whose x is `other`.")


HYPOT = Pointwise("hypot", promotion.floats, lambda a, b: scalar.hypot(a, b))
hypot, hypot_ = binary(HYPOT, "`sqrt(input**2 + other**2)` without overflow on the way.")


arcsin, arcsin_ = asin, asin_
arccos, arccos_ = acos, acos_
arctan, arctan_ = atan, atan_
arcsinh, arcsinh_ = asinh, asinh_
arccosh, arccosh_ = acosh, acosh_
arctanh, arctanh_ = atanh, atanh_
arctan2, arctan2_ = atan2, atan2_


DEG2RAD = Pointwise("deg2rad", promotion.int_to_real_float, lambda x: x * (math.pi / 180))
deg2rad, deg2rad_ = unary(DEG2RAD, "Each angle in radians, given it in degrees.")


RAD2DEG = Pointwise("rad2deg", promotion.int_to_real_float, lambda x: x * (180 / math.pi))
rad2deg, rad2deg_ = unary(RAD2DEG, "Each angle in degrees, given it in radians.")
