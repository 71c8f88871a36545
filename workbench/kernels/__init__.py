"""Formulas become machine code here. This is the only package that imports Numba.

`expression`, `scalar` and `rows` are the formula language; `prepare` turns a `Program` into a
launch; `lowering`, `geometry` and `printer` are the steps that all back ends share.
"""

from workbench.kernels.cache import cache_folder, compile_seconds

__all__ = ["cache_folder", "compile_seconds"]
