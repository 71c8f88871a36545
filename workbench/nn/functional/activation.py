"""Activations. Each is one scalar formula, which gives its kernels and its derivatives."""

from __future__ import annotations

import math

from workbench.core import promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import Pointwise, RowOp
from workbench.core.primitive import Primitive
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, Scalar, where
from workbench.nn.arguments import check_choice
from workbench.ops.composites import every_example, paired
from workbench.ops.pointwise import arithmetic, transcendental
from workbench.ops.pointwise.conditionals import RELU
from workbench.ops.shapes.slices import SLICE
from workbench.ops.tensors.factories import empty_like
from workbench.spec import dtypes
from workbench.spec.spec import Dim
from workbench.tensor import Tensor


def _run(
    op: Pointwise, input: Tensor, inplace: bool, *settings: float, out: Tensor | None = None
) -> Tensor:
    if not (inplace or settings):
        return op.unary(input)
    expect_tensor(input, op.__name__)
    return op.in_place(input, *settings) if inplace else op(input, *settings, out=out)


@public
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`."""
    return _run(RELU, input, True) if inplace else RELU.unary(input)


@public
def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return transcendental.sigmoid(input)


@public
def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return transcendental.tanh(input)


THRESHOLD = Pointwise(
    "threshold",
    promotion.real_numbers,
    lambda x, limit, value: where(x <= limit, value, x),
    settings=["limit", "value"],
)


@public
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return _run(THRESHOLD, input, inplace, *_whole_for_integers(input, threshold, value))


@public
def threshold_(input: Tensor, threshold: float, value: float) -> Tensor:
    """In-place `threshold`."""
    return _run(THRESHOLD, input, True, *_whole_for_integers(input, threshold, value))


def _whole_for_integers(input: Tensor, *settings: float) -> tuple[float, ...]:
    """An integer tensor stays one, so its settings are cut to whole numbers."""
    is_float = expect_tensor(input, "activation").dtype.is_floating_point
    return settings if is_float else tuple(map(int, settings))


def _clip(x: Expr, low: Scalar, high: Scalar) -> Expr:
    """A clamp whose derivative is 0 at the bounds."""
    return where(x <= low, low, where(x >= high, high, x))


HARDTANH = Pointwise("hardtanh", promotion.real_numbers, _clip, settings=["low", "high"])


@public
def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x` clamped between `min_val` and `max_val`."""
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) cannot be greater than max_val ({max_val})")
    if min_val < 0 and not expect_tensor(input, "hardtanh").dtype.is_signed:
        raise RuntimeError(f"hardtanh: the limit {min_val} does not suit {input._spec}")
    return _run(HARDTANH, input, inplace, *_whole_for_integers(input, min_val, max_val))


@public
def hardtanh_(input: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """In-place `hardtanh`."""
    return hardtanh(input, min_val, max_val, inplace=True)


@public
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`x` clamped between 0 and 6."""
    return hardtanh(input, 0.0, 6.0, inplace)


def _leak(x: Expr, slope: Expr) -> Expr:
    return where(x > 0, x, x * slope)


LEAKY_RELU = Pointwise("leaky_relu", promotion.floats, _leak, settings=["slope"])


@public
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return _run(LEAKY_RELU, input, inplace, negative_slope)


@public
def leaky_relu_(input: Tensor, negative_slope: float = 0.01) -> Tensor:
    """In-place `leaky_relu`."""
    return leaky_relu(input, negative_slope, inplace=True)


PRELU = Pointwise("prelu", promotion.floats, _leak, node="PreluKernelBackward0")


