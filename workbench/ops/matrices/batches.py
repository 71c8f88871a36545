"""What all matrix functions share: checks, result layouts, names and failures."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias, TypeVar

import numpy as np

from workbench.core import mutation
from workbench.core.base import Tensor, expect_tensor
from workbench.core.execution import common_device
from workbench.core.host import to_array
from workbench.kernels.interrupts import import_whole
from workbench.ops.composites import every_example, unnamed
from workbench.ops.host_routines import Array, Routine, on_host
from workbench.ops.tensors.factories import eye
from workbench.spec import dtypes, names as name_rules, shapes, strides
from workbench.spec.caching import plan_cache
from workbench.spec.devices import META
from workbench.spec.shapes import Shape
from workbench.spec.spec import Spec, contiguous_spec, describe

Results = TypeVar("Results")
Outs: TypeAlias = Sequence[Tensor] | None
Pair: TypeAlias = tuple[Tensor, Tensor]
# The gradients of several results: None for one that the loss did not use.
Grads: TypeAlias = Sequence[Tensor | None]

LAPACK_DTYPES = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive-definite or not finite where that is required."""


# Checks


def matrices(A: Tensor, function: str, *, square: bool = False, any_dtype: bool = False) -> Tensor:
    """`A` without its names, once it is known to be a matrix or a batch of them."""
    spec = expect_tensor(A, function, "A")
    if spec.ndim < 2:
        raise RuntimeError(f"{function}: the input must have at least 2 dimensions, got {spec}")
    if square and spec.shape[-1] != spec.shape[-2]:
        raise RuntimeError(f"{function}: expected square matrices, got {spec}")
    if not any_dtype and spec.dtype not in LAPACK_DTYPES:
        raise RuntimeError(
            f"{function}: expected float32, float64, complex64 or complex128, got {spec}"
        )
    return unnamed(A)


@plan_cache
def batch_shape(*specs: Spec) -> Shape:
    return shapes.broadcast(spec.shape[:-2] for spec in specs)


def common_batch(function: str, *operands: Tensor) -> Shape:
    """The batch shape that matrices of one dtype and one device broadcast to."""
    specs = [operand._spec for operand in operands]
    common_device(specs, function)
    if any(spec.dtype is not specs[0].dtype for spec in specs):
        raise RuntimeError(f"{function}: expected one dtype, got {describe(specs)}")
    try:
        return batch_shape(*specs)
    except RuntimeError as error:
        raise RuntimeError(f"{function}: {error}; the operands are {describe(specs)}") from None


def system(A: Tensor, B: Tensor, left: bool, function: str) -> Pair:
    """The unnamed sides of `A @ X = B`, or of `X @ A = B` if not `left`."""
    a, b = matrices(A, function, square=True), matrices(B, function)
    common_batch(function, A, B)
    if a.shape[-1] != b.shape[-2 if left else -1]:
        raise RuntimeError(
            f"{function}: Incompatible shapes of A and B for the equation "
            f"{'AX' if left else 'XA'} = B: {A._spec} and {B._spec}"
        )
    return a, b


def is_vector_system(A: Tensor, B: Tensor, function: str) -> bool:
    """Whether `B` is one vector, or one for each matrix of `A`, and not a matrix."""
    spec = expect_tensor(B, function, "B")
    return spec.ndim == 1 or spec.shape == expect_tensor(A, function, "A").shape[:-1]


def check_finite(array: Array, function: str) -> None:
    """The iterative routines may never stop on NaN or inf."""
    if not np.isfinite(array).all():
        at = np.argwhere(~np.isfinite(array))[0].tolist()
        raise LinAlgError(
            f"{function}: the input {array.dtype}{list(array.shape)} holds non-finite values; "
            f"the first is {array[tuple(at)]} at {at}"
        )


def check_info(info: Tensor, A: Tensor, function: str, problem: str) -> None:
    """Raise for the first matrix whose LAPACK status is not 0. `problem` has a {} for that."""
    info = every_example(info)
    if info._spec.device is META or not np.count_nonzero(statuses := to_array(info)):
        return
    at = np.argwhere(statuses)[0].tolist()
    which = f"batch element {at} of {A._spec}" if at else f"the input {A._spec}"
    raise LinAlgError(f"{function}: {which} {problem.format(statuses[tuple(at)])}")


