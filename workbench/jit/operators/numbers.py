"""Arithmetic on a script's own numbers. An int has 64 bits and wraps; a float follows IEEE 754."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from workbench.jit.operators.operator_registry import define
from workbench.jit.operators.overload_resolution import tensor_to_int
from workbench.ops.tensors import from_data
from workbench.spec import dtypes
from workbench.tensor import Tensor

_LIMIT = 2**63
_MIXED = "float a, float b", "int a, float b", "float a, int b"
_COMPLEX = "(complex a, complex b) -> complex"


def _pairs(of_ints: str, of_floats: str, of_scalars: str) -> list[str]:
    mixed = [f"({pair}) -> {of_floats}" for pair in _MIXED]
    return [f"(int a, int b) -> {of_ints}", *mixed, f"(Scalar a, Scalar b) -> {of_scalars}"]


def _wrapping(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*numbers: Any) -> Any:
        result = function(*numbers)
        if type(result) is int and not -_LIMIT <= result < _LIMIT:
            return (result + _LIMIT) % (2 * _LIMIT) - _LIMIT
        return result

    return run


def _ieee(function: Callable[..., Any], fallback: Callable[..., Any]) -> Callable[..., Any]:
    """Where Python raises, as for `1 / 0` or `log(0)`, NumPy's function gives infinity or NaN."""

    def run(*numbers: Any) -> Any:
        try:
            return function(*numbers)
        except (ArithmeticError, ValueError):
            with np.errstate(all="ignore"):
                return fallback(*(number * 1.0 for number in numbers)).item()

    return run


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(*values: Any) -> Any:
        try:
            return function(*values)
        except (ArithmeticError, ValueError) as error:
            raise RuntimeError(f"{type(error).__name__}: {error}") from None

    return run


def _dividing(function: Callable[..., Any], fallback: Callable[..., Any]) -> Callable[..., Any]:
    """Dividing by zero is an error for two ints only."""
    of_ints, of_floats = _checked(_wrapping(function)), _ieee(function, fallback)
    return lambda a, b: (of_ints if type(a) is type(b) is int else of_floats)(a, b)


def _to_int(value: Any) -> int:
    result = int(value)
    if not -_LIMIT <= result < _LIMIT:
        raise OverflowError(f"{value} does not fit in an int of 64 bits")
    return result


def _factorial(n: int) -> int:
    # From 66! on, the low 64 bits are all zero.
    return math.factorial(min(n, 66))


def _power(base: float, exponent: float) -> Any:
    if base == 0 and exponent < 0:
        raise RuntimeError("0 cannot be raised to a negative power")
    return _ieee(math.pow, np.power)(base, exponent)


_ARITHMETIC = _pairs("int", "float", "Scalar")
_FLOATS = _pairs("float", "float", "float")
for _name in ("add", "sub", "mul"):
    define(_name, _wrapping(getattr(operator, _name)), *_ARITHMETIC, _COMPLEX)
define("div", _ieee(operator.truediv, np.divide), *_FLOATS, _COMPLEX)
define("pow", _power, *_FLOATS)
define("pow", _ieee(operator.pow, np.power), _COMPLEX)
define("floordiv", _dividing(operator.floordiv, np.floor_divide), *_ARITHMETIC)
define("remainder", _dividing(operator.mod, np.remainder), *_ARITHMETIC)
define("fmod", _ieee(math.fmod, np.fmod), *_FLOATS)
define("atan2", math.atan2, *_FLOATS)
define("copysign", math.copysign, *_FLOATS)
define("log", _ieee(math.log, lambda a, b: np.log(a) / np.log(b)), *_FLOATS)
define("mathremainder", _checked(math.remainder), *_FLOATS)
define("divmod", _checked(divmod), "(int x, int y) -> (int, int)")
define("divmod", _checked(divmod), "(float x, float y) -> (float, float)")
define("gcd", math.gcd, "(int a, int b) -> int")
for _name, _pick in (("prim::min", min), ("prim::max", max)):
    define(_name, _pick, "(int a, int b) -> int", "(Scalar a, Scalar b) -> Scalar")
    define(_name, lambda a, b, pick=_pick: float(pick(a, b)), *_FLOATS[1:4])
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    define(
        _name, getattr(operator, _name), *_pairs("bool", "bool", "bool"), "(str a, str b) -> bool"
    )
for _name in ("eq", "ne"):
    define(
        _name, getattr(operator, _name), "(bool a, bool b) -> bool", "(Device a, Device b) -> bool"
    )

