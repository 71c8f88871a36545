"""Lets pickles of format version 1 find functions and classes whose modules have since moved.

A pickle names a module, as for a model that has `wb.tanh` as an attribute, and `pickle.load`
imports it. No hook of ours runs first, so only an import finder can migrate the name.
"""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# What `workbench.ops` held before it was grouped by topic.
_OPS = """
angles arithmetic attributes buffers calculus casts choosing comparison complex_numbers conversion
copying covariance creation diagonals einstein elementary extremes factorizations floating_point
gamma gathering histograms joining logic low_rank masks naming new_tensors products random ranks
rearranging reductions reshaping resizing rounding sampling scans scattering searching sets slicing
softmax sorting spacing special_functions spectrograms splitting stacking statistics subscripts
tensor_products triangles typed_tensors user_defined vectors view_copies window_functions
"""
# For each old module, the packages among whose modules its names now are.
_MOVED = {
    **{f"workbench.ops.{name}": "workbench.ops." for name in _OPS.split()},
    "workbench.jit.compiler": "workbench.compiler",
    "workbench.jit.compiler.entry": "workbench.compiler",
}


class Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = _MOVED[module.__name__]
        importlib.import_module(home.rstrip("."))

        def find(name: str) -> Any:
            for path, new in list(sys.modules.items()):
                is_own = path.startswith(home) and path not in _MOVED and ".matrices." not in path
                found = vars(new).get(name) if is_own else None
                if getattr(found, "__module__", None) in (path, "workbench"):
                    return found
            raise AttributeError(f"{module.__name__} has moved, and had no {name!r}")

        vars(module)["__getattr__"] = find
