"""Which frequency each position of a spectrum stands for."""

from __future__ import annotations

from typing import Any

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.mutation import deliver
from workbench.ops.shapes.concatenation import cat
from workbench.ops.tensors.factories import arange, empty
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Dims


def _frequencies(
    function: str, n: int, d: float, out: Tensor | None, options: dict[str, Any]
) -> Tensor:
    if n < 0:
        raise RuntimeError(f"{function}: n must not be negative, got {n}")
    if out is not None:
        options = {"dtype": out.dtype, "device": out.device, **options}
    requires_grad = options.pop("requires_grad", False)
    result = empty(n if function == "fftfreq" else n // 2 + 1, **options)
    if result.dtype.kind < Kind.FLOAT:
        raise RuntimeError(f"{function} requires a floating point or complex dtype")
    cycles = arange(len(result), dtype=dtypes.float64, device=result.device)
    if function == "fftfreq":
        cycles[(n + 1) // 2 :] -= n
    return deliver(result.copy_(cycles / (n * d)), out).requires_grad_(requires_grad)


@public
def fftfreq(n: int, d: float = 1.0, *, out: Tensor | None = None, **options: Any) -> Tensor:
    """The frequencies of `fft` for `n` samples that are `d` apart, in cycles per unit of `d`.

    `options` are those of every factory, such as `dtype` and `device`.
    """
    return _frequencies("fftfreq", n, d, out, options)


@public
def rfftfreq(n: int, d: float = 1.0, *, out: Tensor | None = None, **options: Any) -> Tensor:
    """The `n // 2 + 1` frequencies of `rfft`; see `fftfreq`."""
    return _frequencies("rfftfreq", n, d, out, options)


def _swap_halves(input: Tensor, dim: Dims, function: str) -> Tensor:
    spec = expect_tensor(input, function)
    dims = spec.dims(range(spec.ndim) if dim is None else dim)
    if not spec.ndim or not dims:
        return input.clone()
    for each in dims:
        size = spec.shape[each]
        first = (size + 1) // 2 if function == "fftshift" else size // 2
        input = cat(input.split([first, size - first], each)[::-1], each)
    return input


@public
def fftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """Put a spectrum in ascending order along `dim`, by default all, with 0 in the middle."""
    return _swap_halves(input, dim, "fftshift")


@public
def ifftshift(input: Tensor, dim: Dims = None) -> Tensor:
    """The inverse of `fftshift`, which differs from it for odd lengths."""
    return _swap_halves(input, dim, "ifftshift")
