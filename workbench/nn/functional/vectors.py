"""Lengths, angles and distances of vectors, and ways to build them."""

from __future__ import annotations

import math

from workbench.core import mutation, promotion
from workbench.core.base import expect_tensor
from workbench.core.dispatch import public
from workbench.core.formula import RowOp
from workbench.kernels import rows, scalar
from workbench.kernels.expression import Expr, where
from workbench.nn.arguments import expect_rank, narrowed, widened, with_names
from workbench.nn.functional.linear import linear
from workbench.ops import rescaling
from workbench.ops.composites import paired, unnamed
from workbench.ops.linear import distances
from workbench.ops.reduction.statistics import norm
from workbench.ops.reduction.sums import reduced_dims
from workbench.ops.rescaling import UNIT
from workbench.ops.shapes.views import broadcast_tensors
from workbench.ops.tensors.attributes import result_type
from workbench.spec import dtypes
from workbench.spec.dtypes import Kind
from workbench.spec.spec import Dim, Dims
from workbench.tensor import Tensor


def in_units(input: Tensor, dim: Dims) -> tuple[Tensor, Tensor]:
    """Each vector over a power of two about its size, and that power. Its length then fits."""
    wide = widened(input)
    (unit,) = UNIT(reduced_dims(input, dim, "norm"), True, wide.detach())
    return wide / unit, unit


def _direction(x: Expr, eps: Expr) -> Expr:
    unit = scalar.detach(rescaling.unit(x))
    vector, floor = x / unit, eps / unit
    length = scalar.sqrt(rows.sum(vector * vector))
    return vector / where(length < floor, floor, length)


_DIRECTION = RowOp("normalize", promotion.floats, _direction, settings=["eps"], per_row=["eps"])


@public
def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Scale the vectors along `dim` to length 1 in the `p`-norm."""
    if (
        expect_tensor(input, "normalize").dtype.is_floating_point
        and p == 2
        and not isinstance(eps, Tensor)
    ):
        (result,) = _DIRECTION(reduced_dims(input, dim, "norm"), True, input, float(eps))
        return mutation.deliver(result, out)
    # The 0-norm counts elements, so it does not scale. `norm` refuses integers.
    vectors, unit = (input, 1) if p == 0 or input.dtype.kind < Kind.FLOAT else in_units(input, dim)
    result = vectors / norm(vectors, p, dim, keepdim=True).clamp_min(eps / unit)
    return mutation.deliver(narrowed(result, input), out)


def at_least(tensor: Tensor, lowest: Tensor | float) -> Tensor:
    """A clamp that guards a division, and that the gradient does not see."""
    return tensor + (lowest - tensor.detach()).clamp_min(0)


@public
def cosine_similarity(x1: Tensor, x2: Tensor, dim: Dim = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`."""
    common = result_type(x1, x2)
    if not common.is_floating_point:
        raise RuntimeError(f"cosine_similarity needs floating point, got {x1._spec} and {x2._spec}")
    operands = broadcast_tensors(x1.to(common), x2.to(common))
    first, second = (
        vectors / at_least(norm(vectors, 2, dim, keepdim=True), eps / unit)
        for vectors, unit in (in_units(each, dim) for each in operands)
    )
    return (first * second).sum(dim).to(common)


@public
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The `p`-norm of `x1 - x2 + eps` along the last dimension."""
    return norm(x1 - x2 + eps, p, -1, keepdim=keepdim)


@public
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The `p`-norm distance between every two rows: (0, 1), (0, 2), ... (1, 2), and so on."""
    spec = expect_rank(input, (2,), "pdist")
    if not p >= 0:
        raise RuntimeError(f"pdist only supports non-negative p values, got {p}")
    if spec.dtype.kind < Kind.FLOAT:
        raise RuntimeError(f"pdist needs floating point, got {spec}")
    return distances.WITHIN(unnamed(input), float(p) if spec.shape[1] else 1.0)


@public
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """Class indices `[...]` as vectors `[..., num_classes]` of zeros with a single one."""
    spec = expect_tensor(input, "one_hot")
    if spec.dtype is not dtypes.int64:
        raise RuntimeError(f"one_hot is only applicable to an int64 index tensor, got {spec}")
    if spec.numel == 0 and num_classes <= 0:
        raise RuntimeError(f"one_hot cannot infer the number of classes from the empty {spec}")
    if num_classes == -1:
        num_classes = max(int(input.max()), 0) + 1
    # `scatter_` checks that each index is a class.
    result = input.new_zeros(*spec.shape, num_classes).scatter_(-1, unnamed(input).unsqueeze(-1), 1)
    return with_names(result, (*input.names, None))


@public
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output feature `k`."""
    outputs, *inputs = expect_rank(weight, (3,), "bilinear").shape
    leading = input1.shape[:-1]
    wanted = [(*leading, size) for size in inputs]
    if [input1.shape, input2.shape] != wanted or input1.dtype is not input2.dtype:
        raise RuntimeError(
            f"bilinear: {input1._spec} and {input2._spec} do not suit the weight {weight._spec}"
        )
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(
            f"bilinear: the bias {bias._spec} does not suit the weight {weight._spec}"
        )
    input2 = paired(input2, input1._spec, "bilinear's input2", (*range(input1.ndim - 1), None))
    count = math.prod(leading)
    halfway = linear(unnamed(input2), unnamed(weight).flatten(0, 1))
    halfway = halfway.reshape(count, outputs, inputs[0])
    result = (halfway @ unnamed(input1).reshape(count, inputs[0], 1)).reshape(*leading, outputs)
    return with_names(result if bias is None else result + unnamed(bias), input1.names)
