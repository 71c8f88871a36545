"""The functions that formulas are written with. Each back end implements the primitive ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from workbench.kernels.expression import Expr, Scalar, cast, constant, node, unify, where
from workbench.kernels.faults import Fault
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind, dtype


def _library(name: str) -> Callable[..., Expr]:
    """A floating-point function that has this name in C's math library."""

    def function(*values: Scalar) -> Expr:
        args = unify(*values)
        if args[0].dtype.kind < Kind.FLOAT:
            raise TypeError(f"cast {args[0].dtype.name} values to floating point before {name}")
        return node(name, args[0].dtype, *args)

    return function


sqrt, hypot, copysign = _library("sqrt"), _library("hypot"), _library("copysign")
exp, exp2, expm1 = _library("exp"), _library("exp2"), _library("expm1")
log, log2, log10, log1p = _library("log"), _library("log2"), _library("log10"), _library("log1p")
sin, cos, tan = _library("sin"), _library("cos"), _library("tan")
asin, acos, atan, atan2 = _library("asin"), _library("acos"), _library("atan"), _library("atan2")
sinh, cosh, tanh = _library("sinh"), _library("cosh"), _library("tanh")
asinh, acosh, atanh = _library("asinh"), _library("acosh"), _library("atanh")
erf, erfc, lgamma = _library("erf"), _library("erfc"), _library("lgamma")
floor, ceil, trunc, rint = _library("floor"), _library("ceil"), _library("trunc"), _library("rint")
pow, fmod, nextafter = _library("pow"), _library("fmod"), _library("nextafter")
# A step of its own until lowering: the derivative of 1 / (1 + exp(-x)) would meet inf / inf.
sigmoid = _library("sigmoid")
# a * b + c, rounded once where the processor can do that.
fma = _library("fma")


def maximum(a: Scalar, b: Scalar) -> Expr:
    """The larger value; NaN if either is."""
    a, b = unify(a, b)
    return a | b if a.dtype is dtypes.bool else node("maximum", a.dtype, a, b)


def minimum(a: Scalar, b: Scalar) -> Expr:
    """The smaller value; NaN if either is."""
    a, b = unify(a, b)
    return a & b if a.dtype is dtypes.bool else node("minimum", a.dtype, a, b)


def isnan(x: Expr) -> Expr:
    return x != x


def isinf(x: Expr) -> Expr:
    if x.dtype.is_complex:
        return isinf(real(x)) | isinf(imag(x))
    return abs(x) == math.inf if x.dtype.is_floating_point else isnan(x)


def sign(x: Expr) -> Expr:
    """-1, 0 or 1, and 0 for NaN; for a complex number, the point on the unit circle."""
    if x.dtype.is_complex:
        # Neither the magnitude nor its reciprocal may overflow.
        peak = maximum(abs(real(x)), abs(imag(x)))
        z = scale(
            x, where(peak > 2.0**64, 2.0**-64, where(peak < 2.0**-64, 2.0**64, cast(1, peak.dtype)))
        )
        return where(x == 0, 0, scale(z, 1 / abs(z)))
    return x if x.dtype is dtypes.bool else cast(x > 0, x.dtype) - cast(x < 0, x.dtype)


def make_complex(real: Scalar, imag: Scalar) -> Expr:
    parts = unify(real, imag)
    return node("complex", parts[0].dtype.to_complex(), *parts)


def real(z: Expr) -> Expr:
    if not z.dtype.is_complex:
        return z
    return z.args[0] if z.op == "complex" else node("real", z.dtype.to_real(), z)


def imag(z: Expr) -> Expr:
    if not z.dtype.is_complex:
        return constant(0, z.dtype)
    return z.args[1] if z.op == "complex" else node("imag", z.dtype.to_real(), z)


def conj(z: Expr) -> Expr:
    return make_complex(real(z), -imag(z)) if z.dtype.is_complex else z


def scale(z: Expr, factor: Scalar) -> Expr:
    """`z` times a real factor, without the `0 * inf` that a complex product could meet."""
    return make_complex(real(z) * factor, imag(z) * factor) if z.dtype.is_complex else z * factor


def squared_magnitude(z: Expr) -> Expr:
    return real(z) * real(z) + imag(z) * imag(z) if z.dtype.is_complex else z * z


def detach(x: Expr) -> Expr:
    """The same value, treated as a constant by derivatives."""
    return node("detach", x.dtype, x)


def reinterpret(x: Expr, type: dtype) -> Expr:
    """The same bits, read as another dtype of the same size."""
    return node("reinterpret", type, x)


def require(condition: Expr, fault: Fault, value: Expr, harmless: Scalar = 0) -> Expr:
    """`value`; where `condition` fails, the kernel reports `fault` and goes on with `harmless`."""
    return where(node("require", dtypes.bool, condition, detail=fault), value, harmless)


def quotient(a: Expr, b: Scalar) -> Expr:
    """Integer division that rounds toward zero."""
    a, b = unify(a, b)
    b = require(b != 0, Fault.ZERO_DIVISION, b, 1)
    if not a.dtype.is_signed:
        return node("quotient", a.dtype, a, b)
    # The most negative integer divided by -1 would trap in the processor.
    return where(b == -1, -a, node("quotient", a.dtype, a, where(b == -1, 1, b)))


def element_index() -> Expr:
    """Where the current element is in the whole tensor, counted in row-major order."""
    return node("element_index", dtypes.int64, varies=True)


def gather(source: Expr, offset: Expr) -> Expr:
    """The element of operand `source` that lies `offset` slots past its current one.

    Nothing checks the offset here: it must come from `require`, or from a kernel that did.
    """
    return node("gather", source.dtype, offset, detail=source.detail, varies=True)


def call(routine: Callable[..., Any], type: dtype, *args: Expr) -> Expr:
    """Call a plain Python function of real scalars, for a formula that needs a loop.

    Its source is compiled into the kernel, where it can see only `math` and the dtype names.
    """
    return node("call", type, *args, detail=routine)
