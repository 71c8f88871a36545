"""Lets pickles of format version 1 find functions and classes whose modules have since moved.

A pickle names a module, as for a model that has `wb.tanh` as an attribute, and `pickle.load`
imports it. No hook of ours runs first, so only an import finder can migrate the name.
"""

from __future__ import annotations

import sys
from functools import partial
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
_MOVED = {f"workbench.ops.{name}" for name in _OPS.split()}
_MOVED |= {f"workbench.jit.compiler{name}" for name in ("", ".entry", ".function")}


class Finder:
    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in _MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def _find(module: str, name: str) -> Any:
    """A public function or method of that name, or else a class such as that of `max`'s result."""
    package = sys.modules["workbench"]
    spaces = [package, package.Tensor]
    # These held methods that differ from the package's `polygamma`, `float`, `cuda` and so on.
    if module.endswith((".gamma", ".casts", ".copying")):
        spaces.reverse()
    spaces += [x for path, x in list(sys.modules.items()) if _is_topic(path)]
    for space in spaces if not name.startswith("__") else ():
        if (found := getattr(space, name, None)) is not None:
            return found
    raise AttributeError(f"{module} has moved, and had no {name!r}")


def _is_topic(path: str) -> bool:
    return path.startswith("workbench.ops.") and path.count(".") == 3 and ".matrices." not in path
