"""Turning scores into probabilities."""

from __future__ import annotations

import warnings

from workbench.core.dispatch import public
from workbench.ops.reduction import sums
from workbench.ops.tensors.factories import empty_like, zeros_like
from workbench.spec.dtypes import DTypeLike
from workbench.spec.spec import Dim
from workbench.spec.strides import contiguous_format
from workbench.tensor import Tensor


def _softmax_dim(input: Tensor, dim: Dim | None, stacklevel: int) -> Dim:
    if dim is not None:
        return dim
    guess = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"softmax got no dim, and takes dim={guess}", stacklevel=stacklevel)
    return guess


@public
def softmax(
    input: Tensor, dim: Dim | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`exp(x) / sum(exp(x))` along `dim`: scores as probabilities."""
    return sums.softmax(input, _softmax_dim(input, dim, _stacklevel), dtype=dtype)


@public
def softmin(
    input: Tensor, dim: Dim | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`softmax(-x)`."""
    return sums.softmax(-input, _softmax_dim(input, dim, _stacklevel), dtype=dtype)


@public
def log_softmax(
    input: Tensor, dim: Dim | None = None, _stacklevel: int = 3, dtype: DTypeLike | None = None
) -> Tensor:
    """`log(softmax(x))`, accurate where the probability is tiny."""
    return sums.log_softmax(input, _softmax_dim(input, dim, _stacklevel), dtype=dtype)


@public
def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: Dim = -1
) -> Tensor:
    """A differentiable draw from the classes. If `hard`, it is one-hot with the soft gradient.

    `eps` has no effect, as in PyTorch.
    """
    noise = -empty_like(logits, memory_format=contiguous_format).exponential_().log()
    soft = ((logits + noise) / tau).softmax(dim)
    if not hard:
        return soft
    chosen = zeros_like(soft).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0)
    return chosen - soft.detach() + soft