@public
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: one in all, or one for each channel (dimension 1)."""
    spec, slopes = expect_tensor(input, "prelu"), expect_tensor(weight, "prelu", "weight")
    channels = spec.shape[1] if spec.ndim > 1 else 1
    if slopes.ndim > 1 or slopes.numel not in (1, channels) or slopes.dtype is not spec.dtype:
        raise RuntimeError(f"prelu: {spec} needs 1 or {channels} slopes of its dtype, got {slopes}")
    if slopes.numel > 1:
        weight = paired(weight, spec, "prelu's weight", [1])
    shape = () if slopes.numel == 1 else (channels, *[1] * (spec.ndim - 2))
    return PRELU(input, weight.reshape(shape))


RRELU = Pointwise("rrelu", promotion.floats, _leak, node="RreluWithNoiseBackward0")


def _random_slopes(input: Tensor, lower: float, upper: float) -> Tensor:
    if not input.is_cpu or every_example(input) is not input:
        return empty_like(input).uniform_(lower, upper)
    # As in PyTorch, only the elements that need a slope take a number from the stream.
    is_sloped = input <= 0
    slopes = input.new_empty(int(is_sloped.sum()), dtype=dtypes.float64).uniform_(lower, upper)
    return input.new_ones(input.shape).masked_scatter_(is_sloped, slopes.to(input.dtype))


@public
def rrelu(
    input: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    inplace: bool = False,
) -> Tensor:
    """`leaky_relu` with a random slope for each element in training, and their mean otherwise."""
    if not lower <= upper:
        raise RuntimeError(f"rrelu: the lower bound {lower} is above the upper bound {upper}")
    slope = _random_slopes(input, lower, upper) if training else (lower + upper) / 2
    return RRELU.in_place(input, slope) if inplace else RRELU(input, slope)


@public
def rrelu_(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """In-place `rrelu`."""
    return rrelu(input, lower, upper, training, inplace=True)


def _exponential_below_zero(x: Expr, alpha: Scalar, exponent: Expr) -> Expr:
    return where(x > 0, x, alpha * scalar.expm1(exponent))


def _elu_gradient(grad: Expr, out: Expr, x: Expr, alpha: Scalar) -> Expr:
    return where(x > 0, grad, grad * alpha * scalar.exp(x))


# These two constants keep the mean at 0 and the variance at 1 from layer to layer.
SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805

ELU = Pointwise(
    "elu",
    promotion.floats,
    lambda x, alpha: _exponential_below_zero(x, alpha, x),
    _elu_gradient,
    settings=["alpha"],
)
CELU = Pointwise(
    "celu",
    promotion.floats,
    lambda x, alpha: _exponential_below_zero(x, alpha, x / alpha),
    lambda grad, out, x, alpha: where(x > 0, grad, grad * scalar.exp(x / alpha)),
    settings=["alpha"],
)
SELU = Pointwise(
    "selu",
    promotion.floats,
    lambda x: SELU_SCALE * _exponential_below_zero(x, SELU_ALPHA, x),
    lambda grad, out, x: SELU_SCALE * _elu_gradient(grad, out, x, SELU_ALPHA),
    node="EluBackward0",
)


@public
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _run(ELU, input, inplace, alpha)


@public
def elu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """In-place `elu`."""
    return elu(input, alpha, inplace=True)


@public
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    if alpha == 0:
        raise RuntimeError("celu: alpha cannot be 0")
    return _run(CELU, input, inplace, alpha)


@public
def celu_(input: Tensor, alpha: float = 1.0) -> Tensor:
    """In-place `celu`."""
    return celu(input, alpha, inplace=True)


@public
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`, which keeps activations normalised by itself."""
    return _run(SELU, input, inplace)


@public
def selu_(input: Tensor) -> Tensor:
    """In-place `selu`."""
    return selu(input, inplace=True)


def _gelu_tanh(x: Expr) -> Expr:
    return 0.5 * x * (1 + scalar.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))


GELUS = {
    "none": Pointwise(
        "gelu", promotion.floats, lambda x: 0.5 * x * (1 + scalar.erf(x * math.sqrt(0.5)))
    ),
    "tanh": Pointwise("gelu", promotion.floats, _gelu_tanh),
}


@public
def gelu(input: Tensor, approximate: str = "none", *, out: Tensor | None = None) -> Tensor:
    """`x * Φ(x)`, with `Φ` the normal distribution function, or a `"tanh"` curve close to it."""
    check_choice(approximate, GELUS, "approximate", RuntimeError)
    return GELUS[approximate].unary(input, out)


def _silu_gradient(grad: Expr, out: Expr, x: Expr) -> Expr:
    gate = scalar.sigmoid(x)
    return grad * scalar.conj(gate * (1 + x * (1 - gate)))


SILU = Pointwise(
    "silu", promotion.floats_or_complex, lambda x: x / (1 + scalar.exp(-x)), _silu_gradient
)


