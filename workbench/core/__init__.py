"""The machinery under every op: tensor data, the op families, and the backward pass.

An op is declared as an instance of one family, which owns its checks, plans and autograd node:
`Pointwise` and `RowOp` for scalar formulas, `View` for new strides over the same memory, and
`Primitive` for anything that arranges its own kernels. All other ops are composites of these.
"""
