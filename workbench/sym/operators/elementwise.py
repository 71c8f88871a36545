"""Arithmetic, comparisons and elementary functions.

Each function of two values gives up to four operators: between equal shapes (`elemwise_sub`),
with broadcasting (`broadcast_sub`), and with a scalar on the right or the left (`_minus_scalar`,
`_rminus_scalar`). Comparisons give 0 and 1 in the dtype of their inputs.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from workbench.nn import functional as F
from workbench.ops.pointwise import conditionals, rounding
from workbench.ops.pointwise.arithmetic import add, div, sign
from workbench.ops.pointwise.comparison import eq, ge, gt, le, lt, ne
from workbench.ops.pointwise.gamma_functions import lgamma
from workbench.ops.pointwise.rounding import ceil, floor, remainder, trunc
from workbench.ops.pointwise.transcendental import deg2rad, hypot, rad2deg
from workbench.ops.tensors import factories
from workbench.spec.dtypes import dtype
from workbench.sym.operators.common import require
from workbench.sym.registry import operator
from workbench.tensor import Tensor


def _gamma(x: Tensor) -> Tensor:
    is_negative = (x < 0) & (floor(x) % 2 != 0)
    size = lgamma(x).exp()
    return conditionals.where(is_negative, -size, size)


def _round(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    whole = trunc(x)
    return conditionals.where((x - whole).abs() == 0.5, whole + sign(x), rounding.round(x))


def cube_root(x: Tensor) -> Tensor:
    return sign(x) * x.abs() ** (1 / 3)


_SAME_NAME = (
    "abs arccos arccosh arcsin arcsinh arctan arctanh ceil cos cosh erf erfinv exp expm1 fix floor "
    "log log10 log1p log2 logical_not negative reciprocal relu rsqrt sigmoid sign sin sinh sqrt "
    "square tan tanh trunc"
)
_UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(Tensor, name) for name in _SAME_NAME.split()},
    "zeros_like": factories.zeros_like,
    "ones_like": factories.ones_like,
    "cbrt": cube_root,
    "rcbrt": lambda x: 1 / cube_root(x),
    "degrees": rad2deg,
    "radians": deg2rad,
    "gamma": _gamma,
    "gammaln": lgamma,
    "round": _round,
    "rint": lambda x: conditionals.where(x - floor(x) <= 0.5, floor(x), ceil(x)),
    "softsign": F.softsign,
}


def _declare_unary(name: str, function: Callable[[Tensor], Tensor]) -> None:
    def unary(data: Tensor) -> Tensor:
        return function(data)

    unary.__doc__ = f"`{name}` of each element."
    operator(name, is_elementwise=True)(unary)


def _divide(a: Any, b: Any) -> Tensor:
    is_float = (a if isinstance(a, Tensor) else b).is_floating_point()
    quotient: Tensor = a / b if is_float else div(a, b, rounding_mode="trunc")
    return quotient


def _modulo(a: Any, b: Any) -> Tensor:
    """With the sign of `b`, and 0 where `b` is 0."""
    a, b = _tensors(a, b)
    return conditionals.where(b == 0, 0, remainder(a, conditionals.where(b == 0, 1, b)))


def _tensors(a: Any, b: Any) -> tuple[Tensor, Tensor]:
    if not isinstance(a, Tensor):
        return b.new_full((), a), b
    return a, b if isinstance(b, Tensor) else a.new_full((), b)


# MXNet's name, the function, and the old name that files use too. On a tie, `maximum` and
# `minimum` give the whole gradient to the left.
_BINARY: list[tuple[str, Callable[[Any, Any], Tensor], str]] = [
    ("plus", lambda a, b: a + b, "Plus"),
    ("minus", lambda a, b: a - b, "Minus"),
    ("mul", lambda a, b: a * b, "Mul"),
    ("div", _divide, "Div"),
    ("mod", _modulo, "Mod"),
    ("power", lambda a, b: a**b, "Power"),
    ("maximum", lambda a, b: conditionals.where((a >= b) | a.isnan(), a, b), "Maximum"),
    ("minimum", lambda a, b: conditionals.where((a <= b) | a.isnan(), a, b), "Minimum"),
    ("hypot", lambda a, b: hypot(*_tensors(a, b)), "Hypot"),
    ("equal", eq, "Equal"),
    ("not_equal", ne, "Not_Equal"),
    ("greater", gt, "Greater"),
    ("greater_equal", ge, "Greater_Equal"),
    ("lesser", lt, "Lesser"),
    ("lesser_equal", le, "Lesser_Equal"),
    ("logical_and", lambda a, b: (a != 0) & (b != 0), "Logical_And"),
    ("logical_or", lambda a, b: (a != 0) | (b != 0), "Logical_Or"),
    ("logical_xor", lambda a, b: (a != 0) ^ (b != 0), "Logical_Xor"),
]
_ARITHMETIC = {"plus": "add", "minus": "sub", "mul": "mul", "div": "div"}


def _declare_binary(name: str, function: Callable[[Any, Any], Tensor], old: str) -> None:
    def same_shape(lhs: Tensor, rhs: Tensor) -> Tensor:
        return function(lhs, rhs)

    def broadcast(lhs: Tensor, rhs: Tensor) -> Tensor:
        return function(lhs, rhs)

    def scalar_right(data: Tensor, *, scalar: float) -> Tensor:
        return function(data, _like(data, scalar))

    def scalar_left(data: Tensor, *, scalar: float) -> Tensor:
        return function(_like(data, scalar), data)

    short = _ARITHMETIC.get(name, name)
    same_shape.__doc__ = f"`{short}` of each pair of elements. The shapes must be equal."
    broadcast.__doc__ = f"`{short}` of each pair of elements, with broadcasting."
    modern = [f"elemwise_{short}", f"_{short}"] if name in _ARITHMETIC else []
    operator(*modern, f"_{name}", f"_{old}", is_elementwise=True)(same_shape)
    operator(f"broadcast_{short}", f"broadcast_{name}")(broadcast)
    facts = {"is_elementwise": True, "ignored": ["is_int"]}
    operator(f"_{name}_scalar", f"_{old.replace('_', '')}Scalar", **facts)(scalar_right)
    if name in ("minus", "div", "mod", "power"):
        operator(f"_r{name}_scalar", f"_R{old}Scalar", **facts)(scalar_left)


def _like(data: Tensor, scalar: float) -> float:
    if data.is_floating_point():
        return scalar
    require(scalar.is_integer(), f"integers cannot hold the scalar {scalar}; Cast them first")
    return int(scalar)


for _unary in _UNARY.items():
    _declare_unary(*_unary)
for _binary in _BINARY:
    _declare_binary(*_binary)


@operator("add_n", "ElementWiseSum", is_elementwise=True)
def add_n(*args: Tensor, num_args: int) -> Tensor:
    """The sum of any number of inputs of one shape."""
    return functools.reduce(add, args)


@operator("_copy", "identity", is_elementwise=True)
def identity(data: Tensor) -> Tensor:
    """The data as it is."""
    return data


@operator("BlockGrad", "stop_gradient", is_elementwise=True)
def block_gradient(data: Tensor) -> Tensor:
    """The data as it is, with no gradient flowing back."""
    return data.detach()


@operator("Cast", "cast", is_elementwise=True)
@operator("amp_cast", is_elementwise=True)
def cast(data: Tensor, *, dtype: dtype) -> Tensor:
    """The data in another dtype."""
    return data.to(dtype)


@operator("clip", is_elementwise=True)
def clip(data: Tensor, *, a_min: float, a_max: float) -> Tensor:
    """Each element, moved into the range from `a_min` to `a_max`."""
    return data.clamp(_like(data, a_min), _like(data, a_max))


@operator("smooth_l1", is_elementwise=True)
def smooth_l1(data: Tensor, *, scalar: float = 1.0) -> Tensor:
    """A parabola within `1 / scalar**2` of zero, and `abs` beyond that."""
    square = scalar * scalar
    return conditionals.where(
        data.abs() < 1 / square, 0.5 * square * data * data, data.abs() - 0.5 / square
    )


@operator("where", any_dtype=["condition"])
def where(condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`x` where the condition is not 0, else `y`. A 1-D condition chooses whole rows."""
    require(x.shape == y.shape, "x and y must have one shape")
    require(condition.shape in (x.shape, x.shape[:1]), "the condition must match x, or its rows")
    return conditionals.where(condition[(..., *[None] * (x.ndim - condition.ndim))] != 0, x, y)
