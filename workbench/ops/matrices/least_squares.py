"""The best solution of a system with too many or too few equations."""

from __future__ import annotations

from typing import Any

import numpy as np

from workbench.core import return_types
from workbench.core.base import Tensor
from workbench.core.dispatch import public
from workbench.core.primitive import Primitive
from workbench.core.return_types import LeastSquares
from workbench.kernels.interrupts import import_whole
from workbench.ops.composites import every_example
from workbench.ops.host_routines import Array
from workbench.ops.matrices import batches
from workbench.ops.matrices.batches import Outs, matrices, named, result_spec
from workbench.ops.matrices.eigen import converge
from workbench.ops.matrices.singular import pinv, pseudoinverse_gradient, svdvals
from workbench.spec import dtypes
from workbench.spec.limits import finfo

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def _fit(a: Tensor, b: Tensor, rcond: float, driver: str) -> tuple[Tensor, ...]:
    rows, columns = a.shape[-2:]
    count = b.shape[-1]

    def routine(matrix: Array, sides: Array) -> tuple[Array, int]:
        lstsq = import_whole("scipy.linalg").lstsq
        method: Any = "gelsy" if driver == "gels" else driver
        options = {"b": sides, "cond": rcond, "lapack_driver": method, "check_finite": False}
        solution, _, rank, _ = converge("linalg.lstsq", lstsq, matrix, **options)
        if driver == "gels" and rank < min(rows, columns):
            raise batches.LinAlgError(
                f"linalg.lstsq: driver='gels' needs full rank, but {a._spec} has rank {rank}"
            )
        return np.asarray(solution)[:, :count], rank

    batch = batches.common_batch("linalg.lstsq", a, b)
    solution = batches.column_major(a._spec, (*batch, columns, count))
    # The rank is wanted even if there is nothing to solve for.
    sides = b if count else b.new_zeros((*b.shape[:-1], 1))
    return batches.each_matrix(
        routine, [a, sides], [solution, result_spec(a._spec, batch, dtypes.int64)]
    )


# The solution is pinv(a) @ b.
FIT = Primitive(
    "linalg_lstsq",
    _fit,
    a=lambda grad, a, b, rcond: pseudoinverse_gradient(grad[0] @ b.mH, a, pinv(a, rcond)),
    b=lambda grad, a, rcond: pinv(a, rcond).mH @ grad[0],
)


@public
def lstsq(
    input: Tensor,
    b: Tensor,
    rcond: float | None = None,
    *,
    driver: str | None = None,
    out: Outs = None,
) -> LeastSquares:
    """The shortest `X` that brings `input @ X` as close to `b` as possible.

    Directions weaker than `rcond` times the strongest are ignored, except by `driver="gels"`,
    which needs full rank. The default, "gelsy", also gives the rank. "gelsd" and "gelss" add the
    singular values. All but "gelsy" give the squared residuals of a tall matrix of full rank.
    """
    function = "linalg.lstsq"
    is_vector = batches.is_vector_system(input, b, function)
    B = b.unsqueeze(-1) if is_vector else b
    a, sides = matrices(input, function), matrices(B, function)
    if not 0 <= a.ndim - b.ndim <= 1 or a.shape[-2] != sides.shape[-2]:
        raise RuntimeError(f"{function}: {input._spec} and {b._spec} do not form a system")
    driver = (driver or ("gels" if input.is_cuda else "gelsy")).lower()
    if driver not in _DRIVERS:
        raise RuntimeError(f"{function}: driver must be one of {_DRIVERS}, got {driver!r}")
    rows, columns = a.shape[-2:]
    eps = finfo(a.dtype).eps
    if rcond is None:
        rcond = eps * max(rows, columns)
    x, rank = FIT(a, sides, 0.0 if driver == "gels" else eps if rcond < 0 else rcond, driver)

    residuals = x.flatten()[:0].real.clone()  # Empty, but still part of the graph.
    values = residuals.new_zeros(0)
    if rows > columns and driver != "gelsy" and (a.is_meta or every_example(rank == columns).all()):
        errors = a @ x - sides
        residuals = named((errors.conj() * errors).real.sum(-2), [input, B], B.names[-1])
    if driver in ("gelsd", "gelss"):
        values = svdvals(input.detach())
    x = batches.named_solution(x, input, B)
    rank = rank.new_zeros(0) if driver == "gels" else named(rank, [input, B])
    results = x.squeeze(-1) if is_vector else x, residuals, rank, values
    return batches.deliver_all(return_types.linalg_lstsq, results, out)
