"""Matrix factorizations and solvers: `workbench.linalg`, and PyTorch's older spellings, use these.

Each is a primitive whose forward pass is LAPACK's and whose derivative is written with ops, or a
composite of such primitives. The last two dimensions are the matrix, and the others a batch.
Primitives see no dimension names: the public functions take them off and put them back.
"""
