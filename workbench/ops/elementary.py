"""Exponentials, logarithms, roots and trigonometry."""

from __future__ import annotations

from workbench.core import promotion
from workbench.core.base import Operand, Tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise
from workbench.kernels import scalar
from workbench.kernels.expression import Expr, where

EXP = Pointwise("exp", promotion.int_to_float, lambda x: scalar.exp(x))


@public
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`e` to the power of each element."""
    return EXP.unary(input, out)


@public
def exp_(input: Tensor) -> Tensor:
    """In-place `exp`."""
    return EXP.in_place(input)


EXP2 = Pointwise("exp2", promotion.int_to_float, lambda x: scalar.exp2(x))


@public
def exp2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """2 to the power of each element."""
    return EXP2.unary(input, out)


@public
def exp2_(input: Tensor) -> Tensor:
    """In-place `exp2`."""
    return EXP2.in_place(input)


EXPM1 = Pointwise("expm1", promotion.int_to_float, lambda x: scalar.expm1(x))


@public
def expm1(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near 0."""
    return EXPM1.unary(input, out)


@public
def expm1_(input: Tensor) -> Tensor:
    """In-place `expm1`."""
    return EXPM1.in_place(input)


LOG = Pointwise("log", promotion.int_to_float, lambda x: scalar.log(x))


@public
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Natural logarithm of each element."""
    return LOG.unary(input, out)


@public
def log_(input: Tensor) -> Tensor:
    """In-place `log`."""
    return LOG.in_place(input)


LOG2 = Pointwise("log2", promotion.int_to_float, lambda x: scalar.log2(x))


@public
def log2(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Base-2 logarithm of each element."""
    return LOG2.unary(input, out)


@public
def log2_(input: Tensor) -> Tensor:
    """In-place `log2`."""
    return LOG2.in_place(input)


LOG10 = Pointwise("log10", promotion.int_to_float, lambda x: scalar.log10(x))


