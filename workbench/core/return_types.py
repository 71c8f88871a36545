"""The named tuples that ops return: first their fields, then a subclass named after each op."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeVar

from workbench.core.base import Tensor

Fields = TypeVar("Fields")


class ValuesAndIndices(NamedTuple):
    """Chosen elements, and their positions along the dimension that they were chosen from."""

    values: Tensor
    indices: Tensor


class MinAndMax(NamedTuple):
    """The smallest and the largest values."""

    min: Tensor
    max: Tensor


class Parts(NamedTuple):
    """The result of `frexp`."""

    mantissa: Tensor
    exponent: Tensor


class Histogram(NamedTuple):
    """The total in each bin, and the bins' edges: one tensor, or one for each dimension."""

    hist: Tensor
    bin_edges: Any


class SignAndLog(NamedTuple):
    """A determinant as `sign * exp(logabsdet)`."""

    sign: Tensor
    logabsdet: Tensor


class Eigen(NamedTuple):
    """Eigenvalues, and a unit eigenvector for each as the columns of a matrix."""

    eigenvalues: Tensor
    eigenvectors: Tensor


class LUFactors(NamedTuple):
    """`L` and `U` packed in one matrix, and the row that each step exchanged, counted from 1."""

    LU: Tensor
    pivots: Tensor


class LUFactorsAndInfo(NamedTuple):
    """`LUFactors`, and for each matrix 0 or the position of its first zero pivot."""

    LU: Tensor
    pivots: Tensor
    info: Tensor


class PLU(NamedTuple):
    """A permutation, a lower triangle with ones on its diagonal, and an upper triangle."""

    P: Tensor
    L: Tensor
    U: Tensor


class LeastSquares(NamedTuple):
    """A solution and facts about it. A fact that the driver does not work out is empty."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor


class QR(NamedTuple):
    """Orthonormal columns, and an upper triangle."""

    Q: Tensor
    R: Tensor


class SVD(NamedTuple):
    """Orthonormal columns, descending singular values, and orthonormal rows."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class SolveResult(NamedTuple):
    """A solution, and for each matrix 0 or the position of its first zero pivot."""

    result: Tensor
    info: Tensor


class InverseResult(NamedTuple):
    """An inverse, and for each matrix 0 or the position of its first zero pivot."""

    inverse: Tensor
    info: Tensor


class CholeskyResult(NamedTuple):
    """A factor, and for each matrix 0 or the order of its first minor that is not positive."""

    L: Tensor
    info: Tensor


class LDLFactors(NamedTuple):
    """`L` and `D` packed in one matrix, and the row exchanges, as LAPACK's `sytrf` gives them."""

    LD: Tensor
    pivots: Tensor


class LDLFactorsAndInfo(NamedTuple):
    """`LDLFactors`, and for each matrix 0 or the position of the first zero in `D`."""

    LD: Tensor
    pivots: Tensor
    info: Tensor


class USV(NamedTuple):
    """A singular value decomposition, `U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


class Reflectors(NamedTuple):
    """`R` with the Householder vectors below its diagonal, and their scales."""

    a: Tensor
    tau: Tensor


class TriangularSolution(NamedTuple):
    """A solution, and a copy of the matrix."""

    solution: Tensor
    cloned_coefficient: Tensor


def _text(result: Any) -> str:
    lines = ",\n".join(f"{name}={value!r}" for name, value in result._asdict().items())
    return f"torch.return_types.{type(result).__name__}(\n{lines})"


def _result(op: str, fields: type[Fields]) -> type[Fields]:
    __all__.append(op)
    return type(op, (fields,), {"__slots__": (), "__doc__": fields.__doc__, "__repr__": _text})


__all__: list[str] = []
max = _result("max", ValuesAndIndices)
min = _result("min", ValuesAndIndices)
sort = _result("sort", ValuesAndIndices)
topk = _result("topk", ValuesAndIndices)
kthvalue = _result("kthvalue", ValuesAndIndices)
median = _result("median", ValuesAndIndices)
nanmedian = _result("nanmedian", ValuesAndIndices)
mode = _result("mode", ValuesAndIndices)
cummax = _result("cummax", ValuesAndIndices)
cummin = _result("cummin", ValuesAndIndices)
aminmax = _result("aminmax", MinAndMax)
frexp = _result("frexp", Parts)
histogram = _result("histogram", Histogram)
histogramdd = _result("histogramdd", Histogram)
slogdet = _result("slogdet", SignAndLog)
linalg_slogdet = _result("linalg_slogdet", SignAndLog)
linalg_eig = _result("linalg_eig", Eigen)
linalg_eigh = _result("linalg_eigh", Eigen)
linalg_lu_factor = _result("linalg_lu_factor", LUFactors)
linalg_lu_factor_ex = _result("linalg_lu_factor_ex", LUFactorsAndInfo)
linalg_lu = _result("linalg_lu", PLU)
lu_unpack = _result("lu_unpack", PLU)
linalg_lstsq = _result("linalg_lstsq", LeastSquares)
qr = _result("qr", QR)
linalg_qr = _result("linalg_qr", QR)
linalg_svd = _result("linalg_svd", SVD)
svd = _result("svd", USV)
linalg_solve_ex = _result("linalg_solve_ex", SolveResult)
linalg_inv_ex = _result("linalg_inv_ex", InverseResult)
linalg_cholesky_ex = _result("linalg_cholesky_ex", CholeskyResult)
linalg_ldl_factor = _result("linalg_ldl_factor", LDLFactors)
linalg_ldl_factor_ex = _result("linalg_ldl_factor_ex", LDLFactorsAndInfo)
geqrf = _result("geqrf", Reflectors)
triangular_solve = _result("triangular_solve", TriangularSolution)