def refusing_gradient(function: str) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise NotImplementedError(f"the derivative of {function} is not implemented")

    return refuse


# Calling LAPACK


@plan_cache
def result_spec(like: Spec, shape: Shape, dtype: dtypes.dtype | None = None) -> Spec:
    return contiguous_spec(shape, dtype or like.dtype, like.device)


@plan_cache
def column_major(like: Spec, shape: Shape, dtype: dtypes.dtype | None = None) -> Spec:
    """The layout of LAPACK's matrices, and so of PyTorch's results."""
    *batch, across, down = strides.contiguous((*shape[:-2], shape[-1], shape[-2]))
    return result_spec(like, shape, dtype).with_layout(shape, (*batch, down, across))


@plan_cache
def status_spec(like: Spec) -> Spec:
    return result_spec(like, like.shape[:-2], dtypes.int32)


@functools.cache
def lapack(name: str, dtype: np.dtype[Any]) -> Any:
    """The LAPACK routine for a dtype: "getrf" is `dgetrf` for float64."""
    return import_whole("scipy.linalg").get_lapack_funcs(name, dtype=dtype)


def each_matrix(
    routine: Routine, inputs: Sequence[Tensor], results: Sequence[Spec]
) -> tuple[Tensor, ...]:
    """`on_host` for a routine that takes one matrix of each input. Empty inputs give zeros."""
    batch = batch_shape(*[each._spec for each in inputs])

    def listed(array: Array) -> Array:
        return np.broadcast_to(array, batch + array.shape[-2:]).reshape(-1, *array.shape[-2:])

    def loop(*arrays: Array) -> Sequence[Any]:
        if not all(array.size for array in arrays):
            return [np.zeros(spec.shape) for spec in results]
        if not batch:
            return routine(*arrays)
        columns = zip(*map(routine, *map(listed, arrays)), strict=True)
        return [np.reshape(parts, spec.shape) for parts, spec in zip(columns, results, strict=True)]

    return on_host(loop, inputs, results)


# Results


def named(result: Tensor, operands: Sequence[Tensor], *last: str | None) -> Tensor:
    """`result` with the batch names of the matrices in `operands`, followed by `last`."""
    if not any(operand._spec.names for operand in operands):
        return result
    count = result.ndim - len(last)
    batch = name_rules.pair_from_right((operand.names[:-2] for operand in operands), count)
    names = name_rules.tidy((*(batch or (None,) * count), *last))
    return result.rename(*names) if names else result


def named_solution(X: Tensor, A: Tensor, B: Tensor, left: bool = True) -> Tensor:
    """`X` with the names that make `A @ X`, or `X @ A`, line up with `B`."""
    last = (A.names[-1], B.names[-1]) if left else (B.names[-2], A.names[-2])
    return named(X, [A, B], *last)


def deliver_all(kind: Callable[..., Results], results: Sequence[Tensor], out: Outs) -> Results:
    """Honour an `out=` argument that holds one tensor for each result."""
    if out is None:
        return kind(*results)
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise TypeError(f"out must be a tuple of {len(results)} tensors")
    return kind(*map(mutation.deliver, results, out))


def by_columns(A: Tensor) -> Tensor:
    """`A` in the layout of `column_major`."""
    return A.mT.contiguous().mT


def identity(size: int, like: Tensor) -> Tensor:
    return eye(size, dtype=like.dtype, device=like.device)


def on_diagonal(size: int, like: Tensor) -> Tensor:
    """A mask of the diagonal."""
    return eye(size, dtype=dtypes.bool, device=like.device)


def diagonal_of(A: Tensor) -> Tensor:
    return A.diagonal(0, -2, -1)


def or_zeros(grad: Tensor | None, result: Tensor) -> Tensor:
    return result.new_zeros(result.shape) if grad is None else grad