@public
def log10(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Base-10 logarithm of each element."""
    return LOG10.unary(input, out)


@public
def log10_(input: Tensor) -> Tensor:
    """In-place `log10`."""
    return LOG10.in_place(input)


LOG1P = Pointwise("log1p", promotion.int_to_float, lambda x: scalar.log1p(x))


@public
def log1p(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(1 + x)`, accurate near 0."""
    return LOG1P.unary(input, out)


@public
def log1p_(input: Tensor) -> Tensor:
    """In-place `log1p`."""
    return LOG1P.in_place(input)


SQRT = Pointwise("sqrt", promotion.int_to_float, lambda x: scalar.sqrt(x))


@public
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Square root of each element."""
    return SQRT.unary(input, out)


@public
def sqrt_(input: Tensor) -> Tensor:
    """In-place `sqrt`."""
    return SQRT.in_place(input)


SIN = Pointwise("sin", promotion.int_to_float, lambda x: scalar.sin(x))


@public
def sin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Sine of each element."""
    return SIN.unary(input, out)


@public
def sin_(input: Tensor) -> Tensor:
    """In-place `sin`."""
    return SIN.in_place(input)


COS = Pointwise("cos", promotion.int_to_float, lambda x: scalar.cos(x))


@public
def cos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Cosine of each element."""
    return COS.unary(input, out)


@public
def cos_(input: Tensor) -> Tensor:
    """In-place `cos`."""
    return COS.in_place(input)


TAN = Pointwise("tan", promotion.int_to_float, lambda x: scalar.tan(x))


@public
def tan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Tangent of each element."""
    return TAN.unary(input, out)


@public
def tan_(input: Tensor) -> Tensor:
    """In-place `tan`."""
    return TAN.in_place(input)


ASIN = Pointwise("asin", promotion.int_to_float, lambda x: scalar.asin(x))


@public
def asin(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse sine of each element."""
    return ASIN.unary(input, out)


@public
def asin_(input: Tensor) -> Tensor:
    """In-place `asin`."""
    return ASIN.in_place(input)


ACOS = Pointwise("acos", promotion.int_to_float, lambda x: scalar.acos(x))


@public
def acos(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse cosine of each element."""
    return ACOS.unary(input, out)


@public
def acos_(input: Tensor) -> Tensor:
    """In-place `acos`."""
    return ACOS.in_place(input)


ATAN = Pointwise("atan", promotion.int_to_float, lambda x: scalar.atan(x))


@public
def atan(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse tangent of each element."""
    return ATAN.unary(input, out)


@public
def atan_(input: Tensor) -> Tensor:
    """In-place `atan`."""
    return ATAN.in_place(input)


SINH = Pointwise("sinh", promotion.int_to_float, lambda x: scalar.sinh(x))


@public
def sinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Hyperbolic sine of each element."""
    return SINH.unary(input, out)


@public
def sinh_(input: Tensor) -> Tensor:
    """In-place `sinh`."""
    return SINH.in_place(input)


COSH = Pointwise("cosh", promotion.int_to_float, lambda x: scalar.cosh(x))


@public
def cosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Hyperbolic cosine of each element."""
    return COSH.unary(input, out)


@public
def cosh_(input: Tensor) -> Tensor:
    """In-place `cosh`."""
    return COSH.in_place(input)


TANH = Pointwise("tanh", promotion.int_to_float, lambda x: scalar.tanh(x))


@public
def tanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Hyperbolic tangent of each element."""
    return TANH.unary(input, out)


@public
def tanh_(input: Tensor) -> Tensor:
    """In-place `tanh`."""
    return TANH.in_place(input)


def _asinh_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    if x.dtype.is_complex:
        return grad / scalar.conj(scalar.sqrt(x * x + 1))
    return grad / scalar.hypot(x, 1)


ASINH = Pointwise("asinh", promotion.int_to_float, lambda x: scalar.asinh(x), _asinh_gradient)


@public
def asinh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse hyperbolic sine of each element."""
    return ASINH.unary(input, out)


@public
def asinh_(input: Tensor) -> Tensor:
    """In-place `asinh`."""
    return ASINH.in_place(input)


ACOSH = Pointwise("acosh", promotion.int_to_float, lambda x: scalar.acosh(x))


@public
def acosh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse hyperbolic cosine of each element."""
    return ACOSH.unary(input, out)


@public
def acosh_(input: Tensor) -> Tensor:
    """In-place `acosh`."""
    return ACOSH.in_place(input)


ATANH = Pointwise("atanh", promotion.int_to_float, lambda x: scalar.atanh(x))


@public
def atanh(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """Inverse hyperbolic tangent of each element."""
    return ATANH.unary(input, out)


@public
def atanh_(input: Tensor) -> Tensor:
    """In-place `atanh`."""
    return ATANH.in_place(input)


RSQRT = Pointwise(
    "rsqrt",
    promotion.int_to_float,
    lambda x: 1 / scalar.sqrt(x),
    gradient=lambda grad, out, x: -0.5 * grad * scalar.conj(out * out * out),
)


@public
def rsqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / sqrt(x)` of each element."""
    return RSQRT.unary(input, out)


@public
def rsqrt_(input: Tensor) -> Tensor:
    """In-place `rsqrt`."""
    return RSQRT.in_place(input)


SIGMOID = Pointwise(
    "sigmoid",
    promotion.int_to_float,
    scalar.sigmoid,
    gradient=lambda grad, out, x: grad * scalar.conj((1 - out) * out),
)


@public
def sigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 / (1 + exp(-x))` of each element."""
    return SIGMOID.unary(input, out)


@public
def sigmoid_(input: Tensor) -> Tensor:
    """In-place `sigmoid`."""
    return SIGMOID.in_place(input)


ERF = Pointwise("erf", promotion.int_to_real_float, lambda x: scalar.erf(x))


@public
def erf(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The error function of each element."""
    return ERF.unary(input, out)


@public
def erf_(input: Tensor) -> Tensor:
    """In-place `erf`."""
    return ERF.in_place(input)


ERFC = Pointwise("erfc", promotion.int_to_real_float, lambda x: scalar.erfc(x))


@public
def erfc(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
    return ERFC.unary(input, out)


@public
def erfc_(input: Tensor) -> Tensor:
    """In-place `erfc`."""
    return ERFC.in_place(input)


def _atan2_gradient(grad: Expr, out: Expr, y: Expr, x: Expr) -> tuple[Expr, Expr]:
    """Dividing by the radius twice, since its square may be out of range."""
    radius = scalar.hypot(x, y)
    by_y, by_x = (where(radius == 0, 0, grad * (side / radius) / radius) for side in (x, -y))
    return by_y, by_x


ATAN2 = Pointwise(
    "atan2", promotion.int_to_real_float, lambda y, x: scalar.atan2(y, x), _atan2_gradient
)


@public
def atan2(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """The angle of the point whose y is `input` and whose x is `other`."""
    return ATAN2.binary(input, other, out)


@public
def atan2_(self: Tensor, other: Operand) -> Tensor:
    """In-place `atan2`."""
    return ATAN2.in_place(self, other)


HYPOT = Pointwise("hypot", promotion.floats, lambda a, b: scalar.hypot(a, b))


@public
def hypot(input: Operand, other: Operand, *, out: Tensor | None = None) -> Tensor:
    """`sqrt(input**2 + other**2)` without overflow on the way."""
    return HYPOT.binary(input, other, out)


@public
def hypot_(self: Tensor, other: Operand) -> Tensor:
    """In-place `hypot`."""
    return HYPOT.in_place(self, other)


arcsin, arcsin_ = asin, asin_
arccos, arccos_ = acos, acos_
arctan, arctan_ = atan, atan_
arcsinh, arcsinh_ = asinh, asinh_
arccosh, arccosh_ = acosh, acosh_
arctanh, arctanh_ = atanh, atanh_
arctan2, arctan2_ = atan2, atan2_
