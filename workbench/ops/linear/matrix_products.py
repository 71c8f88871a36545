"""Matrix products."""

from __future__ import annotations

import math
from collections.abc import Sequence

from workbench.core import mutation, promotion
from workbench.core.base import Tensor, allocate, allocators, expect_tensor, make_tensor
from workbench.core.dispatch import public
from workbench.core.execution import common_device
from workbench.core.formula import RowOp
from workbench.core.grad_mode import state
from workbench.core.primitive import Primitive
from workbench.kernels import recording, rows
from workbench.kernels.backend import Launch, backend_for
from workbench.kernels.faults import fault_error
from workbench.kernels.geometry import Axis, Contraction
from workbench.kernels.prepare import prepare_contraction
from workbench.modes import on_ops
from workbench.spec import dtypes, names as name_rules, shapes
from workbench.spec.caching import PlanTable, plan_cache
from workbench.spec.dtypes import Number
from workbench.spec.spec import Spec, describe


def check_factors(function: str, specs: Sequence[Spec]) -> None:
    for spec in specs:
        if spec.dtype is not specs[0].dtype or spec.device is not specs[0].device:
            common_device(specs, function)
            raise RuntimeError(
                f"{function}: the operands must have the same dtype, but got {describe(specs)}"
            )
    if specs[0].dtype is dtypes.bool:
        raise NotImplementedError(f"{function} is not implemented for {describe(specs)}")


def needs_float32(spec: Spec) -> bool:
    """Whether a product of half types must be done by converting, as on an old processor."""
    return spec.dtype in dtypes.HALVES and not backend_for(spec.device).multiplies(spec.dtype)


def run_product(launch: Launch, a: Tensor, b: Tensor, bias: Tensor | None, out: Tensor) -> None:
    """Run a contraction that starts at the first element of each tensor."""
    if on_ops and recording.offer(launch, (a, b, 0 if bias is None else bias, out)):
        return
    if status := launch.run(
        a._address, b._address, 0 if bias is None else bias._address, out._address
    ):
        raise fault_error(status, "a matrix product")


