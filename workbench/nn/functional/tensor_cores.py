"""Products of float32 tensors at a half type's speed, for a GPU."""

from __future__ import annotations

from workbench.core.base import Tensor, allocate
from workbench.core.execution import launch
from workbench.core.primitive import Primitive
from workbench.kernels import cuda
from workbench.kernels.backend import Launch
from workbench.kernels.prepare import arrange_contraction
from workbench.ops.linear.matrix_products import product_layout
from workbench.spec import dtypes
from workbench.spec.caching import plan_cache
from workbench.spec.spec import Spec, contiguous_spec


@plan_cache
def _plan(a: Spec, b: Spec) -> tuple[Spec, Launch | None]:
    out, work = product_layout(a, b)
    out, work = (
        contiguous_spec(out.shape, dtypes.float32, a.device, out.names),
        arrange_contraction(work),
    )
    is_possible = a.numel and b.numel and cuda.multiplies(a.dtype) and cuda.suits(work)
    return out, cuda.widening_contraction(a.device, work) if is_possible else None


def _product(a: Tensor, b: Tensor, half: dtypes.dtype) -> Tensor:
    left, right = a.to(half), b.to(half)
    spec, kernel = _plan(left._spec, right._spec)
    if kernel is None:
        return a @ b
    result = allocate(spec)
    launch(kernel, left, right, result)
    return result


# `a @ b`, with the factors rounded to `half`, and the sums left in float32.
HALF_PRODUCT: Primitive[Tensor] = Primitive(
    "half_product",
    _product,
    a=lambda grad, b, half: HALF_PRODUCT(grad, b.mT, half),
    b=lambda grad, a, half: HALF_PRODUCT(a.mT, grad, half),
)
