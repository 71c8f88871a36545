"""Ways to give a tensor its first values. Each fills it in place, unrecorded, and returns it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from workbench.core import namespaces
from workbench.core.base import expect_tensor
from workbench.core.dispatch import admitted
from workbench.core.grad_mode import no_grad
from workbench.ops.randomness.random_tensors import randperm
from workbench.ops.tensors.factories import empty_like
from workbench.spec import dtypes
from workbench.tensor import Tensor

if TYPE_CHECKING:
    from workbench.core.generator import Generator


_LINEAR = ["linear", "sigmoid", *(f"conv{kind}{n}d" for kind in ("", "_transpose") for n in "123")]
_GAINS = {**dict.fromkeys(_LINEAR, 1), "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on weights that makes up for the variance that an activation takes away."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else admitted(param, "calculate_gain")
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"negative_slope {param!r} is not a valid number")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        known = ", ".join([*_GAINS, "leaky_relu"])
        raise ValueError(f"Unsupported nonlinearity {nonlinearity!r}; choose from {known}")
    return _GAINS[nonlinearity]


@no_grad()
def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from the uniform distribution between `a` and `b`."""
    expect_tensor(tensor, "uniform_", "tensor")
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Draw from a normal distribution."""
    expect_tensor(tensor, "normal_", "tensor")
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from the part of a normal distribution that lies between `a` and `b`."""
    if not a <= b or std <= 0:
        raise ValueError(f"trunc_normal_ needs a <= b and std > 0, got {a=}, {b=}, {std=}")
    below_a, below_b = (math.erfc((mean - bound) / (std * math.sqrt(2))) / 2 for bound in (a, b))
    peak = min(max(mean, a), b)

    def drop(x: Any) -> Any:
        """The logarithm of the density at its peak, less that at `x`."""
        return (x - peak) / std * ((x + peak - 2 * mean) / std) / 2

    def normal_round() -> tuple[Tensor, Tensor]:
        values = empty_like(tensor).normal_(mean, std, generator=generator)
        return values, (values < a) | (values > b)

    def uniform_round() -> tuple[Tensor, Tensor]:
        values = empty_like(tensor).uniform_(a, b, generator=generator)
        return values, empty_like(tensor).uniform_(generator=generator).log() > -drop(
            values.double()
        )

    # Draw again where a value is rejected, in the way that gives PyTorch's numbers...
    if below_b - below_a > 0.3:
        one_round = normal_round
    elif max(drop(a), drop(b)) < _STEEPEST_DROP:
        one_round = uniform_round
    else:  # ...unless nearly all would be.
        return tensor.copy_(_inverted_tail(tensor, mean, std, a, b, generator))
    result, is_open = one_round()
    for _ in range(_MOST_ROUNDS):
        if tensor.is_meta or not is_open.any():
            return tensor.copy_(result)
        values, is_rejected = one_round()
        result, is_open = values.where(is_open, result), is_open & is_rejected
    # A coarse dtype may round every candidate to one that is rejected.
    return tensor.copy_(_inverted_tail(tensor, mean, std, a, b, generator))


_STEEPEST_DROP, _MOST_ROUNDS = 200, 5000


def _inverted_tail(
    like: Tensor, mean: float, std: float, a: float, b: float, generator: Generator | None
) -> Tensor:
    """Uniform numbers, passed through the inverse of the distribution function."""
    from workbench.special import ndtri  # Here, so that importing `nn` stays quick.

    # Floats are densest near 0, so a range in the upper tail is mirrored into the lower one.
    scale = -std if a + b > 2 * mean else std
    low, high = sorted(math.erfc((mean - bound) / (scale * math.sqrt(2))) / 2 for bound in (a, b))
    if high == 0:
        raise ValueError(f"[{a}, {b}] is too far in the tail of a normal with {mean=}, {std=}")
    draws = empty_like(like, dtype=dtypes.float64).uniform_(low, high, generator=generator)
    return (ndtri(draws) * scale + mean).clamp(a, b)


@no_grad()
def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill with `val`."""
    expect_tensor(tensor, "constant_", "tensor")
    return tensor.fill_(val)


def ones_(tensor: Tensor) -> Tensor:
    """Fill with ones."""
    return constant_(tensor, 1)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill with zeros."""
    return constant_(tensor, 0)


def _expect_matrix(tensor: Tensor, function: str) -> None:
    if expect_tensor(tensor, function, "tensor").ndim != 2:
        raise ValueError(f"{function} supports only tensors with 2 dimensions, got {tensor._spec}")


@no_grad()
def eye_(tensor: Tensor) -> Tensor:
    """The identity matrix, so that a `Linear` layer starts by passing its input on."""
    _expect_matrix(tensor, "eye_")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """A single one in the middle of each filter, so that a convolution passes its input on."""
    if expect_tensor(tensor, "dirac_", "tensor").ndim not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(
            f"dirac_ needs 3 to 5 dimensions, the first divisible by {groups=}; got {tensor._spec}"
        )
    middles = tensor.zero_()[(..., *(size // 2 for size in tensor.shape[2:]))]
    middles.unflatten(0, (groups, -1)).diagonal(0, 1, 2).fill_(1)
    return tensor


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """How many inputs feed each output of a weight `[out, in, *window]`, and the reverse."""
    if tensor.ndim < 2:
        raise ValueError(f"fan in and fan out need at least 2 dimensions, got {tensor._spec}")
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / max(sum(_calculate_fan_in_and_fan_out(tensor)), 1))


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with variance `gain² · 2 / (fan_in + fan_out)`."""
    bound = math.sqrt(3) * _xavier_std(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with variance `gain² · 2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _calculate_fan_in_and_fan_out(tensor)[mode.lower() == "fan_out"]


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    return calculate_gain(nonlinearity, slope) / math.sqrt(max(fan, 1))


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with variance `gain² / fan`. `a` is the slope of the leaky ReLU that follows."""
    bound = math.sqrt(3) * _kaiming_std(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with variance `gain² / fan`. `a` is the slope of the leaky ReLU that follows."""
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """A random matrix with orthonormal rows or columns. Later dimensions count as one."""
    from workbench.linalg import qr  # Here, so that importing `nn` stays quick.

    if expect_tensor(tensor, "orthogonal_", "tensor").ndim < 2:
        raise ValueError(f"orthogonal_ needs at least 2 dimensions, got {tensor._spec}")
    if tensor.numel() == 0 or tensor.device.type == "meta":
        return tensor
    rows, columns = tensor.shape[0], tensor.numel() // tensor.shape[0]
    drawn = tensor.new_empty((rows, columns)).normal_(generator=generator).double()
    q, r = qr(drawn.t() if rows < columns else drawn)
    q = q * r.diagonal().sign() * gain  # The signs make every such matrix equally likely.
    return tensor.copy_((q.t() if rows < columns else q).reshape(tensor.shape))


@no_grad()
def sparse_(
    tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None
) -> Tensor:
    """Normal values, with the fraction `sparsity` of each column set to zero."""
    _expect_matrix(tensor, "sparse_")
    tensor.normal_(0, std, generator=generator)
    (rows, columns), place = tensor.shape, tensor.device
    for column in range(columns):
        order = randperm(rows, generator=generator, device=place)
        tensor[order[: math.ceil(sparsity * rows)], column] = 0
    return tensor


__all__ = namespaces.defined_in(globals())
