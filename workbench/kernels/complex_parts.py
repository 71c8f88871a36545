"""Complex arithmetic spelled out in real and imaginary parts, so back ends see only real values."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from workbench.kernels import rows, scalar as s
from workbench.kernels.expression import Expr, cast, constant, rewrite, where, with_args
from workbench.kernels.scalar import imag, make_complex, real

COMPLEX_PRODUCT = rows.Fold(
    "complex_product",
    lambda type: [1, 0],
    lambda a, b: [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]],
)


def _times_i(z: Expr) -> Expr:
    return make_complex(-imag(z), real(z))


def _over_i(z: Expr) -> Expr:
    return make_complex(imag(z), -real(z))


def _multiply(a: Expr, b: Expr) -> Expr:
    return make_complex(*COMPLEX_PRODUCT.combine(a.args, b.args))


def _headroom(*parts: Expr) -> Expr:
    """A power of two that lets any two parts be added, and lifts them if all are subnormal."""
    peak, type = functools.reduce(s.maximum, map(abs, parts)), parts[0].dtype
    limits = np.finfo(type.numpy)
    lift = where(peak < float(limits.tiny), constant(2.0**64, type), 1)
    return where(peak > float(limits.max) / 2, 0.5, lift)


def _log_magnitude(x: Expr, y: Expr) -> Expr:
    factor = _headroom(x, y)
    shift = where(factor < 1, math.log(2), where(factor > 1, -math.log(2.0**64), factor - 1))
    return s.log(s.hypot(x * factor, y * factor)) + shift


def _divide(top: Expr, bottom: Expr) -> Expr:
    # Smith's method divides through by the larger part, so that squares cannot overflow.
    factor = _headroom(*top.args, *bottom.args)
    a, b, c, d = (part * factor for part in (*top.args, *bottom.args))
    wide = abs(c) >= abs(d)
    ratio = where(wide, d, c) / where(wide, c, d)
    size = where(wide, c + d * ratio, d + c * ratio)
    regular = make_complex(
        where(wide, a + b * ratio, a * ratio + b) / size,
        where(wide, b - a * ratio, b * ratio - a) / size,
    )
    return where((c == 0) & (d == 0), make_complex(a / abs(c), b / abs(d)), regular)


def _sqrt(z: Expr) -> Expr:
    x, y = real(z), imag(z)
    large = where(s.isinf(y), math.inf, s.sqrt(abs(x) * 0.5 + s.hypot(x * 0.5, y * 0.5)))
    small = where(large == 0, 0, where(s.isinf(y), math.inf, abs(y) / (2 * large)))
    return make_complex(where(x >= 0, large, small), s.copysign(where(x >= 0, small, large), y))


def _exp(z: Expr) -> Expr:
    size, angle = s.exp(real(z)), imag(z)
    return make_complex(size * s.cos(angle), where(angle == 0, angle, size * s.sin(angle)))


def _expm1(z: Expr) -> Expr:
    x, y = z.args
    half_sine = s.sin(y * 0.5)
    return make_complex(s.expm1(x) * s.cos(y) - 2 * half_sine * half_sine, imag(_exp(z)))


def _log1p(z: Expr) -> Expr:
    x, y = z.args
    size = where(abs(z) < 0.5, 0.5 * s.log1p(x * (2 + x) + y * y), _log_magnitude(1 + x, y))
    return make_complex(size, s.atan2(y, 1 + x))


def _tanh(z: Expr) -> Expr:
    x, y = z.args
    hyperbolic, tangent, cosh = s.tanh(x), s.tan(y), s.cosh(x)
    size = 1 + hyperbolic * hyperbolic * tangent * tangent
    return make_complex(hyperbolic * (1 + tangent * tangent) / size, tangent / cosh / cosh / size)


def _shift(z: Expr, amount: int) -> Expr:
    """`z + amount`, keeping the sign of a zero imaginary part: it picks the side of a cut."""
    return make_complex(real(z) + amount, imag(z))


# The inverse functions are built on two square roots, as in Kahan's "Branch cuts for complex
# elementary functions", which keeps them accurate near the cuts.
def _asin(z: Expr) -> Expr:
    product = s.conj(s.sqrt(_shift(-z, 1))) * s.sqrt(_shift(z, 1))
    cosine = real(s.sqrt(_shift(-z, 1)) * s.sqrt(_shift(z, 1)))
    return make_complex(s.atan2(real(z), cosine), s.asinh(imag(product)))


def _acos(z: Expr) -> Expr:
    below, above = s.sqrt(_shift(-z, 1)), s.sqrt(_shift(z, 1))
    return make_complex(2 * s.atan2(real(below), real(above)), s.asinh(imag(s.conj(above) * below)))


def _acosh(z: Expr) -> Expr:
    below, above = s.sqrt(_shift(z, -1)), s.sqrt(_shift(z, 1))
    return make_complex(s.asinh(real(s.conj(below) * above)), 2 * s.atan2(imag(below), real(above)))


RULES: dict[str, Callable[..., Expr]] = {
    "real": real,
    "imag": imag,
    "mul": _multiply,
    "div": _divide,
    "fma": lambda a, b, c: a * b + c,
    "eq": lambda a, b: (real(a) == real(b)) & (imag(a) == imag(b)),
    "abs": lambda z: s.hypot(real(z), imag(z)),
    "sqrt": _sqrt,
    "exp": _exp,
    "exp2": lambda z: s.exp(s.scale(z, math.log(2))),
    "expm1": _expm1,
    "log": lambda z: make_complex(_log_magnitude(*z.args), s.atan2(imag(z), real(z))),
    "log2": lambda z: s.scale(s.log(z), 1 / math.log(2)),
    "log10": lambda z: s.scale(s.log(z), 1 / math.log(10)),
    "log1p": _log1p,
    "pow": lambda a, b: where(b == 0, 1, where((a == 0) & (real(b) > 0), 0, s.exp(b * s.log(a)))),
    "sinh": lambda z: make_complex(
        s.sinh(real(z)) * s.cos(imag(z)), s.cosh(real(z)) * s.sin(imag(z))
    ),
    "cosh": lambda z: make_complex(
        s.cosh(real(z)) * s.cos(imag(z)), s.sinh(real(z)) * s.sin(imag(z))
    ),
    "tanh": _tanh,
    "sin": lambda z: _over_i(s.sinh(_times_i(z))),
    "cos": lambda z: s.cosh(_times_i(z)),
    "tan": lambda z: _over_i(s.tanh(_times_i(z))),
    "asin": _asin,
    "acos": _acos,
    "acosh": _acosh,
    "asinh": lambda z: _over_i(s.asin(_times_i(z))),
    "atanh": lambda z: s.scale(s.log1p(z) - s.log1p(-z), 0.5),
    "atan": lambda z: _over_i(s.atanh(_times_i(z))),
}


def _split(step: Expr) -> Expr | None:
    """One complex step, whose complex arguments are `complex(real, imag)` pairs already."""
    op, part_type = step.op, step.dtype.to_real()
    if op == "complex" or not any(each.dtype.is_complex for each in (step, *step.args)):
        return None
    if op == "constant":
        value = complex(step.detail)
        return make_complex(constant(value.real, part_type), constant(value.imag, part_type))
    if op == "cast":
        parts = [cast(part(step.args[0]), part_type) for part in (real, imag)]
        return make_complex(*parts) if step.dtype.is_complex else parts[0]
    if op in ("fold", "running") and step.detail[0] is rows.PRODUCT:
        combine = COMPLEX_PRODUCT.total if op == "fold" else COMPLEX_PRODUCT.running
        return make_complex(*(combine(*step.args[0].args, part=part) for part in (0, 1)))
    if op == "where":
        condition, *choices = step.args
        return make_complex(*(where(condition, *map(part, choices)) for part in (real, imag)))
    if op in ("add", "sub", "neg") or (op in ("fold", "running") and step.detail[0] is rows.SUM):
        return make_complex(
            *(with_args(step, map(part, step.args), part_type) for part in (real, imag))
        )
    if op not in RULES:
        raise RuntimeError(f"{op} is not defined for complex numbers")
    return split_complex([RULES[op](*step.args)])[0]


def split_complex(values: list[Expr]) -> list[Expr]:
    """Rewrite values so that each complex one is a `complex(real, imag)` of real expressions."""
    return rewrite(values, _split)
