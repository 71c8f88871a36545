"""`torch._foreach_add` and its kin: one op on each tensor of a list."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import repeat
from typing import Any

from workbench.tensor import Tensor

_OPS = """
abs add addcdiv addcmul clamp_max clamp_min div exp lerp maximum minimum mul neg pow reciprocal sign
sqrt sub
"""
NAMES = [
    *(f"_foreach_{op}{end}" for op in _OPS.split() for end in ("", "_")),
    *("_foreach_copy_", "_foreach_max", "_foreach_norm", "_foreach_zero_"),
]
_METHODS = {"maximum": "clamp_min", "minimum": "clamp_max"}


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in NAMES:
        raise AttributeError(name)
    op, is_in_place = name.removeprefix("_foreach_").rstrip("_"), name.endswith("_")
    method = _METHODS.get(op, op) + "_" * is_in_place

    def one(first: Any, *others: Any, **options: Any) -> Any:
        rest = list(others)
        if not isinstance(first, Tensor):  # Only `pow` takes a number first.
            return first ** rest[0]
        if op.startswith("addc") and len(rest) == 3:
            options, rest = {"value": rest[-1]}, rest[:-1]
        if op == "norm":
            options = {"p" if key == "ord" else key: value for key, value in options.items()}
        return getattr(first, method)(*rest, **options)

    def foreach(*args: Any, **options: Any) -> Any:
        lengths = {len(each) for each in args if isinstance(each, Sequence)}
        if len(lengths) != 1:
            raise RuntimeError(f"{name} takes lists of one length, not of {sorted(lengths)}")
        columns = [each if isinstance(each, Sequence) else repeat(each) for each in args]
        results = tuple([one(*row, **options) for row in zip(*columns, strict=False)])
        return args[0] if is_in_place else results

    foreach.__name__ = name
    return foreach
