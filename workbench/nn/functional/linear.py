"""Layers that multiply by a weight matrix, or look rows up in one."""

from __future__ import annotations

import operator
from functools import partial

from workbench.core.base import Tensor, expect_tensor
from workbench.core.dispatch import public
from workbench.core.grad_mode import no_grad
from workbench.core.graph import Derivative, Gradients, Leaf
from workbench.core.primitive import Primitive
from workbench.kernels.geometry import Axis, Contraction
from workbench.kinds.sparse_tensor import SparseTensor
from workbench.nn.arguments import widened
from workbench.ops.indexing.selection import TAKE, Selection, checked_index, spread_gradient
from workbench.ops.linear.matrix_products import (
    ProductPlan,
    adjoint_product,
    check_factors,
)
from workbench.spec import names as name_rules
from workbench.spec.caching import PlanTable
from workbench.spec.spec import Spec, contiguous_spec


def _plan(operands: tuple[Spec, Spec, Spec | None]) -> ProductPlan:
    x, weight, bias = operands
    check_factors("linear", [x, weight] if bias is None else [x, weight, bias])
    if not x.ndim or weight.ndim != 2 or x.shape[-1] != weight.shape[1]:
        raise RuntimeError(
            f"linear: shapes cannot be multiplied: the last dimension of the input {x} must be "
            f"the second of the weight {weight}"
        )
    features, depth = weight.shape
    # The features are new ones, but they play the same part, so the name stays.
    out = x.with_shape((*x.shape[:-1], features), x.names)
    work = Contraction(
        x.dtype,
        batch=(),
        rows=tuple(
            Axis(x.shape[d], (x.strides[d], 0, 0, out.strides[d])) for d in range(x.ndim - 1)
        ),
        columns=(
            Axis(features, (0, weight.strides[0], 0 if bias is None else bias.strides[0], 1)),
        ),
        depth=(Axis(depth, (x.strides[-1], weight.strides[1], 0, 0)),),
        has_bias=bias is not None,
    )
    return ProductPlan(out, work, "linear")


_plans: PlanTable[ProductPlan] = PlanTable(_plan)


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    plan = _plans[x._spec, weight._spec, None if bias is None else bias._spec]
    if plan.is_native or plan.spec.dtype.is_complex:
        return plan.run(x, weight, bias)
    wide = _linear(x.float(), weight.float(), None if bias is None else bias.float())
    return wide.to(plan.spec.dtype)


def _conj(x: Tensor) -> Tensor:
    return x.conj() if x._spec.dtype.is_complex else x  # Sooner than the method.


def _linear_op(node: str) -> Primitive[Tensor]:
    return Primitive(
        "linear",
        _linear,
        node=node,
        bias=lambda grad: grad,
        x=lambda grad, weight: grad @ _conj(weight),
        weight=lambda grad, x: adjoint_product(_conj(grad), _conj(x)),
    )


_WITH_BIAS, _WITHOUT_BIAS = _linear_op("AddmmBackward0"), _linear_op("MmBackward0")


@public
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for `input[..., in]` and `weight[out, in]`."""
    if isinstance(input, Tensor) and isinstance(weight, Tensor) and isinstance(bias, Tensor):
        shape = weight._spec.shape
        if len(shape) == 2 and bias._spec.shape == shape[:1]:
            return _WITH_BIAS.apply((input, weight, bias))
    expect_tensor(input, "linear")
    shape = expect_tensor(weight, "linear", "weight").shape
    product = input @ weight if len(shape) == 1 else _WITHOUT_BIAS(input, weight, None)
    if bias is None:
        return product
    check_factors("linear", [product._spec, expect_tensor(bias, "linear", "bias")])
    return product + bias.expand(product.shape)


def _embedding_gradient(
    grad: Tensor, weight_spec: Spec, selection: Selection, padding: int | None, by_frequency: bool
) -> Tensor:
    if by_frequency:
        wide = widened(grad)  # A total or a count may be too large for a half type.
        spec = contiguous_spec(weight_spec.shape, wide.dtype, weight_spec.device)
        counts = spread_gradient(wide.new_ones(()).expand(grad.shape), spec, selection)
        result = (spread_gradient(wide, spec, selection) / counts.clamp(min=1)).to(grad.dtype)
    else:
        result = spread_gradient(grad, weight_spec, selection)
    if padding is not None:
        result[padding] = 0
    return result


def _sparse_gradient(table: Spec, rows: Tensor, padding: int | None, grad: Tensor) -> Gradients:
    """One entry for each lookup. Those of the same row add up, as in any sparse tensor."""
    rows, values = rows.flatten(), grad.reshape(rows.numel(), table.shape[1]).clone()
    if padding is not None:
        is_kept = rows != padding % table.shape[0]
        rows, values = rows[is_kept], values[is_kept]
    return (SparseTensor(rows.long().unsqueeze(0), values, table.shape, False),)


EMBEDDING: Primitive[Tensor] = Primitive(
    "embedding",
    lambda weight, selection, padding, by_frequency: TAKE.forward(weight, selection),
    weight=_embedding_gradient,
)


@public
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` lists. The row `padding_idx` gets no gradient.

    With `max_norm`, those rows of `weight` are first scaled down, in place, to at most that norm.
    With `sparse`, `weight.grad` is a sparse tensor, which holds only those rows, unless it is
    scaled by frequency.
    """
    spec, table = expect_tensor(input, "embedding"), expect_tensor(weight, "embedding", "weight")
    if table.ndim != 2 or spec.dtype.name not in ("int64", "int32"):
        raise RuntimeError(
            f"embedding: expected int64 or int32 indices and a 2-D weight, got {spec} and {table}"
        )
    if (
        padding_idx is not None
        and not -table.shape[0] <= operator.index(padding_idx) < table.shape[0]
    ):
        raise AssertionError(f"padding_idx {padding_idx} must be within the rows of {table}")
    rows = checked_index(input, table, 0, trailing=1)
    if max_norm is not None:
        with no_grad():
            index = rows.squeeze(-1)
            used = widened(weight[index])
            norms = used.norm(norm_type, -1, keepdim=True)
            shortened = used.where(norms <= max_norm, used * (max_norm / (norms + 1e-7)))
            weight[index] = shortened.to(table.dtype)
    selection = Selection((rows,), (0,), (*spec.shape, table.shape[1]), (*[None] * spec.ndim, 1))
    result = EMBEDDING(weight, selection, padding_idx, scale_grad_by_freq)
    # Other ops' derivatives take only dense gradients, so a computed weight gets one of those.
    is_sparse = sparse and not scale_grad_by_freq
    if is_sparse and result.requires_grad and isinstance(weight._node, Leaf):
        derivative = partial(_sparse_gradient, table, rows, padding_idx)
        result._node = Derivative("EmbeddingBackward0", [weight._node], result._spec, derivative)
    if spec.names:
        result._spec = result._spec.with_names(name_rules.tidy((*spec.names, weight.names[1])))
    return result