@public
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`, also called swish."""
    return _run(SILU, input, inplace)


def log_sigmoid_of(x: Expr) -> Expr:
    """`log(sigmoid(x))`. No exponent is positive, so neither it nor its derivatives overflow."""
    is_negative = x < 0
    return where(is_negative, x, 0) - scalar.log1p(scalar.exp(where(is_negative, x, -x)))


LOG_SIGMOID = Pointwise("log_sigmoid", promotion.floats, log_sigmoid_of)
SOFTPLUS = Pointwise(
    "softplus",
    promotion.floats,
    lambda x, beta, limit: where(x * beta > limit, x, -log_sigmoid_of(-x * beta) / beta),
    settings=["beta", "limit"],
)
MISH = Pointwise("mish", promotion.floats, lambda x: x * scalar.tanh(-log_sigmoid_of(-x)))


@public
def logsigmoid(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`log(sigmoid(x))`, accurate for large negative `x`."""
    return LOG_SIGMOID.unary(input, out)


@public
def softplus(
    input: Tensor, beta: float = 1.0, threshold: float = 20.0, *, out: Tensor | None = None
) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, a smooth ReLU; plain `x` once `beta * x > threshold`."""
    return _run(SOFTPLUS, input, False, beta, threshold, out=out)


@public
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _run(MISH, input, inplace)


HARDSIGMOID = Pointwise("hardsigmoid", promotion.floats, lambda x: (_clip(x, -3, 3) + 3) / 6)
HARDSWISH = Pointwise("hardswish", promotion.floats, lambda x: x * (_clip(x, -3, 3) + 3) / 6)


@public
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """A ramp from 0 at `x = -3` to 1 at `x = 3`."""
    return _run(HARDSIGMOID, input, inplace)


@public
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _run(HARDSWISH, input, inplace)


HARDSHRINK = Pointwise(
    "hardshrink", promotion.floats, lambda x, size: where(abs(x) <= size, 0, x), settings=["size"]
)
SOFTSHRINK = Pointwise(
    "softshrink",
    promotion.floats,
    lambda x, size: where(abs(x) <= size, 0, where(x > 0, x - size, x + size)),
    settings=["size"],
)


@public
def hardshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """0 where `|x| <= lambd`, and `x` elsewhere."""
    return _run(HARDSHRINK, input, False, lambd, out=out)


@public
def softshrink(input: Tensor, lambd: float = 0.5, *, out: Tensor | None = None) -> Tensor:
    """`x` moved toward 0 by `lambd`, and no further than 0."""
    if not lambd >= 0:
        raise RuntimeError(f"softshrink: lambda must be greater or equal to 0, got {lambd}")
    return _run(SOFTSHRINK, input, False, lambd, out=out)


@public
def tanhshrink(input: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return input - transcendental.tanh(input)


@public
def softsign(input: Tensor) -> Tensor:
    """`x / (1 + |x|)`."""
    return input / (arithmetic.abs(input) + 1)


def _glu_slopes(x: Expr, grad: Expr) -> Expr:
    """For a row of two elements: a value and its gate."""
    is_value = rows.position() == 0
    value, gate = rows.sum(where(is_value, x, 0)), rows.sum(where(is_value, 0, x))
    opening = scalar.sigmoid(gate)
    return where(is_value, grad * opening, grad * value * opening * (1 - opening))


_GATED = Pointwise("glu", promotion.floats, lambda value, gate: value * scalar.sigmoid(gate))
_GLU_SLOPES = RowOp("glu_backward", promotion.floats, _glu_slopes, per_row=["grad"])


def _glu(input: Tensor, dim: int) -> Tensor:
    half = input._spec.shape[dim] // 2
    return _GATED.binary(SLICE(input, dim, 0, half, 1), SLICE(input, dim, half, half, 1))


def _glu_gradient(grad: Tensor, input: Tensor, dim: int) -> Tensor:
    """For both halves in one tensor, so that they need no joining."""
    pairs = input.unflatten(dim, (2, grad.shape[dim]))
    return _GLU_SLOPES((dim,), False, pairs, grad)[0].flatten(dim, dim + 1)


GLU = Primitive("glu", _glu, input=_glu_gradient)


@public
def glu(input: Tensor, dim: Dim = -1) -> Tensor:
    """The first half of `input` along `dim`, times the sigmoid of the second half."""
    spec = expect_tensor(input, "glu")
    if spec.ndim == 0 or input.size(dim) % 2:
        raise RuntimeError(f"glu: dimension {dim!r} of {spec} must have an even size")
    return GLU(input, spec.dim(dim))