class ProductPlan:
    """A contraction, ready to run. It `is_native` if the back end has a kernel for the dtype."""

    def __init__(self, out: Spec, work: Contraction, name: str = "matmul") -> None:
        self.spec, self.allocate = out, allocators[out]
        is_special = out.dtype in dtypes.HALVES or out.dtype.is_complex
        self.is_native = not is_special or backend_for(out.device).multiplies(out.dtype)
        self.launch = prepare_contraction(out.device, work, name)

    def run(self, a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        if on_ops:
            result = allocate(self.spec)
            run_product(self.launch, a, b, bias, result)
            return result
        # The same, with no calls between, for small matrices.
        storage = self.allocate()
        shift = 0 if bias is None else bias._address
        if status := self.launch.run(a._address, b._address, shift, storage.address):
            raise fault_error(status, "a matrix product")
        return make_tensor(storage, storage.address, self.spec)


def _plan(factors: tuple[Spec, Spec]) -> ProductPlan:
    a, b = factors
    check_factors("matmul", factors)
    if b.ndim > 1:
        return ProductPlan(*product_layout(a, b))
    # One column, which the result of a matrix and a vector then lacks.
    out, work = product_layout(a, b.with_layout((*b.shape, 1), (*b.strides, 1)))
    return ProductPlan(out.with_shape(out.shape[:1], name_rules.follow(out.names, [0])), work)


_plans: PlanTable[ProductPlan] = PlanTable(_plan)


@plan_cache
def product_layout(a: Spec, b: Spec) -> tuple[Spec, Contraction]:
    """The result of multiplying two batches of matrices, and the loops that it takes."""
    if a.shape[-1] != b.shape[-2]:
        raise RuntimeError(
            f"matmul: shapes cannot be multiplied, because {a.shape[-1]} is not {b.shape[-2]}: "
            f"{a} and {b}"
        )
    try:
        batch = shapes.broadcast([a.shape[:-2], b.shape[:-2]])
        leading = name_rules.pair_from_right([x.names and x.names[:-2] for x in (a, b)], len(batch))
    except RuntimeError as error:
        raise RuntimeError(f"matmul: {error}; the operands are {a} and {b}") from None
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    ends = a.names[-2] if a.names else None, b.names[-1] if b.names else None
    names = (*(leading or [None] * len(batch)), *ends)
    out = a.with_shape((*batch, rows, columns), name_rules.tidy(names))
    left, right = a.strides_over(batch + a.shape[-2:]), b.strides_over(batch + b.shape[-2:])
    outer = [Axis(size, (left[d], right[d], 0, out.strides[d])) for d, size in enumerate(batch)]
    # Where one matrix serves the whole batch, the batch is just more rows.
    shared = tuple(axis for axis in outer if axis.strides[1] == 0)
    work = Contraction(
        a.dtype,
        batch=tuple(axis for axis in outer if axis.strides[1] != 0),
        rows=(*shared, Axis(rows, (left[-2], 0, 0, out.strides[-2]))),
        columns=(Axis(columns, (0, right[-1], 0, 1)),),
        depth=(Axis(depth, (left[-1], right[-2], 0, 0)),),
        has_bias=False,
    )
    return out, work


def _product(a: Tensor, b: Tensor) -> Tensor:
    plan = _plans[a._spec, b._spec]
    if plan.is_native:
        return plan.run(a, b, None)
    if not plan.spec.dtype.is_complex:
        return _product(a.float(), b.float()).to(plan.spec.dtype)
    result = allocate(plan.spec)
    result.real.copy_(_product(a.real, b.real) - _product(a.imag, b.imag))
    result.imag.copy_(_product(a.real, b.imag) + _product(a.imag, b.real))
    return result


_transposes: PlanTable[Spec] = PlanTable(
    lambda spec: spec.with_layout(spec.shape[::-1], spec.strides[::-1])
)


def _adjoint(x: Tensor) -> Tensor:
    """`x.mH` for a derivative, which seldom needs a view that autograd or a mode can follow."""
    spec = x._spec
    if state.enabled or on_ops or spec.ndim != 2 or spec.dtype.is_complex:
        return x.mH
    return make_tensor(x._storage, x._address, _transposes[spec])


def adjoint_product(a: Tensor, b: Tensor) -> Tensor:
    """`a.mH @ b`, summed over all leading dimensions: the gradient of a matrix that they shared."""
    if a._spec.ndim != 2:
        a, b = (x.reshape(math.prod(x._spec.shape[:-1]), x._spec.shape[-1]) for x in (a, b))
    return MM.apply((_adjoint(a), b))


def _right_gradient(grad: Tensor, a: Tensor, b_spec: Spec) -> Tensor:
    return adjoint_product(a, grad) if b_spec.ndim == 2 else BMM(a.mH, grad)


def _left_gradient(grad: Tensor, a_spec: Spec, b: Tensor) -> Tensor:
    return adjoint_product(grad.mH, b.mH) if a_spec.ndim == 2 else grad @ b.mH


MM: Primitive[Tensor] = Primitive(
    "mm", _product, a=lambda grad, b: MM.apply((grad, _adjoint(b))), b=_right_gradient
)
BMM: Primitive[Tensor] = Primitive("bmm", _product, a=_left_gradient, b=_right_gradient)
MV: Primitive[Tensor] = Primitive(
    "mv", _product, a=lambda grad, b: grad.outer(b.conj()), b=lambda grad, a: a.mH @ grad
)
DOT = RowOp("dot", promotion.numbers, lambda a, b: rows.sum(a * b))


@public
def matmul(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`input @ other`: a product of the last two dimensions, broadcast over the others.

    A vector counts as one row on the left and as one column on the right.
    """
    if not (isinstance(input, Tensor) and isinstance(other, Tensor)):
        expect_tensor(input, "matmul")
        expect_tensor(other, "matmul", "other")
    a, b = input._spec, other._spec
    if a.ndim > 1 and b.ndim > 1:
        result = (MM if a.ndim == 2 == b.ndim else BMM).apply((input, other))
    elif not a.ndim or not b.ndim:
        raise RuntimeError(
            f"both arguments to matmul need to be at least 1D, but they are {a} and {b}"
        )
    elif a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise RuntimeError(f"matmul: size mismatch, got {a} and {b}")
    elif a.ndim == 1 == b.ndim:
        check_factors("matmul", [a, b])
        (result,) = DOT((0,), False, input, other)
    elif a.ndim == 2 and not on_ops:  # A recorded graph knows products of matrices only.
        result = MV(input, other)
    elif b.ndim == 1:
        result = matmul(input, other.unsqueeze(-1)).squeeze(-1)
    else:
        result = matmul(input.unsqueeze(0), other).squeeze(-2)
    return result if out is None else mutation.deliver(result, out)


def _check_ranks(function: str, a: Tensor, b: Tensor, ranks: tuple[int, int]) -> None:
    specs = expect_tensor(a, function), expect_tensor(b, function, "other")
    if (specs[0].ndim, specs[1].ndim) != ranks or specs[0].shape[:-2] != specs[1].shape[:-2]:
        batches = " with equal batch sizes" if ranks[0] == 3 else ""
        raise RuntimeError(
            f"{function}: expected a {ranks[0]}-d and a {ranks[1]}-d tensor{batches}, "
            f"got {describe(specs)}"
        )


@public
def mm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of two matrices."""
    _check_ranks("mm", input, mat2, (2, 2))
    return matmul(input, mat2, out=out)


@public
def bmm(input: Tensor, mat2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The products of two batches of matrices."""
    _check_ranks("bmm", input, mat2, (3, 3))
    return matmul(input, mat2, out=out)


@public
def mv(input: Tensor, vec: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The product of a matrix and a vector."""
    _check_ranks("mv", input, vec, (2, 1))
    return matmul(input, vec, out=out)


@public
def dot(input: Tensor, tensor: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The sum of the products of two vectors."""
    _check_ranks("dot", input, tensor, (1, 1))
    return matmul(input, tensor, out=out)


@public
def vdot(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`dot` with the first vector conjugated."""
    _check_ranks("vdot", input, other, (1, 1))
    return matmul(input.conj(), other, out=out)


@public
def outer(input: Tensor, vec2: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The matrix of all products of two vectors' elements."""
    _check_ranks("outer", input, vec2, (1, 1))
    result = input.rename(None).unsqueeze(1) * vec2.rename(None)
    names = name_rules.tidy(input.names + vec2.names)
    return mutation.deliver(result.rename(*names) if names else result, out)


def zeroed(input: Tensor) -> Tensor:
    """Zeros in place of every value, NaN too, through which a zero gradient still flows."""
    return input.masked_fill(input.new_ones((), dtype=dtypes.bool), 0)


def _is_complex(factor: Number) -> bool:
    return isinstance(factor, complex) and factor.imag != 0


def add_product(
    input: Tensor, product: Tensor, beta: Number, alpha: Number, function: str
) -> Tensor:
    """`beta * input + alpha * product`. A factor of 0 ignores its term, NaN and all."""
    check_factors(function, [expect_tensor(input, function), product._spec])
    if not shapes.can_expand(input._spec.shape, product._spec.shape):
        raise RuntimeError(
            f"{function}: {input._spec} does not broadcast to the product {product._spec}"
        )
    if not product.is_complex() and (_is_complex(beta) or _is_complex(alpha)):
        raise RuntimeError(f"{function}: beta and alpha must be real for {product._spec}")
    if product.dtype.kind < dtypes.Kind.FLOAT:  # As in PyTorch, the factors are cut to integers.
        beta, alpha = int(beta.real), int(alpha.real)
    if beta == 0:
        input = zeroed(input)
    if alpha == 0:
        product = zeroed(product)
    return (input if beta in (0, 1) else input * beta).add(product, alpha=alpha).to(product.dtype)


@public
def addmm(
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * mm(mat1, mat2)`."""
    return mutation.deliver(add_product(input, mm(mat1, mat2), beta, alpha, "addmm"), out)


@public
def addmm_(
    self: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """In-place `addmm`."""
    return mutation.apply_in_place(addmm, self, mat1, mat2, beta=beta, alpha=alpha)


@public
def baddbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2)`."""
    return mutation.deliver(add_product(input, bmm(batch1, batch2), beta, alpha, "baddbmm"), out)


@public
def baddbmm_(
    self: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """In-place `baddbmm`."""
    return mutation.apply_in_place(baddbmm, self, batch1, batch2, beta=beta, alpha=alpha)


@public
def addmv(
    input: Tensor,
    mat: Tensor,
    vec: Tensor,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * mv(mat, vec)`."""
    return mutation.deliver(add_product(input, mv(mat, vec), beta, alpha, "addmv"), out)


@public
def addmv_(
    self: Tensor, mat: Tensor, vec: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """In-place `addmv`."""
    return mutation.apply_in_place(addmv, self, mat, vec, beta=beta, alpha=alpha)


@public
def addbmm(
    input: Tensor,
    batch1: Tensor,
    batch2: Tensor,
    *,
    beta: Number = 1,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`beta * input + alpha * bmm(batch1, batch2).sum(0)`."""
    _check_ranks("addbmm", batch1, batch2, (3, 3))
    if batch1.shape[2] != batch2.shape[1]:
        raise RuntimeError(f"addbmm: cannot multiply {batch1._spec} and {batch2._spec}")
    product = matmul(batch1.transpose(0, 1).flatten(1), batch2.flatten(0, 1))
    return mutation.deliver(add_product(input, product, beta, alpha, "addbmm"), out)


@public
def addbmm_(
    self: Tensor, batch1: Tensor, batch2: Tensor, *, beta: Number = 1, alpha: Number = 1
) -> Tensor:
    """In-place `addbmm`."""
    return mutation.apply_in_place(addbmm, self, batch1, batch2, beta=beta, alpha=alpha)


ger = outer
