"""Linear algebra, as in `torch.linalg`. Leading dimensions are a batch of matrices."""

from workbench.core.dispatch import public
from workbench.linalg.norms import cond, matrix_norm, norm, vector_norm
from workbench.linalg.vectors import diagonal, vander, vecdot
from workbench.ops import tensor_products
from workbench.ops.matrices.batches import LinAlgError
from workbench.ops.matrices.determinants import det, slogdet
from workbench.ops.matrices.eigen import eig, eigh, eigvals, eigvalsh
from workbench.ops.matrices.elimination import lu, lu_factor, lu_factor_ex, lu_solve
from workbench.ops.matrices.least_squares import lstsq
from workbench.ops.matrices.orthogonal import householder_product, qr
from workbench.ops.matrices.powers import matrix_exp, matrix_power
from workbench.ops.matrices.singular import matrix_rank, pinv, svd, svdvals
from workbench.ops.matrices.solving import (
    inv,
    inv_ex,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from workbench.ops.matrices.symmetric import (
    cholesky,
    cholesky_ex,
    ldl_factor,
    ldl_factor_ex,
    ldl_solve,
)
from workbench.ops.products import matmul
from workbench.ops.vectors import cross_along

cross = public(cross_along, "linalg.cross")
multi_dot = public(tensor_products.multi_dot, "linalg.multi_dot")

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]
