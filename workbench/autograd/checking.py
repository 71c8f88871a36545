"""Test derivatives against finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.autograd.forward_ad import dual_level, make_dual, unpack_dual
from workbench.core.base import Tensor
from workbench.core.differentiation import grad
from workbench.core.generator import Generator
from workbench.core.grad_mode import enable_grad
from workbench.ops.randomness.random_tensors import randn_like
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and value.dtype.kind >= Kind.FLOAT


def _directions(tensor: Tensor) -> list[tuple[tuple[int, ...], complex]]:
    """Every real degree of freedom: an element, and for a complex one either of its parts."""
    units = (1, 1j) if tensor.is_complex() else (1,)
    return [(index, unit) for index in np.ndindex(*tensor.shape) for unit in units]


def _coordinates(tensors: Sequence[Tensor]) -> NDArray[np.float64]:
    """The values along `_directions`, for several tensors end to end."""
    wide = [
        t.detach().to("cpu", dtypes.complex128 if t.is_complex() else dtypes.float64)
        for t in tensors
    ]
    return np.concatenate([np.zeros(0), *(t.numpy().flatten().view(np.float64) for t in wide)])


def _numerical_jacobian(
    evaluate: Callable[[], list[Tensor]], input: Tensor, eps: float
) -> list[NDArray[np.float64]]:
    columns, values = [], input.data
    for index, unit in _directions(input):
        original, sides = values[index].item(), []
        try:
            for step in (eps, -eps):
                values[index] = original + step * unit
                sides.append(_coordinates(evaluate()))
        finally:
            values[index] = original
        columns.append((sides[0] - sides[1]) / (2 * eps))
    return columns


def _analytical_jacobian(outputs: Sequence[Tensor], input: Tensor) -> list[NDArray[np.float64]]:
    rows = []
    for output in outputs:
        for index, unit in _directions(output):
            result = input.new_zeros(input.shape)
            if output.requires_grad:
                weights = output.new_zeros(output.shape)
                weights[index] = unit
                (result,) = grad(output, input, weights, retain_graph=True, materialize_grads=True)
            rows.append(_coordinates([result]))
    return rows


def _forward_jacobian(
    evaluate: Callable[[Tensor], list[Tensor]], input: Tensor
) -> list[NDArray[np.float64]]:
    columns = []
    for index, unit in _directions(input):
        direction = input.new_zeros(input.shape)
        direction[index] = unit
        with dual_level():
            duals = [unpack_dual(x) for x in evaluate(make_dual(input.detach(), direction))]
        columns.append(_coordinates([x.new_zeros(x.shape) if t is None else t for x, t in duals]))
    return columns


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    fast_mode: bool = False,
    check_backward_ad: bool = True,
    check_forward_ad: bool = False,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = False,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
) -> bool:
    """Check the gradients of `func` at `inputs`, which should be float64 or complex128.

    The whole Jacobian is compared, with or without `fast_mode`, and once, so that `nondet_tol`
    has no use. Gradients always have their tensors' dtypes.
    """
    if check_undefined_grad or check_batched_grad or check_batched_forward_grad:
        raise NotImplementedError("gradcheck does not check undefined or batched gradients")
    if not (check_backward_ad or check_forward_ad):
        raise AssertionError("gradcheck needs check_backward_ad or check_forward_ad")
    arguments = _as_tuple(inputs)
    checked = {i: x for i, x in enumerate(arguments) if isinstance(x, Tensor) and x.requires_grad}
    if not checked:
        raise ValueError("gradcheck expects at least one input tensor to require gradient")
    if any(x.dtype.to_real() is not dtypes.float64 for x in checked.values()):
        warnings.warn(
            "gradcheck will likely fail: an input is not of double precision", stacklevel=3
        )

    def evaluate(position: int, input: Tensor) -> list[Tensor]:
        outputs = func(*arguments[:position], input, *arguments[position + 1 :])
        return [output for output in _as_tuple(outputs) if _is_inexact(output)]

    for position, input in checked.items():
        outputs, found = evaluate(position, input), {}
        size = len(_coordinates(outputs)), len(_directions(input))
        if check_backward_ad:
            found["analytical"] = np.reshape(_analytical_jacobian(outputs, input), size)
        if check_forward_ad:
            # A tensor that is passed twice is moved in both places, as by the finite differences.
            columns = [
                _forward_jacobian(partial(evaluate, at), input)
                for at, each in checked.items()
                if each is input
            ]
            found["in forward mode"] = np.reshape(np.sum(columns, 0), size[::-1]).T
        differences = _numerical_jacobian(partial(evaluate, position, input), input, eps)
        numerical = np.reshape(differences, size[::-1]).T
        for way, jacobian in found.items():
            if not np.allclose(jacobian, numerical, rtol=rtol, atol=atol):
                if not raise_exception:
                    return False
                raise GradcheckError(
                    f"Jacobian mismatch with respect to input {position},\n"
                    f"numerical:\n{numerical}\n{way}:\n{jacobian}"
                )
    return True


@enable_grad()
def gradgradcheck(
    func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any
) -> bool:
    """`gradcheck` for second derivatives. It takes the same options."""
    arguments = _as_tuple(inputs)

    def differentiable_outputs(*args: Any) -> list[Tensor]:
        return [x for x in _as_tuple(func(*args)) if _is_inexact(x) and x.requires_grad]

    if grad_outputs is None:
        generator = Generator()
        outputs = differentiable_outputs(*arguments)
        grad_outputs = [
            randn_like(x.contiguous(), generator=generator, requires_grad=True) for x in outputs
        ]

    def gradients(*args: Any) -> tuple[Tensor, ...]:
        own, weights = args[: len(arguments)], args[len(arguments) :]
        sources = [x for x in own if isinstance(x, Tensor) and x.requires_grad]
        return grad(
            differentiable_outputs(*own),
            sources,
            weights,
            create_graph=True,
            materialize_grads=True,
        )

    return gradcheck(gradients, arguments + _as_tuple(grad_outputs), **options)