for _name in ("__and__", "__or__", "__xor__"):
    define(_name, getattr(operator, _name), "(int a, int b) -> int", "(bool a, bool b) -> bool")
define("__lshift__", _wrapping(lambda a, b: a << b % 64), "(int a, int b) -> int")
define("__rshift__", lambda a, b: a >> b % 64, "(int a, int b) -> int")
define("__not__", operator.not_, "(bool self) -> bool")
define("__is__", operator.is_, "(Any self, Any obj) -> bool")
define("__isnot__", operator.is_not, "(Any self, Any obj) -> bool")

_SAME = "(int a) -> int", "(float a) -> float", "(Scalar a) -> Scalar"
_TO_FLOAT = "(int a) -> float", "(float a) -> float", "(Scalar a) -> Scalar"
_TO_INT = "(int a) -> int", "(float a) -> int", "(Scalar a) -> Scalar"
define("neg", _wrapping(operator.neg), *_SAME, "(complex a) -> complex")
define("prim::abs", _wrapping(abs), *_SAME, "(complex a) -> float", "(Tensor x) -> Tensor")
define("floor", _checked(lambda a: _to_int(math.floor(a))), *_TO_INT)
define("ceil", _checked(lambda a: _to_int(math.ceil(a))), *_TO_INT)
define("round", lambda a: math.copysign(round(a), a) if math.isfinite(a) else a, *_TO_FLOAT)
_CIRCULAR = ["sin", "cos", "tan", "asin", "acos", "atan"]
for _name in ("sqrt", "exp", "log", "log10", *_CIRCULAR, *(f"{each}h" for each in _CIRCULAR)):
    _fallback = getattr(np, _name)
    define(_name, _ieee(getattr(math, _name), _fallback), *_TO_FLOAT)
    define(_name, _ieee(getattr(cmath, _name), _fallback), "(complex a) -> complex")
for _name in ("expm1", "log1p", "fabs", "degrees", "radians"):
    define(_name, _ieee(getattr(math, _name), getattr(np, _name)), *_TO_FLOAT)
for _name in ("erf", "erfc", "gamma", "lgamma"):
    define(_name, _checked(getattr(math, _name)), *_TO_FLOAT)
for _name in ("isnan", "isinf", "isfinite"):
    define(_name, getattr(cmath, _name), "(float a) -> bool", "(complex a) -> bool")
define("factorial", _checked(_wrapping(_factorial)), "(int a) -> int")
define("modf", math.modf, "(float a) -> (float, float)")
define("frexp", math.frexp, "(float a) -> (float, int)")
define("ldexp", _checked(math.ldexp), "(float x, int i) -> float")

_CONVERTIBLE = "Tensor", "int", "float", "bool", "Scalar", "str"
define("Int", _checked(_to_int), *(f"({each} a) -> int" for each in _CONVERTIBLE))
define("Float", _checked(float), *(f"({each} a) -> float" for each in _CONVERTIBLE))
define("Bool", bool, *(f"({each} a) -> bool" for each in _CONVERTIBLE[:4]))
define("Complex", complex, "(Scalar a) -> complex", "(float x, float y) -> complex")
define("IntImplicit", tensor_to_int, "(Tensor a) -> int")
define("FloatImplicit", float, "(Tensor a) -> float")
define("ScalarImplicit", lambda tensor: tensor.item(), "(Tensor a) -> Scalar")


def _number_to_tensor(number: Any) -> Tensor:
    wide = {float: dtypes.float64, complex: dtypes.complex128}
    return from_data.tensor(number, dtype=wide.get(type(number)), device="cpu")


define("prim::NumToTensor", _number_to_tensor, "(Scalar a) -> Tensor", "(bool a) -> Tensor")
define(
    "__range_length",
    _checked(lambda start, stop, step: len(range(start, stop, step))),
    "(int lo, int hi, int step) -> int",
)
define(
    "__derive_index",
    lambda index, start, step: start + index * step,
    "(int index, int start, int step) -> int",
)

# A number on the left of a tensor. PyTorch has these as small scripts, without a schema.
for _name in ("add", "sub", "mul", "eq", "ne", "lt", "le", "gt", "ge"):
    define(_name, getattr(operator, _name), "(Scalar a, Tensor b) -> Tensor")
define("div", operator.truediv, "(Scalar a, Tensor b) -> Tensor")
define(
    "floordiv",
    operator.floordiv,
    "(Tensor self, Tensor other) -> Tensor",
    "(Tensor self, Scalar other) -> Tensor",
)
