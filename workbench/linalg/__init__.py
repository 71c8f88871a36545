"""Linear algebra, as in `torch.linalg`. Leading dimensions are a batch of matrices."""

from workbench.core import namespaces as _namespaces
from workbench.core.dispatch import public as _public
from workbench.linalg.norms import (
    cond as cond,
    matrix_norm as matrix_norm,
    norm as norm,
    vector_norm as vector_norm,
)
from workbench.linalg.vectors import diagonal as diagonal, vander as vander, vecdot as vecdot
from workbench.ops.linear import tensor_products
from workbench.ops.linear.matrix_products import matmul as matmul
from workbench.ops.matrices.batches import LinAlgError as LinAlgError
from workbench.ops.matrices.determinants import det as det, slogdet as slogdet
from workbench.ops.matrices.eigen import (
    eig as eig,
    eigh as eigh,
    eigvals as eigvals,
    eigvalsh as eigvalsh,
)
from workbench.ops.matrices.elimination import (
    lu as lu,
    lu_factor as lu_factor,
    lu_factor_ex as lu_factor_ex,
    lu_solve as lu_solve,
)
from workbench.ops.matrices.least_squares import lstsq as lstsq
from workbench.ops.matrices.orthogonal import householder_product as householder_product, qr as qr
from workbench.ops.matrices.powers import matrix_exp as matrix_exp, matrix_power as matrix_power
from workbench.ops.matrices.singular import (
    matrix_rank as matrix_rank,
    pinv as pinv,
    svd as svd,
    svdvals as svdvals,
)
from workbench.ops.matrices.solving import (
    inv as inv,
    inv_ex as inv_ex,
    solve as solve,
    solve_ex as solve_ex,
    solve_triangular as solve_triangular,
    tensorinv as tensorinv,
    tensorsolve as tensorsolve,
)
from workbench.ops.matrices.symmetric import (
    cholesky as cholesky,
    cholesky_ex as cholesky_ex,
    ldl_factor as ldl_factor,
    ldl_factor_ex as ldl_factor_ex,
    ldl_solve as ldl_solve,
)

cross = _public(tensor_products.cross_along, "linalg.cross")
multi_dot = _public(tensor_products.multi_dot, "linalg.multi_dot")

__all__ = _namespaces.exports(globals())
